"""Leads a plan that several hosts share, and serves the lead while that is on another host."""

import fcntl
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial

import anyio

from orchestrator.cluster.hosts import ClusterHosts
from orchestrator.cluster.joining import stop_own_lanes
from orchestrator.cluster.lease import StoreLease, uptime
from orchestrator.cluster.remote import Remote
from orchestrator.cluster.replica import Replica
from orchestrator.cluster.store_sync import StoreSync, wrong_store
from orchestrator.cluster.work_transfer import SharedWorkspaces, WorkTransfer
from orchestrator.cluster.worker import HostWorker
from orchestrator.core import facts
from orchestrator.core.events import Emit
from orchestrator.core.state import State
from orchestrator.core.succession import TURN, Vacancy
from orchestrator.errors import Deposed
from orchestrator.lead import roster
from orchestrator.lead.fence import Fence
from orchestrator.lead.lane_services import LaneServices
from orchestrator.lead.lanes.lanes import Lanes
from orchestrator.lead.leadership import Hosts, Leadership, raise_epoch_here
from orchestrator.lead.log import EXPECTED_ERRORS, log
from orchestrator.lead.roster import TICK
from orchestrator.lead.terminal import Terminal
from orchestrator.plan.live_plan import LivePlan
from orchestrator.plan.records import LeadStatus, PlanRecords
from orchestrator.store.exchange import LEASE
from orchestrator.system.files import locked
from orchestrator.system.git import Git
from orchestrator.system.processes import Process, end_marked
from orchestrator.system.waiting import first_error, in_thread
from orchestrator.system.wakeup import Wakeup, journal_wakeups
from orchestrator.workspace.workspaces import Workspaces

# A host that won the lease and could not use it waits this long, so that another can try.
_PAUSE_AFTER_FAILED_START = 2 * LEASE.total_seconds()
# Once the store is back, a lease and each turn in the line may pass before anyone leads.
_AFTER_OUTAGE = 5 * LEASE.total_seconds()
_CLEAN_UP_SECONDS, _MOST_FAILURES = 60, 600


class ClusterLeadership(Leadership):
    # A lead that was cut off may be the only process that its host has.
    leads_again = True

    def __init__(self, records: PlanRecords, terminal: Terminal) -> None:
        super().__init__(records)
        self._terminal, self._sync = terminal, StoreSync(records)
        self._remote = Remote(self._layout.remote or "", self._layout.name, self._layout.token)
        self._not_before, self._failures = -math.inf, 0
        self._on_left: Callable[[], None] | None = None

    @asynccontextmanager
    async def host_duties(self) -> AsyncIterator[None]:
        with suppress(*EXPECTED_ERRORS):
            await in_thread(self._sync.offer)
            await in_thread(self._sync.round)
        self._sync.start(offers=True)
        async with anyio.create_task_group() as group:
            group.start_soon(self._keep_serving)
            group.start_soon(self._leave_when_asked)
            yield
            group.cancel_scope.cancel()
        with anyio.move_on_after(_CLEAN_UP_SECONDS):
            while self._serves() and not await self._serve(last=True):
                await anyio.sleep(0.1)
        with suppress(*EXPECTED_ERRORS):
            await in_thread(self._withdraw_if_last)

    def leave(self, then: Callable[[], None]) -> None:
        """Withdraw this host's accounts, and call `then` once its lanes have handed in."""
        self._on_left = then

    def vacancy(self, status: LeadStatus, seen_here: Vacancy | None) -> Vacancy | None:
        view = self._sync.view
        if view is None:
            self._sync.out_of_touch_at = uptime()
        if view is None or status.lead is None or status.released:
            return None
        if self._on_left or uptime() < self._not_before:
            return None
        standing = view.standing
        if standing is None or standing.host == self._layout.host:
            # With no lead row the store has lost the plan, and the last lead's host has most of it.
            if not status.elsewhere:
                return seen_here
            return standing and Vacancy(f"{status.lead.address} was lost", math.inf)
        waited = standing.lapsed - view.ahead * TURN
        reason = f"the lease of {standing.host} ended"
        return Vacancy(reason, waited) if waited >= 0 else None

    def runs_here(self, launch: facts.Launch) -> bool:
        return launch.host == self._layout.host

    def workspaces(self, plan: LivePlan, fence: Fence) -> Workspaces:
        return SharedWorkspaces(self._remote, plan, fence)

    def hosts(self, local: LaneServices, state: State, lanes: Lanes, emit: Emit) -> Hosts:
        return ClusterHosts(local, state, lanes, WorkTransfer(local, state, self._remote), emit)

    def take(self, seen: LeadStatus, lead: facts.Lead, deputies: roster.Deputies) -> Fence | None:
        self._remote.fetch(Git(self._layout.repo))
        if fence := super().take(seen, lead, deputies):
            self._not_before = -math.inf
        return fence

    def end_term(self, fence: Fence) -> None:
        fence.lease.end()
        # No successor on another host could end its gates.
        end_marked(fence.marker)

    def _latest_status(self) -> LeadStatus:
        self._standing = self._sync.reconcile()
        return self.records.lead_status()

    def _acquire(self, seen: LeadStatus, lead: facts.Lead) -> Fence | None:
        """Take the lease in the store, and return the fence of the new epoch if that worked."""
        layout, exchange, git = self._layout, self._sync.exchange, Git(self._layout.repo)
        standing, stamp = self._standing, self._remote.stamp(git)
        in_store, in_remote = standing.epoch if standing else 0, stamp.epoch if stamp else 0
        if standing is None and (seen.elsewhere or in_remote > layout.epoch()):
            raise wrong_store(layout)
        self._remote.follow(git)
        epoch = max(self._highest_epoch(seen), in_store, in_remote) + 1
        about = {"folder": layout.folder.name, "base": layout.base, "base_name": layout.base_name}
        # A lead that has left need not be waited for, unless another is just beginning.
        has_left = bool(seen.released and seen.lead and seen.lead.epoch == in_store)
        asked_at = uptime()
        if not exchange.seize(in_store, epoch, about, force=has_left or lead.asked):
            time.sleep(TICK)
            return None
        lease = StoreLease(exchange, Replica(layout, exchange), epoch, asked_at)
        return Fence(layout, epoch, lease)

    def _begin(self, fence: Fence, seen: LeadStatus, lead: facts.Lead) -> facts.Lead:
        self._not_before = uptime() + _PAUSE_AFTER_FAILED_START
        end_marked(self._layout.mark(f"term{self._layout.epoch()}"))
        raise_epoch_here(self._layout, fence.epoch)
        self._sync.offer()
        self._remote.begin(Git(self._layout.repo).with_author(), fence.epoch)
        outage = uptime() - self._sync.out_of_touch_at < _AFTER_OUTAGE
        return lead.model_copy(update={"host": self._layout.host, "outage": outage or None})

    def _serves(self) -> bool:
        status = self.records.lead_status()
        return bool(status.elsewhere and status.lead and status.lead.epoch == self._layout.epoch())

    async def _keep_serving(self) -> None:
        with Wakeup(journal_wakeups(self._layout.mail)) as wakeup:
            while True:
                if await in_thread(self._serves):
                    await self._serve(last=False)
                await wakeup.woken(1)

    async def _serve(self, *, last: bool) -> bool:
        """Run lanes for the lead. Return False if another process of this host does that."""
        with ExitStack() as stack:
            try:
                lock = self._layout.home / "service.lock"
                stack.enter_context(locked(lock, fcntl.LOCK_EX | fcntl.LOCK_NB))
            except BlockingIOError:
                return False
            try:
                worker = partial(HostWorker, self.records, self._remote, self._terminal)
                await (await in_thread(worker)).run(last=last)
            except* Deposed:
                self._failures = 0
            except* EXPECTED_ERRORS as errors:
                self._failures += 1
                if self._failures > _MOST_FAILURES:
                    # The host then falls silent, and the lead gives its lanes to others.
                    raise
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
            await in_thread(self._sync.withdraw)
        while await in_thread(self._is_needed):
            await anyio.sleep(TICK / 2)
        with suppress(*EXPECTED_ERRORS):
            await in_thread(stop_own_lanes, self._layout)
        self._on_left()

    def _withdraw_if_last(self) -> None:
        """Withdraw this host if no other process serves it, so that no lead gives it work."""
        layout, me = self._layout, Process.current()
        others = [each for each in roster.able_waiters(layout) if each.process != me]
        at_work = any(lane.launch.host == layout.host for _, lane in self.records.state().lanes())
        status = self.records.lead_status()
        if not (others or at_work or (status.occupied and not status.elsewhere)):
            self._sync.withdraw()

    def _is_needed(self) -> bool:
        state, host = self.records.state(), self._layout.host or ""
        offered = host in state.hosts and state.hosts[host].accounts
        at_work = any(lane.launch.host == host for _, lane in state.lanes())
        is_needed = offered or at_work
        return bool(self._sync.view and self.records.lead_status().occupied and is_needed)
