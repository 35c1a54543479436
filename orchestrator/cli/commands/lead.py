"""The `lead` commands: `show`, `claim`, `handover`, `takeover` and `release`."""

from typing import Annotated

import typer

from ledger.encoding import Json
from orchestrator.app import leading
from orchestrator.app.plans import open_records
from orchestrator.cli.shared import JsonOption, PlanOption, print_json
from orchestrator.text import say
from orchestrator.views.status import describe_lead, describe_succession

app = typer.Typer(help="See or change who leads.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def show(plan: PlanOption = None, as_json: JsonOption = False) -> None:
    """Show the lead, its epoch, and who would follow it."""
    lead = describe_succession(open_records(plan))
    if as_json:
        print_json(lead)
        return
    _say_who_leads(lead)
    for successor in lead["successors"]:
        say(f"then {successor['address']}")
    for host in lead.get("other_hosts", ()):
        say(f"then the host {host}")


@app.command()
def claim(plan: PlanOption = None) -> None:
    """Lead a plan that nobody leads, in the background."""
    _say_who_leads(describe_lead(leading.claim(plan)))


@app.command()
def handover(
    to: Annotated[
        str | None, typer.Argument(metavar="ADDRESS", help="An address from `lead show`.")
    ] = None,
    plan: PlanOption = None,
) -> None:
    """Have the lead write a packet and pass the plan to its successor. Lanes keep running."""
    _say_who_leads(describe_lead(leading.handover(plan, to)))


@app.command()
def takeover(
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Why, for the record.")
    ] = "the developer asked",
    plan: PlanOption = None,
) -> None:
    """Replace the lead without its help. Lanes keep running."""
    _say_who_leads(describe_lead(leading.takeover(plan, reason)))


@app.command()
def release(plan: PlanOption = None) -> None:
    """Have the lead step down with no successor. Lanes keep running, and nothing lands."""
    _say_who_leads(describe_lead(leading.release(plan)))


def _say_who_leads(lead: Json) -> None:
    if lead["address"]:
        say(f"{lead['address']} leads, epoch {lead['epoch']}, pid {lead['pid']}")
    else:
        say(f"nobody leads; the last epoch was {lead['epoch']}")
