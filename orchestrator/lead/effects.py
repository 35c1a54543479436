"""The effects on one task, each of which ends in one event for the core."""

from functools import partial
from typing import TYPE_CHECKING

from orchestrator.core import commands, events, facts
from orchestrator.core.rules import account_named
from orchestrator.core.state import State
from orchestrator.herdr.client import Unreachable
from orchestrator.herdr.lane_panes import LanePanes
from orchestrator.lead.attempts import packets
from orchestrator.lead.attempts.lanes import Lanes
from orchestrator.lead.attempts.leases import AccountLeases, AccountTaken
from orchestrator.lead.delivery.children import Children
from orchestrator.lead.desk import EXPECTED_ERRORS, Desk, Emit
from orchestrator.lead.landing.landing import Landing
from orchestrator.model.attempts import AttemptResult
from orchestrator.plan.live_contract import LiveContract
from orchestrator.store.contract import StoreAway
from orchestrator.system.git import GitBusy
from orchestrator.system.waiting import in_thread

if TYPE_CHECKING:
    from orchestrator.cluster.hosts import ClusterHosts


class Effects:
    def __init__(self, desk: Desk, state: State, *, no_wait: bool) -> None:
        self._desk, self._state = desk, state
        outline = LiveContract(desk.ledger)
        self._landing = Landing(desk, outline)
        self.leases, self.panes = AccountLeases(desk, state.launches_in_use()), LanePanes(desk)
        self.children = Children(desk, state, no_wait=no_wait)
        self.packets = packets.Packets(desk)
        self.lanes = Lanes(desk, outline, self._landing, self.packets)
        self.hosts: ClusterHosts | None = None
        if tenure := desk.fence.tenure:
            from orchestrator.cluster import hosts

            self.hosts = hosts.ClusterHosts(desk, tenure, state, self.lanes)

    async def run_lane(self, command: commands.RunLane, emit: Emit) -> AttemptResult:
        fields_for = partial(packets.lane_fields, self._state)
        return await (self.hosts or self.lanes).run(command, fields_for, emit)

    async def run(self, command: commands.TaskEffect, emit: Emit) -> events.Event:
        task = command.task
        try:
            if self.hosts:
                await in_thread(partial(self.hosts.carrier.bring, self._state.tasks[task]))
            outcome = await self._outcome_of(command, emit)
            if self.hosts and isinstance(outcome, facts.Proposed):
                await in_thread(partial(self.hosts.carrier.send_proposal, outcome))
        except (GitBusy, StoreAway, Unreachable) as busy:
            return events.Contended(task, self._desk.redact(str(busy))[:500])
        except AccountTaken as error:
            assert isinstance(command, commands.Prepare)
            account = account_named(command.launch.account)
            return events.Contended(task, str(error), account, error.retry_in)
        except EXPECTED_ERRORS as error:
            outcome = facts.Setback(task=task, reason=self._desk.redact(str(error))[:2000])
        return events.Finished(task, outcome) if outcome else events.Prepared(task)

    async def _outcome_of(self, command: commands.TaskEffect, emit: Emit) -> facts.Fact | None:
        match command:
            case commands.Prepare():
                return await in_thread(partial(self._prepare, command, self._ended()))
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

    def _ended(self) -> list[facts.Launch]:
        """Lanes whose seat in the store a launch would otherwise find taken for a moment."""
        if not self._desk.store.spans_hosts:
            return []
        recorded = (each for each in self.leases.held() if each.address in self._state.launches)
        in_use = self._state.launches_in_use()
        return [launch for launch in recorded if launch not in in_use]

    def _prepare(
        self, command: commands.Prepare, ended: list[facts.Launch]
    ) -> facts.Waiting | None:
        launch, fence = command.launch, self._desk.fence
        if waiting := self._landing.before_launch(launch.task):
            return waiting
        if not launch.review and launch.host == self._desk.layout.host:
            if self.panes.wanted_for(launch):
                self.panes.check_server()
            self._desk.workspaces.ensure(launch.task)
        for earlier in (*command.spent, *ended):
            self.leases.release(earlier, fence)
        self.leases.acquire(launch)
        if waiting := self._landing.count_dispatch(launch.task):
            self.leases.release(launch, fence)
        return waiting
