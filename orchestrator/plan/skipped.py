"""Skipping takes nothing off the plan's branch, where a task may be already."""

from orchestrator.core.tasks import Task
from orchestrator.plan.layout import Layout
from orchestrator.system.git import Git


def landing_subject(task: str) -> str:
    """How the message of the merge that lands this task begins."""
    return f"Land {task}: "


def is_on_branch(layout: Layout, task: Task) -> bool:
    """As after a change of its gates, or while it waits for a sign-off."""
    git = Git(layout.repo)
    # The intent of a task that changed nothing names someone else's commit.
    return any(
        f"\n\n{landing_subject(task.id)}" in git("cat-file", "commit", commit)
        for commit in task.intended
        if git.contains(f"refs/heads/{layout.branch}", commit)
    )


def describe_skipped(layout: Layout, task: Task) -> str:
    if is_on_branch(layout, task):
        return f"{task.id} was skipped, but its change had landed, and is part of the work"
    return f"{task.id} was skipped, and is not part of the work"
