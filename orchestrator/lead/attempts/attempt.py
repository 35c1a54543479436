"""Runs one attempt on this machine, for its own lead or for the lead on another host."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from orchestrator.core import facts
from orchestrator.core.tasks import Task
from orchestrator.errors import CommandError
from orchestrator.lead.attempts.keepers import Keepers
from orchestrator.lead.attempts.runner import AttemptRunner
from orchestrator.lead.log import EXPECTED_ERRORS
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.plan.logins import NoLogin
from orchestrator.system.processes import Process
from orchestrator.system.waiting import in_thread


class NotDelegable(CommandError):
    pass


class Ticket(NamedTuple):
    """The lead's permission to start an attempt, whose brief is written."""

    packet: str | None
    catch_up: bool
    # An interactive lane gets its brief as an ask with this id.
    ask: str | None
    # These are the flags of the task's mailbox, so that another host reads no message twice.
    flags: Sequence[str] = ()


class AttemptOwner(Protocol):
    """The lead, or the worker that stands for it on another host."""

    async def ticket(self, launch: facts.Launch, task: Task) -> Ticket: ...

    async def starting(self, launch: facts.Launch, opened: facts.Opened | None) -> None: ...

    async def adopted(self, launch: facts.Launch, keeper: Process) -> None: ...


class Attempts:
    def __init__(self, keepers: Keepers, headless: AttemptRunner, in_pane: AttemptRunner) -> None:
        self.keepers, self._headless, self.interactive = keepers, headless, in_pane

    async def run(self, launch: facts.Launch, task: Task, owner: AttemptOwner) -> AttemptResult:
        """Start the attempt or adopt its keeper, and return once its whole process tree is gone."""
        keeper, failure = self.keepers.folder(launch).keeper(), None
        if keeper and keeper.alive():
            await owner.adopted(launch, keeper)
        elif not keeper and not (failure := _why_not_start(task)):
            try:
                keeper = await self._start(launch, task, owner)
            except EXPECTED_ERRORS as error:
                failure = failed_start(error)
        if keeper:
            await self.keepers.watch(launch, keeper)
        return await in_thread(self.keepers.conclude, launch, task, failure)

    async def _start(self, launch: facts.Launch, task: Task, owner: AttemptOwner) -> Process:
        ticket = await owner.ticket(launch, task)
        runner = self.interactive if ticket.ask else self._headless
        await in_thread(self.keepers.check_out, launch, task, ticket.catch_up)
        env = await in_thread(self.keepers.environment, launch, task, ticket.packet)
        opened = await in_thread(runner.open, launch, ticket.ask)
        await owner.starting(launch, opened)
        await in_thread(self.keepers.write_orders, launch, opened, env)
        return await in_thread(runner.start, launch, opened, env)


def _why_not_start(task: Task) -> AttemptResult | None:
    """Return why a lane that is on record and has no keeper must not get one, if it must not."""
    if task.lane and task.lane.stop and task.lane.stop.reason == "amended":
        return AttemptResult(Ending.STOPPED, interrupted=True)
    if task.lane and task.lane.opened:
        return AttemptResult(Ending.LOST, "its lead was lost before anything ran in its pane")
    return None


def failed_start(error: Exception) -> AttemptResult:
    if isinstance(error, NotDelegable):
        return AttemptResult(Ending.REFUSED, str(error))
    if isinstance(error, NoLogin):
        return AttemptResult(Ending.LOGIN, str(error))
    return AttemptResult(Ending.LOST, f"the lane could not start: {error}")
