"""Gives each account's headroom over time as the shapes of a small chart."""

from collections.abc import Iterator
from typing import NamedTuple

from capacity import Account, Assessment
from orchestrator.core import facts, pool
from orchestrator.views.report.sources import Sources
from orchestrator.views.report.timeline import spans

_LONGEST = 24 * 3600


class Stretch(NamedTuple):
    """Its place, its width and its height are in percent."""

    left: float
    width: float
    height: float
    verdict: str = ""


class Headroom(NamedTuple):
    account: str
    now: Assessment
    notes: list[str]
    levels: list[Stretch]
    caps: list[Stretch]
    resets: list[float]


def period(sources: Sources, now: float) -> tuple[float, float]:
    """Return the last day of the run. A plan that has ended is drawn up to its end."""
    if not sources.history:
        return now - 1, now
    end = now if sources.led else sources.history[-1].at
    return min(max(sources.history[0].at, end - _LONGEST), end - 1), end


def accounts(sources: Sources, now: float) -> Iterator[Headroom]:
    state, own = sources.state, pool.lead_account(sources.state)
    history = [f for f in sources.history if isinstance(f, facts.Capacity | facts.Capped)]
    start, end = period(sources, now)

    def place(moment: float) -> float:
        return round(100 * (min(max(moment, start), end) - start) / (end - start), 2)

    def stretch(since: float, until: float, height: float, verdict: str = "") -> Stretch:
        return Stretch(place(since), round(place(until) - place(since), 2), height, verdict)

    def notes(account: Account, room: Assessment) -> Iterator[str]:
        yield from ["capped"] * room.capped + ["the lead's"] * (account == own)
        if account in state.barred:
            yield f"{state.barred[account].ending} problem"

    for account in dict.fromkeys(filter(None, [*state.lanes_per_account, own])):
        name, room = str(account), pool.standing(state, account, now)
        levels = (each for each in spans.levels(history, name, end) if each.end > start)
        readings = (f for f in history if isinstance(f, facts.Capacity) and f.account == name)
        resets = {f.resets_at for f in readings if f.resets_at and start < f.resets_at <= end}
        yield Headroom(
            sources.scrub(name),
            room,
            list(notes(account, room)),
            [
                stretch(e.start, e.end, e.percent, e.verdict)
                for e in levels
                if e.percent is not None
            ],
            [stretch(cap.start, cap.end, cap.percent) for cap in spans.caps(history, name, end)],
            sorted(set(map(place, resets))),
        )
