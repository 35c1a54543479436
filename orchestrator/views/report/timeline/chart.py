"""Draws the timeline as HTML. Widths are in percent, so it stretches; heights are in pixels."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from markupsafe import Markup

from orchestrator.core import facts
from orchestrator.text import one_line
from orchestrator.views.report.document import clock, duration, tag, zone
from orchestrator.views.report.sections.handoffs import lane_handoffs
from orchestrator.views.report.sources import Sources
from orchestrator.views.report.timeline import spans
from orchestrator.views.report.timeline.spans import Course, Span

ZOOMS = (1, 4, 16)
_AXIS_HEIGHT = 36
_ROW = 20
# More rows than fit in this are drawn thinner.
_TALLEST_ROWS = 8 * _ROW
_PADDING = 5
_READINGS_HEIGHT = 28
_VERDICTS_HEIGHT = 8
_ARROWHEAD = Markup(
    '<marker id="arrowhead" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="5" markerHeight="5"'
    ' orient="auto"><path d="M0 0L6 3L0 6z"></path></marker>'
)
_LEGEND = {
    "Lanes": {
        "bar claimed": "claimed done",
        "bar handoff": "handed off",
        "bar failed": "failed",
        "bar stopped": "stopped",
        "bar review": "review",
        "bar open": "not ended",
    },
    "Gates": {"bar passed": "landed", "bar review": "on to review", "bar failed": "rejected"},
    "Headroom": {
        "level read ok": "ok",
        "level read low": "low",
        "level read critical": "critical",
        "level unknown": "unknown",
        "cap": "cap",
    },
    "Time": {"fold": "a long wait, drawn shorter"},
    "You": {"mark asked": "escalation", "mark answered": "answer or change"},
}


def timeline(sources: Sources, now: float, link_to_task: Callable[[str], str]) -> Markup:
    zooms = (
        tag(
            "label",
            tag("input", type="radio", name="zoom", id=f"zoom-{n}", checked="" if n == 1 else None),
            f"{n}\N{MULTIPLICATION SIGN}",
        )
        for n in ZOOMS
    )
    legend = tag("figcaption", *map(_legend_group, _LEGEND))
    controls = tag("div", "Zoom", *zooms, class_="zooms")
    return tag("figure", controls, _Chart(sources, now, link_to_task).draw(), legend)


def _legend_group(title: str) -> Markup:
    keys = (tag("span", tag("i", class_=look), word) for look, word in _LEGEND[title].items())
    return tag("div", tag("b", title), *keys)


class _Chart:
    def __init__(self, sources: Sources, now: float, link_to_task: Callable[[str], str]) -> None:
        self._sources, self._link_to_task = sources, link_to_task
        self._course = Course(sources.state, sources.history, now if sources.led else None)
        self._axis = self._course.axis()
        self._names: list[Markup] = []
        self._tracks: list[Markup] = []
        self._height = _AXIS_HEIGHT
        # How far the middle of each bar is from the top of the chart.
        self._middles: dict[Span, float] = {}

    def draw(self) -> Markup:
        self._add_group("Lead", self._course.epochs)
        if self._course.parked:
            self._add_group("Parked", self._course.parked)
        for account in self._accounts():
            lanes = [lane for lane in self._course.lanes if lane.account == account]
            self._add_group(account, lanes, account=account)
        if children := [lane for lane in self._course.lanes if lane.account == spans.CHILDREN]:
            self._add_group(spans.CHILDREN, children)
        self._add_group("Gates", self._course.landings)
        if marks := [self._mark(each) for each in spans.exchanges(self._sources.history)]:
            self._add_track("You", marks, _ROW + 2 * _PADDING)
        axis = partial(tag, "div", class_="axis", style=f"height:{_AXIS_HEIGHT}px")
        corner, ruler = axis(zone(self._course.start)), axis()
        plot = (ruler, *self._ticks(), *self._folds(), *self._tracks, self._arrows())
        names = tag("div", corner, *self._names, class_="names")
        scroller = tag("div", tag("div", *plot, class_="plot"), class_="scroller", tabindex="0")
        return tag("div", names, scroller, class_="chart")

    def _accounts(self) -> list[str]:
        history = self._sources.history
        pools = (name for pool in self._sources.all(facts.Pool) for name in pool.accounts)
        used = (f.account for f in history if isinstance(f, facts.Launch | facts.Capacity))
        return list(dict.fromkeys([*pools, *used]))

    def _add_group(self, name: str, group: Sequence[Span], account: str | None = None) -> None:
        rows = _rows(group)
        row = min(_ROW, max(_TALLEST_ROWS / len(rows), 3)) if rows else 0
        content = []
        for index, members in enumerate(rows):
            top = _PADDING + index * row
            for span in members:
                self._middles[span] = self._height + top + row / 2 - 1
                content.append(self._bar(span, top, row - (2 if row > 8 else 1)))
        height, read = _PADDING + len(rows) * row, False
        if account:
            levels = list(spans.levels(self._sources.history, account, self._course.until))
            caps = list(spans.caps(self._sources.history, account, self._course.until))
            read = bool(caps) or any(level.percent is not None for level in levels)
            strip = _READINGS_HEIGHT if read else _VERDICTS_HEIGHT
            drawn = (*map(self._level, levels), *map(self._cap, caps))
            style = f"top:{height + 1:.0f}px;height:{strip}px"
            content.append(tag("div", *drawn, class_="headroom", style=style))
            height += strip + 3
        height = round(max(height, _PADDING + _ROW)) + _PADDING - 1
        self._add_track(name, content, height, "headroom" if read and rows else "")

    def _add_track(self, name: str, content: Iterable[Markup], height: int, foot: str = "") -> None:
        name, style = self._sources.scrub(name), f"height:{height}px"
        self._names.append(tag("div", name, tag("small", foot), title=name, style=style))
        self._tracks.append(tag("div", *content, class_="track", style=style))
        self._height += height

    def _bar(self, span: Span, top: float, height: float) -> Markup:
        label = [tag("span", span.label)] if height >= _ROW - 6 else []
        style = f"{self._across(span.start, span.end)};top:{top:.1f}px;height:{height:.1f}px"
        return self._link(span, f"bar {span.kind}", style, *label)

    def _mark(self, span: Span) -> Markup:
        return self._link(span, f"mark {span.kind}", f"left:{self._axis.place(span.start):.3f}%")

    def _link(self, span: Span, look: str, style: str, *label: Markup) -> Markup:
        # Scrubbed before it is cut, which could leave half of a secret.
        lines = (one_line(line, 300) for line in self._sources.scrub(span.note).splitlines()[:6])
        tip = "\n".join([*lines, _when(span.start, span.end)])
        href = span.anchor and f"#{span.anchor}"
        if span.anchor and span.anchor in self._sources.state.tasks:
            href = self._link_to_task(span.anchor)
        return tag("a", *label, class_=look, style=style, title=tip, href=href)

    def _level(self, level: spans.Level) -> Markup:
        style, look = self._across(level.start, level.end), f"level {level.verdict}"
        when = _when(level.start, level.end)
        if level.percent is None:
            return tag("div", class_=look, style=style, title=f"{level.verdict}, unread\n{when}")
        figure = f"{int(level.percent)}%"
        label = tag("span", figure, class_="under" if level.percent > 50 else None)
        style += f";--free:{level.percent:.0f}%"
        tip = f"{level.verdict}, read as {figure} free\n{when}"
        return tag("div", label, class_=f"{look} read", style=style, title=tip)

    def _cap(self, cap: spans.CapSpan) -> Markup:
        style = f"{self._across(cap.start, cap.end)};bottom:{cap.percent}%"
        tip = f"capped at {cap.percent}%\n{_when(cap.start, cap.end)}"
        return tag("div", class_="cap", style=style, title=tip)

    def _ticks(self) -> Iterator[Markup]:
        for zoom in ZOOMS:
            for index, tick in enumerate(self._axis.ticks(zoom)):
                # A narrow window labels every second tick, or every fourth.
                rank = 1 if tick.place > 100 - 20 / zoom else math.gcd(index, 4)
                labels = tag("b", tick.day), tag("span", tick.label)
                look = f"tick x{zoom} every-{rank}"
                yield tag("div", *labels, class_=look, style=f"left:{tick.place:.3f}%")

    def _folds(self) -> Iterator[Markup]:
        for fold in (each for each in self._axis.stretches if each.folded):
            tip = f"A wait, drawn shorter than it was\n{_when(fold.start, fold.end)}"
            label = tag("span", duration(fold.seconds), title=tip)
            yield tag("div", label, class_="fold", style=self._across(fold.start, fold.end))

    def _arrows(self) -> Markup:
        by_number = {lane.number: lane for lane in self._course.lanes}
        lines = []
        for handoff in lane_handoffs(self._sources.history):
            if handoff.successor:
                old, new = by_number[handoff.author.number], by_number[handoff.successor.number]
                x1, x2 = (f"{self._axis.place(moment):.3f}%" for moment in (old.end, new.start))
                y1, y2 = (f"{self._middles[span]:.1f}" for span in (old, new))
                lines.append(tag("line", x1=x1, y1=y1, x2=x2, y2=y2))
        return tag("svg", _ARROWHEAD, *lines, class_="arrows", aria_hidden="true")

    def _across(self, start: float, end: float) -> str:
        left = self._axis.place(start)
        return f"left:{left:.3f}%;width:{max(self._axis.place(end) - left, 0):.3f}%"


def _rows(group: Iterable[Span]) -> list[list[Span]]:
    """Arrange the spans in as few rows as possible, with no overlap."""
    rows: list[list[Span]] = []
    for span in sorted(group, key=lambda each: (each.start, each.end)):
        if row := next((row for row in rows if row[-1].end <= span.start), None):
            row.append(span)
        else:
            rows.append([span])
    return rows


def _when(start: float, end: float) -> str:
    if end <= start:
        return clock(start)
    same_day = time.localtime(start)[:3] == time.localtime(end)[:3]
    until = clock(end).rpartition(" ")[2] if same_day else clock(end)
    return f"{clock(start)} to {until}, {duration(end - start)}"
