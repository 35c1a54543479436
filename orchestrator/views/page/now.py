"""What the page says of the plan as it stands: what needs you, its lanes and its outlook."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from orchestrator.core import facts
from orchestrator.core.reasons import FREE_LANE, why_waiting
from orchestrator.core.tasks import Lane, Task
from orchestrator.views.page import graph, headroom, outlook
from orchestrator.views.page.conversation import Turn, turns
from orchestrator.views.report.sources import Sources
from orchestrator.views.watch import narration, standing, summary
from orchestrator.views.watch.checks_at_work import CheckAtWork, checks_at_work

_TURNS, _NEWS = 12, 12


class LaneAtWork(NamedTuple):
    task: Task
    launch: facts.Launch
    note: str | None
    turns: list[Turn]


class Now:
    def __init__(self, sources: Sources, time: float) -> None:
        self._sources, self._state, self.time = sources, sources.state, time
        self.word = standing.plan_state(self._state, sources.led)

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(map(self.state_of, self._state.tasks.values()))

    @cached_property
    def needs(self) -> list[standing.DeveloperNeed]:
        return list(standing.all_needs(self._state, self._sources.led))

    @cached_property
    def critical_path(self) -> list[str]:
        return outlook.longest_chain(outlook.open_needs(self._state), {})

    def state_of(self, task: Task) -> str:
        return standing.task_state(self._state, task)

    def reason(self, task: Task) -> str:
        """Return why the task does not move. What needs the developer is said elsewhere."""
        if task.closed or task.needs_developer:
            return ""
        reason = why_waiting(self._state, task, self.time)
        if not (self._sources.led or task.lane) and reason in (None, FREE_LANE):
            return "waits until the plan is resumed"
        return self._sources.scrub(reason or "")

    def seconds_left(self) -> float | None:
        return outlook.seconds_left(self._state, self._sources.history, self.time)

    def waits_for_developer(self) -> bool:
        return any(standing.needs(self._state))

    def spend(self) -> str | None:
        return summary.spend(self._state, self._sources.history)

    def awaits_merge(self) -> bool:
        return summary.awaits_merge(self._sources.layout, self._state)

    def graph(self) -> graph.Graph:
        return graph.lay_out(self._state, self.critical_path)

    def accounts(self) -> list[headroom.Headroom]:
        return list(headroom.accounts(self._sources, self.time))

    def period(self) -> tuple[float, float]:
        return headroom.period(self._sources, self.time)

    def lanes(self) -> Iterator[LaneAtWork]:
        for task, lane in self._state.lanes():
            said = turns(self._sources, lane.launch, _TURNS)
            yield LaneAtWork(task, lane.launch, self._note(lane), said)

    def landings(self) -> Iterator[tuple[Task, CheckAtWork | None]]:
        checks = checks_at_work(self._sources.records)
        for task in self._state.frontier.free if self._sources.led else ():
            if self.state_of(task) == "landing" and not (task.lane or self.reason(task)):
                yield task, checks.get(task.id)

    def news(self) -> list[tuple[float, str]]:
        told = ((fact.at, narration.words(fact)) for fact in reversed(self._sources.history))
        return list(islice(((at, text) for at, text in told if text), _NEWS))

    def _note(self, lane: Lane) -> str | None:
        if lane.stop and lane.stop.reason != "done":
            return f"It is told to stop ({lane.stop.reason})."
        if lane.pane:
            return lane.pane.undelivered or f"It works in the pane {lane.pane.address}."
        host = lane.launch.host
        return f"It works on the host {host}." if host != self._sources.layout.host else None
