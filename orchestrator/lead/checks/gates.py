"""Runs a task's own gates, which must pass."""

import threading
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ledger import GateRun
from orchestrator.core.results import WHOLE, RunResult
from orchestrator.errors import Deposed
from orchestrator.lead.checks.job import Job, Session, Stopped
from orchestrator.lead.checks.rerunning import Reruns
from orchestrator.lead.checks.task_commands import Rejection
from orchestrator.lead.log import EXPECTED_ERRORS

# A gate is a criterion and its command.
Gate = tuple[str, str]


class GateOutcome(NamedTuple):
    result: RunResult
    run: GateRun


def in_turn(session: Session, gates: Iterable[Gate]) -> Iterator[GateOutcome]:
    for gate in gates:
        if outcome := session.gate(*gate):
            yield GateOutcome(*outcome)


class OwnGates:
    def __init__(self, reruns: Reruns, passed_before: Collection[str]) -> None:
        self._reruns, self._job, self._passed_before = reruns, reruns.job, passed_before
        self._gates = self._job.plan.contract.gates(self._job.slot.task)
        # These are those of the runs that decide: all passes, or else those up to a failure.
        self.outcomes: list[GateOutcome] = []
        self.unsteady: str | None = None

    def run(self, *, side_by_side: bool) -> GateOutcome | None:
        """Return the gate that does not count, if there is one."""
        if not self._gates:
            return None
        if not (side_by_side and self._side_by_side()):
            self._until_failure(self._job.at(self._reruns.commit))
        if not self.outcomes or (first := self.outcomes[-1]).result.counts:
            return None
        if not first.result.failure:
            return first
        passed, failed = list[GateOutcome](), first

        def again(session: Session) -> RunResult:
            nonlocal passed, failed
            self._until_failure(session)
            if self.outcomes[-1].result.counts:
                passed = self.outcomes
            else:
                failed = self.outcomes[-1]
            return _as_a_whole(self.outcomes[-1].result)

        def on_base(session: Session) -> RunResult:
            results = (each.result for each in in_turn(session, self._gates))
            return _as_a_whole(next(r for r in results if r.command == failed.result.command))

        settled = self._reruns.settle(
            _as_a_whole(first.result),
            again,
            passed_before=lambda _: failed.result.command in self._passed_before,
            on_base=on_base,
        )
        if settled.having("flaky"):
            self.outcomes = passed
            return None
        self.unsteady = failed.result.command if settled.having("unsteady") else None
        failure = failed.result.failure and f"{failed.result.failure}{settled.how_often(WHOLE)}"
        return failed._replace(result=failed.result._replace(failure=failure))

    def _until_failure(self, session: Session) -> None:
        self.outcomes = []
        for outcome in in_turn(session, self._gates):
            self.outcomes.append(outcome)
            if not outcome.result.counts:
                return

    def _side_by_side(self) -> bool:
        """Run the gates in several workspaces. Return False if that has given no result."""
        job, queue = self._job, deque(self._groups())
        width = min(job.plan.settings.gates_at_once, len(queue))
        if width < 2:
            return False
        outcomes: dict[str, GateOutcome] = {}
        failures: list[GateOutcome] = []

        def share() -> Iterator[Gate]:
            here: set[Gate] = set()
            with suppress(IndexError):
                while True:
                    news = [gate for gate in queue.popleft() if gate not in here]
                    here.update(news)
                    yield from news

        def work(own: Job) -> None:
            with suppress(Deposed, Rejection, Stopped, *EXPECTED_ERRORS), own:
                for outcome in in_turn(own.at(self._reruns.commit), share()):
                    if not outcome.result.counts:
                        failures.append(outcome)
                        queue.clear()
                        return
                    outcomes[outcome.run.criterion] = outcome

        def help_out() -> None:
            with job.slot.another() as slot:
                work(Job(slot, job))

        helpers = [threading.Thread(target=help_out, daemon=True) for _ in range(width - 1)]
        for helper in helpers:
            helper.start()
        work(job)
        for helper in helpers:
            helper.join()
        job.check()
        self.outcomes = failures[:1] or [outcomes[n] for n, _ in self._gates if n in outcomes]
        return bool(failures) or len(self.outcomes) == len(self._gates)

    def _groups(self) -> list[tuple[Gate, ...]]:
        """Group the gates that run in order: each task's, and those of all tasks with locks."""
        by_check: dict[str, list[Gate]] = {}
        for gate in self._gates:
            by_check.setdefault(gate[1], []).append(gate)
        tasks = self._job.plan.settings.tasks
        locked = [check for task in tasks if task.locks for check in task.gates]
        commands = [locked, *(task.gates for task in tasks if not task.locks)]
        named = {check for checks in commands for check in checks}
        commands.append([check for check in by_check if check not in named])
        groups = (
            tuple(gate for check in dict.fromkeys(checks) for gate in by_check.get(check, ()))
            for checks in commands
        )
        return list(dict.fromkeys(filter(None, groups)))


def _as_a_whole(result: RunResult) -> RunResult:
    """Return the result with its exit status alone. A pass that checks nothing is a failure."""
    return result._replace(tests={}, failure=result.failure or result.vacuous)
