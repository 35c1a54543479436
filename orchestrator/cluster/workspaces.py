"""The workspaces of a shared plan, whose branch counts as the git remote has it."""

from orchestrator.cluster.remote import Remote
from orchestrator.lead.fence import Fence
from orchestrator.plan.live_plan import LivePlan
from orchestrator.workspace.objects import TreeChange
from orchestrator.workspace.workspaces import Checkpoint, Workspaces


class SharedWorkspaces(Workspaces):
    def __init__(self, remote: Remote, plan: LivePlan, fence: Fence) -> None:
        super().__init__(plan.layout, fence.git, plan.settings.copied, fence.move_refs, plan.warn)
        self._remote, self._epoch = remote, fence.epoch

    def land(self, task: str, commit: str, base: str) -> None:
        # The remote comes first, as it is what a lead on another host finds.
        self._remote.land(self.git, self._epoch, commit)
        super().land(task, commit, base)

    def fetch_branch(self) -> None:
        self._remote.fetch(self.git)
        self._remote.follow(self.git)

    def git_status(self, task: str, work: Checkpoint) -> tuple[str, list[TreeChange], bool]:
        """Report no uncommitted changes, because the work travels between hosts as a checkpoint."""
        return work.commit, [], True
