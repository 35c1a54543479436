"""Carries out the commands of the landing queue. Each job ends in one event for the core."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from orchestrator.core import commands, events, facts
from orchestrator.core.events import Emit
from orchestrator.core.tasks import Task
from orchestrator.lead.checks.job import Stopped
from orchestrator.lead.checks.task_commands import Rejection, Undecidable
from orchestrator.lead.landing.progress import TaskProgress
from orchestrator.lead.landing.task_checks import TaskChecks
from orchestrator.lead.lane_services import LaneServices
from orchestrator.lead.log import EXPECTED_ERRORS
from orchestrator.system.git import GitError
from orchestrator.system.waiting import in_thread


@dataclass
class _TaskLanding:
    # This is the core's copy of the task, from when the landing began.
    task: Task
    checks: TaskChecks
    # An intent of an earlier term or of a review, whose passes may still count.
    earlier: facts.Intent | None
    # These are the contract and the outcome of the last check.
    contract: str = ""
    outcome: facts.Fact | Exception | None = None


class Landing:
    def __init__(
        self,
        local: LaneServices,
        progress: TaskProgress,
        new_checks: Callable[[Task], TaskChecks],
        emit: Emit,
    ) -> None:
        self._plan, self._workspaces = local.plan, local.workspaces
        self._environment, self._progress = local.environment, progress
        self._new_checks, self._emit = new_checks, emit
        self._landings: dict[str, _TaskLanding] = {}

    def begin(self, command: commands.Land) -> None:
        task = command.subject
        self.end(task.id)
        earlier = None if task.landing.outdated or command.again else task.landing.intent
        earlier = earlier if _is_whole(task) else None
        self._landings[task.id] = _TaskLanding(task, self._new_checks(task), earlier)

    def begin_check(self, task: str) -> None:
        self._landings[task].checks.begin_job()

    def stop_check(self, command: commands.StopCheck) -> None:
        self._landings[command.task].checks.stop_job(end_gates=command.end_gates)

    def cancel(self, task: str) -> None:
        self._landings[task].checks.cancel()

    def end(self, task: str) -> None:
        if landing := self._landings.pop(task, None):
            landing.checks.close()

    async def prepare(self, command: commands.Land) -> events.Event:
        landing = self._landings[command.task]
        event = await in_thread(self._prepare, landing, command.again)
        await self._report(landing.checks)
        return event

    async def check(self, task: str, base: str | None, same: bool = False) -> events.Checked:
        landing = self._landings[task]
        base = base or await in_thread(self._workspaces.head)
        try:
            offer, reused = await in_thread(self._merge, landing, base, same)
            await self._emit(events.Merged(task, base, offer))
            outcome = reused or await in_thread(landing.checks.check, landing.contract)
        except (Rejection, Undecidable, Stopped, *EXPECTED_ERRORS) as error:
            # The work ahead may be the cause, so this counts only at the front of the queue.
            landing.outcome = error
            return events.Checked(task, base, None)
        landing.outcome = outcome
        commit = outcome.commit if isinstance(outcome, facts.Intent) else None
        return events.Checked(task, base, commit, landing.checks.tested_as if commit else None)

    async def conclude(self, task: str, base: str) -> events.Event:
        landing = self._landings[task]
        outcome, landing.earlier = landing.outcome, None
        if await in_thread(self._is_outdated, landing, base):
            return events.Outdated(task)
        await self._report(landing.checks)
        is_refused = isinstance(outcome, Rejection | Undecidable)
        staged = await in_thread(landing.checks.stage_merge, base) if is_refused else None
        if isinstance(outcome, Rejection):
            outcome = await in_thread(self._progress.reject, task, outcome)
        elif isinstance(outcome, Undecidable):
            needs = self._environment.redact(str(outcome))
            outcome = facts.Blocked(task=task, escalation="C4", needs=needs)
        elif isinstance(outcome, Exception):
            raise outcome
        assert outcome is not None
        if not isinstance(outcome, facts.Intent):
            return events.Finished(task, outcome, staged)
        await self._emit(events.Noted(outcome))
        landing.task.landing.intent = outcome
        landing.task.landing.intended.append(outcome.commit)
        return await in_thread(self._move, outcome, base)

    async def close(self, task: str) -> events.Event:
        landing = self._landings[task]
        assert landing.task.landing.intent is not None
        complete = partial(self._progress.complete, landing.task, landing.task.landing.intent)
        outcome = await in_thread(complete, landing.checks.slot.path)
        return events.Finished(task, outcome) if outcome else events.Outdated(task)

    def _prepare(self, landing: _TaskLanding, again: bool) -> events.Event:
        task = landing.task
        if not again and self._has_landed(task):
            return events.OnBranch(task.id)
        moves = not task.landing.only_gates
        if waiting := self._progress.before_moving(task.id, task.landing.intent, moves):
            return events.Finished(task.id, waiting)
        self._progress.start(task.id)
        try:
            # Only a landing that the core has cancelled is stopped here, and its event is dropped.
            with suppress(Stopped):
                landing.checks.prepare()
        except Rejection as rejection:
            return events.Finished(task.id, self._progress.reject(task.id, rejection))
        return events.Queued(task.id)

    def _has_landed(self, task: Task) -> bool:
        intent = task.landing.intent
        if intent and task.rule.reviews_all:
            # What has joined the branch since is not reviewed.
            return _is_whole(task) and intent.commit == self._workspaces.head()
        return self._progress.is_on_branch(intent)

    def _merge(
        self, landing: _TaskLanding, base: str, same: bool
    ) -> tuple[str | None, facts.Fact | None]:
        """Return the commit for those behind to build on, and the earlier intent if that counts."""
        if same:
            return landing.checks.merge(base, same=True), None
        landing.contract = self._plan.ledger.contract_id
        if landing.earlier and self._progress.can_reuse(landing.earlier, base):
            return landing.earlier.commit, landing.earlier
        return landing.checks.merge(base), None

    def _is_outdated(self, landing: _TaskLanding, base: str) -> bool:
        same_checks = self._plan.contract.checks_as_in(landing.contract, landing.task.id)
        if not same_checks or self._workspaces.head() != base:
            return True
        landing.checks.findings += self._progress.moved_by_others(base)
        return False

    def _move(self, intent: facts.Intent, base: str) -> events.Event:
        task = intent.task
        if waiting := self._progress.before_moving(task, intent, intent.commit != base):
            return events.Finished(task, waiting)
        try:
            self._workspaces.land(task, intent.commit, base)
        except GitError:
            if self._workspaces.head() == base:
                raise
            return events.Outdated(task)
        return events.OnBranch(task)

    async def _report(self, checks: TaskChecks) -> None:
        while checks.findings:
            await self._emit(events.Noted(checks.findings.pop(0)))


def _is_whole(task: Task) -> bool:
    """An intent that version 0.1 stored for the last task has had no Final Review."""
    return not task.rule.reviews_all or bool(task.landing.intent and task.landing.intent.whole)
