"""The course of a run: all of its spans, and the axis that suits them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from orchestrator.core import facts
from orchestrator.core.state import State
from orchestrator.views.report.timeline import spans
from orchestrator.views.report.timeline.axis import Axis

Interval = tuple[float, float]

# With no fact for this long, as while a laptop sleeps, even open lanes have nothing to show.
_LONG_SILENCE = 2 * 3600


class Course:
    def __init__(self, state: State, history: Sequence[facts.Fact], now: float | None) -> None:
        """`now` is None if nobody leads, and the course then ends with its last fact."""
        led = now is not None
        moments = sorted([*(fact.at for fact in history), *filter(None, [now])])
        self.start, self.until = moments[0], moments[-1]
        self.epochs = list(spans.epochs(history, self.until, led))
        self.parked = list(spans.parked(history, state.rules, self.until))
        self.lanes = list(spans.lanes(history, self.until))
        self.landings = list(spans.landings(history, state, self.until, led))
        self.silences = [(a, b) for a, b in pairwise(moments) if b - a > _LONG_SILENCE]

    def axis(self) -> Axis:
        return Axis(self.start, self.until, self._busy())

    def _busy(self) -> Iterator[Interval]:
        """Yield the times in which work was done, leaving out those parked or without a lead."""
        waits = sorted([*((wait.start, wait.end) for wait in self.parked), *self.silences])
        for epoch in self.epochs:
            yield epoch.start, epoch.start
            for span in (*self.lanes, *self.landings):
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
