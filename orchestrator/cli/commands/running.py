"""The commands that start and end work: `run`, `join`, `stop` and `clean`."""

from typing import Annotated

from typer import Option

from orchestrator.app import cleaning, running
from orchestrator.cli.shared import JsonOption, PlanOption
from orchestrator.text import say

DetachOption = Annotated[bool, Option("--detach", help="Go on in the background.")]


def run(
    plan: PlanOption = None,
    standby: Annotated[
        bool,
        Option(
            "--standby", help="Lead only if the lead is lost. Ending it earlier pauses nothing."
        ),
    ] = False,
    detach: DetachOption = False,
    no_wait: Annotated[
        bool, Option("--no-wait", help="Exit 3 instead of waiting for you or for quota.")
    ] = False,
    as_json: JsonOption = False,
) -> int:
    """Run or resume the plan of swarm.toml. If it has a lead, follow it to its result."""
    return running.run(plan, standby=standby, detach=detach, no_wait=no_wait, as_json=as_json)


def join(
    detach: DetachOption = False,
    as_json: JsonOption = False,
) -> int:
    """Offer this machine's accounts to another host's plan, and stand by to lead it."""
    return running.join(detach=detach, as_json=as_json)


def stop(plan: PlanOption = None) -> None:
    """Pause the plan, as Ctrl-C and SIGTERM do. Work is kept, and no attempt is charged."""
    stopped = running.stop(plan)
    say("stopped, with all work kept; `swarmlead run` resumes" if stopped else "nothing is running")


def clean(
    plan: PlanOption = None,
    ignored: Annotated[
        bool, Option("--ignored", help="Also those in which an agent made ignored or copied files.")
    ] = False,
) -> None:
    """Remove the worktrees of landed tasks, and say what is kept."""
    say("\n".join(cleaning.clean(plan, ignored=ignored)) or "nothing to clean")
