"""One process of the succession: it waits for its turn, leads once, and then only follows."""

import math
import signal
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Literal

import anyio
import anyio.abc

from capacity import Verdict
from capacity.ak import Ak
from orchestrator.core import facts, pool
from orchestrator.core.rules import account_named
from orchestrator.errors import CommandError
from orchestrator.herdr.agent_lead import AgentLead
from orchestrator.herdr.client import HerdrError
from orchestrator.herdr.own_pane import OwnPane
from orchestrator.lead.desk import EXPECTED_ERRORS
from orchestrator.lead.log import log, log_to
from orchestrator.lead.succession import roster
from orchestrator.lead.succession.fence import Fence
from orchestrator.lead.succession.takeover import take
from orchestrator.lead.succession.vacancy import TICK, TURN, Vacancy, VacancyWatch
from orchestrator.lead.term import Term
from orchestrator.mail.spool import Spool
from orchestrator.model.wire import Classified
from orchestrator.plan.records import LeadStatus, PlanRecords
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.system.processes import Process, end_marked
from orchestrator.system.waiting import first_error, in_thread, wait_gone
from orchestrator.system.wakeup import Wakeup, journal_wakeups
from orchestrator.views.watch.display import Display
from orchestrator.views.watch.following import GATHER_SECONDS

if TYPE_CHECKING:
    from orchestrator.cluster.leadership import ClusterLeadership

_SPENT_PLACE = 10


class Member:
    """With a `display` it runs in the foreground, and stays until the plan has a result."""

    def __init__(
        self,
        records: PlanRecords,
        options: roster.MemberOptions,
        display: Display | None = None,
        *,
        stopping: bool = False,
        deputy: bool = False,
        own_pane: OwnPane | None = None,
        lookout: VacancyWatch | None = None,
    ) -> None:
        self._records, self._layout = records, records.layout
        self._wish, self._display, self._stopping = options, display, stopping
        self._me = Process.current()
        self._is_deputy, self._own_pane = deputy and not options.joined, own_pane
        self._pane = own_pane.pane if own_pane else None
        self._address = roster.address_of(self._layout, self._me, self._pane)
        self._first_lookout = lookout
        self._agent_lead: AgentLead | None = None
        self._first_seat = records.lead_status()
        self._narrated = len(records.history())
        self._deputies = roster.Deputies(self._layout, options.no_wait)
        self._has_led = False
        self._last_failure = ""
        self._result: facts.ReleaseReason = "paused"
        self._site: ClusterLeadership | None = None
        if self._layout.host:
            from orchestrator.cluster import leadership

            self._site = leadership.ClusterLeadership(records, own_pane)

    def run(self) -> facts.ReleaseReason:
        log_to(self._layout.log_file)
        try:
            anyio.run(self._run)
        except BaseExceptionGroup as group:
            raise first_error(group) from None
        finally:
            roster.withdraw(self._layout, self._me)
        self._narrate_news()
        return self._result

    async def _run(self) -> None:
        # Each gate and each git call holds a thread, and none may keep a write waiting.
        anyio.to_thread.current_default_thread_limiter().total_tokens = math.inf
        async with anyio.create_task_group() as group:
            await group.start(self._pause_on_signals, group.cancel_scope)
            if self._display:
                group.start_soon(self._keep_narrating, self._display)
            if self._own_pane:
                group.start_soon(self._own_pane.listen, Spool(self._layout.mail), self._intercept)
            await (self._serve_among_hosts(self._site) if self._site else self._serve())
            group.cancel_scope.cancel()

    async def _serve(self) -> None:
        self._enrol()
        if self._own_pane and self._wish.how is None and not self._is_deputy:
            patience = StoredSettings.load(self._layout).settings.lead.patience
            self._agent_lead = AgentLead(self._layout, self._own_pane, patience)
        if fence := await self._wait(in_line=True):
            await self._lead_from(fence)
            if self._display:
                await self._wait(in_line=False)

    async def _serve_among_hosts(self, site: "ClusterLeadership") -> None:
        """A lead that was cut off may be all that its host has, so it gets back in line."""
        async with site.attended():
            self._enrol()
            while fence := await self._wait(in_line=True):
                await self._lead_from(fence)
                self._has_led = self._wish.how is not None
                if self._stopping and self._records.lead_status().released:
                    break
                self._enrol()

    async def _lead_from(self, first: Fence) -> None:
        self._has_led = True
        if self._stopping:
            self._ask_to_pause()
        fence: Fence | None = first
        while fence and await self._lead(fence):
            fence = await self._lead_again(fence)
        self._deputies.rouse()
        if self._own_pane:
            with suppress(HerdrError):
                await in_thread(partial(self._own_pane.show, "following"))

    async def _lead(self, fence: Fence) -> bool:
        term = Term(
            self._records, fence, self._deputies, self._own_pane, no_wait=self._wish.no_wait
        )
        try:
            return await term.run()
        finally:
            if fence.tenure:
                # No successor on another host could end its gates.
                fence.tenure.end()
                await in_thread(partial(end_marked, fence.marker))

    async def _lead_again(self, last: Fence) -> Fence | None:
        status = await in_thread(self._records.lead_status)
        if status.lead is None or status.lead.epoch != last.epoch:
            return None
        change = {"how": "amendment", "reason": None, "packet": None}
        lead = status.lead.model_copy(update=change)
        return await self._begin_term(status, lead)

    async def _begin_term(self, status: LeadStatus, lead: facts.Lead) -> Fence | None:
        begin = self._site.take if self._site else partial(take, self._records)
        return await anyio.to_thread.run_sync(begin, status, lead, self._deputies)

    async def _wait(self, *, in_line: bool) -> Fence | None:
        """Until this process leads, or the run is over."""
        lookout, self._first_lookout = self._first_lookout or VacancyWatch(self._layout), None
        how = None if self._has_led else self._wish.how
        with Wakeup(journal_wakeups(self._layout.mail)) as wakeup:
            while True:
                if not self._layout.settings_file.exists():
                    raise CommandError(f"the plan {self._layout.folder} has been removed")
                status = await in_thread(self._records.lead_status)
                vacancy = lookout.vacancy(status)
                if self._site:
                    vacancy = self._site.vacancy(status, vacancy)
                if how == "claim" and status.occupied:
                    how = None
                if how is None and await self._is_over(status):
                    return None
                if in_line and (lead := await self._bid(status, vacancy, how)):
                    if fence := await self._take(status, lead):
                        return fence
                    continue
                if vacancy and not in_line:
                    await in_thread(self._deputies.ensure)
                await _next_change(wakeup, status)

    def _enrol(self) -> None:
        account = self._wish.account
        # On a full disk it still takes its turn, after those who are enrolled.
        with suppress(OSError):
            roster.enrol(self._layout, self._me, account, deputy=self._is_deputy, pane=self._pane)

    def _intercept(self, message: Classified) -> bool:
        """While an agent leads, a reply can only be to our own asks for a sign of life."""
        if self._agent_lead is None or self._has_led or self._records.lead_status().occupied:
            return False
        self._agent_lead.receive(message)
        return message.kind == "reply"

    async def _take(self, status: LeadStatus, lead: facts.Lead) -> Fence | None:
        try:
            return await self._begin_term(status, lead)
        except EXPECTED_ERRORS as error:
            # The developer is there to be told. A deputy is the plan's last hope, and tries on.
            if lead.how == "claim" or lead.asked:
                raise
            if str(error) != self._last_failure:
                self._last_failure = str(error)
                log("cannot take the lead yet", error=str(error))
                if self._display:
                    with suppress(OSError):
                        self._display.say(f"cannot take the lead yet: {error}")
            self._enrol()
            await anyio.sleep(1)
            return None

    async def _is_over(self, status: LeadStatus) -> bool:
        released = status.released
        if released is None:
            if self._display and self._wish.no_wait and self._wish.how and not self._has_led:
                # The lead that this run joined may be one that waits.
                state = await in_thread(self._records.state)
                self._result = "parked" if state.parked else self._result
                return state.parked is not None
            return False
        if self._wish.joined and released.why != "done":
            return False
        is_news = status != self._first_seat and released.why != "asked"
        stays = self._display and not self._is_deputy and not self._stopping
        if stays and not (is_news or released.why == "done"):
            return False
        self._result = "paused" if released.why == "asked" else released.why
        if self._display and status.process and status.process != self._me:
            with anyio.move_on_after(3):
                await wait_gone(status.process)
        return True

    async def _bid(
        self, status: LeadStatus, vacancy: Vacancy | None, how: Literal["claim", "takeover"] | None
    ) -> facts.Lead | None:
        """The record of this process as lead, if its turn has come."""

        def lead(how: Literal["claim", "handover", "takeover"], reason: str | None) -> facts.Lead:
            return facts.Lead(
                how=how,
                reason=reason,
                address=self._address,
                account=self._wish.account,
                host=self._layout.host,
                packet=status.handover.packet if status.handover and how == "handover" else None,
                asked=how == self._wish.how == "takeover",
                **self._me._asdict(),
            )

        if how == "takeover" and status.lead and not status.released:
            return lead("takeover", self._wish.reason)
        if how:
            return lead("claim", vacancy.reason if vacancy else None)
        if vacancy is None:
            agent = self._agent_lead
            if (
                agent
                and not status.occupied
                and (left := await in_thread(lambda: agent.has_left(status)))
            ):
                return lead("claim", left.reason).model_copy(update={"packet": agent.packet()})
            return None
        named = status.handover.to if status.handover else status.successor
        line = [waiter.address for waiter in roster.able_waiters(self._layout)]
        line.sort(key=lambda address: address != named)
        place = line.index(self._address) if self._address in line else len(line)
        if self._wish.account:
            place += _SPENT_PLACE * await in_thread(self._own_account_is_spent)
        if vacancy.seconds < place * TURN:
            return None
        if status.handover and named == self._address:
            return lead("handover", status.handover.reason)
        return lead("takeover", vacancy.reason)

    def _own_account_is_spent(self) -> bool:
        account = account_named(self._wish.account or "")
        state = self._records.state()
        reading = Ak(timeout=2, warn=lambda _: None).reading(account)
        return pool.judge(state, account, reading, time.time()).verdict is Verdict.CRITICAL

    async def _pause_on_signals(
        self, scope: anyio.CancelScope, task_status: anyio.abc.TaskStatus[None]
    ) -> None:
        first_at = math.inf
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            task_status.started()
            async for _ in signals:
                # Ending a process that merely stands by is no reason to stop the swarm.
                bystander = self._wish.how is None and not self._has_led
                if time.monotonic() > first_at + 1:
                    scope.cancel()
                elif bystander and self._site and self._wish.joined:
                    first_at = min(first_at, time.monotonic())
                    self._site.leave(scope.cancel)
                elif bystander:
                    scope.cancel()
                elif not self._stopping:
                    self._stopping, first_at = True, time.monotonic()
                    self._ask_to_pause()

    def _ask_to_pause(self) -> None:
        Spool(self._layout.mail).post("pause", epoch=self._layout.epoch())

    async def _keep_narrating(self, display: Display) -> None:
        with Wakeup(journal_wakeups(self._layout.mail)) as wakeup:
            while True:
                await anyio.to_thread.run_sync(self._narrate_news)
                await wakeup.woken(display.patience)
                await anyio.sleep(GATHER_SECONDS * display.has_board)

    def _narrate_news(self) -> None:
        if self._display:
            news = self._records.history(self._narrated)
            self._narrated += len(news)
            self._display.show(news)


async def _next_change(wakeup: Wakeup, status: LeadStatus) -> None:
    async with anyio.create_task_group() as group:

        async def on_death(lead: Process) -> None:
            await wait_gone(lead)
            group.cancel_scope.cancel()

        if status.process and status.occupied:
            group.start_soon(on_death, status.process)
        await wakeup.woken(TICK)
        group.cancel_scope.cancel()
