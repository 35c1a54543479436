"""The command that turns a goal into tasks."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.app import planning


def plan(
    goal: Annotated[str | None, Argument(help="What to build, in your own words.")] = None,
    source: Annotated[
        Path | None, Option("--from", metavar="FILE", help="Plan what this document asks for.")
    ] = None,
    issue: Annotated[
        int | None, Option(metavar="N", min=1, help="Plan this issue, which `gh` fetches.")
    ] = None,
    run: Annotated[bool, Option("--run", help="Run the plan once it is written.")] = False,
) -> int:
    """Have an agent turn a goal into tasks in swarm.toml. Without that file, do `init` first."""
    return planning.plan(goal, source, issue, run=run)
