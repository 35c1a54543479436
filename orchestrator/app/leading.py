"""Changes who leads a plan. Each function returns the plan's records once that has happened."""

from pathlib import Path

from orchestrator.app.caller import fit_to_send, refuse_in_lane
from orchestrator.app.orders import noticed_state
from orchestrator.app.plans import open_as_developer, wait_until
from orchestrator.app.starting import lead_detached, own_account, ready_plan
from orchestrator.core import facts
from orchestrator.drafting.readiness import herdr_problem
from orchestrator.errors import BadInput, CommandError, WrongState
from orchestrator.lead.roster import MemberOptions, able_waiters, is_led
from orchestrator.mail.spool import Spool
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.views.status import describe_lead


def claim(plan: Path | None) -> PlanRecords:
    refuse_in_lane("lead claim")
    records, settings = ready_plan(plan)
    if (lead := records.lead_status().lead) and records.lead_status().occupied:
        raise WrongState(f"{lead.address} leads it; use `lead handover` or `lead takeover`")
    _require_unfinished(records)
    lead_detached(records, MemberOptions("claim", account=own_account(settings)))
    return records


def handover(plan: Path | None, to: str | None) -> PlanRecords:
    records = open_as_developer(plan, "lead handover")
    epoch = _live_lead(records).epoch
    waiting = [] if records.lead_status().elsewhere else able_waiters(records.layout)
    if to and to not in (waiter.address for waiter in waiting):
        raise BadInput(f"{to!r} is not waiting to lead; `swarmlead lead show` lists who is")
    Spool(records.layout.mail).post("handover", epoch=epoch, to=to)

    def changed() -> bool:
        return describe_lead(records)["epoch"] > epoch or records.lead_status().released is not None

    if not wait_until(records, changed, 30):
        raise CommandError("the lead has not handed over yet; `swarmlead lead takeover` forces it")
    return records


def takeover(plan: Path | None, reason: str) -> PlanRecords:
    records = open_as_developer(plan, "lead takeover")
    _require_unfinished(records)
    if records.lead_status().lead is None or records.lead_status().released:
        raise WrongState("there is no lead to replace; `swarmlead run` or `lead claim` starts one")
    settings = StoredSettings.load(records.layout).settings
    if problem := herdr_problem(records.layout.repo, settings):
        raise BadInput(problem)
    account = own_account(settings, standby=True)
    lead_detached(records, MemberOptions("takeover", fit_to_send(reason), account))
    return records


def release(plan: Path | None) -> PlanRecords:
    records = open_as_developer(plan, "lead release")
    Spool(records.layout.mail).post("release", epoch=_live_lead(records).epoch)
    if not wait_until(records, lambda: not is_led(records), 30):
        raise CommandError("the lead has not stepped down; see `swarmlead lead show`")
    return records


def _live_lead(records: PlanRecords) -> facts.Lead:
    wait_until(records, lambda: records.lead_status().occupied or not is_led(records), 10)
    status = records.lead_status()
    if status.lead is None or not status.occupied:
        raise WrongState("nobody leads this plan; `swarmlead run` or `lead claim` starts a lead")
    return status.lead


def _require_unfinished(records: PlanRecords) -> None:
    if noticed_state(records).done:
        raise WrongState(f"{records.layout.folder.name} is done, and needs no lead")
