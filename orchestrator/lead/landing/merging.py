"""Makes one commit of a task's work, on top of the plan's branch."""

import re
import textwrap
from collections.abc import Collection, Iterable
from typing import NamedTuple

from orchestrator.core import facts
from orchestrator.core.rules import account_named
from orchestrator.core.tasks import Task
from orchestrator.lead.checks.check_slots import CheckSlots
from orchestrator.lead.checks.task_commands import Rejection
from orchestrator.model.surface import outside
from orchestrator.plan.survey import task_trailer
from orchestrator.system.git import GitBusy, GitError
from orchestrator.text import listed, one_line, printable
from orchestrator.workspace import objects
from orchestrator.workspace.workspaces import Checkpoint

_WIDTH, _LONGEST_BODY = 72, 1000


class Merge(NamedTuple):
    # The branch's head, the task's checkpoint if it has one, and the commit that would land.
    base: str
    work: str | None
    commit: str
    changed: list[str]


class Merging:
    def __init__(self, slots: CheckSlots, task: Task) -> None:
        self._plan, self._environment, self._task = slots.plan, slots.environment, task
        self._workspaces, self._git = slots.workspaces, slots.workspaces.git

    def collect(self) -> Checkpoint | None:
        """Return the task's work, or None if it has none to merge."""
        task = self._task
        if task.landing.only_gates:
            self._workspaces.move_landed_part(task.id, self._workspaces.head())
            return None
        if task.landing.intended and not task.landing.landed and self._has_landed_before():
            # Its work left the branch, perhaps by a revert, and the developer wants it back.
            self._workspaces.move_landed_part(task.id, None)
        try:
            return self._workspaces.checkpoint(self._task.id)
        except GitError as error:
            if isinstance(error, GitBusy) or error.verb != "update-index":
                raise
            reason = f"its worktree cannot be committed: {one_line(str(error), 1000)}"
            raise Rejection(reason) from None

    def onto(self, head: str, work: Checkpoint | None) -> Merge:
        if work is None:
            return Merge(head, None, head, [])
        task = self._task
        tree, conflicts = self._workspaces.merge(task.id, work, head)
        if conflicts:
            raise Rejection(f"it conflicts with {self._plan.layout.branch} in {listed(conflicts)}")
        changes = objects.changes(self._git, head, tree)
        # Drop what `setup` made, and what a server that it started has written there since.
        made = task.landing.baseline.made if task.landing.baseline else ()
        if by_setup := [each for each in changes if not outside([each.path], made)]:
            tree = self._workspaces.edited(tree, by_setup)
            changes = objects.changes(self._git, head, tree)
        if not changes:
            return Merge(head, work.commit, head, [])
        self._check_shape(head, tree, changes)
        commit = self._git("commit-tree", "-p", head, tree, stdin=self._message())
        self._workspaces.note_merge(task.id, work.commit, commit)
        return Merge(head, work.commit, commit, [each.path for each in changes])

    def _has_landed_before(self) -> bool:
        landings = (fact for fact in self._plan.records.history() if isinstance(fact, facts.Landed))
        return any(fact.task == self._task.id for fact in landings)

    def _check_shape(self, head: str, tree: str, changes: Collection[objects.TreeChange]) -> None:
        branch = re.escape(self._plan.layout.branch).replace("\\-", "-")
        marker = f"-S>>>>>>> (refs/heads/)?{branch}"
        query = ("diff-tree", "-r", "-z", "--name-only", "--pickaxe-regex", marker, head, tree)
        if unresolved := self._git.names(*query):
            raise Rejection(f"conflict markers are left in {listed(unresolved)}")
        if nested := self._workspaces.nested_repositories(tree, changes):
            raise Rejection(
                f"{listed(each.path for each in nested)} is a git repository of its own, so its "
                "files would not land; remove the `.git` in it"
            )
        surface = self._plan.contract.surface(self._task.id)
        if strays := outside((each.path for each in changes), surface):
            raise Rejection(
                f"it changed {listed(strays)}, outside its `touches`; undo that there, and change "
                f"only {listed(surface)}"
            )

    def _message(self) -> str:
        task, settings = self._task, self._plan.settings
        text = self._plan.contract.live.texts.get(task.id, "") if settings.plan else None
        brief = settings.task(task.id).brief if text is None else text
        agents = [account_named(account).agent for account in task.past.accounts]
        message = commit_message(task.id, self._plan.contract.title(task.id), brief, agents)
        return self._environment.redact(message)


def commit_message(task: str, title: str, brief: str, agents: Iterable[str]) -> str:
    """Return the message, in the developer's words, because nobody has checked an agent's."""
    blocks = re.split(r"\n\s*\n", printable(brief).strip())
    prose = (block for block in blocks if not re.match(r"#|Task id: |```|\||---", block))
    body = " ".join(next(prose, "").split())
    subject = one_line(title, 200)
    if body and title == task.removeprefix("T-"):
        # The id stood in for a title, and says less than the brief's first sentence.
        subject = one_line(re.split(r"(?<=[.!?]) ", body)[0].removesuffix("."), _WIDTH)
    body = "" if body.removesuffix(".") == subject else one_line(body, _LONGEST_BODY)
    wrapped = textwrap.fill(body, _WIDTH, break_long_words=False, break_on_hyphens=False)
    trailers = [task_trailer(task), *(f"Agent: {agent}" for agent in dict.fromkeys(agents))]
    return "\n\n".join(filter(None, [subject, wrapped, "\n".join(trailers)])) + "\n"
