"""Merges in what a task brings from outside its lane: the base's commits, or a revert."""

from typing import NamedTuple

from orchestrator.core.tasks import Task
from orchestrator.lead.checks.job import Job
from orchestrator.lead.landing.lock_files import regenerate
from orchestrator.workspace import objects
from orchestrator.workspace.base_branch import BaseBranch
from orchestrator.workspace.workspaces import Checkpoint


class Incoming(NamedTuple):
    # It has the merge as git makes it, with the markers of these conflicts.
    commit: str
    tree: str
    conflicts: list[str]
    # The change from the first commit of each pair to the second is in it, and alters these files.
    pairs: list[tuple[str, str]]
    paths: list[str]


def merge_in(job: Job, task: Task, head: str) -> Incoming:
    workspaces = job.slot.pool.workspaces
    git, commit, conflicts = workspaces.git, head, list[str]()
    if not all(git.commit_of(new) for _, new in task.rule.merges):
        # A lead on another machine has fetched them.
        BaseBranch(job.plan.layout, git, job.plan.settings).fetch_all()
    pairs = [(old or git("merge-base", head, new), new) for old, new in task.rule.merges]
    for old, new in pairs:
        theirs = Checkpoint(new, workspaces.tree_of(new), old)
        merged = workspaces.merge(task.id, theirs, commit)
        if merged.conflicts and task.lacks_merge:
            merged = regenerate(job, theirs, commit, merged)
        commit = git("commit-tree", "-p", head, "-m", "The merge as git makes it", merged.tree)
        conflicts += merged.conflicts
    paths = [each.path for each in objects.changes(git, head, commit)]
    return Incoming(commit, workspaces.tree_of(commit), conflicts, pairs, paths)
