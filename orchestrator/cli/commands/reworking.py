"""The commands for the morning after: they show, send back, revert and mend a task's work."""

from typing import Annotated

from typer import Argument, Option

from orchestrator.app import reworking, visiting
from orchestrator.cli.shared import PlanOption, TaskArgument
from orchestrator.text import say


def reopen(
    task: TaskArgument,
    text: Annotated[str, Argument(help="What is wrong, for its next agent.")],
    plan: PlanOption = None,
) -> None:
    """Send a landed task back to an agent. Starts a lead if none runs."""
    say(reworking.reopen(plan, task, text))


def drop(task: TaskArgument, plan: PlanOption = None) -> int:
    """Revert a landed task, and remove its gates."""
    return reworking.drop(plan, task)


def open(
    task: TaskArgument,
    plan: PlanOption = None,
    with_agent: Annotated[
        bool, Option("--agent", help="Resume its agent's conversation there.")
    ] = False,
) -> int:
    """Open a shell in a task's workspace. No agent works there meanwhile."""
    return visiting.open_workspace(plan, task, with_agent=with_agent)


def land(task: TaskArgument, plan: PlanOption = None) -> int:
    """Check and land your own changes in a task's workspace."""
    return reworking.land(plan, task)


def sync(plan: PlanOption = None) -> int:
    """Merge the base into the plan's branch, and check the result."""
    return reworking.sync(plan)
