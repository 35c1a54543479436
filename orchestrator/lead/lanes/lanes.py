"""The lead's side of a lane: it has the packet accepted, and issues the ticket."""

from functools import partial

from orchestrator.core import facts
from orchestrator.core.events import Emit, Noted
from orchestrator.core.rules import account_named
from orchestrator.core.state import State
from orchestrator.core.tasks import Handoff, Task
from orchestrator.errors import CommandError
from orchestrator.lead.attempts.attempt import Ticket
from orchestrator.lead.lane_services import LaneServices
from orchestrator.lead.lanes.delegations import Delegations
from orchestrator.lead.lanes.leases import AccountLeases
from orchestrator.lead.lanes.packets import Packets, lane_fields
from orchestrator.model import wire
from orchestrator.model.attempts import AttemptResult
from orchestrator.plan.layout import Layout
from orchestrator.system.processes import Process
from orchestrator.system.waiting import in_thread

_ACCEPT_TRIES = 3


class Lanes:
    def __init__(
        self,
        local: LaneServices,
        state: State,
        leases: AccountLeases,
        packets: Packets,
        delegations: Delegations,
        emit: Emit,
    ) -> None:
        self._plan, self._attempts, self._workspaces = local.plan, local.attempts, local.workspaces
        self._state, self._leases, self._packets, self._emit = state, leases, packets, emit
        self.delegations = delegations

    def prepare(self, launch: facts.Launch) -> None:
        """Do on this machine what may fail before a launch is recorded."""
        if self._is_interactive(launch):
            self._attempts.interactive.check()
        if not launch.review:
            self._workspaces.ensure(launch.task)

    async def run(self, launch: facts.Launch, task: Task) -> AttemptResult:
        return await self._attempts.run(launch, task, self)

    async def ticket(self, launch: facts.Launch, task: Task) -> Ticket:
        ticket = await self.issue(launch, task, self._plan.layout, self._is_interactive(launch))
        # Its lease has lapsed if the lead that launched it died before a keeper started.
        await in_thread(self._leases.hold_seats, launch)
        return ticket

    async def starting(self, launch: facts.Launch, opened: facts.Opened | None) -> None:
        if opened:
            await self._emit(Noted(opened))
        target = opened.address if opened else launch.address
        delegate = partial(self.delegations.delegate, launch, target, self._plan.layout)
        await in_thread(delegate, interactive=opened is not None)

    async def adopted(self, launch: facts.Launch, keeper: Process) -> None:
        fact = facts.Adopted(task=launch.task, attempt=launch.attempt, keeper=keeper.pid)
        await self._emit(Noted(fact))

    async def issue(
        self, launch: facts.Launch, task: Task, there: Layout, interactive: bool
    ) -> Ticket:
        """Accept the packet and write the brief. `there` has the paths on the lane's machine."""
        packet, ask = await self.accept(launch, task), wire.new_id() if interactive else None
        await in_thread(self.delegations.write_brief, launch, task, packet, ask, there)
        is_behind = task.landing.rejection is not None or task.landing.sent_back is not None
        return Ticket(packet, is_behind and task.handoff is None, ask)

    async def write_packet(self, handoff: Handoff) -> facts.Packet:
        fields = lane_fields(self._state, handoff)
        return await in_thread(self._packets.write_for_lane, handoff.author, fields)

    async def accept(self, launch: facts.Launch, task: Task) -> str | None:
        """Return the packet that this attempt goes on from, if there is one."""
        if task.handoff is None:
            return None if launch.review else task.past.packet
        packet = task.handoff.packet
        for _ in range(_ACCEPT_TRIES):
            if packet:
                outcome = await in_thread(self._packets.accept, launch, packet)
                await self._emit(Noted(outcome))
                if isinstance(outcome, facts.Accepted):
                    return packet
            await self._emit(Noted(fresh := await self.write_packet(task.handoff)))
            packet = fresh.path
        raise CommandError("its worktree keeps changing, so no packet matches it")

    def _is_interactive(self, launch: facts.Launch) -> bool:
        account = account_named(launch.account)
        return not launch.review and self._plan.settings.is_interactive(launch.task, account)
