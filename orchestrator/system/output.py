"""Stores a long-lived process's output with secrets masked, and with limits on its size."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.system.files import open_log
from orchestrator.system.masking import Mask

LOG_LIMIT = 8 * 1024 * 1024
LINE_LIMIT = 4 * 1024 * 1024
_LAST_WORDS = 2000


class BoundedLog:
    """Keeps the latest output in `path` and the stretch before it in `path.1`."""

    def __init__(self, path: Path, secrets: Mapping[str, str]) -> None:
        self._path, self._secrets = path, secrets
        self._file = open_log(path)
        self._masks: dict[Hashable, Mask] = {}
        self._last = b""

    def write(self, chunk: bytes, stream: Hashable = None) -> None:
        """Each stream is masked by itself, so that another cannot split one of its secrets."""
        if stream not in self._masks:
            self._masks[stream] = Mask(self._secrets)
        self._store(self._masks[stream].feed(chunk))

    def flush(self) -> None:
        """Store the lines that have not ended. Call it once the streams have."""
        while self._masks:
            self._store(self._masks.popitem()[1].finish())

    def close(self) -> None:
        self.flush()
        self._file.close()

    def last_words(self) -> str:
        self.flush()
        return self._last.decode(errors="replace").strip()

    def _store(self, chunk: bytes) -> None:
        self._last = (self._last + chunk)[-_LAST_WORDS:]
        # A full disk costs log lines, not the agent's work.
        with suppress(OSError):
            if self._file.tell() + len(chunk) > LOG_LIMIT:
                self._path.replace(f"{self._path}.1")
                full, self._file = self._file, open_log(self._path)
                full.close()
            self._file.write(chunk)


class Lines:
    """Splits a stream into lines, dropping whatever one of them has past the limit."""

    def __init__(self) -> None:
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """An empty chunk means the end of the stream."""
        *ended, rest = (chunk or b"\n").split(b"\n")
        if ended:
            self._keep(ended[0])
            ended[0] = bytes(self._partial)
            self._partial.clear()
        self._keep(rest)
        return [line[:LINE_LIMIT] for line in ended if line]

    def _keep(self, piece: bytes) -> None:
        self._partial += piece[: LINE_LIMIT - len(self._partial)]
