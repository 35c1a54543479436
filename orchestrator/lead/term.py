"""One term of one lead: events go into the core, and its commands are carried out."""

import math
import shutil
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio
import anyio.abc
from pydantic import ValidationError

from orchestrator.core import commands, events, facts, pool
from orchestrator.core.letters import LETTERS
from orchestrator.core.rules import account_named
from orchestrator.core.state import Delivery
from orchestrator.core.step import TAKEOVER_LIMIT, step
from orchestrator.core.turn import Memory
from orchestrator.errors import CommandError, Deposed
from orchestrator.herdr import others
from orchestrator.herdr.client import Herdr
from orchestrator.herdr.own_pane import OwnPane
from orchestrator.herdr.presence import PlanSummary, Presence
from orchestrator.lead.attempts import packets
from orchestrator.lead.attempts.leases import KEEP_EVERY, RENEW_EVERY
from orchestrator.lead.branch_watch import BranchWatch
from orchestrator.lead.checkouts.task_commands import finish_teardowns
from orchestrator.lead.delivery.hooks import Hooks, Json, standing_events
from orchestrator.lead.delivery.publishing import Publishing
from orchestrator.lead.desk import EXPECTED_ERRORS, Desk
from orchestrator.lead.effects import Effects
from orchestrator.lead.log import log
from orchestrator.lead.record_checkpoints import RecordCheckpoints
from orchestrator.lead.succession import roster
from orchestrator.lead.succession.fence import Fence
from orchestrator.lead.succession.vacancy import BEAT
from orchestrator.mail.mailbox import Mailbox
from orchestrator.mail.spool import Spool
from orchestrator.model.wire import is_address
from orchestrator.plan import amending
from orchestrator.plan.records import PlanRecords
from orchestrator.system.awake import Awake
from orchestrator.system.files import read_json
from orchestrator.system.waiting import first_error, in_thread, wait_gone
from orchestrator.system.wakeup import Wakeup

_SAFETY_POLL = 5


class _Unrecorded(Exception):
    pass


class Term:
    def __init__(
        self,
        records: PlanRecords,
        fence: Fence,
        deputies: roster.Deputies,
        own_pane: OwnPane | None,
        *,
        no_wait: bool,
    ) -> None:
        self._records, self._fence, self._no_wait = records, fence, no_wait
        self._layout = records.layout
        self._spool = Spool(self._layout.mail)
        self._deputies = deputies
        self._own_pane = own_pane
        self._presence: Presence | None = None
        self._memory = Memory()
        self._lock, self._reading = anyio.Lock(), anyio.Lock()
        self._wake_at, self._alarm_changed = math.inf, anyio.Event()
        self._warnings: list[str] = []
        self._way_out: commands.WayOut | None = None
        self._announced: set[str] = set()
        self._awake = Awake()
        self._keeping = RecordCheckpoints(self._layout, self._warnings.append)

    async def run(self) -> bool:
        """Lead until the term ends. True if it ended to amend the plan, so another follows."""
        amended = False
        try:
            async with anyio.create_task_group() as outer:
                outer.start_soon(self._beat)
                async with anyio.create_task_group() as self._group:
                    await self._begin()
                await self._leave()
                amended = isinstance(self._way_out, commands.Amend)
                outer.cancel_scope.cancel()
        except* _Unrecorded as failures:
            raise CommandError(
                f"the lead cannot keep its records: {first_error(failures)}"
            ) from None
        except* Deposed:
            log("stepping down", epoch=self._fence.epoch)
        finally:
            self._awake.hold(False)
        return amended

    async def _begin(self) -> None:
        try:
            await in_thread(self._load)
        except Exception as error:
            # Every successor would fail here too, one after another, for ever.
            needs = f"the lead cannot read the plan: {error}"
            await in_thread(partial(self._record_last, facts.Blocked(escalation="C5", needs=needs)))
            await in_thread(partial(self._record_last, facts.Released(why="halted")))
            raise
        if self._state.idle_takeovers > TAKEOVER_LIMIT:
            # Even stopping the lanes has cost a lead its life.
            self._way_out = commands.Release("halted")
            return
        await in_thread(partial(self._keeping.begin, self._fence, is_first=not self._state.pool))
        await self._mind_succession()
        if hosts := self._effects.hosts:
            await self._group.start(hosts.keep_watch, self._handle)
        if self._desk.store.spans_hosts:
            self._group.start_soon(self._every, KEEP_EVERY, partial(in_thread, self._leases.keep))
        await self._read_letters()
        known = [*self._state.rules.lanes_per_account, pool.lead_account(self._state)]
        askable = frozenset(filter(self._desk.logins.known_to_ak, filter(None, known)))
        self._group.start_soon(self._every, RENEW_EVERY, partial(in_thread, self._leases.renew))
        notice = None
        if self._desk.herdr:
            notice = await self._appear(self._desk.herdr)
        await self._handle(events.TermStarted(askable, self._no_wait, notice))
        self._group.start_soon(self._every, BEAT, self._mind_succession)
        self._group.start_soon(self._listen)
        self._group.start_soon(self._keep_alarm)
        self._group.start_soon(self._branch.keep_watch, self._handle)
        self._group.start_soon(self._keeping.keep_up, self._fence)

    async def _appear(self, herdr: Herdr) -> str | None:
        """Claim in herdr-peers before any lane starts, but wait for nothing that hangs."""
        arguments = (herdr, self._own_pane, self._fence, self._no_wait, self._warnings.append)
        presence = self._presence = Presence(*arguments)
        reason, shown = self._state.lead.reason if self._state.lead else None, anyio.Event()

        async def update() -> None:
            await in_thread(partial(presence.update, PlanSummary.of(self._state), reason))
            shown.set()
            if self._warnings:
                await self._handle(events.Tick())

        self._group.start_soon(self._every, BEAT, update)
        self._group.start_soon(in_thread, self._pane_sweep())
        with anyio.move_on_after(_SAFETY_POLL):
            await shown.wait()
        return presence.lead_notice(PlanSummary.of(self._state))

    def _pane_sweep(self) -> Callable[[], None]:
        return partial(self._panes.close, self._state.spent_panes(self._layout.host))

    def _load(self) -> None:
        desk = self._desk = Desk(self._records, self._fence, self._own_pane, self._warnings.append)
        state = self._state = self._records.state(desk.snapshot)
        effects = self._effects = Effects(desk, state, no_wait=self._no_wait)
        self._leases, self._panes, self._lanes = effects.leases, effects.panes, effects.lanes
        self._hooks, self._branch = Hooks(desk), BranchWatch(desk)

    async def _handle(self, event: events.Event) -> None:
        async with self._lock:
            queue = [event]
            while self._warnings:
                queue.insert(0, events.Noted(facts.Warned(text=self._warnings.pop())))
            while queue:
                for command in step(self._state, self._memory, queue.pop(0), time.time()):
                    if not isinstance(command, commands.Write):
                        self._dispatch(command)
                    elif await self._persist(command):
                        queue.append(events.LimitReached())
                    elif isinstance(command, commands.Deliver) and is_address(
                        command.delivery.mailbox
                    ):
                        self._group.start_soon(in_thread, partial(self._type, command.delivery))
            self._notice_events()
            # While only the developer can move the plan on, the machine may as well sleep.
            stuck = self._state.parked and self._state.parked.until is None
            self._awake.hold(self._desk.settings.keep_awake and not stuck)
        if self._way_out:
            self._group.cancel_scope.cancel()
            await anyio.lowlevel.checkpoint()

    def _notice_events(self) -> None:
        if self._desk.settings.on_event and self._memory.started and not self._way_out:
            news = [e for e in self._events(done=False) if e["id"] not in self._announced]
            if news:
                self._announced.update(event["id"] for event in news)
                self._group.start_soon(self._announce, news)

    def _events(self, *, done: bool) -> list[Json]:
        """With its last task closed, a plan is not done until the branch has been surveyed."""
        return [each for each in standing_events(self._state) if done or each["event"] != "done"]

    async def _persist(self, command: commands.Write) -> bool:
        try:
            return await in_thread(lambda: self._fence.write(lambda: self._write(command)))
        except EXPECTED_ERRORS as error:
            # The state is now ahead of the journal, so no effect may catch this and go on.
            raise _Unrecorded(error) from error

    def _write(self, command: commands.Write) -> bool:
        """True if it showed that a resource limit is passed."""
        match command:
            case commands.Record():
                self._records.write(command.fact)
            case commands.Deliver(delivery):
                Mailbox(self._layout.mail, delivery.mailbox).deliver(delivery.order, delivery.mail)
            case commands.StopLane():
                self._lanes.stop(command)
            case commands.CloseDelegation():
                self._lanes.close_delegation(command)
            case commands.Sample():
                return self._lanes.sample(command)
        return False

    def _type(self, delivery: Delivery) -> None:
        """Give an agent that is no lane of ours the reply to its ask."""
        address, message = delivery.mailbox, delivery.message
        mailbox, herdr = Mailbox(self._layout.mail, address), self._desk.herdr
        if herdr and message.stamped and message.id not in mailbox.flagged("read"):
            if why := others.deliver(herdr, address, message.stamped, 600, self._fence.check):
                self._warnings.append(f"the reply {message.id} did not reach {address}: {why}")
            self._fence.write(lambda: mailbox.flag(message.id, "read"))

    def _dispatch(self, command: commands.Effect | commands.WakeAt | commands.WayOut) -> None:
        match command:
            case commands.WakeAt():
                if command.moment != self._wake_at:
                    self._wake_at = command.moment
                    self._alarm_changed.set()
            case commands.HandOver() | commands.Amend() | commands.Release():
                self._way_out = command
            case commands.Probe():
                self._group.start_soon(self._probe, command)
            case commands.RunLane():
                self._group.start_soon(self._run_lane, command)
            case commands.Survey():
                self._group.start_soon(self._survey, command)
            case commands.Publish(commit):
                self._group.start_soon(self._publish, commit)
            case commands.Retire():
                release = partial(self._leases.release, command.launch, self._fence)
                self._group.start_soon(in_thread, release)
                opened = self._state.opened.get(command.launch.address)
                if opened and command.launch.host == self._layout.host:
                    self._group.start_soon(in_thread, partial(self._panes.close, [opened]))
            case _:
                self._group.start_soon(self._work_on_task, command)

    async def _probe(self, command: commands.Probe) -> None:
        model = self._desk.settings.agent(command.account.agent).model
        read = partial(self._desk.ak.reading, command.account, model=model)
        reading = await in_thread(partial(read, max_age=0) if command.fresh else read)
        await self._handle(events.Probed(command.account, reading))

    async def _run_lane(self, command: commands.RunLane) -> None:
        result = await self._effects.run_lane(command, self._handle)
        # What the lane said before it ended must not be taken for stale.
        await self._read_letters()
        await self._handle(events.LaneEnded(command.task.id, result))

    async def _work_on_task(self, command: commands.TaskEffect) -> None:
        await self._handle(await self._effects.run(command, self._handle))

    async def _survey(self, command: commands.Survey) -> None:
        await self._handle(await in_thread(partial(self._branch.survey, command)))

    async def _publish(self, commit: str) -> None:
        outcome = await in_thread(lambda: Publishing(self._desk, commit).run())
        await self._handle(events.Noted(outcome))

    async def _announce(self, news: list[Json]) -> None:
        with suppress(OSError):
            self._warnings += await in_thread(lambda: list(self._hooks.fire(news, self._fence)))
        await self._handle(events.Tick())

    async def _listen(self) -> None:
        with Wakeup(self._spool.wakeups) as wakeup:
            while True:
                await self._read_letters()
                await wakeup.woken(_SAFETY_POLL)

    async def _read_letters(self) -> None:
        async with self._reading:
            for path in self._spool.waiting():
                try:
                    letter = LETTERS.validate_python(read_json(path))
                except (ValidationError, ValueError, RecursionError, OSError):
                    self._warnings.append(f"set aside an unreadable letter, {path.name}")
                    await in_thread(
                        partial(self._fence.write, partial(self._spool.set_aside, path))
                    )
                    await self._handle(events.Tick())
                    continue
                if letter.kind == "handover":
                    # It may name a process that has got in line since the last look.
                    await self._mind_succession()
                # Removed only once it is on record; a successor then knows it by its id.
                await self._handle(events.LetterArrived(letter))
                await in_thread(partial(self._fence.write, partial(path.unlink, missing_ok=True)))
            if hosts := self._effects.hosts:
                await hosts.read_letters(self._handle)

    async def _keep_alarm(self) -> None:
        while True:
            self._alarm_changed = anyio.Event()
            # In short steps, because the timer stands still while the machine sleeps.
            with anyio.move_on_after(min(self._wake_at - time.time(), _SAFETY_POLL)):
                await self._alarm_changed.wait()
            if self._wake_at <= time.time():
                self._wake_at = math.inf
                await self._handle(events.Tick())

    async def _beat(self) -> None:
        while True:
            if self._fence.is_passed():
                raise Deposed
            with suppress(OSError):
                self._layout.beat_file.touch()
            await anyio.sleep(BEAT)

    async def _mind_succession(self) -> None:
        with suppress(OSError):
            candidates = tuple(
                events.WaitingLead(
                    each.address, account_named(each.account) if each.account else None
                )
                for each in self._deputies.ensure()
            )
            if candidates != self._memory.succession:
                await self._handle(events.SuccessionChanged(candidates))

    async def _every(self, seconds: float, work: Callable[[], Awaitable[None]]) -> None:
        while True:
            await work()
            await anyio.sleep(seconds)

    async def _leave(self) -> None:
        deputies = [each for each in roster.waiters(self._layout) if each.deputy]
        match self._way_out:
            case commands.HandOver() as handover:
                self._deputies.rouse()
                await anyio.to_thread.run_sync(self._hand_over, handover)
            case commands.Amend(request):
                await anyio.to_thread.run_sync(self._amend, request)
            case commands.Release(why):
                await anyio.to_thread.run_sync(self._release, why)
                for deputy in deputies:
                    deputy.process.kill()
                    await wait_gone(deputy.process)
                if self._presence:
                    panes = [deputy.pane for deputy in deputies if deputy.pane]
                    picture = PlanSummary.of(self._state)
                    await in_thread(partial(self._presence.release, why, picture, panes))

    def _hand_over(self, command: commands.HandOver) -> None:
        packet = None
        try:
            packet = self._effects.packets.write_for_lead(packets.lead_fields(self._state))
        except EXPECTED_ERRORS as error:
            log("handing over without a packet", error=str(error))
        self._fence.close()
        if self._presence:
            self._presence.hand_over(command.to)
        self._record_last(facts.Handover(to=command.to, reason=command.reason, packet=packet))

    def _amend(self, request: facts.Requested) -> None:
        self._fence.close()
        last = self._fence.reopened()
        outcome = last.write(lambda: amending.carry_out(self._records, request))
        skipped = outcome.skipped if isinstance(outcome, facts.Amended) else ()
        self._effects.children.pause(filter(None, map(self._state.tasks.get, skipped)), last)
        self._record_last(outcome)
        amending.forget(self._layout, request)
        self._keeping.save(last, prune=True)

    def _release(self, why: facts.ReleaseReason) -> None:
        self._fence.close()
        last = self._fence.reopened()
        if why in ("paused", "halted"):
            self._effects.children.pause(self._state.tasks.values(), last)
        running = [lane.launch.address for _, lane in self._state.lanes()]
        self._leases.release_all_but(running, last)
        self._pane_sweep()()
        # One that no pane took holds an environment.
        shutil.rmtree(self._layout.tickets, ignore_errors=True)
        with suppress(*EXPECTED_ERRORS):
            finish_teardowns(self._desk, last)
            self._desk.workspaces_under(last).discard_checks()
        with suppress(OSError):
            self._warnings += self._hooks.fire(self._events(done=why == "done"), last)
        # Before the release too, as `stop` returns with that, and a `git clean` may follow.
        self._keeping.save(last, prune=True)
        for text in dict.fromkeys(self._warnings):
            self._record_last(facts.Warned(text=text))
        self._record_last(facts.Released(why=why))
        with suppress(Deposed, *EXPECTED_ERRORS):
            with last.held():
                self._records.ledger.project()
            if last.tenure:
                last.tenure.replicate()
        with suppress(Deposed):
            self._keeping.save(last)

    def _record_last(self, fact: facts.Fact) -> None:
        epoch = self._fence.epoch
        stamped = fact.model_copy(update={"epoch": epoch, "at": round(time.time(), 3)})
        self._fence.reopened().write(lambda: self._records.write(stamped))
