"""`lead show`, `claim`, `handover`, `takeover` and `release`."""

import json
from typing import Annotated

import typer

from orchestrator.app.noticing import noticed_state
from orchestrator.app.starting import lead_detached, own_account, ready_plan
from orchestrator.cli.caller import fit_to_send, refuse_in_lane
from orchestrator.cli.commands.status import describe_lead
from orchestrator.cli.shared import (
    JsonOption,
    PlanOption,
    open_records,
    say,
    wait_until,
)
from orchestrator.core import facts
from orchestrator.drafting.readiness import herdr_problem
from orchestrator.errors import BadInput, CommandError, WrongState
from orchestrator.lead.succession.roster import MemberOptions, able_waiters, is_led
from orchestrator.mail.spool import Spool
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.stored_settings import StoredSettings

app = typer.Typer(help="See or change who leads.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def show(plan: PlanOption = None, as_json: JsonOption = False) -> None:
    """Show the lead, its epoch, and who would follow it."""
    records = open_records(plan)
    lead = describe_lead(records)
    line = sorted(
        able_waiters(records.layout), key=lambda w: w.address != records.lead_status().successor
    )
    # A handover stays on the lead's host.
    line = [] if records.lead_status().elsewhere else line
    known = records.state().hosts.values() if records.layout.host else ()
    hosts = [host.name for host in known if host.present and host.name != lead["host"]]
    if as_json:
        successors = [{"address": each.address, "pid": each.process.pid} for each in line]
        others = {"other_hosts": hosts} if records.layout.host else {}
        print(json.dumps({**lead, "successors": successors, **others}, indent=2))
        return
    _say_who_leads(records)
    for successor in (*(each.address for each in line), *(f"the host {name}" for name in hosts)):
        say(f"then {successor}")


@app.command()
def claim(plan: PlanOption = None) -> None:
    """Lead a plan that nobody leads, in the background."""
    refuse_in_lane("lead claim")
    records, settings = ready_plan(plan)
    if (lead := records.lead_status().lead) and records.lead_status().occupied:
        raise WrongState(f"{lead.address} leads it; use `lead handover` or `lead takeover`")
    _require_unfinished(records)
    lead_detached(records, MemberOptions("claim", account=own_account(settings)))
    _say_who_leads(records)


@app.command()
def handover(
    to: Annotated[str | None, typer.Argument(help="An address from `lead show`.")] = None,
    plan: PlanOption = None,
) -> None:
    """Have the lead write a packet and pass the plan to its successor."""
    refuse_in_lane("lead handover")
    records = open_records(plan)
    epoch = _live_lead(records).epoch
    waiting = [] if records.lead_status().elsewhere else able_waiters(records.layout)
    if to and to not in (waiter.address for waiter in waiting):
        raise BadInput(f"{to!r} is not waiting to lead; `swarmlead lead show` lists who is")
    Spool(records.layout.mail).post("handover", epoch=epoch, to=to)

    def changed() -> bool:
        return describe_lead(records)["epoch"] > epoch or records.lead_status().released is not None

    if not wait_until(records, changed, 30):
        raise CommandError("the lead has not handed over yet; `swarmlead lead takeover` forces it")
    _say_who_leads(records)


@app.command()
def takeover(
    reason: Annotated[str, typer.Option(help="Why, for the record.")] = "the developer asked",
    plan: PlanOption = None,
) -> None:
    """Replace the lead at once with a new one in the background. Lanes keep running."""
    refuse_in_lane("lead takeover")
    records = open_records(plan)
    _require_unfinished(records)
    if records.lead_status().lead is None or records.lead_status().released:
        raise WrongState("there is no lead to replace; `swarmlead run` or `lead claim` starts one")
    settings = StoredSettings.load(records.layout).settings
    if problem := herdr_problem(records.layout.repo, settings):
        raise BadInput(problem)
    account = own_account(settings, standby=True)
    lead_detached(records, MemberOptions("takeover", fit_to_send(reason), account))
    _say_who_leads(records)


@app.command()
def release(plan: PlanOption = None) -> None:
    """Have the lead step down with no successor. Lanes keep running, and nothing lands."""
    refuse_in_lane("lead release")
    records = open_records(plan)
    Spool(records.layout.mail).post("release", epoch=_live_lead(records).epoch)
    if not wait_until(records, lambda: not is_led(records), 30):
        raise CommandError("the lead has not stepped down; see `swarmlead lead show`")
    _say_who_leads(records)


def _live_lead(records: PlanRecords) -> facts.Lead:
    wait_until(records, lambda: records.lead_status().occupied or not is_led(records), 10)
    status = records.lead_status()
    if status.lead is None or not status.occupied:
        raise WrongState("nobody leads this plan; `swarmlead run` or `lead claim` starts a lead")
    return status.lead


def _require_unfinished(records: PlanRecords) -> None:
    if noticed_state(records).done:
        raise WrongState(f"{records.layout.folder.name} is done, and needs no lead")


def _say_who_leads(records: PlanRecords) -> None:
    lead = describe_lead(records)
    if lead["address"]:
        say(f"{lead['address']} leads, epoch {lead['epoch']}, pid {lead['pid']}")
    else:
        say(f"nobody leads; the last epoch was {lead['epoch']}")
