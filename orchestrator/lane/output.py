"""An agent's output, within bounds of memory and disk."""

from contextlib import suppress
from pathlib import Path

LOG_LIMIT = 8 * 1024 * 1024
LINE_LIMIT = 4 * 1024 * 1024
_LAST_WORDS = 2000


class BoundedLog:
    """Keeps the latest output in `path` and the stretch before it in `path.1`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("ab", buffering=0)
        self._last = b""

    def write(self, chunk: bytes) -> None:
        self._last = (self._last + chunk)[-_LAST_WORDS:]
        # A full disk costs log lines, not the agent's work.
        with suppress(OSError):
            if self._file.tell() + len(chunk) > LOG_LIMIT:
                self._path.replace(f"{self._path}.1")
                full, self._file = self._file, self._path.open("ab", buffering=0)
                full.close()
            self._file.write(chunk)

    def close(self) -> None:
        self._file.close()

    def last_words(self) -> str:
        return self._last.decode(errors="replace").strip()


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
