"""Reads what each request has used from Gemini CLI's record of a session."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from orchestrator.agents.fields import Json, table, text, total
from orchestrator.model.usage import Usage
from orchestrator.system.output import Lines


class Split(NamedTuple):
    """Tokens whose sort is known."""

    usage: Usage = Usage()
    # These are part of the output, but not of the figure that follows each request.
    thoughts: int = 0

    def plus(self, counts: Json, input: str, cached: str, output: str, thoughts: str) -> "Split":
        """Add counts that have these names."""
        more = Usage.including(
            input=total(counts, input),
            cached=total(counts, cached),
            output=total(counts, output, thoughts),
        )
        return Split(Usage.sum([self.usage, more]), self.thoughts + total(counts, thoughts))


class Record:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._chats: Path | None = None
        self._positions: dict[Path, int] = defaultdict(int)
        self._lines: dict[Path, Lines] = defaultdict(Lines)
        # A message is written again each time it changes.
        self._counted: set[str] = set()
        self.main = self.subagents = Split()

    def read(self, session: str) -> None:
        name = f"session-*-{session[:8]}.jsonl"
        with suppress(OSError, ValueError):
            if self._chats is None:
                found = self._home.glob(f"tmp/*/chats/{name}")
                self._chats = next((file.parent for file in found), None)
            if self._chats:
                for file in self._chats.glob(name):
                    self.main = self._add_news(file, self.main)
                for file in (self._chats / session).glob("*.jsonl"):
                    self.subagents = self._add_news(file, self.subagents)

    def _add_news(self, path: Path, split: Split) -> Split:
        with path.open("rb") as file:
            file.seek(self._positions[path])
            chunk, self._positions[path] = file.read(), file.tell()
        for line in self._lines[path].feed(chunk) if chunk else ():
            with suppress(ValueError, RecursionError):
                message = table(json.loads(line))
                counts, name = table(message.get("tokens")), text(message.get("id"))
                if counts and name not in self._counted:
                    self._counted.add(name)
                    split = split.plus(counts, "input", "cached", "output", "thoughts")
        return split
