"""The most disk space that some folders take while a process runs."""

import subprocess
import threading
from pathlib import Path

_INTERVAL = 2


class PeakDisk:
    """Counts what is added after its start."""

    def __init__(self, *folders: Path) -> None:
        self._folders, self._over = folders, threading.Event()
        self._start = self._peak = self._used()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def finish(self) -> int:
        """In bytes."""
        self._over.set()
        self._thread.join()
        return max(self._peak, self._used()) - self._start

    def _watch(self) -> None:
        while not self._over.wait(_INTERVAL):
            self._peak = max(self._peak, self._used())

    def _used(self) -> int:
        # Files vanish while it counts, so its exit code says nothing.
        done = subprocess.run(["du", "-sk", *self._folders], capture_output=True)
        return 1024 * sum(int(line.split()[0]) for line in done.stdout.splitlines())
