"""The course of a run: all of its spans, and the axis that suits them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from orchestrator.core import facts
from orchestrator.core.state import State
from orchestrator.views.report.timeline import spans
from orchestrator.views.report.timeline.axis import Axis
from orchestrator.views.report.timeline.spans import LaneSpan, Span

Interval = tuple[float, float]

# With no fact for this long, as while a laptop sleeps, even open lanes have nothing to show.
_LONG_SILENCE = 2 * 3600


class Course(NamedTuple):
    start: float
    until: float
    epochs: list[Span]
    parked: list[Span]
    lanes: list[LaneSpan]
    landings: list[Span]
    silences: list[Interval]

    @classmethod
    def of(cls, state: State, history: Sequence[facts.Fact], now: float | None) -> "Course":
        """`now` is None if nobody leads, and the course then ends with its last fact."""
        led = now is not None
        moments = sorted([*(fact.at for fact in history), *filter(None, [now])])
        until = moments[-1]
        return cls(
            start=moments[0],
            until=until,
            epochs=list(spans.epochs(history, until, led)),
            parked=list(spans.parked(history, state.rules, until)),
            lanes=list(spans.lanes(history, until)),
            landings=list(spans.landings(history, state, until, led)),
            silences=[(a, b) for a, b in pairwise(moments) if b - a > _LONG_SILENCE],
        )

    def axis(self) -> Axis:
        return Axis(self.start, self.until, self._busy())

    def _busy(self) -> Iterator[Interval]:
        """Yield the times in which work was done, leaving out those parked or without a lead."""
        waits = sorted([*((wait.start, wait.end) for wait in self.parked), *self.silences])
        work = [*(lane.span for lane in self.lanes), *self.landings]
        for epoch in self.epochs:
            yield epoch.start, epoch.start
            for span in work:
                start, end = max(span.start, epoch.start), min(span.end, epoch.end)
                if start <= end:
                    yield from _without(start, end, waits)


def _without(start: float, end: float, waits: Iterable[Interval]) -> Iterator[Interval]:
    for since, until in waits:
        if since < end and start < until:
            if start <= since:
                yield start, since
            start = until
    if start <= end:
        yield start, end
