"""Reads one attempt's output while it is being written, as lines that a person can read."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.agents.fields import table
from orchestrator.agents.kind import AgentKind, TextPiece, ToolCall, ToolOutput, TranscriptEntry
from orchestrator.system.output import Lines
from orchestrator.text import one_line, printable

Entry = str | ToolCall | ToolOutput
_RESULT_LINES = 5
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class OutputReader:
    """Returns the lines that are new since the last call, from the last `limit` bytes at most."""

    def __init__(self, path: Path, kind: AgentKind, limit: int) -> None:
        self._path, self._kind, self._limit = path, kind, limit
        self._position, self._lines = 0, Lines()
        self._unfinished = ""
        self._calls: dict[str, str] = {}
        self.written_at: float | None = None

    def news(self, *, ended: bool = False) -> list[str]:
        texts = map(_as_text, self.entries(ended=ended))
        plain = (printable(without_colours(text)) for text in texts if text)
        return [line for text in plain for line in text.split("\n")]

    def entries(self, *, ended: bool = False) -> list[Entry]:
        """Return what is new, as the agent wrote it."""
        chunk = b""
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            stat = os.fstat(file.fileno())
            # A file that has shrunk has been rotated.
            self._position = self._position if self._position <= stat.st_size else 0
            start = file.seek(max(self._position, stat.st_size - self._limit))
            chunk = file.read(self._limit)
            if start > self._position:
                # Half an event cannot be read, but half a long line is better than nothing.
                half = b"" if self._kind.transcribe else chunk
                self._lines, chunk = Lines(), chunk.partition(b"\n")[2] or half
            self._position, self.written_at = file.tell(), stat.st_mtime if stat.st_size else None
        # A progress meter ends its lines with a carriage return, and would otherwise never show.
        chunk = chunk.replace(b"\r", b"\n")
        lines = [*self._lines.feed(chunk)] if chunk else []
        lines += self._lines.feed(b"") if ended else ()
        # Plain text is shown in one piece, as a flood may have millions of lines.
        pieces = lines if self._kind.transcribe else [b"\n".join(lines)]
        entries = [entry for piece in pieces for entry in _entries(self._kind, piece)]
        return [entry for entry in self._joined(self._each_call_once(entries), ended) if entry]

    def _each_call_once(self, entries: list[TranscriptEntry]) -> list[TranscriptEntry]:
        """A call keeps its place, and has what was last said of it."""
        kept: dict[object, TranscriptEntry] = {}
        for number, entry in enumerate(entries):
            if not (isinstance(entry, ToolCall) and entry.id):
                kept[number] = entry
            elif self._calls.get(entry.id) != entry.subject:
                kept[entry.id], self._calls[entry.id] = entry, entry.subject
        return list(kept.values())

    def _joined(self, entries: list[TranscriptEntry], ended: bool) -> Iterator[Entry]:
        """Pieces are held back until they make a whole line."""
        for entry in [*entries, *[""] * ended]:
            if isinstance(entry, TextPiece):
                whole, _, self._unfinished = (self._unfinished + entry.text).rpartition("\n")
                yield whole
            else:
                yield from (self._unfinished, entry)
                self._unfinished = ""


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text)


def _entries(kind: AgentKind, line: bytes) -> list[TranscriptEntry]:
    raw = line.decode(errors="replace")
    try:
        return list(kind.transcribe(table(json.loads(raw)))) if kind.transcribe else [raw]
    except (ValueError, RecursionError):
        # A line that is not JSON, such as a warning or the output of `setup`, is shown as it is.
        return ["! an event that is cut short" if raw.startswith('{"') else raw]


def _as_text(entry: Entry) -> str:
    if isinstance(entry, str):
        return entry
    if isinstance(entry, ToolCall):
        return f"> {entry.tool} {one_line(entry.subject, 500)}".rstrip()
    lines = entry.text.strip().splitlines()
    more = [f"({len(lines) - _RESULT_LINES} lines before)"] if len(lines) > _RESULT_LINES else []
    return "\n".join(f"  {line[:300]}" for line in (*more, *lines[-_RESULT_LINES:]))
