"""The interfaces that make a process the lead, and let it reach the machines of its lanes."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, suppress

import anyio

from handoff import HandoffError, accept_packet
from orchestrator.core import facts
from orchestrator.core.events import Emit
from orchestrator.core.state import State
from orchestrator.core.succession import Vacancy
from orchestrator.core.tasks import Task
from orchestrator.lead.fence import Fence, epoch_blob, exclusive
from orchestrator.lead.lane_services import LaneServices
from orchestrator.lead.lanes.lanes import Lanes
from orchestrator.lead.log import log
from orchestrator.lead.roster import Deputies, waiters, withdraw
from orchestrator.model.attempts import AttemptResult
from orchestrator.plan.layout import Layout
from orchestrator.plan.live_plan import LivePlan
from orchestrator.plan.records import LeadStatus, PlanRecords
from orchestrator.store.choice import open_store
from orchestrator.store.contract import StoreError
from orchestrator.system.files import write_json
from orchestrator.system.git import Git
from orchestrator.system.processes import Process, end_marked
from orchestrator.workspace.workspaces import Workspaces


class Hosts:
    """Runs every lane on this machine. The cluster's subclass also uses others."""

    def __init__(self, lanes: Lanes) -> None:
        self._lanes = lanes

    async def keep_watch(self, task_status: anyio.abc.TaskStatus[None]) -> None:
        """Report which hosts are there. It has started once the core knows them."""
        task_status.started()

    async def read_letters(self) -> None:
        """Pass on the letters that were posted on other machines."""

    def bring(self, task: Task) -> None:
        """Fetch the latest work of the task to this machine."""

    def share(self, commit: str) -> None:
        """Make a commit of the lead's available to any machine that may review or mend it."""

    def prepare(self, launch: facts.Launch) -> None:
        self._lanes.prepare(launch)

    async def run(self, launch: facts.Launch, task: Task) -> AttemptResult:
        return await self._lanes.run(launch, task)


class Leadership:
    """Leads a plan on one machine. The cluster's subclass overrides the steps that differ."""

    # This says whether a process gets back in line after its term.
    leads_again = False

    def __init__(self, records: PlanRecords) -> None:
        self.records, self._layout = records, records.layout

    @asynccontextmanager
    async def host_duties(self) -> AsyncIterator[None]:
        """Do this machine's other duties for as long as the process is in the succession."""
        yield

    def leave(self, then: Callable[[], None]) -> None:
        """Call `then` once this machine can be spared."""
        then()

    def vacancy(self, status: LeadStatus, seen_here: Vacancy | None) -> Vacancy | None:
        return seen_here

    def runs_here(self, launch: facts.Launch) -> bool:
        return True

    def workspaces(self, plan: LivePlan, fence: Fence) -> Workspaces:
        return Workspaces(
            plan.layout, fence.git, plan.settings.preparation, fence.move_refs, plan.warn
        )

    def hosts(self, local: LaneServices, state: State, lanes: Lanes, emit: Emit) -> Hosts:
        return Hosts(lanes)

    def take(self, seen: LeadStatus, lead: facts.Lead, deputies: Deputies) -> Fence | None:
        """Become `lead`, unless the lead's status has changed since it was `seen`."""
        with self._writers_shut_out(seen), ExitStack() as unless_it_works:
            if self._latest_status() != seen or not (fence := self._acquire(seen, lead)):
                return None
            unless_it_works.callback(fence.lease.end)
            # A lead on another machine could write until its lease was taken.
            if self._latest_status() != seen:
                return None
            lead = self._begin(fence, seen, lead)
            self._layout.beat_file.touch()
            # This comes before the record, so that a lead is never without a successor.
            deputies.ensure()
            self.records.record(self._with_packet_accepted(lead), fence.epoch)
            # It leaves the line only now, so that the plan never looks as if nobody led it.
            withdraw(self._layout, Process(lead.pid, lead.started))
            fence.lease.replicate()
            unless_it_works.pop_all()
        return fence

    def end_term(self, fence: Fence) -> None:
        """End what the term has started, if its successor could not."""

    def _writers_shut_out(self, seen: LeadStatus) -> AbstractContextManager[None]:
        leads = [*filter(None, [seen.process]), *(each.process for each in waiters(self._layout))]
        return exclusive(self._layout, leads, seen.process)

    def _latest_status(self) -> LeadStatus:
        return self.records.lead_status()

    def _acquire(self, seen: LeadStatus, lead: facts.Lead) -> Fence | None:
        """Return the fence of the next epoch, or None if someone else was first."""
        epoch = self._highest_epoch(seen)
        try:
            epoch = max(epoch, open_store(self._layout.token).epoch())
        except StoreError as error:
            log("taking the lead without the store", error=str(error))
        return Fence(self._layout, epoch + 1)

    def _highest_epoch(self, seen: LeadStatus) -> int:
        in_git = int(Git(self._layout.repo).ask("cat-file", "blob", self._layout.epoch_ref) or 0)
        return max(seen.lead.epoch if seen.lead else 0, in_git, self._layout.epoch())

    def _begin(self, fence: Fence, seen: LeadStatus, lead: facts.Lead) -> facts.Lead:
        """Keep every earlier lead from acting, and return the record of the new one."""
        if seen.lead and not seen.released:
            end_marked(self._layout.mark(f"term{seen.lead.epoch}"))
        raise_epoch_here(self._layout, fence.epoch)
        # Every later write to the store raises its epoch too.
        with suppress(StoreError):
            open_store(self._layout.token).raise_epoch(fence.epoch)
        return lead

    def _with_packet_accepted(self, lead: facts.Lead) -> facts.Lead:
        if lead.how == "handover" and (problem := self._accept(lead)):
            return lead.model_copy(update={"how": "takeover", "reason": problem, "packet": None})
        if lead.how == "claim" and lead.packet and (problem := self._accept(lead)):
            return lead.model_copy(update={"reason": f"{lead.reason}; {problem}", "packet": None})
        return lead

    def _accept(self, lead: facts.Lead) -> str | None:
        if lead.packet is None:
            return "the handover came without a packet"
        plan, repo = self._layout.folder, self._layout.repo
        try:
            packet, live = plan / lead.packet, self.records.ledger.contract_id
            accept_packet(plan, repo, pane=lead.address, packet=packet, contract_id=live)
        except HandoffError as error:
            return str(error)
        return None


def raise_epoch_here(layout: Layout, epoch: int) -> None:
    git = Git(layout.repo, {layout.mark(f"term{epoch}"): "1"})
    git("update-ref", layout.epoch_ref, epoch_blob(git, epoch))
    write_json(layout.epoch_file, epoch)
