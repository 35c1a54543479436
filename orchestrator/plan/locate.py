"""Works out which plan a command means."""

from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.plan.layout import Layout, marker_file
from orchestrator.system.files import read_json


def started_plan(repo: Path, name: object, existing: object) -> Layout | None:
    """Return the plan that `swarm.toml` means by its `name`, or by its `plan` if it has one."""
    if isinstance(existing, str):
        return Layout(repo / existing) if marker_file(repo / existing).exists() else None
    for folder in sorted((repo / ".dwp" / "plans").glob("PLAN_*/"), reverse=True):
        marker = read_json(marker_file(folder))
        if marker and marker.get("name") == name:
            return Layout(folder)
    return None


def repository_root() -> Path:
    from orchestrator.system.git import Git, GitError

    try:
        return Path(Git(Path.cwd())("rev-parse", "--show-toplevel"))
    except GitError as error:
        if "not a git repository" not in str(error):
            raise BadInput(f"{Path.cwd()}: {error}") from None
        raise BadInput(
            f"{Path.cwd()} is not a git repository; go to your project, or run `git init` here "
            "and commit"
        ) from None
