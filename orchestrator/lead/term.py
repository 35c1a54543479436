"""One term of one lead: events go into the core, and its commands are carried out."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import anyio
from pydantic import ValidationError

from capacity import Account
from orchestrator.core import commands, events, facts, pool
from orchestrator.core.events import Emit
from orchestrator.core.letters import LETTERS
from orchestrator.core.memory import TermMemory
from orchestrator.core.rules import account_named
from orchestrator.core.step import TAKEOVER_LIMIT, step
from orchestrator.errors import CommandError, Deposed
from orchestrator.lead import departure, roster
from orchestrator.lead.effects import Effects
from orchestrator.lead.fence import Fence
from orchestrator.lead.log import EXPECTED_ERRORS, log
from orchestrator.lead.roster import BEAT
from orchestrator.lead.term_services import TermServices
from orchestrator.mail.mailbox import Mailbox
from orchestrator.mail.spool import Spool
from orchestrator.model.wire import is_address
from orchestrator.plan import amending
from orchestrator.plan.records import PlanRecords
from orchestrator.system.files import read_json
from orchestrator.system.waiting import Awake, every, first_error, in_thread, wait_gone
from orchestrator.system.wakeup import Wakeup

T = TypeVar("T")
# A wake-up may get lost, so no wait is longer than this many seconds.
_SAFETY_POLL = 5


class _Unrecorded(Exception):
    """The state is ahead of the journal, so no effect may catch this and go on."""


class Term:
    def __init__(
        self,
        records: PlanRecords,
        fence: Fence,
        deputies: roster.Deputies,
        new_services: Callable[[Fence, Callable[[str], None], Emit], TermServices],
    ) -> None:
        self._records, self._layout, self._fence = records, records.layout, fence
        self._deputies, self._new_services = deputies, new_services
        self._spool, self._memory, self._awake = Spool(self._layout.mail), TermMemory(), Awake()
        self._lock, self._reading = anyio.Lock(), anyio.Lock()
        self._wake_at, self._alarm_changed = math.inf, anyio.Event()
        self._warnings: list[str] = []
        self._departure: commands.Departure | None = None
        self._has_undelivered = False

    async def run(self) -> None:
        try:
            async with anyio.create_task_group() as outer:
                outer.start_soon(every, BEAT, self._beat)
                async with anyio.create_task_group() as self._group:
                    await self._begin()
                await self._leave()
                outer.cancel_scope.cancel()
        except* _Unrecorded as failures:
            # The heartbeat has stopped with the term, so a deputy takes over if it can write.
            cause = str(first_error(failures))
            log("the lead cannot keep its records", error=cause)
            raise CommandError(f"the lead cannot keep its records: {cause}") from None
        except* Deposed:
            log("stepping down", epoch=self._fence.epoch)
        finally:
            self._awake.hold(False)

    async def _begin(self) -> None:
        services, group = await self._load(), self._group
        self._services, self._state = services, services.state
        self._effects = Effects(services, group, self._handle, self._read_letters)
        if self._state.idle_takeovers > TAKEOVER_LIMIT:
            # Even the lead that only had to stop the lanes has died.
            self._departure = commands.Release("halted")
            return
        is_first = not self._state.pool
        await in_thread(services.checkpoints.begin, self._fence, is_first=is_first)
        await self._report_changes()
        await group.start(services.hosts.keep_watch)
        await self._read_letters()
        group.start_soon(services.leases.keep_up)
        panes = services.local.attempts.interactive
        group.start_soon(in_thread, panes.close, services.spent_panes())
        notice = await group.start(services.presence.keep_up)
        await self._handle(events.TermStarted(self._askable(), services.no_wait, notice))
        group.start_soon(every, BEAT, self._report_changes)
        group.start_soon(self._listen)
        group.start_soon(self._keep_alarm)
        group.start_soon(services.branch.keep_watch, self._handle)
        group.start_soon(services.checkpoints.keep_up, self._fence)
        group.start_soon(services.notifications.keep_up)

    async def _load(self) -> TermServices:
        try:
            warn = self._warnings.append
            return await in_thread(self._new_services, self._fence, warn, self._handle)
        except Exception as error:
            # Every successor would fail here too, one after another, for ever.
            needs = f"the lead cannot read the plan: {error}"
            for fact in (facts.Blocked(escalation="C5", needs=needs), facts.Released(why="halted")):
                await in_thread(self._fence.write, self._records.record, fact, self._fence.epoch)
            raise

    def _askable(self) -> frozenset[Account]:
        known = [*self._state.rules.lanes_per_account, pool.lead_account(self._state)]
        return self._services.local.environment.askable(known)

    async def _handle(self, event: events.Event) -> None:
        async with self._lock:
            await self._step(event)

    async def _step(self, event: events.Event) -> None:
        """Give the core an event, and carry out its commands. The caller holds the lock."""
        queue = [event]
        while self._warnings:
            queue.insert(0, events.Noted(facts.Warned(text=self._warnings.pop())))
        while queue:
            for command in step(self._state, self._memory, queue.pop(0), time.time()):
                if not isinstance(command, commands.Write):
                    self._dispatch(command)
                elif isinstance(command, commands.Deliver):
                    queue += await self._deliver(command)
                elif await self._persist(partial(self._write, command)):
                    queue.append(events.LimitReached())
        if self._departure:
            self._group.cancel_scope.cancel()
            await anyio.lowlevel.checkpoint()
        if self._memory.started and (news := self._services.hooks.news(self._state)):
            self._group.start_soon(in_thread, self._services.hooks.fire, news, self._fence)
        # While only the developer can move the plan on, the machine may as well sleep.
        is_stuck = self._state.parked and self._state.parked.until is None
        self._awake.hold(self._services.local.plan.settings.keep_awake and not is_stuck)

    async def _deliver(self, command: commands.Deliver) -> list[events.Event]:
        """Halt the plan if a mailbox cannot be written. The next lead delivers all that is left."""
        if self._has_undelivered:
            return []
        try:
            await self._persist(partial(self._write, command))
        except _Unrecorded as failure:
            # A successor would only fail in the same way, and hold up `stop` meanwhile.
            self._has_undelivered = True
            needs = f"a message cannot be delivered: {failure}; mend that, then run again"
            halt = (facts.Blocked(escalation="C5", needs=needs), facts.Paused(halted=True))
            return list(map(events.Noted, halt))
        if is_address(command.delivery.mailbox):
            self._group.start_soon(in_thread, self._services.presence.deliver, command.delivery)
        return []

    async def _persist(self, write: Callable[[], T]) -> T:
        try:
            return await in_thread(self._fence.write, write)
        except EXPECTED_ERRORS as error:
            raise _Unrecorded(error) from error

    def _write(self, command: commands.Write) -> bool:
        """Return whether the write showed that a resource limit is passed."""
        match command:
            case commands.Record():
                self._records.write(command.fact)
            case commands.Deliver(delivery):
                Mailbox(self._layout.mail, delivery.mailbox).deliver(delivery.order, delivery.mail)
            case commands.StopLane():
                self._services.local.attempts.keepers.stop(command)
            case commands.CloseDelegation():
                self._services.lanes.delegations.close(command)
            case commands.Sample():
                return self._services.lanes.delegations.sample(command)
        return False

    def _dispatch(self, command: commands.Command) -> None:
        match command:
            case commands.WakeAt(moment) if moment != self._wake_at:
                self._wake_at = moment
                self._alarm_changed.set()
            case commands.HandOver() | commands.Release():
                self._departure = command
            case commands.Amend(request):
                self._group.start_soon(self._amend, request)
            case commands.Effect():
                self._effects.start(command)

    async def _amend(self, request: facts.Requested) -> None:
        """Amend the plan. No event is handled meanwhile, but lanes and gates keep running."""
        services, fence = self._services, self._fence
        async with self._lock:
            self._effects.stop_following()
            outcome = await self._persist(partial(services.amend, request))
            names = outcome.skipped if isinstance(outcome, facts.Amended) else ()
            skipped = [self._state.tasks[name] for name in names if name in self._state.tasks]
            await in_thread(services.children.pause, skipped, fence)
            await self._persist(partial(self._records.record, outcome, fence.epoch))
            amending.forget(self._layout, request)
            await in_thread(services.local.reload)
            self._state.become(await in_thread(services.local.plan.state))
            await self._step(events.PlanAmended(outcome, self._askable()))
        # A restored plan must not have the files of tasks that are gone.
        await in_thread(services.checkpoints.save, fence, prune=True)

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
                    await self._persist(partial(self._spool.set_aside, path))
                    await self._handle(events.Tick())
                    continue
                if letter.kind == "handover":
                    # It may name a process that has got in line since the last look.
                    await self._report_changes()
                # A letter is removed only once it is on record, where a successor finds its id.
                await self._handle(events.LetterArrived(letter))
                await self._persist(partial(path.unlink, missing_ok=True))
            await self._services.hosts.read_letters()

    async def _keep_alarm(self) -> None:
        while True:
            self._alarm_changed = anyio.Event()
            # It waits in short steps, because the timer stands still while the machine sleeps.
            with anyio.move_on_after(min(self._wake_at - time.time(), _SAFETY_POLL)):
                await self._alarm_changed.wait()
            if self._wake_at <= time.time():
                self._wake_at = math.inf
                await self._handle(events.Tick())

    async def _beat(self) -> None:
        if self._fence.is_passed():
            raise Deposed
        with suppress(OSError):
            self._layout.beat_file.touch()

    async def _report_changes(self) -> None:
        """Tell the core who waits to lead, and of the warnings that jobs have given."""
        with suppress(OSError):
            candidates = tuple(
                events.WaitingLead(one.address, account_named(one.account) if one.account else None)
                for one in self._deputies.ensure()
            )
            if candidates != self._memory.succession or self._warnings:
                await self._handle(events.SuccessionChanged(candidates))

    async def _leave(self) -> None:
        match self._departure:
            case commands.HandOver() as handover:
                await anyio.to_thread.run_sync(departure.hand_over, self._services, handover)
            case commands.Release(why):
                deputies = self._deputies.waiting()
                release = partial(departure.release, self._services, why, self._warnings)
                await anyio.to_thread.run_sync(release)
                for deputy in deputies:
                    deputy.process.kill()
                    await wait_gone(deputy.process)
                await in_thread(self._services.presence.release, why, deputies)
                await in_thread(self._services.notifications.finish, why)
