"""Runs a plan to its end, alone or by joining another machine's, and pauses it."""

import shutil
from contextlib import suppress
from pathlib import Path

from capacity.ak import Ak
from orchestrator.app.caller import refuse_in_lane
from orchestrator.app.membership import run_member, serve
from orchestrator.app.orders import noticed_state
from orchestrator.app.plans import has_member, open_as_developer, wait_until
from orchestrator.app.starting import lead_detached, own_account, ready_plan
from orchestrator.core import facts
from orchestrator.core.state import State
from orchestrator.drafting.readiness import herdr_problem, require_counted_spending, require_ready
from orchestrator.errors import BadInput, CommandError, WrongState
from orchestrator.lead.delivery.children import has_running_child
from orchestrator.lead.roster import MemberOptions, is_led, start_member
from orchestrator.mail.spool import Spool
from orchestrator.plan import opening
from orchestrator.plan.layout import Layout, repository_root
from orchestrator.plan.logins import Logins
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.plan.survey import branch_news
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.validation import read_settings
from orchestrator.store.choice import database, open_store
from orchestrator.system.git import Git, GitError
from orchestrator.text import warn
from orchestrator.views.watch.choice import display_for
from orchestrator.views.watch.display import Display, Silence
from orchestrator.views.watch.standing import unchecked_note

_EXIT_CODES = {"done": 0, "paused": 130, "parked": 3, "halted": 3}
_AMENDMENTS = {"apply", "restore", "reopen", "land", "add"}


def run(plan: Path | None, *, standby: bool, detach: bool, no_wait: bool, as_json: bool) -> int:
    """Start or resume the plan, and return the exit code of its result."""
    refuse_in_lane("run")
    records, settings = ready_plan(plan)
    layout, display = records.layout, display_for(records, as_json=as_json)
    seen = len(records.history())
    state, status = _state_to_start_from(records), records.lead_status()
    amendments = Spool(layout.mail).kinds(state.seen_ids) & _AMENDMENTS
    may_reopen = state.requests or amendments or (state.may_get_comments and not standby)
    if state.done and not may_reopen and (status.released or not status.lead):
        kept = Git(layout.repo).commit_of(f"refs/heads/{layout.branch}")
        where = f"; its work is on {layout.branch}" if kept else ""
        if state.proven and not kept:
            where = f"; {layout.branch} is deleted, and ended at {state.proven.commit[:10]}"
        display.say(f"{layout.folder.name} is already done{where}")
        _sum_up(records, state, display)
        return 0
    account = own_account(settings, standby=standby)
    options = MemberOptions(None if standby else "claim", account=account, no_wait=no_wait)
    display.say(f"{layout.folder.name}: the work lands on {layout.branch}")
    news = [f for f in records.history(seen) if isinstance(f, facts.Moved | facts.Blocked)]
    if news and not status.occupied:
        display.show(news)
    elif note := unchecked_note(state):
        display.say(note)
    if layout.host:
        display.say(f"this is the host {layout.host}; the branch travels through {layout.remote}")
    if standby:
        display.say("standing by")
    elif status.lead and status.occupied:
        display.say(f"{status.lead.address} already leads it, with the settings it started with")
    if detach:
        if standby:
            start_member(layout, options)
        elif not status.occupied:
            lead_detached(records, options)
        display.say(
            "running in the background; see `swarmlead status`, and pause with `swarmlead stop`"
        )
        return 0
    display.has_summary = True
    # The lead reads its own, and those of a large plan would take memory all night.
    del state, settings
    result = run_member(records, options, display)
    if result == "paused" and not standby and not is_led(records):
        _stop_leaderless_work(records)
    with suppress(OSError):
        _sum_up(records, records.state(), display)
    return _EXIT_CODES[result]


def _sum_up(records: PlanRecords, state: State, display: Display) -> None:
    # It is loaded late, so that the lead starts sooner.
    from orchestrator.views.watch.summary import summary

    display.say("\n".join(summary(records, state, shutil.get_terminal_size().columns)))


def stop(plan: Path | None) -> bool:
    """Pause the plan. Return whether anything was running."""
    records = open_as_developer(plan, "stop")
    if led := is_led(records):
        Spool(records.layout.mail).post("pause", epoch=records.layout.epoch())
        if not wait_until(records, lambda: not is_led(records), 120):
            raise CommandError("the lead has not paused yet; see `swarmlead status`")
    return _stop_leaderless_work(records) or led


def _state_to_start_from(records: PlanRecords) -> State:
    if is_led(records):
        return records.state()
    finished = records.layout.host and (state := records.state()).done
    if finished and _fetch_shared_branch(records.layout) and records.lead_status().elsewhere:
        # Only a lead can record on this host what was pushed since.
        for fact in branch_news(records, state):
            state.apply(fact)
        return state
    return noticed_state(records)


def _stop_leaderless_work(records: PlanRecords) -> bool:
    """End the lanes, children and gates that outlived a lead. Return whether there were any."""
    status, state = records.lead_status(), records.state()
    cut_short = bool(status.lead and not status.released)
    if found := cut_short or any(state.lanes()) or has_running_child(state):
        # Become the lead only to stop the lanes and pause the plan.
        serve(records, MemberOptions("claim"), Silence(), None, stopping=True)
    if records.layout.host:
        from orchestrator.cluster.joining import stop_own_lanes

        # A host that was away may still run attempts that have gone to others.
        found |= stop_own_lanes(records.layout)
    return found


def _fetch_shared_branch(layout: Layout) -> bool:
    from orchestrator.cluster.remote import Remote

    git, remote = Git(layout.repo), Remote(layout.remote or "", layout.name, layout.token)
    try:
        remote.fetch(git)
        remote.follow(git)
    except GitError as error:
        warn(f"{layout.branch} may be behind that of {remote.name}: {error}")
        return False
    return True


def join(*, detach: bool, as_json: bool) -> int:
    """Take part until the plan is done or this host leaves, and return the exit code."""
    refuse_in_lane("join")
    records = _ready_to_join()
    layout, settings = records.layout, StoredSettings.load(records.layout).settings
    display = display_for(records, as_json=as_json)
    accounts = ", ".join(str(entry.account) for entry in settings.pool()) or "no account"
    display.say(f"{layout.folder.name}: this is the host {layout.host}, and it offers {accounts}")
    options = MemberOptions(account=own_account(settings, standby=True), joined=True)
    if detach:
        member = start_member(layout, options)
        display.say(f"taking part in the background; `kill {member.pid}` leaves")
        return 0
    display.has_summary = True
    result = run_member(records, options, display)
    if result != "done":
        display.say(f"{layout.host} has left; `swarmlead join` comes back")
        return 130
    _sum_up(records, records.state(), display)
    return 0


def _ready_to_join() -> PlanRecords:
    repo = repository_root()
    own = StoredSettings.take(read_settings(repo / SETTINGS_NAME, to_join=True))
    Logins(own.settings, Ak()).check()
    open_store("").epoch()
    database()
    from orchestrator.cluster.joining import joined_plan
    from orchestrator.cluster.store_sync import StoreSync

    records = PlanRecords(joined_plan(repo, own.settings))
    if has_member(records):
        raise WrongState(f"{records.layout.host} already takes part; see `swarmlead status`")
    StoreSync(records).round()
    opening.settle(records.layout)
    own.save_own(records.layout)
    settings = StoredSettings.load(records.layout).settings
    opening.check_copies(repo, settings)
    require_counted_spending(records.ledger, settings)
    require_ready(repo, settings, Git(repo).commit_of(records.layout.base) or "HEAD")
    if problem := herdr_problem(repo, settings):
        raise BadInput(problem)
    return records
