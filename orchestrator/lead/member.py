"""One process of the succession: it waits for its turn, leads once, and then only follows."""

import math
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio

from capacity import Verdict
from capacity.ak import Ak
from orchestrator.core import facts, pool, succession
from orchestrator.core.rules import account_named
from orchestrator.core.succession import Bid, Vacancy
from orchestrator.errors import CommandError
from orchestrator.lead import roster
from orchestrator.lead.delivery.publishing import ReportWriter
from orchestrator.lead.fence import Fence
from orchestrator.lead.leadership import Leadership
from orchestrator.lead.log import EXPECTED_ERRORS, log
from orchestrator.lead.roster import TICK, VacancyWatch
from orchestrator.lead.term import Term
from orchestrator.lead.term_services import TermServices
from orchestrator.lead.terminal import Terminal
from orchestrator.mail.spool import Spool
from orchestrator.plan.records import LeadStatus
from orchestrator.system.processes import Process
from orchestrator.system.waiting import in_thread, wait_gone
from orchestrator.system.wakeup import Wakeup, journal_wakeups

# A deputy that cannot become the lead, as on a full disk, gives up after this many tries.
_MOST_TRIES = 24 * 3600


class Member:
    def __init__(
        self,
        leadership: Leadership,
        terminal: Terminal,
        report: ReportWriter,
        options: roster.MemberOptions,
        *,
        say: Callable[[str], None] | None = None,
        stopping: bool = False,
        deputy: bool = False,
    ) -> None:
        """With `say` it runs in the foreground, and stays until the plan has a result."""
        self._leadership, self._terminal, self._report = leadership, terminal, report
        self._records, self._layout = leadership.records, leadership.records.layout
        self._options, self._say, self._stopping = options, say, stopping
        self._me, self._is_deputy = Process.current(), deputy and not options.joined
        self._address = roster.address_of(self._layout, self._me, terminal.pane)
        self._first_status = self._records.lead_status()
        self._deputies = roster.Deputies(self._layout, options.no_wait)
        self._has_led = False
        self._failures: Counter[str] = Counter()
        self._result: facts.ReleaseReason = "paused"

    async def run(self) -> facts.ReleaseReason:
        # Each gate and each git call holds a thread, and none may keep a write waiting.
        anyio.to_thread.current_default_thread_limiter().total_tokens = math.inf
        try:
            async with anyio.create_task_group() as group:
                await group.start(self._pause_on_signals, group.cancel_scope)
                group.start_soon(self._terminal.listen)
                async with self._leadership.host_duties():
                    await self._serve()
                group.cancel_scope.cancel()
        finally:
            roster.withdraw(self._layout, self._me)
        return self._result

    async def _serve(self) -> None:
        self._enrol()
        while fence := await self._wait(in_line=True):
            await self._lead(fence)
            if not self._leadership.leads_again:
                if self._say:
                    await self._wait(in_line=False)
                return
            self._has_led = self._options.how is not None
            if self._stopping and self._records.lead_status().released:
                return
            self._enrol()

    async def _lead(self, fence: Fence) -> None:
        self._has_led = True
        self._failures.clear()
        if self._stopping:
            self._ask_to_pause()
        no_wait = self._options.no_wait
        services = partial(TermServices, self._leadership, self._terminal, self._report, no_wait)
        try:
            await Term(self._records, fence, self._deputies, services).run()
        finally:
            self._leadership.end_term(fence)
        await in_thread(self._terminal.show_following)

    async def _wait(self, *, in_line: bool) -> Fence | None:
        """Wait until this process leads, or the run is over."""
        watch, how = VacancyWatch(self._layout), None if self._has_led else self._options.how
        with Wakeup(journal_wakeups(self._layout.mail)) as wakeup:
            while True:
                if not self._layout.settings_file.exists():
                    raise CommandError(f"the plan {self._layout.folder} has been removed")
                status = await in_thread(self._records.lead_status)
                vacancy = self._leadership.vacancy(status, watch.vacancy(status))
                if how == "claim" and status.occupied:
                    how = None
                if how is None and await self._is_over(status):
                    return None
                if in_line and (bid := await in_thread(self._bid, status, vacancy, how)):
                    if fence := await self._take(status, bid):
                        return fence
                    continue
                if vacancy and not in_line:
                    await in_thread(self._deputies.ensure)
                await _next_change(wakeup, status)

    def _enrol(self) -> None:
        account, pane = self._options.account, self._terminal.pane
        # On a full disk it still takes its turn, after those who are enrolled.
        with suppress(OSError):
            roster.enrol(self._layout, self._me, account, deputy=self._is_deputy, pane=pane)

    def _bid(self, status: LeadStatus, vacancy: Vacancy | None, how: str | None) -> Bid | None:
        if how == "takeover" and status.lead and not status.released:
            return Bid("takeover", self._options.reason, asked=True)
        if how:
            return Bid("claim", vacancy.reason if vacancy else None)
        if vacancy is None:
            return None if status.occupied else self._terminal.bid_after_agent(status)
        return succession.bid(
            self._address,
            [waiter.address for waiter in roster.able_waiters(self._layout)],
            vacancy,
            handover=status.handover,
            successor=status.successor,
            is_spent=self._own_account_is_spent(),
        )

    def _own_account_is_spent(self) -> bool:
        if not self._options.account:
            return False
        account, state = account_named(self._options.account), self._records.state()
        ak = Ak(timeout=2, warn=lambda _: None)
        reading = ak.reading(account, thresholds=state.rules.thresholds)
        return pool.judge(state, account, reading, time.time()).verdict is Verdict.CRITICAL

    async def _take(self, status: LeadStatus, bid: Bid) -> Fence | None:
        own = {"address": self._address, "account": self._options.account, **self._me._asdict()}
        without_agents = self._options.without_agents or None
        lead = facts.Lead(**bid._asdict(), **own, without_agents=without_agents)
        try:
            take = partial(self._leadership.take, status, lead, self._deputies)
            return await anyio.to_thread.run_sync(take)
        except EXPECTED_ERRORS as error:
            # The developer's command fails at once. A deputy has nobody to tell, so it retries.
            self._failures[str(error)] += 1
            if bid.how == "claim" or bid.asked or self._failures.total() > _MOST_TRIES:
                raise
            if self._failures[str(error)] == 1:
                log("cannot take the lead yet", error=str(error))
                if self._say:
                    with suppress(OSError):
                        self._say(f"cannot take the lead yet: {error}")
            self._enrol()
            await anyio.sleep(1)
            return None

    async def _is_over(self, status: LeadStatus) -> bool:
        released = status.released
        if released is None:
            if self._say and self._options.no_wait and self._options.how and not self._has_led:
                # The lead that this run joined may be one that waits.
                state = await in_thread(self._records.state)
                self._result = "parked" if state.parked else self._result
                return state.parked is not None
            return False
        if self._options.joined and released.why != "done":
            return False
        is_news = status != self._first_status and released.why != "asked"
        stays = self._say and not self._is_deputy and not self._stopping
        if stays and not (is_news or released.why == "done"):
            return False
        self._result = "paused" if released.why == "asked" else released.why
        if self._say and status.process and status.process != self._me:
            with anyio.move_on_after(3):
                await wait_gone(status.process)
        return True

    async def _pause_on_signals(
        self, scope: anyio.CancelScope, task_status: anyio.abc.TaskStatus[None]
    ) -> None:
        first_at = math.inf
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            task_status.started()
            async for _ in signals:
                # Ending a process that merely stands by is no reason to stop the swarm.
                bystander = self._options.how is None and not self._has_led
                if time.monotonic() > first_at + 1:
                    scope.cancel()
                elif bystander and self._options.joined:
                    first_at = min(first_at, time.monotonic())
                    self._leadership.leave(scope.cancel)
                elif bystander:
                    scope.cancel()
                elif not self._stopping:
                    self._stopping, first_at = True, time.monotonic()
                    self._ask_to_pause()

    def _ask_to_pause(self) -> None:
        Spool(self._layout.mail).post("pause", epoch=self._layout.epoch())


async def _next_change(wakeup: Wakeup, status: LeadStatus) -> None:
    async with anyio.create_task_group() as group:

        async def on_death(lead: Process) -> None:
            await wait_gone(lead)
            group.cancel_scope.cancel()

        if status.process and status.occupied:
            group.start_soon(on_death, status.process)
        await wakeup.woken(TICK)
        group.cancel_scope.cancel()
