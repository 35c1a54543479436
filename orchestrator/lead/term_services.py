"""Builds the parts of one term. The simulation builds its own, with fakes among them."""

from collections.abc import Callable
from functools import partial

from orchestrator.core import commands, events, facts
from orchestrator.core.events import Emit
from orchestrator.lead.branch_watch import BranchWatch
from orchestrator.lead.delivery import forge
from orchestrator.lead.delivery.children import Children
from orchestrator.lead.delivery.hooks import Hooks
from orchestrator.lead.delivery.notifications import Notifications
from orchestrator.lead.delivery.publishing import Publishing, ReportWriter
from orchestrator.lead.fence import Fence
from orchestrator.lead.landing.landing import Landing
from orchestrator.lead.landing.progress import TaskProgress
from orchestrator.lead.landing.task_checks import TaskChecks
from orchestrator.lead.lane_services import LaneServices
from orchestrator.lead.lanes.delegations import Delegations
from orchestrator.lead.lanes.lanes import Lanes
from orchestrator.lead.lanes.leases import AccountLeases
from orchestrator.lead.lanes.packets import Packets
from orchestrator.lead.leadership import Leadership
from orchestrator.lead.record_checkpoints import RecordCheckpoints
from orchestrator.lead.terminal import Terminal
from orchestrator.plan import amending
from orchestrator.plan.live_plan import LivePlan
from orchestrator.store.choice import open_store


class TermServices:
    def __init__(
        self,
        leadership: Leadership,
        terminal: Terminal,
        report: ReportWriter,
        no_wait: bool,
        fence: Fence,
        warn: Callable[[str], None],
        emit: Emit,
    ) -> None:
        plan = LivePlan(leadership.records, warn)
        local = self.local = LaneServices(plan, fence, terminal, leadership.workspaces)
        state = self.state = plan.state()
        self.no_wait, self._report, self._runs_here = no_wait, report, leadership.runs_here
        store = open_store(plan.layout.token)
        self.leases = AccountLeases(local, state.launches_in_use(), store, self._runs_here)
        self.progress, self.packets = TaskProgress(local), Packets(local)
        self.landing = Landing(local, self.progress, partial(TaskChecks, local.slots), emit)
        delegations = Delegations(local, self.progress, state)
        self.lanes = Lanes(local, state, self.leases, self.packets, delegations, emit)
        self.hosts = leadership.hosts(local, state, self.lanes, emit)
        self.presence = terminal.presence(plan, fence, state)
        self.notifications = Notifications(local.environment, state, self.presence)
        self.children, self.hooks = Children(local, state, no_wait=no_wait), Hooks(local)
        self.branch, self.checkpoints = BranchWatch(local), RecordCheckpoints(plan.layout, warn)

    def publish(self, asked: commands.Publish) -> facts.Fact:
        return self.presence.objection() or Publishing(self.local, self._report, asked).run()

    def look_at_pull_request(self, asked: commands.LookAtPullRequest) -> events.PullRequestSeen:
        return forge.look(self.local, asked)

    def amend(self, request: facts.Requested) -> facts.Amended | facts.Declined:
        return amending.carry_out(self.local.plan.records, request)

    def spent_panes(self) -> list[facts.Opened]:
        return self.state.spent_panes(self._runs_here)
