"""The effects on one task, each of which ends in one event for the core."""

from functools import partial

from orchestrator.core import commands, events, facts
from orchestrator.core.rules import account_named
from orchestrator.core.state import State
from orchestrator.herdr.client import Unreachable
from orchestrator.lead.attempts import packets
from orchestrator.lead.attempts.lanes import Lanes
from orchestrator.lead.attempts.leases import AccountTaken, Leases
from orchestrator.lead.attempts.panes import LanePanes
from orchestrator.lead.checkouts.worktrees import Worktrees
from orchestrator.lead.delivery.children import Children
from orchestrator.lead.desk import TROUBLE, Desk, Emit
from orchestrator.lead.landing.landing import Landing
from orchestrator.lead.outline import Outline
from orchestrator.system.git import GitBusy
from orchestrator.system.waiting import in_thread


class Effects:
    def __init__(self, desk: Desk, state: State, *, no_wait: bool) -> None:
        self._desk, self._state = desk, state
        self._worktrees, outline = Worktrees(desk), Outline(desk.ledger)
        self._landing = Landing(desk, self._worktrees, outline)
        self.leases, self.panes = Leases(desk, state.launches_in_use()), LanePanes(desk)
        self.children = Children(desk, state, no_wait=no_wait)
        self.packets = packets.Packets(desk, self._worktrees)
        self.lanes = Lanes(desk, self._worktrees, outline, self._landing, self.packets)

    async def run(self, command: commands.TaskEffect, emit: Emit) -> events.Event:
        task = command.task
        try:
            outcome = await self._outcome_of(command, emit)
        except (GitBusy, Unreachable) as busy:
            return events.Contended(task, self._desk.redact(str(busy))[:500])
        except AccountTaken as error:
            assert isinstance(command, commands.Prepare)
            account = account_named(command.launch.account)
            return events.Contended(task, str(error), account, error.retry_in)
        except TROUBLE as error:
            outcome = facts.Setback(task=task, reason=self._desk.redact(str(error))[:2000])
        return events.Finished(task, outcome) if outcome else events.Prepared(task)

    async def _outcome_of(self, command: commands.TaskEffect, emit: Emit) -> facts.Fact | None:
        match command:
            case commands.Prepare():
                return await in_thread(partial(self._prepare, command))
            case commands.WritePacket(handoff):
                fields = packets.lane_fields(self._state, handoff)
                return await in_thread(partial(self.packets.write_for_lane, handoff.author, fields))
            case commands.Land(subject):
                return await self._landing.land(subject, emit)
            case commands.Follow(task):
                if waiting := await in_thread(partial(self._landing.before_launch, task)):
                    return waiting
                await in_thread(partial(self._landing.start, task))
                return await self.children.follow(task, emit)
            case commands.Recheck(task, landing, intent):
                return await in_thread(partial(self._landing.recheck, task, landing, intent))

    def _prepare(self, command: commands.Prepare) -> facts.Waiting | None:
        launch, fence = command.launch, self._desk.fence
        if waiting := self._landing.before_launch(launch.task):
            return waiting
        if not launch.review:
            if self.panes.wanted_for(launch):
                self.panes.check_server()
            self._worktrees.ensure(launch.task)
        for earlier in command.spent:
            self.leases.release(earlier, fence)
        self.leases.acquire(launch)
        if waiting := self._landing.count_dispatch(launch.task):
            self.leases.release(launch, fence)
        return waiting
