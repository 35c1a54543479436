"""Reads the output of one attempt while its keeper still writes it."""

import os
from contextlib import suppress
from pathlib import Path

from orchestrator.agents.registry import kind_named
from orchestrator.system.output import Lines
from orchestrator.views.watch.transcript import readable


class OutputReader:
    """Returns the lines that are new since the last call, from the last `limit` bytes at most."""

    def __init__(self, path: Path, kind: str, limit: int) -> None:
        self._path, self._kind, self._limit = path, kind, limit
        self._position, self._lines = 0, Lines()
        self.written_at: float | None = None

    def news(self, *, ended: bool = False) -> list[str]:
        chunk = b""
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            stat = os.fstat(file.fileno())
            # A file that has shrunk has been rotated.
            self._position = self._position if self._position <= stat.st_size else 0
            start = file.seek(max(self._position, stat.st_size - self._limit))
            chunk = file.read(self._limit)
            if start > self._position:
                # Half an event cannot be read, but half a long line is better than nothing.
                self._lines, chunk = Lines(), chunk.partition(b"\n")[2] or chunk
            self._position, self.written_at = file.tell(), stat.st_mtime if stat.st_size else None
        # A progress meter ends its lines with a carriage return, and would otherwise never show.
        chunk = chunk.replace(b"\r", b"\n")
        lines = [
            *(self._lines.feed(chunk) if chunk else ()),
            *(self._lines.feed(b"") if ended else ()),
        ]
        # Plain text is shown in one piece, as a flood may have millions of lines.
        pieces = lines if kind_named(self._kind).transcribe else [b"\n".join(lines)]
        return [shown for piece in pieces for shown in readable(self._kind, piece)]
