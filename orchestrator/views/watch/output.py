"""Reads one attempt's output while it is being written, as lines that a person can read."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from orchestrator.agents.fields import table
from orchestrator.agents.kind import ToolCall, TranscriptEntry
from orchestrator.agents.registry import kind_named
from orchestrator.system.output import Lines
from orchestrator.text import one_line, printable

_RESULT_LINES = 5
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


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
        lines = [*self._lines.feed(chunk)] if chunk else []
        lines += self._lines.feed(b"") if ended else ()
        # Plain text is shown in one piece, as a flood may have millions of lines.
        pieces = lines if kind_named(self._kind).transcribe else [b"\n".join(lines)]
        return [shown for piece in pieces for shown in readable(self._kind, piece)]


def readable(kind: str, line: bytes) -> list[str]:
    """Return the lines to show for one line of output. Many events have none."""
    raw, transcribe = line.decode(errors="replace"), kind_named(kind).transcribe
    try:
        entries = transcribe(table(json.loads(raw))) if transcribe else [raw]
    except (ValueError, RecursionError):
        # A line that is not JSON, such as a warning or the output of `setup`, is shown as it is.
        entries = [raw]
    plain = (printable(_COLOUR.sub("", piece)) for piece in map(_as_text, entries) if piece)
    return [each for piece in plain for each in piece.split("\n")]


def _as_text(entry: TranscriptEntry) -> str:
    if isinstance(entry, str):
        return entry
    if isinstance(entry, ToolCall):
        return f"> {entry.tool} {one_line(entry.subject, 500)}".rstrip()
    lines = entry.text.strip().splitlines()
    more = [f"({len(lines) - _RESULT_LINES} lines before)"] if len(lines) > _RESULT_LINES else []
    return "\n".join(f"  {line[:300]}" for line in (*more, *lines[-_RESULT_LINES:]))
