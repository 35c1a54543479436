"""Starting or adopting a keeper, and seeing its lane to the end."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio

from ledger import Refused
from orchestrator.agents.driver import Ending
from orchestrator.agents.kinds import BUILT_IN
from orchestrator.core import commands, facts
from orchestrator.core.events import Noted
from orchestrator.core.lanes import change_notices
from orchestrator.core.rules import account_named
from orchestrator.core.tasks import Handoff, Task
from orchestrator.errors import CommandError
from orchestrator.lane.folder import LaneFolder, Orders, Result, StopRequest
from orchestrator.lead.attempts import brief
from orchestrator.lead.attempts.leases import hold_login
from orchestrator.lead.attempts.packets import Fields, Packets
from orchestrator.lead.attempts.panes import LanePanes, pane_of
from orchestrator.lead.checkouts.workbench import Workbench
from orchestrator.lead.checkouts.worktrees import Worktrees
from orchestrator.lead.desk import TROUBLE, Desk, Emit
from orchestrator.lead.landing.landing import Landing
from orchestrator.lead.landing.review import alteration, write_diff
from orchestrator.lead.outline import Outline
from orchestrator.mail.bell import ring
from orchestrator.mail.mailbox import Mailbox
from orchestrator.plan.logins import NoLogin
from orchestrator.plan.records import VIA
from orchestrator.system.files import publish, tail
from orchestrator.system.processes import Process, end_marked, own_command, start_detached
from orchestrator.system.waiting import in_thread, wait_gone

# A keeper is given up after this many looks in a row without a beat.
_LOOK_EVERY, _SILENT_LOOKS = 10, 6


class Lanes:
    def __init__(
        self, desk: Desk, worktrees: Worktrees, outline: Outline, landing: Landing, packets: Packets
    ) -> None:
        self._desk, self._worktrees, self._outline = desk, worktrees, outline
        self._landing, self._packets, self._panes = landing, packets, LanePanes(desk)
        self._layout, self._ledger, self._fence = desk.layout, desk.ledger, desk.fence

    async def run(
        self, command: commands.RunLane, fields_for: Callable[[Handoff], Fields], emit: Emit
    ) -> Result:
        launch, task, lane = command.launch, command.task, self._folder(command.launch)
        failure = None
        if keeper := lane.keeper():
            if keeper.alive():
                await emit(
                    Noted(facts.Adopted(task=task.id, attempt=task.attempts, keeper=keeper.pid))
                )
        elif task.lane and task.lane.stop and task.lane.stop.reason == "amended":
            failure = Result(Ending.STOPPED, interrupted=True)
        elif task.lane and task.lane.opened:
            failure = Result(Ending.LOST, "its lead was lost before anything ran in its pane")
        else:
            try:
                packet, opened = await self._accept(launch, task, fields_for, emit), None
                if not launch.review and self._panes.wanted_for(launch):
                    opened = await in_thread(lambda: self._panes.open(launch))
                    await emit(Noted(opened))
                keeper = await in_thread(lambda: self._start(launch, task, packet, opened))
            except _NotDelegable as refusal:
                failure = Result(Ending.REFUSED, str(refusal))
            except NoLogin as error:
                failure = Result(Ending.LOGIN, str(error))
            except TROUBLE as error:
                failure = Result(Ending.LOST, f"the lane could not start: {error}")
        if keeper:
            await _watch(lane, keeper)
        return await in_thread(lambda: self._conclude(launch, task, failure))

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
        self._folder(launch).request_stop(request)
        ring(Mailbox(self._layout.mail, launch.task).bells)

    def close_delegation(self, command: commands.CloseDelegation) -> None:
        """The caller holds the fence."""
        lane = self._folder(command.launch)
        name, delegation = lane.path.name, self._ledger.delegation(lane.path.name)
        if delegation is None or delegation["state"] != "launched":
            return
        if command.state == "cancelled":
            self._ledger.cancel(name)
        else:
            self._ledger.collect(name, command.state, result_path=self._pointer(lane))

    def sample(self, command: commands.Sample) -> bool:
        """Record the totals, and say whether a limit is now passed. The caller holds the fence."""
        lane, abilities = self._folder(command.launch), self._desk.abilities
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

    def _folder(self, launch: facts.Launch) -> LaneFolder:
        return LaneFolder(self._layout.lane_folder(launch.number, launch.task))

    def _marker(self, launch: facts.Launch) -> str:
        return self._layout.mark(f"lane{launch.number}")

    def _pointer(self, lane: LaneFolder) -> str:
        return str(lane.result_file.relative_to(self._layout.folder))

    async def _accept(
        self, launch: facts.Launch, task: Task, fields_for: Callable[[Handoff], Fields], emit: Emit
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

    def _start(
        self, launch: facts.Launch, task: Task, packet: str | None, opened: facts.Opened | None
    ) -> Process:
        desk, lane = self._desk, self._folder(launch)
        # Its lease has lapsed if the lead that launched it died before a keeper started.
        hold_login(desk, launch)
        worktree = self._layout.worktree(task.id, review=launch.review)
        env = self._env(launch, desk.logins.env(account_named(launch.account)))
        env |= {"PWD": str(worktree), self._marker(launch): "1"}
        if packet:
            env["SWARMLEAD_PACKET"] = str(self._layout.folder / packet)
        if proposal := task.proposal:
            tree = self._worktrees.for_review(task.id, proposal.intent.commit)
            self._fence.write(lambda: lane.path.mkdir(parents=True, exist_ok=True))
            write_diff(tree, proposal.base, proposal.intent.commit, lane.diff)
            env |= {"SWARMLEAD_BASE": proposal.base, "SWARMLEAD_DIFF": str(lane.diff)}
            text = brief.for_reviewer(desk, self._outline, task, lane.diff)
        else:
            self._worktrees.ensure(task.id)
            self._landing.start(task.id)
            ask = opened.ask if opened else None
            text = brief.compose(desk, self._outline, launch, task, packet, ask)
        orders = self._orders(launch, task)
        if opened:
            orders = orders._replace(pane=pane_of(opened), ask=opened.ask, briefer=opened.briefer)
        with self._fence.held():
            publish(lane.brief, text, replace=False)
            lane.write_orders(orders)
        if launch.delegated and self._ledger.delegation(lane.path.name) is None:
            self._delegate(launch, lane, opened)
        arguments = (str(self._layout.folder), str(lane.path), str(self._fence.epoch))
        keeper = own_command("orchestrator.lane.keeper", *arguments)
        if opened:
            return self._panes.start_keeper(launch, opened, lane, keeper, env)
        with self._fence.held():
            return start_detached(keeper, lane.keeper_log, env)

    def _env(self, launch: facts.Launch, login: dict[str, str]) -> dict[str, str]:
        account = account_named(launch.account)
        return self._desk.for_task(login, launch.task, launch.slot) | {
            "SWARMLEAD_ATTEMPT": str(launch.attempt),
            "SWARMLEAD_LANE": launch.address,
            "SWARMLEAD_PROFILE": account.profile,
            "SWARMLEAD_ROLE": "review" if launch.review else "work",
        }

    def _tear_down(self, launch: facts.Launch, lane: LaneFolder) -> None:
        """The lead does it, because a keeper that is killed would not."""
        if self._desk.settings.teardown and lane.output.exists() and not lane.torn_down.exists():
            worktree, logins = self._layout.worktree(launch.task), self._desk.logins
            try:
                login = logins.env(account_named(launch.account))
            except NoLogin:
                # The account may have been removed since.
                login = logins.neutral_env()
            Workbench(self._desk, launch.task).tear_down(worktree, self._env(launch, login))
            self._fence.write(lane.torn_down.touch)

    def _orders(self, launch: facts.Launch, task: Task) -> Orders:
        settings, account = self._desk.settings, account_named(launch.account)
        agent, through_ak = settings.agent(account.agent), self._desk.logins.through_ak(account)
        command, bypass = agent.command, agent.permissions == "bypass" and not launch.review
        if through_ak:
            if not self._desk.ak.present:
                raise CommandError(f"{account} needs `ak`, which is not on this lead's PATH")
            worktree = self._layout.worktree(task.id, review=launch.review)
            command = self._desk.ak.run_command(account, worktree, bypass=bypass)
        orders = Orders(
            task=task.id,
            attempt=launch.attempt,
            address=launch.address,
            marker=self._marker(launch),
            kind=account.agent,
            command=command,
            through_ak=through_ak,
            model=agent.model,
            gates=[check for _, check in self._outline.gates(task.id)],
            allow=agent.allow,
            network=agent.network,
            bypass=bypass,
            setup=settings.setup,
            catch_up=task.rejection is not None and task.handoff is None,
            stall_seconds=settings.stall_timeout,
        )
        if launch.review:
            return orders._replace(review=True, gates=[], allow=[], setup=None, catch_up=False)
        return orders

    def _delegate(
        self, launch: facts.Launch, lane: LaneFolder, opened: facts.Opened | None
    ) -> None:
        account = account_named(launch.account)
        transport = "interactive" if opened else "headless"
        record = partial(
            self._ledger.launch,
            launch.task,
            delegation_id=lane.path.name,
            transport=transport,
            via=VIA[transport],
            kind=account.agent,
            profile=f"@{account.profile}",
            target=opened.address if opened else launch.address,
            worktree=str(self._layout.worktree(launch.task, review=launch.review)),
            prompt_digest=f"sha256:{hashlib.sha256(lane.brief.read_bytes()).hexdigest()}",
        )
        try:
            self._fence.write(record)
        except Refused as refusal:
            raise _NotDelegable(refusal.reason) from None

    def _conclude(self, launch: facts.Launch, task: Task, failure: Result | None) -> Result:
        lane = self._folder(launch)
        result = lane.result()
        if result is None:
            self._fence.write(lane.forbid_claim)
            end_marked(self._marker(launch))
            last_words = tail(lane.keeper_log, 1000).strip()
            lost = failure or Result(Ending.LOST, f"its keeper was lost. {last_words}".strip())
            self._fence.write(lambda: lane.write_result(lost))
            result = lane.result() or lost
        if task.proposal and lane.output.exists():
            tree = self._worktrees.git.at(self._layout.worktree(task.id, review=True))
            result = result._replace(altered=alteration(tree, task.proposal.intent.commit))
        elif not launch.review:
            with suppress(*TROUBLE):
                self._worktrees.drop_abandoned_lock(launch.task, launch.at)
            try:
                self._tear_down(launch, lane)
            except TROUBLE as error:
                self._desk.warn(f"teardown could not run for {launch.task}: {error}")
        self._desk.ak.forget_readings()
        denied = tuple(map(self._desk.redact, result.denied))
        result = result._replace(detail=self._desk.redact(result.detail), denied=denied)
        unread = Mailbox(self._layout.mail, task.id).unread(launch.attempt)
        if any(mail.id.startswith(change_notices(launch)) for mail in unread):
            result = result._replace(missed_change=True)
        return self._explain_crash(launch, result)

    def _explain_crash(self, launch: facts.Launch, result: Result) -> Result:
        """An agent without a driver has no typed events, so only a reading can show a limit."""
        account = account_named(launch.account)
        readable = account.agent not in BUILT_IN and self._desk.logins.known_to_ak(account)
        if result.ending is Ending.CRASH and readable and not result.interrupted:
            reading = self._desk.ak.reading(account, max_age=0)
            if reading.rate_limited or reading.headroom == 0:
                return result._replace(ending=Ending.USAGE_LIMIT, resets_at=reading.resets_at)
        return result


class _NotDelegable(Exception):
    pass


async def _watch(lane: LaneFolder, keeper: Process) -> None:
    """Until the keeper is gone, or has stopped working."""
    beat, silent_looks = None, 0
    while silent_looks < _SILENT_LOOKS:
        with anyio.move_on_after(_LOOK_EVERY):
            await wait_gone(keeper)
            return
        last, beat = beat, lane.last_beat()
        silent_looks = silent_looks + 1 if beat == last else 0
    keeper.kill()
    await wait_gone(keeper)
