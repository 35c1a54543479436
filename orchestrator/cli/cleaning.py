"""`clean`: removing what has landed, and nothing else."""

import shutil

from orchestrator.cli.caller import refuse_in_lane
from orchestrator.cli.shared import PlanOption, current_state, is_led, open_records, say
from orchestrator.core.state import Task
from orchestrator.plan.layout import Layout
from orchestrator.system.git import Git, GitError
from orchestrator.text import one_line


def clean(plan: PlanOption = None) -> None:
    """Remove the worktrees and branches of tasks that have landed, and say what is kept."""
    refuse_in_lane("clean")
    records = open_records(plan)
    layout, state = records.layout, current_state(records)
    git = Git(layout.repo, {"GIT_CEILING_DIRECTORIES": str(layout.home)})
    outcomes = [(task.id, _clean_task(layout, git, task)) for task in state.tasks.values()]
    lines = [f"{task}: {outcome}" for task, outcome in outcomes if outcome]
    lines += [
        f"kept {path}: it may hold work" for path in layout.home.glob("worktrees/*.damaged-*")
    ]
    if state.done and not is_led(records):
        layout.variables_file.unlink(missing_ok=True)
        shutil.rmtree(layout.home / "scratch", ignore_errors=True)
    say("\n".join(lines) or "nothing to clean")


def _clean_task(layout: Layout, git: Git, task: Task) -> str | None:
    path, branch = layout.worktree(task.id), layout.task_branch(task.id)
    tip, landed = git.commit_of(f"refs/heads/{branch}"), f"refs/heads/{layout.branch}"
    if tip is None and not path.exists():
        return None
    kept = f"kept {path if path.exists() else branch}"
    if task.phase != "done":
        return f"{kept}: the task is not done, so its work has not landed"
    if tip and not git.contains(landed, tip):
        return f"{kept}: {branch} has commits that have not landed"
    try:
        if path.exists():
            if not git.at(path).contains(landed, "HEAD"):
                return f"{kept}: it is on a commit that has not landed"
            if git.at(path)("status", "--porcelain"):
                return f"{kept}: it has changes that have not landed"
            git("worktree", "remove", str(path))
        if tip:
            git("branch", "--delete", "--force", branch)
    except GitError as error:
        return f"{kept}: {one_line(str(error))}"
    return f"removed {branch}"
