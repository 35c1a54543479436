"""A lane as its lead sees it: its packet, its brief, its delegation, and its end."""

import hashlib
from collections.abc import Callable
from functools import partial

from ledger import Refused
from orchestrator.agents.kinds import BUILT_IN
from orchestrator.core import commands, facts
from orchestrator.core.events import Noted
from orchestrator.core.rules import account_named
from orchestrator.core.tasks import Handoff, Task
from orchestrator.errors import CommandError
from orchestrator.herdr.lane_panes import LanePanes
from orchestrator.keeper.folder import LaneFolder, StopRequest
from orchestrator.lead.attempts import brief
from orchestrator.lead.attempts.keepers import (
    Keepers,
    NotDelegable,
    failed_start,
    must_catch_up,
    why_not_start,
)
from orchestrator.lead.attempts.leases import hold_login
from orchestrator.lead.attempts.packets import Fields, Packets
from orchestrator.lead.desk import EXPECTED_ERRORS, Desk, Emit
from orchestrator.lead.landing.landing import Landing
from orchestrator.lead.landing.review import write_diff
from orchestrator.mail.mailbox import Mailbox
from orchestrator.model.attempts import AttemptResult
from orchestrator.plan.layout import Layout
from orchestrator.plan.live_contract import LiveContract
from orchestrator.plan.records import VIA
from orchestrator.system.files import write_file
from orchestrator.system.processes import Process
from orchestrator.system.waiting import in_thread
from orchestrator.system.wakeup import wake

FieldsFor = Callable[[Handoff], Fields]


class Lanes:
    def __init__(
        self, desk: Desk, outline: LiveContract, landing: Landing, packets: Packets
    ) -> None:
        self._desk, self._outline = desk, outline
        self._landing, self._packets, self._panes = landing, packets, LanePanes(desk)
        self._layout, self._ledger, self._fence = desk.layout, desk.ledger, desk.fence
        self.keepers = Keepers(desk)

    async def run(
        self,
        command: commands.RunLane,
        fields_for: FieldsFor,
        emit: Emit,
        fetch_work: Callable[[], None] | None = None,
    ) -> AttemptResult:
        launch, task, failure = command.launch, command.task, None
        if keeper := self.keepers.folder(launch).keeper():
            if keeper.alive():
                await emit(
                    Noted(facts.Adopted(task=task.id, attempt=task.attempts, keeper=keeper.pid))
                )
        elif not (failure := why_not_start(task)):
            try:
                if fetch_work:
                    await in_thread(fetch_work)
                packet, opened = await self.accept(launch, task, fields_for, emit), None
                if not launch.review and self._panes.wanted_for(launch):
                    opened = await in_thread(lambda: self._panes.open(launch))
                    await emit(Noted(opened))
                keeper = await in_thread(lambda: self._start(launch, task, packet, opened))
            except EXPECTED_ERRORS as error:
                failure = failed_start(error)
        if keeper:
            await self.keepers.watch(launch, keeper)
        return await in_thread(lambda: self.keepers.conclude(launch, task, failure))

    def stop(self, command: commands.StopLane) -> None:
        """The caller holds the fence."""
        launch = command.launch
        hears = account_named(launch.account).agent in BUILT_IN or command.in_a_pane
        if command.reason in ("pause", "limit", "amended") or (
            launch.review and not command.leaving
        ):
            request = StopRequest(linger=0, grace=5)
        elif command.leaving:
            request = StopRequest(linger=30 if hears else 3, grace=5)
        elif hears:
            request = StopRequest(self._desk.settings.handoff_grace, 5, command.notice)
        else:
            # Any other program learns of it from SIGTERM, and has the grace to leave its notes.
            request = StopRequest(0, min(self._desk.settings.handoff_grace, 10), command.notice)
        self.keepers.folder(launch).request_stop(request)
        wake(Mailbox(self._layout.mail, launch.task).wakeups)

    def close_delegation(self, command: commands.CloseDelegation) -> None:
        """The caller holds the fence."""
        lane = self.keepers.folder(command.launch)
        name, delegation = lane.path.name, self._ledger.delegation(lane.path.name)
        if delegation is None or delegation["state"] != "launched":
            return
        if command.state == "cancelled":
            self._ledger.cancel(name)
        else:
            self._ledger.collect(name, command.state, result_path=self._pointer(lane))

    def sample(self, command: commands.Sample) -> bool:
        """Record the totals, and say whether a limit is now passed. The caller holds the fence."""
        lane, abilities = self.keepers.folder(command.launch), self._desk.abilities
        limits = self._ledger.limits(abilities)
        for meter, value, name, unit in (
            ("meter_tokens", command.tokens, "tokens", "tokens"),
            ("meter_spend", command.cost_usd, "spend_usd", "USD"),
        ):
            declared = [(limit.id, limit.unit) for limit in limits if limit.meter == meter]
            for limit_id, limit_unit in (declared or [(name, unit)]) if value is not None else ():
                before = self._desk.records.others.spent
                self._ledger.sample(
                    limit_id,
                    (value or 0) + before.get(limit_id, before.get(limit_unit, 0)),
                    limit_unit,
                    source="the totals that the agent CLIs report",
                    evidence_path=str(lane.output.relative_to(self._layout.folder)),
                )
        return any(limit.meter and limit.over_ceiling for limit in self._ledger.limits(abilities))

    async def accept(
        self, launch: facts.Launch, task: Task, fields_for: FieldsFor, emit: Emit
    ) -> str | None:
        """The packet that this attempt goes on from, if any."""
        if task.handoff is None:
            return None if launch.review else task.packet
        packet = task.handoff.packet
        for _ in range(3):
            if packet:
                outcome = await in_thread(partial(self._packets.accept, launch, packet))
                await emit(Noted(outcome))
                if isinstance(outcome, facts.Accepted):
                    return packet
            write = partial(
                self._packets.write_for_lane, task.handoff.author, fields_for(task.handoff)
            )
            fresh = await in_thread(write)
            await emit(Noted(fresh))
            packet = fresh.path
        raise CommandError("its worktree keeps changing, so no packet matches it")

    def write_brief(
        self, launch: facts.Launch, task: Task, packet: str | None, ask: str | None, there: Layout
    ) -> None:
        """`there` has the paths on the lane's machine."""
        desk, lane = self._desk, self.keepers.folder(launch)
        if proposal := task.proposal:
            self._fence.write(lambda: lane.path.mkdir(parents=True, exist_ok=True))
            write_diff(desk.workspaces.git, proposal.base, proposal.intent.commit, lane.diff)
            text = brief.for_reviewer(desk, self._outline, task, lane.diff, there)
        else:
            self._landing.start(task.id)
            text = brief.compose(desk, self._outline, launch, task, packet, ask, there)
        with self._fence.held():
            write_file(lane.brief, text, replace=False)

    def delegate(self, launch: facts.Launch, target: str, there: Layout, *, in_pane: bool) -> None:
        lane, account = self.keepers.folder(launch), account_named(launch.account)
        if not launch.delegated or self._ledger.delegation(lane.path.name):
            return
        transport = "interactive" if in_pane else "headless"
        record = partial(
            self._ledger.launch,
            launch.task,
            delegation_id=lane.path.name,
            transport=transport,
            via=VIA[transport],
            kind=account.agent,
            profile=f"@{account.profile}",
            target=target,
            worktree=str(there.worktree(launch.task, review=launch.review)),
            prompt_digest=f"sha256:{hashlib.sha256(lane.brief.read_bytes()).hexdigest()}",
        )
        try:
            self._fence.write(record)
        except Refused as refusal:
            raise NotDelegable(refusal.reason) from None

    def _start(
        self, launch: facts.Launch, task: Task, packet: str | None, opened: facts.Opened | None
    ) -> Process:
        # Its lease has lapsed if the lead that launched it died before a keeper started.
        hold_login(self._desk, launch)
        env = self.keepers.environment(launch, task, packet)
        self.keepers.check_out(launch, task, must_catch_up(task))
        self.write_brief(launch, task, packet, opened.ask if opened else None, self._layout)
        self.keepers.give_orders(launch, opened, env)
        target = opened.address if opened else launch.address
        self.delegate(launch, target, self._layout, in_pane=opened is not None)
        return self.keepers.start(launch, opened, env)

    def _pointer(self, lane: LaneFolder) -> str:
        return str(lane.result_file.relative_to(self._layout.folder))
