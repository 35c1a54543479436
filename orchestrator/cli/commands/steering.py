"""The commands that change a plan while it runs: answers, retries, amendments and caps."""

from typing import Annotated

import typer
from typer import Option

from orchestrator.app import steering
from orchestrator.cli.shared import PlanOption, TaskArgument
from orchestrator.text import say


def answer(
    task: TaskArgument,
    text: Annotated[str, typer.Argument(help="Your answer, for its next agent.")],
    plan: PlanOption = None,
) -> None:
    """Answer a blocked task, or its agent at work. Starts a lead if none runs."""
    say(steering.answer(plan, task, text))


def retry(task: TaskArgument, plan: PlanOption = None) -> None:
    """Give a blocked, skipped or lost task fresh attempts. `retry finish` delivers again."""
    say(steering.retry(plan, task))


def accept(task: TaskArgument, plan: PlanOption = None) -> None:
    """Let a task's work land despite altered checks, stray files, no proof or its review."""
    say(steering.accept(plan, task))


def skip(task: TaskArgument, plan: PlanOption = None) -> None:
    """Give up a task, and let those that need it go on. Its work is kept."""
    steering.skip(plan, task)


def apply(
    plan: PlanOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what differs.")] = False,
) -> None:
    """Amend the plan to match swarm.toml. Finished work stays."""
    steering.apply(plan, dry_run=dry_run)


def cap(
    caps: Annotated[
        list[str] | None,
        typer.Argument(metavar="[AGENT]@PROFILE=N|off", help="Leave out to list the caps."),
    ] = None,
    plan: PlanOption = None,
) -> None:
    """Treat an account as having at most N percent free, or list the caps.

    A lane that this makes critical hands off. A cap never raises a reading, or makes an unknown
    one `ok`.
    """
    if caps:
        steering.set_caps(plan, caps)
    else:
        say("\n".join(steering.list_caps(plan)) or "no caps")
