"""Runs the gates of one task in the workspaces for checks."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from ledger import GateRun
from ledger.errors import Refused
from orchestrator.core.verdicts import GateResult
from orchestrator.errors import Deposed
from orchestrator.evidence.vacuity import why_vacuous
from orchestrator.lead.checks.check_slots import CheckSlot
from orchestrator.lead.checks.task_commands import Rejection
from orchestrator.lead.fence import Fence
from orchestrator.lead.log import EXPECTED_ERRORS
from orchestrator.system.processes import end_marked

# A gate is a criterion and its command.
Gate = tuple[str, str]


class Stopped(Exception):
    """The result of this job is no longer wanted."""


class GateRunner:
    """The gates of one job, which can be stopped without touching any others."""

    def __init__(self, slot: CheckSlot) -> None:
        self._slot, self._task = slot, slot.task
        self._plan, self._fence = slot.pool.plan, slot.pool.fence
        self._marker = new_marker(self._fence)
        self._stopped = False

    def stop(self, *, end_gates: bool) -> None:
        self._stopped = True
        if end_gates:
            end_in_background(self._marker)

    def check(self) -> None:
        self._fence.check()
        if self._stopped:
            raise Stopped

    def in_turn(
        self, slot: CheckSlot, undo: Callable[[], None], gates: Iterable[Gate]
    ) -> Iterator[tuple[GateResult, GateRun]]:
        """Run the gates one by one. `undo` resets the workspace between them."""
        commands = slot.commands
        for index, (criterion, check) in enumerate(gates):
            if index:
                # A gate that fixes files must not make the next one pass on what will not land.
                undo()
            self.check()
            try:
                run = self._plan.ledger.run_gate(
                    self._task,
                    criterion,
                    cwd=commands.folder,
                    env=commands.env | {self._marker: "1"},
                    timeout=commands.timeout,
                    shell=commands.runner.run,
                )
            except Refused:
                if not self._plan.contract.accepts_signoff(criterion):
                    raise
                continue
            if run.passed:
                vacuous = why_vacuous(check, commands.output_of(run.log, check))
                yield GateResult(check, None, vacuous), run
            else:
                yield GateResult(check, commands.outcome(check, run.exit_code, run.log)), run

    def side_by_side(self, commit: str) -> list[str] | None:
        """Run the final task's gates in several workspaces, and return their logs if all pass.

        Gates may disturb each other, so only a run in turn can fail them.
        """
        gates, queue = self._plan.contract.gates(self._task), deque(self._groups())
        width = min(self._plan.settings.gates_at_once, len(queue))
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

        def work(slot: CheckSlot) -> None:
            with suppress(Deposed, Rejection, Stopped, *EXPECTED_ERRORS):
                slot.at(commit)
                with slot.prepared() as workspace:
                    for result, run in self.in_turn(slot, workspace.remember(), share()):
                        if not result.counts:
                            failed.set()
                            queue.clear()
                            return
                        logs[run.criterion] = run.log

        def help_out() -> None:
            with self._slot.another() as slot:
                work(slot)

        helpers = [threading.Thread(target=help_out, daemon=True) for _ in range(width - 1)]
        for helper in helpers:
            helper.start()
        work(self._slot)
        for helper in helpers:
            helper.join()
        self.check()
        if failed.is_set() or len(logs) < len(gates):
            return None
        return [logs[criterion] for criterion, _ in gates]

    def _groups(self) -> list[tuple[Gate, ...]]:
        """Group the gates that run in order: each task's, and those of all tasks with locks."""
        by_check: dict[str, list[Gate]] = {}
        for gate in self._plan.contract.gates(self._task):
            by_check.setdefault(gate[1], []).append(gate)
        tasks = self._plan.settings.tasks
        locked = [check for task in tasks if task.locks for check in task.gates]
        commands = [locked, *(task.gates for task in tasks if not task.locks)]
        named = {check for checks in commands for check in checks}
        commands.append([check for check in by_check if check not in named])
        groups = (
            tuple(gate for check in dict.fromkeys(checks) for gate in by_check.get(check, ()))
            for checks in commands
        )
        return list(dict.fromkeys(filter(None, groups)))


def new_marker(fence: Fence) -> str:
    return f"{fence.marker}_{os.urandom(4).hex().upper()}"


def end_in_background(marker: str) -> None:
    threading.Thread(target=end_marked, args=[marker], daemon=True).start()
