"""Moves a task's work between hosts. It travels as a bundle, through the store.

The remote gets only what has landed, so a rejected attempt is in no history there.
"""

import threading
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import tenacity

from ledger.files import write_atomically
from orchestrator.cluster import bundles
from orchestrator.cluster.remote import Remote
from orchestrator.core import facts
from orchestrator.core.state import Delivery, State
from orchestrator.core.tasks import Task
from orchestrator.errors import CommandError
from orchestrator.lead.fence import Fence
from orchestrator.lead.lane_services import LaneServices
from orchestrator.lead.log import EXPECTED_ERRORS
from orchestrator.mail.mailbox import Mailbox
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.plan.layout import Layout
from orchestrator.plan.live_plan import LivePlan
from orchestrator.plan.records import PlanRecords
from orchestrator.system.git import Git, GitBusy, GitError
from orchestrator.text import one_line
from orchestrator.workspace.objects import TreeChange
from orchestrator.workspace.workspaces import Checkpoint, Workspaces

T = TypeVar("T")

_PATIENCE, _QUIET_TRIES = 600, 3


class WorkTransfer:
    def __init__(self, local: LaneServices, state: State, remote: Remote) -> None:
        self._plan, self._layout, self._fence = local.plan, local.plan.layout, local.fence
        self._environment, self._keepers = local.environment, local.attempts.keepers
        self._workspaces, self._git = local.workspaces, local.workspaces.git
        self._state, self._remote = state, remote
        self._locks: defaultdict[str, threading.RLock] = defaultdict(threading.RLock)

    def bring(self, task: Task) -> None:
        """Have this host's worktree hold the task's last work that was handed in, if it has any."""
        with self._locks[task.id]:
            self.keep_superseded(task)
            if task.review.proposal:
                self._fetch(task.review.proposal.intent.commit)
            agreed = self._git.commit_of(self._agreed(task.id))
            if task.work.commit and task.work.commit != agreed:
                self._take(task, task.work.commit, agreed)

    def collect(
        self, launch: facts.Launch, result: AttemptResult
    ) -> tuple[AttemptResult, bytes | None]:
        """Return the result of a lane of this host, and a bundle of its work."""
        if launch.review or not self._keepers.folder(launch).output.exists():
            return result, None
        try:
            with self._locks[launch.task]:
                save = partial(self._workspaces.checkpoint, launch.task)
                work = self.retry_while_busy(launch, save, starts=False)
                assert work is not None
                content = bundles.bundle(self._workspaces.source, work.commit)
                self._agree(launch.task, work.commit)
        except EXPECTED_ERRORS as error:
            cause = self._environment.redact(one_line(str(error), 1000))
            detail = f"its work stays on {launch.host}, which could not hand it in: {cause}"
            return result._replace(ending=Ending.LOST, detail=detail, withheld="stranded"), None
        return result._replace(work=work.commit), content

    def send(self, launch: facts.Launch, result: AttemptResult) -> AttemptResult:
        """Store the work of a lane that ran on the lead's own host, and return its result."""
        result, content = self.collect(launch, result)
        if result.work and content:
            self._fence.write(self.store, result.work, content)
        return result

    def send_commit(self, commit: str) -> None:
        """Store a commit that awaits a lane, which may be on any host."""
        content = bundles.bundle(self._workspaces.source, commit)
        self._fence.write(self.store, commit, content)

    def store(self, commit: str, content: bytes) -> None:
        """Put a bundle in the plan's folder, which every host gets. The caller holds the fence."""
        write_atomically(self._bundle_file(commit), content)

    def unsaved_superseded(self) -> list[facts.Launch]:
        """Return this host's superseded attempts whose work has not been set aside yet."""
        own = (each for each in self._state.superseded if each.host == self._layout.host)
        return [each for each in own if not self._keepers.folder(each).kept.exists()]

    def keep_superseded(self, task: Task) -> None:
        with self._locks[task.id]:
            for launch in [each for each in self.unsaved_superseded() if each.task == task.id]:
                lane = self._keepers.folder(launch)
                self._keepers.end(launch)
                if launch.review:
                    self._workspaces.discard(self._workspaces.for_review(task.id))
                elif lane.orders_file.exists():
                    self._keepers.clear_up(launch)
                    self._keep(launch, task)
                self._fence.write(lane.kept.touch)

    def retry_while_busy(self, launch: facts.Launch, work: Callable[[], T], *, starts: bool) -> T:
        """Wait out a busy git or a silent remote, unless the developer wants to stop."""

        def gives_up(attempt: tenacity.RetryCallState) -> bool:
            lane = self._state.tasks[launch.task].lane
            if starts and (lane is None or lane.launch != launch or lane.stop):
                return True
            return bool(self._state.paused) or (attempt.seconds_since_start or 0) > _PATIENCE

        def tell(attempt: tenacity.RetryCallState) -> None:
            if attempt.attempt_number == _QUIET_TRIES and attempt.outcome:
                cause = self._environment.redact(one_line(str(attempt.outcome.exception()), 500))
                step = "start" if starts else "hand in its work"
                self._plan.warn(f"{launch.task} cannot {step} on {launch.host} yet: {cause}")

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(GitBusy),
            wait=tenacity.wait_fixed(1),
            stop=gives_up,
            before_sleep=tell,
            reraise=True,
        )(work)

    def _take(self, task: Task, work: str, agreed: str | None) -> None:
        self._fetch(work)
        own = self._local_work(task)
        if own and own not in (agreed, work):
            self._fence.move_refs(f"update {self._ref(f'kept/{task.id}-{own}')} {own}")
        self._workspaces.move_to(task.id, work)
        self._agree(task.id, work)

    def _keep(self, launch: facts.Launch, task: Task) -> None:
        if own := self._local_work(task):
            ref = self._ref(f"kept/{task.id}-{launch.number}")
            self._fence.move_refs(f"update {ref} {own}")
            self._plan.warn(
                f"attempt {launch.attempt} of {task.id} was superseded; its work is kept as {ref} "
                f"on {launch.host}"
            )
            self._workspaces.move_to(task.id, None)
        self._fence.move_refs(f"delete {self._agreed(task.id)}")

    def _local_work(self, task: Task) -> str | None:
        """Return the checkpoint of this host's work on the task, if it has any."""
        workspaces = self._workspaces
        try:
            workspaces.checkpoint(task.id)
        except GitBusy:
            raise
        except GitError:
            worktree = self._layout.worktree(task.id)
            workspaces.set_aside(task.id, worktree, "git cannot read its files")
        work = workspaces.last_checkpoint(task.id)
        return work.commit if work and workspaces.has_work(task.id) else None

    def _fetch(self, commit: str) -> None:
        if self._git.commit_of(f"{commit}^"):
            return
        # Its parent is on the plan's branch.
        self._remote.fetch(self._git)
        if (file := self._bundle_file(commit)).exists():
            bundles.unbundle(self._workspaces.source, file)
        if self._git.commit_of(f"{commit}^") is None:
            raise CommandError(f"the work {commit[:10]} is not in the store")

    def _bundle_file(self, commit: str) -> Path:
        return self._layout.bundles / f"{commit}.tar"

    def _agree(self, task: str, commit: str) -> None:
        self._fence.move_refs(f"update {self._agreed(task)} {commit}")

    def _agreed(self, task: str) -> str:
        """Return the ref of the last commit that this host sent or took for the task."""
        return self._ref(f"agreed/{task}")

    def _ref(self, name: str) -> str:
        return f"refs/swarmlead/{self._layout.name}/{name}"


def complete_copy(records: PlanRecords, state: State) -> str:
    """Get the commits and the mail that `state` names, and return the ref of the plan's branch."""
    layout = records.layout
    remote = Remote(layout.remote or "", layout.name, layout.token)
    # A member of this host may be fetching too.
    retry, stop = tenacity.retry_if_exception_type(GitBusy), tenacity.stop_after_attempt(3)
    tenacity.Retrying(retry=retry, stop=stop, reraise=True)(remote.fetch, Git(layout.repo))
    if records.lead_status().elsewhere:
        deliver(layout, state.deliveries)
    return remote.their_branch


def deliver(layout: Layout, deliveries: list[Delivery]) -> None:
    """Put mail in this host's mailboxes. Every host has all of it, as any may get a task."""
    for delivery in deliveries:
        Mailbox(layout.mail, delivery.mailbox).deliver(delivery.order, delivery.mail)


class SharedWorkspaces(Workspaces):
    def __init__(self, remote: Remote, plan: LivePlan, fence: Fence) -> None:
        super().__init__(
            plan.layout, fence.git, plan.settings.preparation, fence.move_refs, plan.warn
        )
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
