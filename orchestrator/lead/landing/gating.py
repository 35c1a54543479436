"""Running one task's gates in scratch trees."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ledger import GateRun, Refused
from orchestrator.errors import Deposed
from orchestrator.evidence.vacuity import why_vacuous
from orchestrator.lead.checkouts.check_slots import CheckSlot
from orchestrator.lead.checkouts.task_commands import Rejection, TaskCommands
from orchestrator.lead.desk import EXPECTED_ERRORS, Desk
from orchestrator.lead.landing.train import Car
from orchestrator.plan.live_contract import LiveContract

# A criterion and its command.
Gate = tuple[str, str]


class Gated(NamedTuple):
    check: str
    run: GateRun
    # Why its pass proves nothing.
    vacuous: str | None

    @property
    def counts(self) -> bool:
        return self.run.passed and not self.vacuous


class Gating:
    def __init__(self, desk: Desk, outline: LiveContract, task: str) -> None:
        self._desk, self._outline, self._task = desk, outline, task

    def in_turn(
        self,
        bench: TaskCommands,
        undo: Callable[[], None],
        gates: Iterable[Gate],
        car: Car | None = None,
    ) -> Iterator[Gated]:
        """`undo` brings the workspace back to how it was before the first."""
        # A gate that holds something shared must be left to put it back in order.
        locks = self._desk.settings.task(self._task).locks
        env = bench.env | ({car.marker: "1"} if car and not locks else {})
        for index, (criterion, check) in enumerate(gates):
            if index:
                # A gate that fixes files must not make the next one pass on what will not land.
                undo()
            self._desk.fence.check()
            if car:
                car.check()
            try:
                run = self._desk.ledger.run_gate(
                    self._task,
                    criterion,
                    cwd=bench.folder,
                    env=env,
                    timeout=bench.timeout,
                    shell=bench.runner.run,
                )
            except Refused:
                if not self._outline.accepts_signoff(criterion):
                    raise
            else:
                vacuous = run.passed and why_vacuous(check, bench.output_of(run.log, check))
                yield Gated(check, run, vacuous or None)

    def side_by_side(self, scratch: CheckSlot, commit: str) -> list[str] | None:
        """The logs of the final run's passes, from several trees at once.

        None unless all pass. Gates may disturb each other, so only a run in turn can fail them.
        """
        gates, queue = self._outline.gates(self._task), deque(self._groups())
        width = min(self._desk.settings.gates_at_once, len(queue))
        if width < 2:
            return None
        logs: dict[str, str] = {}
        failed = threading.Event()

        def share() -> Iterator[Gate]:
            here: set[Gate] = set()
            with suppress(IndexError):
                while True:
                    news = [gate for gate in queue.popleft() if gate not in here]
                    here.update(news)
                    yield from news

        def work(place: CheckSlot) -> None:
            with suppress(Deposed, Rejection, *EXPECTED_ERRORS):
                bench = TaskCommands(self._desk, self._task, place.at(commit).path, slot=place.slot)
                with bench.prepared() as workspace:
                    for gated in self.in_turn(bench, workspace.remember(), share()):
                        if not gated.counts:
                            failed.set()
                            queue.clear()
                            return
                        logs[gated.run.criterion] = gated.run.log

        def help_out() -> None:
            with scratch.pool.taken() as place:
                work(place)

        helpers = [threading.Thread(target=help_out, daemon=True) for _ in range(width - 1)]
        for helper in helpers:
            helper.start()
        work(scratch)
        for helper in helpers:
            helper.join()
        if failed.is_set() or len(logs) < len(gates):
            return None
        return [logs[criterion] for criterion, _ in gates]

    def _groups(self) -> list[tuple[Gate, ...]]:
        """A task's gates stay together and in order, and so do those of all tasks with locks."""
        by_check: dict[str, list[Gate]] = {}
        for gate in self._outline.gates(self._task):
            by_check.setdefault(gate[1], []).append(gate)
        tasks = self._desk.settings.tasks
        locked = [check for task in tasks if task.locks for check in task.gates]
        commands = [locked, *(task.gates for task in tasks if not task.locks)]
        named = {check for checks in commands for check in checks}
        commands.append([check for check in by_check if check not in named])
        groups = (
            tuple(gate for check in dict.fromkeys(checks) for gate in by_check.get(check, ()))
            for checks in commands
        )
        return list(dict.fromkeys(filter(None, groups)))
