"""Tells the caller whether to continue, prepare or hand off, from its account's capacity."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import capacity as quota
from capacity.ak import Ak
from handoff import must_not_resume
from orchestrator.app.caller import lane_address
from orchestrator.app.plans import open_records
from orchestrator.core import pool
from orchestrator.core.reports import HANDOFF_REASONS
from orchestrator.core.rules import Rules, account_named
from orchestrator.core.state import State
from orchestrator.errors import BadInput
from orchestrator.mail.spool import spool_of_caller
from orchestrator.plan.finding import named_plan
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.model import Settings
from orchestrator.text import utc, warn
from orchestrator.views.status import describe_account


def advise(plan: Path | None, context_pct: float | None) -> dict[str, Any]:
    """Return the advice as the JSON of `capacity --json`. In a lane, also tell the lead."""
    records, now = _records_if_any(plan), time.time()
    if records:
        state = records.state()
    else:
        defaults = StoredSettings.take(Settings())
        state = State(Rules("", (), {}, thresholds=defaults.thresholds(), caps=defaults.caps()))
    launch = state.launches.get(lane_address() or "")
    barred, stop = False, None
    if records and launch:
        account: quota.Account | None = account_named(launch.account)
        standing = pool.standing(state, account_named(launch.account), now)
        barred = must_not_resume(records.layout.folder, launch.address, launch.task) is not None
        lane = state.tasks[launch.task].lane
        stop = lane.stop.reason if lane and lane.stop and lane.launch == launch else None
        signal = {} if context_pct is None else {"context_pct": context_pct}
        spool_of_caller(records.layout.mail).post("signal", sender=launch.address, signal=signal)
    else:
        account, standing = _own_standing(state, now)
    limit = state.rules.context_limit
    advice = quota.decide(
        standing, context_pct=context_pct, context_limit=limit, pending_packet=barred
    )
    if stop in HANDOFF_REASONS and advice.decision is not quota.Decision.HANDOFF:
        # Once told to hand off, a lane is not called back by a better reading.
        advice = quota.Advice(quota.Decision.HANDOFF, stop)
    line = quota.capacity_line(standing, account.profile) if account else "capacity=unknown"
    others = () if launch else state.lanes_per_account
    return {
        "decision": advice.decision,
        "reason": advice.reason,
        "verdict": standing.verdict,
        "headroom_pct": standing.headroom,
        "capped": standing.capped,
        "resets_at": utc(standing.resets_at) if standing.resets_at else None,
        "profile": account and account.profile,
        "line": line,
        "accounts": [describe_account(state, each, now) for each in others],
    }


def _records_if_any(plan: Path | None) -> PlanRecords | None:
    if named_plan(plan):
        return open_records(plan)
    with suppress(BadInput):
        return open_records(None)
    return None


def _own_standing(state: State, now: float) -> tuple[quota.Account | None, quota.Assessment]:
    """Assess the account that `ak` launched the caller on, or else the lead's account."""
    ak = Ak(os.environ, warn=warn)
    if own := ak.own_account() if ak.present else None:
        reading = ak.reading(own, thresholds=state.rules.thresholds)
        return own, pool.judge(state, own, reading, now)
    if lead := pool.lead_account(state):
        return lead, pool.standing(state, lead, now)
    return None, quota.assess(None, cap=None, thresholds=state.rules.thresholds, now=now)
