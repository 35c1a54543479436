"""Each account's readings over time. Between two readings nothing is interpolated."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from capacity import Cap, Verdict
from orchestrator.core import facts
from orchestrator.core.rules import account_named


class Level(NamedTuple):
    start: float
    end: float
    verdict: Verdict
    # The last reading, before any cap.
    percent: float | None


class CapSpan(NamedTuple):
    start: float
    end: float
    percent: int


def levels(history: Sequence[facts.Fact], account: str, until: float) -> Iterator[Level]:
    readings = [f for f in history if isinstance(f, facts.Capacity) and f.account == account]
    ends = [later.at for _, later in pairwise(readings)]
    for reading, end in zip(readings, [*ends, until], strict=False):
        reset = reading.resets_at
        if reset is None or reset >= end:
            yield Level(reading.at, end, reading.verdict, reading.headroom)
        elif reset <= reading.at:
            # A new verdict is recorded with the last figures, even when those have lapsed.
            yield Level(reading.at, end, reading.verdict, None)
        else:
            yield Level(reading.at, reset, reading.verdict, reading.headroom)
            yield Level(reset, end, Verdict.UNKNOWN, None)


def caps(history: Sequence[facts.Fact], account: str, until: float) -> Iterator[CapSpan]:
    standing: dict[str | None, CapSpan] = {}
    ours = account_named(account)
    for fact in history:
        if isinstance(fact, facts.Capped) and Cap(fact.profile, 0, fact.prefix).matches(ours):
            lifts_all = fact.percent is None and fact.prefix is None
            for prefix in [each for each in standing if lifts_all or each == fact.prefix]:
                yield standing.pop(prefix)._replace(end=fact.at)
            if fact.percent is not None:
                standing[fact.prefix] = CapSpan(fact.at, until, fact.percent)
    yield from standing.values()
