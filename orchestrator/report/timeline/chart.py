"""The timeline as HTML. Across is in percent, so it stretches; down is in pixels."""

import time
from collections.abc import Iterable, Iterator, Sequence

from orchestrator.core import facts
from orchestrator.report.markup import Html, tag
from orchestrator.report.sections.handoffs import lane_handoffs
from orchestrator.report.sources import Sources
from orchestrator.report.timeline import headroom, spans
from orchestrator.report.timeline.axis import Axis
from orchestrator.report.timeline.spans import Span
from orchestrator.report.wording import clock, duration, zone
from orchestrator.text import one_line

ZOOMS = (1, 4, 16)
_AXIS_HEIGHT = 36
_ROW = 20
# More rows than fit in this are drawn thinner.
_TALLEST_ROWS = 8 * _ROW
_PADDING = 5
_READINGS_HEIGHT = 28
_VERDICTS_HEIGHT = 8
_LEGEND = {
    "Lanes": {
        "bar claimed": "claimed done",
        "bar handoff": "handed off",
        "bar failed": "failed",
        "bar stopped": "stopped",
        "bar review": "review",
        "bar open": "not ended",
    },
    "Gates": {"bar passed": "landed", "bar failed": "rejected"},
    "Headroom": {
        "level read ok": "ok",
        "level read low": "low",
        "level read critical": "critical",
        "level unknown": "unknown",
        "cap": "cap",
    },
    "You": {"mark asked": "escalation", "mark answered": "answer or change"},
}


def timeline(sources: Sources, now: float) -> Html:
    zooms = (
        tag(
            "label",
            tag("input", type="radio", name="zoom", id=f"zoom-{n}", checked="" if n == 1 else None),
            f"{n}\N{MULTIPLICATION SIGN}",
        )
        for n in ZOOMS
    )
    return tag(
        "figure",
        tag("div", "Zoom", *zooms, class_="zooms"),
        _Chart(sources, now).draw(),
        tag("figcaption", *map(_legend_group, _LEGEND)),
    )


def _legend_group(title: str) -> Html:
    keys = (tag("span", tag("i", class_=look), word) for look, word in _LEGEND[title].items())
    return tag("div", tag("b", title), *keys)


class _Chart:
    def __init__(self, sources: Sources, now: float) -> None:
        self._sources, history, led = sources, sources.history, sources.led
        self._start = min(fact.at for fact in history)
        self._until = until = max(now if led else 0, *(fact.at for fact in history))
        self._epochs = list(spans.epochs(history, until, led))
        self._parked = list(spans.parked(history, until))
        self._lanes = list(spans.lanes(history, until))
        self._landings = list(spans.landings(history, sources.state, until, led))
        self._axis = Axis(self._start, until, self._busy())
        self._names: list[Html] = []
        self._tracks: list[Html] = []
        self._height = _AXIS_HEIGHT
        # Of each lane's bar, from the top of the chart.
        self._middles: dict[Span, float] = {}

    def draw(self) -> Html:
        self._add_group("Lead", self._epochs)
        if self._parked:
            self._add_group("Parked", self._parked)
        for account in self._accounts():
            lanes = [lane.span for lane in self._lanes if lane.account == account]
            self._add_group(account, lanes, account=account)
        if children := [lane.span for lane in self._lanes if lane.account == spans.CHILDREN]:
            self._add_group(spans.CHILDREN, children)
        self._add_group("Gates", self._landings)
        if exchanges := list(spans.exchanges(self._sources.history)):
            marks = (self._mark(each) for each in exchanges)
            self._add_track("You", marks, _ROW + 2 * _PADDING)
        corner = tag("div", zone(self._start), class_="axis", style=f"height:{_AXIS_HEIGHT}px")
        ruler = tag("div", class_="axis", style=f"height:{_AXIS_HEIGHT}px")
        plot = (ruler, *self._ticks(), *self._tracks, *self._folds(), self._arrows())
        return tag(
            "div",
            tag("div", corner, *self._names, class_="names"),
            tag("div", tag("div", *plot, class_="plot"), class_="scroller", tabindex="0"),
            class_="chart",
        )

    def _busy(self) -> Iterator[tuple[float, float]]:
        """A lane that is open while the plan is parked, or has no lead, shows no work."""
        work = [*(lane.span for lane in self._lanes), *self._landings]
        for epoch in self._epochs:
            yield epoch.start, epoch.start
            for span in work:
                start, end = max(span.start, epoch.start), min(span.end, epoch.end)
                for wait in self._parked:
                    if wait.start < end and start < wait.end:
                        yield start, wait.start
                        start = wait.end
                if start <= end:
                    yield start, end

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
        height = _PADDING + len(rows) * row
        if account:
            levels = list(headroom.levels(self._sources.history, account, self._until))
            caps = list(headroom.caps(self._sources.history, account, self._until))
            read = caps or any(level.percent is not None for level in levels)
            strip = _READINGS_HEIGHT if read else _VERDICTS_HEIGHT
            drawn = (*map(self._level, levels), *map(self._cap, caps))
            style = f"top:{height + 1:.0f}px;height:{strip}px"
            content.append(tag("div", *drawn, class_="headroom", style=style))
            height += strip + 3
        self._add_track(name, content, round(max(height, _PADDING + _ROW)) + _PADDING - 1)

    def _add_track(self, name: str, content: Iterable[Html], height: int) -> None:
        name, style = self._sources.scrub(name), f"height:{height}px"
        self._names.append(tag("div", name, title=name, style=style))
        self._tracks.append(tag("div", *content, class_="track", style=style))
        self._height += height

    def _bar(self, span: Span, top: float, height: float) -> Html:
        label = [tag("span", span.label)] if height >= _ROW - 6 else []
        style = f"{self._across(span.start, span.end)};top:{top:.1f}px;height:{height:.1f}px"
        return self._link(span, f"bar {span.kind}", style, *label)

    def _mark(self, span: Span) -> Html:
        return self._link(span, f"mark {span.kind}", f"left:{self._axis.place(span.start):.3f}%")

    def _link(self, span: Span, look: str, style: str, *label: Html) -> Html:
        # Scrubbed before it is cut, which could leave half of a secret.
        lines = (one_line(line, 300) for line in self._sources.scrub(span.note).splitlines()[:6])
        tip = "\n".join([*lines, _when(span.start, span.end)])
        href = span.anchor and f"#{span.anchor}"
        return tag("a", *label, class_=look, style=style, title=tip, href=href)

    def _level(self, level: headroom.Level) -> Html:
        style, look = self._across(level.start, level.end), f"level {level.verdict}"
        when = _when(level.start, level.end)
        if level.percent is None:
            return tag("div", class_=look, style=style, title=f"{level.verdict}, unread\n{when}")
        figure = f"{int(level.percent)}%"
        return tag(
            "div",
            tag("span", figure),
            class_=f"{look} read",
            style=f"{style};--free:{level.percent:.0f}%",
            title=f"{level.verdict}, read as {figure} free\n{when}",
        )

    def _cap(self, cap: headroom.CapSpan) -> Html:
        style = f"{self._across(cap.start, cap.end)};bottom:{cap.percent}%"
        tip = f"capped at {cap.percent}%\n{_when(cap.start, cap.end)}"
        return tag("div", class_="cap", style=style, title=tip)

    def _ticks(self) -> Iterator[Html]:
        for zoom in ZOOMS:
            for tick in self._axis.ticks(zoom):
                labels = tag("b", tick.day), tag("span", tick.label)
                yield tag("div", *labels, class_=f"tick x{zoom}", style=f"left:{tick.place:.3f}%")

    def _folds(self) -> Iterator[Html]:
        for fold in (each for each in self._axis.stretches if each.folded):
            tip = f"No work on record; drawn shorter\n{_when(fold.start, fold.end)}"
            label = tag("span", duration(fold.seconds), title=tip)
            yield tag("div", label, class_="fold", style=self._across(fold.start, fold.end))

    def _arrows(self) -> Html:
        by_number = {lane.number: lane.span for lane in self._lanes}
        lines = []
        for handoff in lane_handoffs(self._sources.history):
            if handoff.successor:
                old, new = by_number[handoff.author.number], by_number[handoff.successor.number]
                x1, x2 = (f"{self._axis.place(moment):.3f}%" for moment in (old.end, new.start))
                y1, y2 = (f"{self._middles[span]:.1f}" for span in (old, new))
                lines.append(tag("line", x1=x1, y1=y1, x2=x2, y2=y2))
        head = tag(
            "marker",
            tag("path", d="M0 0L6 3L0 6z"),
            id="arrowhead",
            viewBox="0 0 6 6",
            refX="6",
            refY="3",
            markerWidth="5",
            markerHeight="5",
            orient="auto",
        )
        return tag("svg", head, *lines, class_="arrows", aria_hidden="true")

    def _across(self, start: float, end: float) -> str:
        left = self._axis.place(start)
        return f"left:{left:.3f}%;width:{max(self._axis.place(end) - left, 0):.3f}%"


def _rows(group: Iterable[Span]) -> list[list[Span]]:
    """As few rows as keep the spans apart."""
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
