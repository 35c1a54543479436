"""Waiting for a plan's news from outside its lead."""

import time
from collections.abc import Iterator

from orchestrator.core import facts
from orchestrator.lead.roster import is_led
from orchestrator.plan.records import PlanRecords
from orchestrator.system.wakeup import Wakeup, journal_wakeups

# News comes in bursts, and each is drawn once.
GATHER_SECONDS = 0.1


def follow(records: PlanRecords, seen: int, patience: float) -> Iterator[list[facts.Fact]]:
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
