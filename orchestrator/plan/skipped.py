"""Tells whether a skipped task's change is on the plan's branch, where it then stays."""

from orchestrator.core.tasks import Task
from orchestrator.plan.layout import Layout
from orchestrator.system.git import Git


def task_trailer(task: str) -> str:
    """Return the line that identifies the commit that lands this task."""
    return f"Task: {task}"


def is_on_branch(layout: Layout, task: Task) -> bool:
    """Return whether a commit of the task has landed, as it has while it awaits a sign-off."""
    git = Git(layout.repo)
    # The intent of a task that changed nothing names someone else's commit. Version 0.1 landed a
    # task as a merge, whose subject names it.
    signs = (f"\n{task_trailer(task.id)}\n", f"\nLand {task.id}: ")
    branch = f"refs/heads/{layout.branch}"
    landed = (each for each in task.landing.intended if git.contains(branch, each))
    messages = (git("cat-file", "commit", commit) + "\n" for commit in landed)
    return any(sign in message for message in messages for sign in signs)


def describe_skipped(layout: Layout, task: Task) -> str:
    if is_on_branch(layout, task):
        return f"{task.id} was skipped, but its change had landed, and is part of the work"
    return f"{task.id} was skipped, and is not part of the work"
