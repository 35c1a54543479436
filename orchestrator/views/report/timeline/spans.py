"""What the timeline shows: the spans of lanes and leads, and each account's readings."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from capacity import Cap, Verdict
from orchestrator.core import facts
from orchestrator.core.rules import Rules, account_named
from orchestrator.core.state import State
from orchestrator.views.report.document import counted
from orchestrator.views.report.timeline.axis import Axis

Interval = tuple[float, float]

# With no fact for this long, as while a laptop sleeps, even open lanes have nothing to show.
_LONG_SILENCE = 2 * 3600
Kind = Literal[
    "epoch",
    "parked",
    "claimed",
    "handoff",
    "failed",
    "stopped",
    "review",
    "open",
    "passed",
    "asked",
    "answered",
]
CHILDREN = "Child plans"


class Span(NamedTuple):
    start: float
    end: float
    kind: Kind
    label: str
    # May hold anyone's text, as it is on record.
    note: str
    anchor: str | None = None
    # Only a lane has these. For a child plan, the account is `CHILDREN`.
    account: str | None = None
    number: int | None = None


class Course:
    """All the spans of a run, and the axis that suits them."""

    def __init__(self, state: State, history: Sequence[facts.Fact], now: float | None) -> None:
        """`now` is None if nobody leads, and the course then ends with its last fact."""
        led = now is not None
        moments = sorted([*(fact.at for fact in history), *filter(None, [now])])
        self.start, self.until = moments[0], moments[-1]
        self.epochs = list(epochs(history, self.until, led))
        self.parked = list(_parked(history, state.rules, self.until))
        self.lanes = list(_lanes(history, self.until))
        self.landings = list(_landings(history, state, self.until, led))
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


def epochs(history: Sequence[facts.Fact], until: float, led: bool) -> Iterator[Span]:
    first = next((fact for fact in history if isinstance(fact, facts.Lead)), None)
    lead, last_sign = None, 0.0

    def span(lead: facts.Lead, end: float, ending: str = "") -> Span:
        why = f": {lead.reason}" if lead.reason else ""
        account = f" on {lead.account}" if lead.account else ""
        note = f"Epoch {lead.epoch}{account} began by {lead.how}{why}{ending}"
        label = f"{lead.epoch} {lead.how}"
        anchor = None if lead is first else f"epoch-{lead.epoch}"
        return Span(lead.at, end, "epoch", label, note, anchor)

    # No fact says when a lead died. A deputy follows at once, and a claim at any time.
    vanished = "\nIt vanished some time after this, its last record"
    for fact in history:
        if isinstance(fact, facts.Lead):
            if lead and fact.how == "claim":
                yield span(lead, last_sign, vanished)
            elif lead:
                yield span(lead, fact.at)
            lead = fact
        elif isinstance(fact, facts.Released) and lead:
            yield span(lead, fact.at, f"\nIt stepped down ({fact.why})")
            lead = None
        # Commands record their letters themselves when nobody leads.
        if not (fact.letter or isinstance(fact, facts.Amended | facts.Declined)):
            last_sign = fact.at
    if lead:
        yield span(lead, until) if led else span(lead, last_sign, vanished)


def _parked(history: Sequence[facts.Fact], rules: Rules, until: float) -> Iterator[Span]:
    state = State(rules)
    for fact in history:
        before = state.parked
        state.apply(fact)
        if before and state.parked is not before:
            yield Span(before.at, fact.at, "parked", "parked", f"Parked. {before.reason}")
    if state.parked:
        yield Span(state.parked.at, until, "parked", "parked", f"Parked. {state.parked.reason}")


def _lanes(history: Sequence[facts.Fact], until: float) -> Iterator[Span]:
    running: dict[str, facts.Launch] = {}
    children: dict[str, float] = {}
    for fact in history:
        match fact:
            case facts.Launch():
                running[fact.task] = fact
            case facts.End() if fact.task in running:
                launch = running.pop(fact.task)
                yield _lane(launch, fact.at, *_ending(launch, fact))
            case facts.Child():
                children.setdefault(fact.task, fact.at)
            case facts.ChildDone() if fact.task in children:
                yield _child(fact.task, children.pop(fact.task), fact.at, "claimed", "is done")
            case facts.Amended():
                for task in children.keys() & fact.skipped:
                    yield _child(task, children.pop(task), fact.at, "stopped", "was skipped")
    yield from (_lane(launch, until, "open", "has not ended") for launch in running.values())
    yield from (_child(task, at, until, "open", "is not done") for task, at in children.items())


def _landings(
    history: Sequence[facts.Fact], state: State, until: float, led: bool
) -> Iterator[Span]:
    """Yield the time from when each task could land to its verdict, queueing included.

    The journal does not say when a gate started.
    """
    ready: dict[str, float] = {}
    passes: dict[str, int] = {}
    landed: dict[str, float] = {}
    resumed = 0.0

    def span(task: str, end: float, kind: Kind, note: str) -> Span:
        needs = state.tasks[task].rule.needs if task in state.tasks else ()
        start = max(resumed, ready.get(task, 0), *(landed.get(need, 0) for need in needs))
        ready[task] = end
        return Span(min(start, end), end, kind, _short(task), f"{task} {note}", task)

    for fact in history:
        match fact:
            case facts.Lead(how="claim" | "amendment"):
                resumed = fact.at
            case facts.Intent():
                passes[fact.task] = len(fact.gates)
            case facts.Landed():
                gates = counted(passes.get(fact.task, 0), "gate")
                yield span(fact.task, fact.at, "passed", f"passed {gates} and landed")
                landed[fact.task] = fact.at
            case facts.Proposed():
                gates = counted(len(fact.intent.gates), "gate")
                yield span(fact.task, fact.at, "review", f"passed {gates} and went to review")
            case facts.Rejected():
                yield span(fact.task, fact.at, "failed", f"did not land: {fact.reason}")
            case facts.Reviewed(by=facts.BY_COMMAND) if fact.state != "clean":
                yield span(fact.task, fact.at, "failed", f"had a review that was {fact.state}")
            case facts.End() | facts.Waiting() | facts.Retry() | facts.Answer() | facts.ChildDone():
                ready[fact.task] = fact.at
    for task in state.tasks.values() if led else ():
        held = task.needs_developer or task.awaits_child or state.open_needs(task)
        if task.phase == "landing" and not held:
            yield span(task.id, until, "open", "is landing")


def exchanges(history: Sequence[facts.Fact]) -> Iterator[Span]:
    """Yield the escalations to the developer and their answers, each as an instant."""
    for fact in history:
        kind: Kind = "asked" if isinstance(fact, facts.Blocked) else "answered"
        match fact:
            case facts.Blocked():
                subject = fact.account or fact.task or "The plan"
                note = f"{subject} needs you ({fact.escalation}): {fact.needs}"
            case facts.Answer(relayed_by=None):
                note = f"You answered {fact.task}: {fact.text}"
            case facts.Retry():
                note = f"You retried {fact.task}"
            case facts.Amended():
                note = "You amended the plan"
            case _:
                continue
        anchor = "your-changes" if isinstance(fact, facts.Amended) else "escalations-and-answers"
        yield Span(fact.at, fact.at, kind, "", note, anchor)


def _ending(launch: facts.Launch, end: facts.End) -> tuple[Kind, str]:
    if end.next == "land":
        return "claimed", "claimed to be done"
    if end.next == "handoff":
        return "handoff", f"handed off ({end.reason})"
    if launch.review and end.reason == "done":
        return "review", "ended"
    if end.reason:
        return "stopped", f"stopped ({end.reason})"
    return "failed", f"ended ({end.ending}): {end.detail}"


def _lane(launch: facts.Launch, end: float, kind: Kind, ending: str) -> Span:
    which = f"{'the review of ' * launch.review}attempt {launch.attempt}"
    which = which if launch.attempt else "the review"
    note = f"{launch.task}: {which} on {launch.account} {ending}"
    anchor = f"handoff-{launch.number}" if kind == "handoff" else launch.task
    label = _short(launch.task)
    return Span(launch.at, end, kind, label, note, anchor, launch.account, launch.number)


def _child(task: str, start: float, end: float, kind: Kind, ending: str) -> Span:
    note = f"{task}: its child plan {ending}"
    return Span(start, end, kind, _short(task), note, task, CHILDREN)


def _short(task: str) -> str:
    return task.removeprefix("T-")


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
