"""Keeping the machine from going to sleep, where it offers a way."""

import subprocess
import sys
from contextlib import suppress

from orchestrator.system.processes import spawn

_WHY = "--why=A swarm is at work"
_HOLDER = (
    ["caffeinate", "-i"]
    if sys.platform == "darwin"
    else ["systemd-inhibit", "--what=idle:sleep", "--who=swarmlead", _WHY]
)


class Awake:
    def __init__(self) -> None:
        self._holder: subprocess.Popen[bytes] | None = None
        self._held = False

    def hold(self, wanted: bool) -> None:
        if wanted and not self._held:
            with suppress(OSError):
                # `cat` ends with its input, and so the hold ends with this process.
                quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                self._holder = spawn([*_HOLDER, "cat"], "/", None, stdin=subprocess.PIPE, **quiet)
        elif not wanted and self._holder and self._holder.stdin:
            self._holder.stdin.close()
        self._held = wanted
        if self._holder and self._holder.poll() is not None:
            self._holder = None
