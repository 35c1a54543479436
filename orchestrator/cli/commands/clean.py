"""`clean`: removing what has landed, and nothing else."""

import shutil
from typing import Annotated

import typer

from orchestrator.cli.caller import refuse_in_lane
from orchestrator.cli.shared import PlanOption, open_records, say
from orchestrator.core.tasks import Task
from orchestrator.lead.checkouts.removal import remove_if_landed
from orchestrator.lead.succession.roster import is_led
from orchestrator.plan.layout import Layout
from orchestrator.plan.snapshot import Snapshot
from orchestrator.system.git import Git, GitError
from orchestrator.text import one_line


def clean(
    plan: PlanOption = None,
    ignored: Annotated[
        bool, typer.Option("--ignored", help="Files that git ignores keep no landed worktree.")
    ] = False,
) -> None:
    """Remove landed worktrees and branches, and say what is kept."""
    refuse_in_lane("clean")
    records = open_records(plan)
    layout, state = records.layout, records.state()
    copied = Snapshot.load(layout).settings.copied
    outcomes = {task.id: _clean(layout, task, copied, ignored) for task in state.tasks.values()}
    lines = [f"{task}: {outcome}" for task, outcome in outcomes.items() if outcome]
    damaged = layout.home.glob("worktrees/*.damaged-*")
    lines += [f"kept {path}: it may hold work" for path in damaged]
    if state.done and not is_led(records):
        layout.variables_file.unlink(missing_ok=True)
        shutil.rmtree(layout.home / "scratch", ignore_errors=True)
    say("\n".join(lines) or "nothing to clean")


def _clean(layout: Layout, task: Task, copied: list[str], ignored: bool) -> str | None:
    git = Git(layout.repo).below(layout.home)
    path, branch = layout.worktree(task.id), layout.task_branch(task.id)
    if task.closed and (review := layout.worktree(task.id, review=True)).exists():
        # A review that was cut short. It holds only a merge, which can be made again.
        git.ask("worktree", "remove", "--force", str(review))
    tip = git.commit_of(f"refs/heads/{branch}")
    if tip is None and not path.exists():
        return None
    kept = f"kept {path if path.exists() else branch}"
    if task.phase != "done":
        return f"{kept}: the task is not done, so its work has not landed"
    if tip and not git.contains(f"refs/heads/{layout.branch}", tip):
        return f"{kept}: {branch} has commits that have not landed"
    try:
        copies = [*copied, *(task.baseline.made if task.baseline else ())]
        if why := remove_if_landed(layout, git, task.id, copies, None if ignored else tuple):
            return f"{kept}: {why}"
        if tip:
            git("branch", "--delete", "--force", branch)
    except GitError as error:
        return f"{kept}: {one_line(str(error))}"
    return f"removed {branch}"
