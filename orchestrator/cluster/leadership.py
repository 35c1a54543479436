"""A member's duties as part of a host: its place in the succession, and serving another's lead."""

import fcntl
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial

import anyio

from orchestrator.cluster.lease import StoreLease, uptime
from orchestrator.cluster.leaving import stop_own_lanes
from orchestrator.cluster.remote import Remote
from orchestrator.cluster.replica import Replica
from orchestrator.cluster.store_sync import StoreSync, wrong_store
from orchestrator.cluster.worker import HostWorker
from orchestrator.core import facts
from orchestrator.errors import Deposed
from orchestrator.herdr.own_pane import OwnPane
from orchestrator.lead.desk import EXPECTED_ERRORS
from orchestrator.lead.log import log
from orchestrator.lead.succession import roster, takeover
from orchestrator.lead.succession.fence import Fence
from orchestrator.lead.succession.vacancy import TICK, TURN, Vacancy
from orchestrator.plan.records import LeadStatus, PlanRecords
from orchestrator.store.exchange import LEASE, LeadRow
from orchestrator.system.files import locked
from orchestrator.system.git import Git
from orchestrator.system.processes import Process, end_marked
from orchestrator.system.waiting import first_error, in_thread
from orchestrator.system.wakeup import Wakeup, journal_wakeups

# Long enough for another host to try, after this one won the lease and could not use it.
_STAND_BACK = 2 * LEASE.total_seconds()
# Once the store is back, a lease and each turn in the line may pass before anyone leads.
_AFTER_OUTAGE = 5 * LEASE.total_seconds()
_LAST_DUTIES = 60


class ClusterLeadership:
    def __init__(self, records: PlanRecords, own_pane: OwnPane | None) -> None:
        layout = self._layout = records.layout
        self._records, self._own_pane = records, own_pane
        self._link = StoreSync(records)
        self._remote = Remote(layout.remote or "", layout.name, layout.token)
        self._not_before = -math.inf
        self._on_left: Callable[[], None] | None = None

    @asynccontextmanager
    async def attended(self) -> AsyncIterator[None]:
        with suppress(*EXPECTED_ERRORS):
            await in_thread(self._link.offer)
            await in_thread(self._link.round)
        self._link.start(offers=True)
        async with anyio.create_task_group() as group:
            group.start_soon(self._keep_serving)
            group.start_soon(self._leave_when_asked)
            yield
            group.cancel_scope.cancel()
        with anyio.move_on_after(_LAST_DUTIES):
            while self._serves() and not await self._serve(last=True):
                await anyio.sleep(0.1)
        with suppress(*EXPECTED_ERRORS):
            await in_thread(self._withdraw_if_last)

    def leave(self, then: Callable[[], None]) -> None:
        """Withdraw this host's accounts, and call `then` once its lanes have handed in."""
        self._on_left = then

    def vacancy(self, status: LeadStatus, seen_here: Vacancy | None) -> Vacancy | None:
        view = self._link.view
        if view is None:
            self._link.out_of_touch_at = uptime()
        if view is None or status.lead is None or status.released:
            return None
        if self._on_left or uptime() < self._not_before:
            return None
        standing = view.standing
        if standing is None or standing.host == self._layout.host:
            # With no standing the store has lost the plan, and the last lead's host has most of it.
            if not status.elsewhere:
                return seen_here
            return standing and Vacancy(f"{status.lead.address} was lost", math.inf)
        waited = standing.lapsed - view.ahead * TURN
        reason = f"the lease of {standing.host} ended"
        return Vacancy(reason, waited) if waited >= 0 else None

    def take(self, seen: LeadStatus, lead: facts.Lead, deputies: roster.Deputies) -> Fence | None:
        """As `takeover.take`, with the epoch raised in the store first and the remote next."""
        layout, records, git = self._layout, self._records, Git(self._layout.repo).with_author()
        self._remote.fetch(git)
        with takeover.writers_shut_out(layout, seen), ExitStack() as unless_it_works:
            standing = self._link.reconcile()
            if records.lead_status() != seen:
                return None
            stamp = self._remote.stamp(git)
            if standing is None and (seen.elsewhere or (stamp and stamp.epoch > layout.epoch())):
                raise wrong_store(layout)
            self._remote.follow(git)
            if (tenure := self._seize(git, seen, standing, lead)) is None:
                time.sleep(TICK)
                return None
            unless_it_works.callback(tenure.end)
            # The last lead could still write until just now.
            self._link.reconcile()
            if records.lead_status() != seen:
                return None
            self._not_before = uptime() + _STAND_BACK
            end_marked(layout.mark(f"term{layout.epoch()}"))
            takeover.raise_epoch_here(layout, tenure.epoch)
            self._link.offer()
            self._remote.begin(git, tenure.epoch)
            if uptime() - self._link.out_of_touch_at < _AFTER_OUTAGE:
                lead = lead.model_copy(update={"outage": True})
            takeover.record_lead(records, lead, tenure.epoch, deputies)
            tenure.replicate()
            self._not_before = -math.inf
            unless_it_works.pop_all()
        return Fence(layout, tenure.epoch, tenure)

    def _seize(
        self, git: Git, seen: LeadStatus, standing: LeadRow | None, lead: facts.Lead
    ) -> StoreLease | None:
        layout, exchange, stamp = self._layout, self._link.exchange, self._remote.stamp(git)
        in_store, in_remote = standing.epoch if standing else 0, stamp.epoch if stamp else 0
        epoch = max(takeover.highest_epoch_here(layout, seen), in_store, in_remote) + 1
        about = {"folder": layout.folder.name, "base": layout.base, "base_name": layout.base_name}
        # A lead that has left need not be waited for, unless another is just beginning.
        has_left = bool(seen.released and seen.lead and seen.lead.epoch == in_store)
        asked_at = uptime()
        if not exchange.seize(in_store, epoch, about, force=has_left or lead.asked):
            return None
        return StoreLease(exchange, Replica(layout, exchange), self._remote, epoch, asked_at)

    def _serves(self) -> bool:
        status = self._records.lead_status()
        return bool(status.elsewhere and status.lead and status.lead.epoch == self._layout.epoch())

    async def _keep_serving(self) -> None:
        with Wakeup(journal_wakeups(self._layout.mail)) as wakeup:
            while True:
                if await in_thread(self._serves):
                    await self._serve(last=False)
                await wakeup.woken(1)

    async def _serve(self, *, last: bool) -> bool:
        """False if another process of this host does it."""
        with ExitStack() as stack:
            try:
                lock = self._layout.home / "service.lock"
                stack.enter_context(locked(lock, fcntl.LOCK_EX | fcntl.LOCK_NB))
            except BlockingIOError:
                return False
            try:
                service = partial(HostWorker, self._records, self._remote, self._own_pane)
                await (await in_thread(service)).run(last=last)
            except* Deposed:
                pass
            except* EXPECTED_ERRORS as errors:
                log("cannot serve the lead yet", error=str(first_error(errors)))
                await anyio.sleep(1)
        return True

    async def _leave_when_asked(self) -> None:
        while self._on_left is None:
            await anyio.sleep(TICK / 2)
        for waiter in roster.waiters(self._layout):
            if waiter.deputy:
                waiter.process.kill()
        with suppress(*EXPECTED_ERRORS):
            await in_thread(self._link.withdraw)
        while await in_thread(self._is_needed):
            await anyio.sleep(TICK / 2)
        with suppress(*EXPECTED_ERRORS):
            await in_thread(partial(stop_own_lanes, self._layout))
        self._on_left()

    def _withdraw_if_last(self) -> None:
        """Or a lead that begins now would give work to this host, and wait out its lease."""
        layout, me = self._layout, Process.current()
        others = [each for each in roster.able_waiters(layout) if each.process != me]
        at_work = any(lane.launch.host == layout.host for _, lane in self._records.state().lanes())
        status = self._records.lead_status()
        if not (others or at_work or (status.occupied and not status.elsewhere)):
            self._link.withdraw()

    def _is_needed(self) -> bool:
        state, host = self._records.state(), self._layout.host or ""
        offered = host in state.hosts and state.hosts[host].accounts
        at_work = any(lane.launch.host == host for _, lane in state.lanes())
        return bool(
            self._link.view and self._records.lead_status().occupied and (offered or at_work)
        )
