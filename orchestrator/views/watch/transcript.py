"""Turns an agent's output, which may be JSON events, into lines that a person can read."""

import json
import re

from orchestrator.agents.display import ToolCall, TranscriptEntry
from orchestrator.agents.fields import table
from orchestrator.agents.registry import kind_named
from orchestrator.text import one_line, printable

_RESULT_LINES = 5
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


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
