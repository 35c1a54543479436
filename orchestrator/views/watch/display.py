"""Waits for a plan's news, and tells it as plain lines or as JSON lines."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Self

from orchestrator.core import facts
from orchestrator.lead.roster import is_led
from orchestrator.plan.records import PlanRecords
from orchestrator.system.wakeup import Wakeup, journal_wakeups
from orchestrator.text import printable, utc
from orchestrator.views.watch import narration

# News comes in bursts, and each is drawn once.
GATHER_SECONDS = 0.1


class Display:
    # The longest time, in seconds, between two calls of `show`.
    patience = 5.0
    has_board = False
    # A summary follows, which takes the board's place.
    has_summary = False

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
        print(json.dumps({"event": "note", "summary": text.strip("\n")}), flush=True)


def follow_news(records: PlanRecords, seen: int, patience: float) -> Iterator[list[facts.Fact]]:
    """Yield the facts after the first `seen`, at least every `patience` s, until nobody leads."""
    with Wakeup(journal_wakeups(records.layout.mail)) as wakeup:
        while True:
            # In this order, so that a lead's last facts are not missed.
            led, news = is_led(records), records.history(seen)
            seen += len(news)
            yield news
            if not led:
                return
            wakeup.wait(patience)
            time.sleep(GATHER_SECONDS)
