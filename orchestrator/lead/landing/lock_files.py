"""Makes a shared lock file anew when two tasks have changed it."""

import posixpath

from orchestrator.lead.checks.job import Job
from orchestrator.model.shared_files import is_shared, lock_command
from orchestrator.workspace import objects
from orchestrator.workspace.dependency_files import any_decides
from orchestrator.workspace.objects import MergedTree
from orchestrator.workspace.workspaces import Checkpoint


def regenerate(job: Job, work: Checkpoint, head: str, merged: MergedTree) -> MergedTree:
    """Return the merge without its conflicts, if all are in such files and their tools work."""
    slot, workspaces = job.slot, job.slot.pool.workspaces
    shared = (path for path in merged.conflicts if is_shared(path, job.plan.settings.shared))
    tools = {path: tool for path in shared if (tool := lock_command(path))}
    if len(tools) < len(merged.conflicts):
        return merged
    unread = [path for path, tool in tools.items() if not tool.resolves_conflicts]
    # Without a changed manifest, the tool would not make the task's own change again.
    own = objects.changes(workspaces.git, work.start, work.tree)
    others = (each.path for each in own if not lock_command(each.path))
    if unread and not any_decides(others, workspaces.preparation):
        return merged
    start = workspaces.resolve(slot.task, work, head, merged, unread, "--ours")
    if not set(unread).isdisjoint(start.conflicts):
        return merged
    job.leave()
    # It is not set up, because `install` would refuse the file as it is.
    workspace = slot.at(workspaces.git("commit-tree", "-p", head, "-m", "To lock", start.tree))
    workspace.copy_in(workspaces.copied)
    for path, tool in tools.items():
        run = slot.commands.run("lock", tool.command, workspace.path / posixpath.dirname(path))
        job.check()
        if run.code:
            return merged
    made = {each.path: each.new for each in workspace.changes(tools)}
    if not made.keys() >= set(start.conflicts) or any(
        e.mode == objects.ABSENT for e in made.values()
    ):
        return merged
    return MergedTree(workspaces.with_entries(start.tree, made.items()), [])
