"""What the agents said that they spent. A figure that is missing is never estimated."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from orchestrator.agents.registry import kind_named
from orchestrator.core import facts
from orchestrator.core.rules import account_named
from orchestrator.views.report.document import Item, counted, item
from orchestrator.views.report.sources import Sources


class Spending(NamedTuple):
    """What one lane spent. For a running lane, it is what has been reported so far."""

    account: str
    report: facts.End | facts.Seen | None


class Meter(NamedTuple):
    label: str
    field: str
    show: Callable[[float], str]
    # Its name in `AgentKind.meters`.
    name: str

    def read(self, lane: Spending) -> float | None:
        return getattr(lane.report, self.field, None)


def _dollars(total: float) -> str:
    return f"{total:.2f} USD" if total >= 0.005 or not total else "under 0.01 USD"


_METERS = (
    Meter("Tokens", "tokens", "{:,}".format, "meter_tokens"),
    Meter("Money, as the agents estimate it", "cost_usd", _dollars, "meter_spend"),
)


def cost(sources: Sources) -> Iterator[Item]:
    lanes = _lanes(sources)
    if not lanes:
        yield item("None: no lane has started.")
    for meter in _METERS if lanes else ():
        by_account = (
            item(sources.code(account), f": {_total(meter, own)}")
            for account in dict.fromkeys(lane.account for lane in lanes)
            for own in [[lane for lane in lanes if lane.account == account]]
            if any(meter.read(lane) is not None for lane in own)
        )
        yield item(f"{meter.label}: {_total(meter, lanes)}", details=by_account)
    for limit, value in sources.records.others.spent.items():
        yield item(f"Not included: {value:,.10g} of ", sources.code(limit), ", on record before.")
    if parents := [task.id for task in sources.state.tasks.values() if task.child.started]:
        yield item(f"Not included: the child plans of {', '.join(parents)}. See their reports.")


def _lanes(sources: Sources) -> list[Spending]:
    lanes: list[Spending] = []
    latest: dict[str, int] = {}
    for fact in sources.history:
        if isinstance(fact, facts.Launch):
            latest[fact.task] = len(lanes)
            lanes.append(Spending(fact.account, None))
        elif isinstance(fact, facts.End | facts.Seen) and fact.task in latest:
            lanes[latest[fact.task]] = lanes[latest[fact.task]]._replace(report=fact)
    return lanes


def _total(meter: Meter, lanes: Sequence[Spending]) -> str:
    figures = [figure for lane in lanes if (figure := meter.read(lane)) is not None]
    gaps = Counter(filter(None, (_gap(meter, lane) for lane in lanes)))
    why = "; ".join(f"{count} {gap}" for gap, count in gaps.items())
    if gaps:
        known = f"at least {meter.show(sum(figures))}" if figures else "unknown"
        return f"{known}. Of {counted(len(lanes), 'lane')}, {why}."
    return f"{meter.show(sum(figures))} in {counted(len(lanes), 'lane')}."


def _gap(meter: Meter, lane: Spending) -> str | None:
    """Why the total lacks some or all of what this lane spent."""
    kind = kind_named(account_named(lane.account).agent)
    if meter.read(lane) is None and meter.name not in kind.meters:
        has_tokens = lane.report is not None and lane.report.tokens is not None
        return "had no price in [prices]" if has_tokens else "ran an agent that gives no figure"
    if not isinstance(lane.report, facts.End):
        return "had not ended"
    return "ended without a figure" if meter.read(lane) is None else None
