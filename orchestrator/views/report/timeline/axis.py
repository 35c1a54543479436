"""Maps a time to its position on the page. Long waits are drawn shorter, to leave room."""

import math
import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

# Widths are in percent of the axis.
_FOLD_WIDTH = 6.0
_ALL_FOLDS_WIDTH = 30.0
_TICK_GAP = 8.0
_SHORTEST_FOLD = 20.0
_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(minutes * 60 for minutes in (1, 2, 5, 10, 15, 30)),
    *(hours * 3600 for hours in (1, 2, 3, 6, 12, 24)),
)
_DAY = 24 * 3600


class Stretch(NamedTuple):
    start: float
    end: float
    folded: bool = False

    @property
    def seconds(self) -> float:
        return self.end - self.start


class AxisTick(NamedTuple):
    place: float
    label: str
    # Only on a day's first tick.
    day: str


class Axis:
    def __init__(self, start: float, end: float, busy: Iterable[tuple[float, float]]) -> None:
        end = max(end, start + 1)
        self.stretches = list(_stretches(start, end, _folds(start, end, busy)))
        folds = sum(each.folded for each in self.stretches)
        fold_width = min(_FOLD_WIDTH, _ALL_FOLDS_WIDTH / max(folds, 1))
        unfolded = sum(each.seconds for each in self.stretches if not each.folded)
        self._per_second = (100 - folds * fold_width) / unfolded
        widths = (fold_width if s.folded else s.seconds * self._per_second for s in self.stretches)
        self._edges = [0.0, *accumulate(widths)]
        self._starts = [each.start for each in self.stretches]

    def place(self, moment: float) -> float:
        index = max(bisect_right(self._starts, moment) - 1, 0)
        stretch, (left, right) = self.stretches[index], self._edges[index : index + 2]
        return left + (right - left) * min(max((moment - stretch.start) / stretch.seconds, 0), 1)

    def ticks(self, zoom: int) -> Iterator[AxisTick]:
        gap = _TICK_GAP / zoom
        least = gap / self._per_second
        step = next((each for each in _STEPS if each >= least), math.ceil(least / _DAY) * _DAY)
        last_place, last_day = -math.inf, ""
        for moment in self._round_moments(step, room=least * 0.7):
            place, local = self.place(moment), time.localtime(moment)
            if last_place + gap * 0.8 <= place <= 100 - gap * 0.8:
                day = time.strftime("%d %b", local)
                label = time.strftime("%H:%M:%S" if step < 60 else "%H:%M", local)
                yield AxisTick(place, label, day if day != last_day else "")
                last_place, last_day = place, day

    def _round_moments(self, step: int, room: float) -> Iterator[float]:
        """The start of each stretch, and those that leave `room` for a label before its end."""
        for stretch in self.stretches:
            if not stretch.folded:
                yield stretch.start
                offset = time.localtime(stretch.start).tm_gmtoff
                first = math.ceil((stretch.start + offset) / step) * step - offset
                yield from range(first, math.ceil(stretch.end - room), step)


def _folds(start: float, end: float, busy: Iterable[tuple[float, float]]) -> list[Stretch]:
    gaps, reached = [], start
    for since, until in sorted([*busy, (end, end)]):
        if (since := min(since, end)) > reached:
            gaps.append(Stretch(reached, since, folded=True))
        reached = max(reached, until)
    working = end - start - sum(gap.seconds for gap in gaps)
    # A fold must be narrower than the wait would have been.
    shortest = max(_SHORTEST_FOLD, working * 2 * _FOLD_WIDTH / 100)
    # The margin keeps what happened just before and after a wait out of the fold.
    margin = min(max(working / 100, 0.5), shortest / 4)
    long = (gap for gap in gaps if gap.seconds > shortest)
    return [Stretch(gap.start + margin, gap.end - margin, folded=True) for gap in long]


def _stretches(start: float, end: float, folds: Iterable[Stretch]) -> Iterator[Stretch]:
    for fold in folds:
        yield Stretch(start, fold.start)
        yield fold
        start = fold.end
    yield Stretch(start, end)
