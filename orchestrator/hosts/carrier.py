"""A task's work on its way between hosts. It travels as a commit, through the remote."""

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import tenacity

from orchestrator.agents.driver import Ending
from orchestrator.core import facts
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.errors import CommandError
from orchestrator.hosts.remote import Remote
from orchestrator.lane.folder import Result
from orchestrator.lead.attempts.keepers import Keepers
from orchestrator.lead.checkouts.worktrees import Worktrees
from orchestrator.lead.desk import TROUBLE, Desk
from orchestrator.lead.outline import Outline
from orchestrator.system.git import GitBusy, GitError
from orchestrator.text import one_line

T = TypeVar("T")

_PATIENCE, _QUIET_TRIES = 600, 3


class Carrier:
    def __init__(
        self, desk: Desk, state: State, remote: Remote, worktrees: Worktrees, keepers: Keepers
    ) -> None:
        self._desk, self._state, self._remote = desk, state, remote
        self._worktrees, self._keepers, self._outline = worktrees, keepers, Outline(desk.ledger)
        self._layout, self._fence, self._git = desk.layout, desk.fence, worktrees.git
        self._locks: defaultdict[str, threading.RLock] = defaultdict(threading.RLock)

    def catch_up(self) -> None:
        self._remote.fetch(self._git)
        self._remote.follow(self._git)

    def bring(self, task: Task) -> None:
        """Have this host's worktree hold the task's last pushed work, if it has any."""
        with self._locks[task.id]:
            self.keep_superseded(task)
            if task.proposal:
                self._fetch(task.proposal.intent.commit)
            agreed = self._git.commit_of(self._agreed(task))
            if task.work and task.work != agreed:
                self._take(task, task.work, agreed)
            if task.handoff:
                self._note_upstream(task)

    def send(self, launch: facts.Launch, task: Task, result: Result) -> Result:
        """Commit and push what a lane of this host has left."""
        if launch.review or not self._keepers.folder(launch).output.exists():
            return result
        name = f"work/{task.id}-{launch.number}"
        try:
            with self._locks[task.id]:
                commit = self.patiently(launch, partial(self._collect, task), starts=False)
                push = partial(self._remote.send, self._git, commit, name)
                self.patiently(launch, push, starts=False)
                self._agree(task, commit)
        except TROUBLE as error:
            cause = self._desk.redact(one_line(str(error), 1000))
            detail = f"its work stays on {launch.host}, which could not push it: {cause}"
            return result._replace(ending=Ending.LOST, detail=detail, withheld="stranded")
        return result._replace(work=commit)

    def send_proposal(self, proposal: facts.Proposed) -> None:
        """Its reviewer may be on any host."""
        commit = proposal.intent.commit
        self._remote.send(self._git, commit, f"work/{proposal.task}-{commit}")

    def unkept(self) -> list[facts.Launch]:
        """This host's attempts that were given to others while it was out of reach."""
        own = (each for each in self._state.superseded if each.host == self._layout.host)
        return [each for each in own if not self._keepers.folder(each).kept.exists()]

    def keep_superseded(self, task: Task) -> None:
        with self._locks[task.id]:
            for launch in (launch for launch in self.unkept() if launch.task == task.id):
                lane = self._keepers.folder(launch)
                self._keepers.end(launch)
                if launch.review:
                    self._worktrees.remove_review(task.id)
                elif lane.orders_file.exists():
                    self._keepers.clear_up(launch)
                    self._keep(launch, task)
                self._fence.write(lane.kept.touch)

    def patiently(self, launch: facts.Launch, work: Callable[[], T], *, starts: bool) -> T:
        """Wait out a busy git or a silent remote, unless the developer wants to stop."""

        def gives_up(attempt: tenacity.RetryCallState) -> bool:
            lane = self._state.tasks[launch.task].lane
            if starts and (lane is None or lane.launch != launch or lane.stop):
                return True
            return bool(self._state.paused) or (attempt.seconds_since_start or 0) > _PATIENCE

        def tell(attempt: tenacity.RetryCallState) -> None:
            if attempt.attempt_number == _QUIET_TRIES and attempt.outcome:
                cause = self._desk.redact(one_line(str(attempt.outcome.exception()), 500))
                step = "start" if starts else "push its work"
                self._desk.warn(f"{launch.task} cannot {step} on {launch.host} yet: {cause}")

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(GitBusy),
            wait=tenacity.wait_fixed(1),
            stop=gives_up,
            before_sleep=tell,
            reraise=True,
        )(work)

    def _take(self, task: Task, work: str, agreed: str | None) -> None:
        self._fetch(work)
        own = self._whatever_is_here(task)
        if own and own != agreed and not self._git.contains(work, own):
            self._fence.move_refs(f"update {self._ref(f'kept/{task.id}-{own}')} {own}")
        self._worktrees.move_to(task.id, work)
        self._agree(task, work)

    def _keep(self, launch: facts.Launch, task: Task) -> None:
        own, head = self._whatever_is_here(task), self._worktrees.head()
        if own and not self._git.contains(head, own):
            name = f"kept/{task.id}-{launch.number}"
            place = f"{self._ref(name)} on {launch.host}"
            self._fence.move_refs(f"update {self._ref(name)} {own}")
            with suppress(*TROUBLE):
                place = f"{self._remote.send(self._git, own, name)} on {self._remote.name}"
            self._desk.warn(
                f"attempt {launch.attempt} of {task.id} was superseded; its work is kept as {place}"
            )
        self._fence.move_refs(f"delete {self._agreed(task)}")
        if self._worktrees.tip(task.id):
            self._worktrees.move_to(task.id, head)

    def _whatever_is_here(self, task: Task) -> str | None:
        if (worktree := self._layout.worktree(task.id)).exists():
            try:
                return self._collect(task)
            except GitBusy:
                raise
            except GitError:
                self._worktrees.set_aside(task.id, worktree)
        return self._worktrees.tip(task.id)

    def _collect(self, task: Task) -> str:
        known = self._outline.live.tasks.get(task.id, {})
        message = f"{known.get('title', task.id)}\n\nTask: {task.id}\n"
        return self._worktrees.collect(
            task.id, message, task.baseline.made if task.baseline else ()
        )

    def _fetch(self, commit: str) -> None:
        if self._git.commit_of(commit) is None:
            self._remote.fetch(self._git)
            if self._git.commit_of(commit) is None:
                raise CommandError(f"{self._remote.name} no longer has the work {commit[:10]}")

    def _agree(self, task: Task, commit: str) -> None:
        self._fence.move_refs(f"update {self._agreed(task)} {commit}")

    def _note_upstream(self, task: Task) -> None:
        """A packet says `pushed` if its branch's upstream has its head."""
        section = f"branch.{self._layout.task_branch(task.id)}"
        self._git("config", f"{section}.remote", ".")
        self._git("config", f"{section}.merge", self._agreed(task))

    def _agreed(self, task: Task) -> str:
        """The ref of the last commit that this host sent or took for the task."""
        return self._ref(f"agreed/{task.id}")

    def _ref(self, name: str) -> str:
        return f"refs/swarmlead/{self._layout.name}/{name}"
