"""The commands that start and end work: `run`, `join`, `stop` and `clean`."""

from typing import Annotated

from typer import Option

from orchestrator.app import cleaning, running
from orchestrator.cli.shared import JsonLinesOption, PlanOption
from orchestrator.text import say


def run(
    plan: PlanOption = None,
    standby: Annotated[bool, Option("--standby", help="Lead only if the lead is lost.")] = False,
    detach: Annotated[bool, Option("--detach", help="Lead in the background.")] = False,
    no_wait: Annotated[
        bool, Option("--no-wait", help="Exit 3 instead of waiting for you or for quota.")
    ] = False,
    as_json: JsonLinesOption = False,
) -> int:
    """Run the plan of swarm.toml to its end, or resume it."""
    return running.run(plan, standby=standby, detach=detach, no_wait=no_wait, as_json=as_json)


def join(
    detach: Annotated[bool, Option("--detach", help="Take part in the background.")] = False,
    as_json: JsonLinesOption = False,
) -> int:
    """Offer this machine's accounts to a plan that another host runs, and stand by to lead it."""
    return running.join(detach=detach, as_json=as_json)


def stop(plan: PlanOption = None) -> None:
    """Pause: stop the lanes and keep their work. `run` resumes."""
    stopped = running.stop(plan)
    say("stopped, with all work kept; `swarmlead run` resumes" if stopped else "nothing is running")


def clean(
    plan: PlanOption = None,
    ignored: Annotated[bool, Option("--ignored", help="Also remove git-ignored files.")] = False,
) -> None:
    """Remove the worktrees of landed tasks, and say what is kept."""
    say("\n".join(cleaning.clean(plan, ignored=ignored)) or "nothing to clean")
