"""Telling a plan's news: as plain lines, as JSON lines, or above a live board."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from orchestrator.core import facts
from orchestrator.text import printable, utc
from orchestrator.views.watch import narration


class Display:
    # How long it may go without `show`.
    patience = 5.0
    has_board = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def show(self, news: Sequence[facts.Fact]) -> None:
        # A terminal or a pipe that has gone away is no reason to stop leading.
        with suppress(OSError):
            self.tell(news)

    def tell(self, news: Sequence[facts.Fact]) -> None:
        for line in filter(None, map(narration.line, news)):
            self.say(line)

    def say(self, text: str) -> None:
        print(printable(text), flush=True)


class Silence(Display):
    def say(self, text: str) -> None:
        pass


class JsonLines(Display):
    def tell(self, news: Sequence[facts.Fact]) -> None:
        for fact in news:
            heading = {"event": type(fact).__name__.lower(), "time": utc(fact.at)}
            fields = fact.model_dump(mode="json", exclude_none=True)
            print(json.dumps({**heading, "summary": narration.words(fact), **fields}), flush=True)

    def say(self, text: str) -> None:
        print(json.dumps({"event": "note", "summary": text}), flush=True)
