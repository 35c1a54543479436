"""Removes the workspaces whose work has landed, and nothing else."""

import shutil
from pathlib import Path

from orchestrator.app.plans import has_member, open_as_developer
from orchestrator.app.visiting import own_workspaces
from orchestrator.core.tasks import Task
from orchestrator.lead.roster import is_led
from orchestrator.plan.checkpoint import settings_copy
from orchestrator.plan.layout import Layout
from orchestrator.system.git import GitError
from orchestrator.text import one_line
from orchestrator.workspace.remembered import RememberedResults
from orchestrator.workspace.workspaces import Workspaces


def clean(plan: Path | None, *, ignored: bool) -> list[str]:
    """Return a line for each thing that was removed or kept."""
    records = open_as_developer(plan, "clean")
    layout, state = records.layout, records.state()
    workspaces = own_workspaces(records)
    outcomes = {task.id: _clean(layout, workspaces, task, ignored) for task in state.tasks.values()}
    lines = [f"{task}: {outcome}" for task, outcome in outcomes.items() if outcome]
    damaged = layout.home.glob("worktrees/*.damaged-*")
    lines += [f"kept {path}: it may hold work" for path in damaged]
    if not (is_led(records) or has_member(records)):
        workspaces.discard_unused()
    if state.done and not is_led(records):
        layout.variables_file.unlink(missing_ok=True)
        settings_copy(layout.home).unlink(missing_ok=True)
        shutil.rmtree(layout.home / "scratch", ignore_errors=True)
        RememberedResults(layout).forget()
    return lines


def _clean(layout: Layout, workspaces: Workspaces, task: Task, ignored: bool) -> str | None:
    if task.closed and (review := workspaces.for_review(task.id)).path.exists():
        # A review that was cut short. It holds only a merge, which can be made again.
        workspaces.discard(review)
    path, baseline = layout.worktree(task.id), task.landing.baseline
    exists = path.exists()
    if task.phase != "done":
        place = str(path) if exists else layout.work_ref(task.id)
        kept = f"kept {place}: the task is not done, so its work has not landed"
        return kept if exists or workspaces.git.commit_of(place) else None
    if not (task.attempts or exists):
        return None
    try:
        why = workspaces.remove_if_landed(task.id, baseline.made if baseline else (), force=ignored)
    except GitError as error:
        why = one_line(str(error))
    return f"kept {path}: {why}" if why else f"removed {path}" if exists else None
