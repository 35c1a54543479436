"""Migrates what version 0.1 stored, which was a linked worktree and a branch for each task."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from orchestrator.plan.layout import Layout
from orchestrator.system import trees
from orchestrator.workspace.lane import LaneWorkspace
from orchestrator.workspace.source import Source


class OldWork(NamedTuple):
    tree: str
    # The work builds on this commit of the plan's branch.
    start: str
    # This is the head of the task's branch, if that is still there.
    tip: str | None


def find_work(source: Source, layout: Layout, task: str, lane: LaneWorkspace) -> OldWork | None:
    """Return the task's work with uncommitted changes, and give the worktree a lead's index."""
    git, entry = source.git, _entry_of(source, lane.path)
    tip = git.commit_of(f"refs/heads/{layout.task_branch(task)}")
    if entry is None or not (entry / "index").exists():
        commits = [tip] if tip else []
        tree = tip and git("rev-parse", f"{tip}^{{tree}}")
    else:
        own = git.with_env(GIT_DIR=str(entry))
        commits = list(filter(None, [own.commit_of("HEAD") or tip, own.commit_of("MERGE_HEAD")]))
        lane.checkout.state.mkdir(parents=True, exist_ok=True)
        # The worktree's own index knows the files that a sparse checkout left out.
        shutil.copy2(entry / "index", lane.checkout.index)
        lane.checkout.accept_changes()
        tree = lane.work()
    if not (tree and commits):
        return None
    return OldWork(tree, git("merge-base", f"refs/heads/{layout.branch}", *commits), tip)


def unlink(source: Source, worktree: Path) -> None:
    """Take a linked worktree off the developer's list. Its files stay."""
    if entry := _entry_of(source, worktree):
        if (entry / "modules").exists():
            # The repositories of its submodules may hold work. `clean` names this folder.
            shutil.move(entry, worktree.with_name(f"{worktree.name}.damaged-{entry.name}"))
        trees.remove(entry)
        if (worktree / ".git").is_file():
            (worktree / ".git").unlink()
    worktree.with_name(f"{worktree.name}.ready").unlink(missing_ok=True)


def _entry_of(source: Source, worktree: Path) -> Path | None:
    """Return the worktree's folder in the developer's git directory."""
    for pointer in (source.common_dir / "worktrees").glob("*/gitdir"):
        target = pointer.parent / os.fsdecode(pointer.read_bytes()).removesuffix("\n")
        if os.path.normpath(target) == str(worktree / ".git"):
            return pointer.parent
    return None
