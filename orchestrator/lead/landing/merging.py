"""One task's work, merged onto the plan's branch in a scratch tree."""

from collections.abc import Collection
from typing import NamedTuple

from orchestrator.lead.checkouts.removal import GITLINK
from orchestrator.lead.checkouts.workbench import Rejection
from orchestrator.lead.checkouts.worktrees import Worktrees
from orchestrator.lead.outline import Outline
from orchestrator.plan.layout import Layout
from orchestrator.plan.skipped import landing_subject
from orchestrator.plan.surface import outside
from orchestrator.system.git import Git, GitBusy, GitError
from orchestrator.text import listed, one_line


class Merge(NamedTuple):
    tree: Git
    # The branch's head, the task's own last commit if it has one, and the two merged.
    base: str
    work: str | None
    commit: str
    changed: list[str]


class Merging:
    def __init__(self, layout: Layout, worktrees: Worktrees, outline: Outline, task: str) -> None:
        self._layout, self._worktrees, self._task = layout, worktrees, task
        self._title, self._surface = outline.title(task), outline.surface(task)

    def onto(self, git: Git, head: str, work: str | None) -> Merge:
        """`git` is a scratch tree that holds `head`."""
        if work is None:
            return Merge(git, head, None, head, [])
        self._merge(git, head, work)
        changed = _names(git("diff-tree", "-r", "-z", "--name-only", head, "HEAD"))
        if strays := outside(changed, self._surface):
            raise Rejection(
                f"it changed {listed(strays)}, outside its `touches`; undo that there, and change "
                f"only {listed(self._surface)}"
            )
        return Merge(git, head, work, git("rev-parse", "HEAD"), changed)

    def collect(self, left_out: Collection[str]) -> str | None:
        task = self._task
        if not self._worktrees.tip(task) and not self._layout.worktree(task).exists():
            return None
        self._worktrees.ensure(task)
        try:
            return self._worktrees.collect(task, f"{self._title}\n\nTask: {task}\n", left_out)
        except GitError as error:
            if isinstance(error, GitBusy) or error.verb != "add":
                raise
            raise Rejection(
                f"its worktree cannot be committed: {one_line(str(error), 1000)}"
            ) from None

    def _merge(self, git: Git, head: str, work: str) -> None:
        branch = self._layout.branch
        try:
            merge = ("merge", "--no-ff", "--no-edit", "--no-log", "--no-autostash")
            git(*merge, "-m", landing_subject(self._task) + self._title, work)
        except GitBusy:
            raise
        except GitError:
            if conflicts := _names(git("diff", "--name-only", "-z", "--diff-filter=U")):
                raise Rejection(f"it conflicts with {branch} in {listed(conflicts)}") from None
            raise
        marker = f"-S{'>' * 7} refs/heads/{branch}"
        if unresolved := git("diff", "--name-only", "-z", "--no-textconv", marker, head, "HEAD"):
            raise Rejection(f"conflict markers are left in {listed(_names(unresolved))}")
        if nested := _nested_repositories(git, head):
            raise Rejection(
                f"{listed(nested)} is a git repository of its own, so its files would not land; "
                "remove the `.git` in it, and `git rm --cached` the folder"
            )


def _nested_repositories(git: Git, head: str) -> list[str]:
    """New links to repositories that `.gitmodules` does not declare."""
    fields = git("diff-tree", "-r", "-z", "--diff-filter=AT", head, "HEAD").split("\0")
    changes = zip(fields[::2], fields[1::2], strict=False)
    links = [path for modes, path in changes if modes.split()[1] == GITLINK]
    query = ("config", "--file", ".gitmodules", "-z", "--get-regexp", r"\.path$")
    declared = (git.ask(*query) or "").split("\0") if links else []
    return [path for path in links if not any(e.endswith(f"\n{path}") for e in declared)]


def _names(output: str) -> list[str]:
    return list(filter(None, output.split("\0")))
