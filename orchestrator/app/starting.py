"""Reads `swarm.toml`, checks that its plan can run, opens that plan and starts its lead."""

import os
from dataclasses import replace
from pathlib import Path

from capacity.ak import Ak
from orchestrator.app.plans import has_member, wait_until
from orchestrator.core.facts import Lead
from orchestrator.core.results import RunResult
from orchestrator.drafting.readiness import (
    caveats,
    herdr_problem,
    require_counted_spending,
    require_ready,
    try_base,
)
from orchestrator.errors import BadInput, CommandError
from orchestrator.lead.roster import MemberOptions, is_led, start_member
from orchestrator.plan import edits, opening
from orchestrator.plan.edits import unapplied_edits, unapplied_note
from orchestrator.plan.finding import named_plan, restore_if_gone
from orchestrator.plan.layout import Layout, make_home, new_token, repository_root, started_plan
from orchestrator.plan.logins import Logins
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.model import Settings
from orchestrator.settings.validation import found_test, read_settings
from orchestrator.store.choice import database, open_store
from orchestrator.store.sqlite import sqlite_path
from orchestrator.system import trees
from orchestrator.system.files import tail
from orchestrator.system.git import Git
from orchestrator.system.processes import this_host
from orchestrator.system.store_login import VARIABLE, postgres_url
from orchestrator.text import warn
from orchestrator.workspace.remembered import RememberedResults

_NEEDS_TASKS = f"run with a {SETTINGS_NAME} that has the plan's tasks"


def checked_settings(plan: Path | None, *, to_join: bool = False) -> tuple[Path, StoredSettings]:
    """The repository and its settings, with nothing written. See `read_settings` for `to_join`."""
    restore_if_gone(plan)
    named = Layout(folder) if (folder := named_plan(plan)) else None
    repo = named.repo if named else repository_root()
    settings = read_settings(repo / SETTINGS_NAME, to_join=to_join)
    meant = started_plan(repo, settings.name, settings.plan)
    if named and (meant is None or meant.folder != named.folder):
        raise BadInput(
            f"{repo / SETTINGS_NAME} describes another plan than {named.folder.name}; set its "
            "`name` or `plan` to that one"
        )
    snapshot = StoredSettings.take(settings)
    opening.check_repository(repo, settings)
    Logins(settings, Ak()).check()
    if settings.plan:
        require_counted_spending(opening.existing_plan(repo, settings.plan), settings)
    return repo, snapshot


def ready_plan(plan: Path | None, *, may_share: bool = True) -> tuple[PlanRecords, Settings]:
    repo, snapshot = checked_settings(plan, to_join=postgres_url() is not None)
    settings = snapshot.settings
    started = started_plan(repo, settings.name, settings.plan)
    if settings.only_joins and not (started and started.host):
        raise BadInput(
            f"{SETTINGS_NAME} has no task; add [[tasks]], or take part in another host's plan "
            "with `swarmlead join`"
        )
    if settings.only_joins and started and not started.settings_file.exists():
        raise BadInput(f"{started.settings_file} is missing; {_NEEDS_TASKS}")
    if problem := herdr_problem(repo, settings):
        raise BadInput(problem)
    if os.environ.get(VARIABLE) and not postgres_url():
        # Deputies work from another folder.
        os.environ[VARIABLE] = str(sqlite_path())
    open_store("").epoch()
    may_try = False
    if not (started and _is_led_here(PlanRecords(started))):
        base = started.base if started else opening.starting_point(Git(repo), settings)[0]
        require_ready(repo, settings, base)
        # Between a parent and its children, `setup` may need versions that do not exist yet.
        may_try = started is None and may_share and not settings.children
        if started is None:
            for caveat in caveats(repo, settings):
                warn(caveat)
    shared = started is None and may_share and _can_share(repo, settings)
    layout, on_base = _open(repo, snapshot, base if may_try else None, shared=shared)
    records, results = PlanRecords(layout), RememberedResults(layout)
    if started is None:
        if on_base:
            results.put(Git(repo)("rev-parse", f"{base}^{{tree}}"), settings, on_base)
        if on_base and not on_base.is_dead:
            results.note_working(on_base.command, base)
        return records, settings
    if not is_led(records):
        # Its contract may have a limit that `swarm.toml` does not show.
        require_counted_spending(records.ledger, settings)
        # The developer may have mended the machine since.
        results.forget()
        if (found := found_test(repo / SETTINGS_NAME, settings)) and not started.host:
            warn(found)
    if started.host:
        _resume_shared(records, snapshot)
    elif not is_led(records):
        applied = _applied(records.layout, settings)
        replace(snapshot, settings=edits.resumed(applied, settings)).save(records.layout)
    if note := unapplied_note(unapplied_edits(records, records.state())):
        warn(note)
    return records, settings


def _open(
    repo: Path, snapshot: StoredSettings, to_try: str | None, *, shared: bool
) -> tuple[Layout, RunResult | None]:
    """Open the plan. A new one first tries the commit `to_try`, and keeps that workspace."""
    settings, token = snapshot.settings, new_token()
    has_steps = settings.prepares or settings.test
    if not (to_try and (has_steps or Git(repo).ask("ls-tree", to_try, ".gitmodules"))):
        return opening.open_plan(repo, snapshot, shared=shared), None
    home = make_home(opening.plan_name(settings), token, this_host() if shared else None)
    layout = None
    try:
        on_base = try_base(repo, settings, to_try, home)
        return (layout := opening.open_plan(repo, snapshot, shared=shared, token=token)), on_base
    finally:
        # Another `run` may have made the plan meanwhile.
        if layout is None or layout.home != home:
            trees.remove(home)


def _is_led_here(records: PlanRecords) -> bool:
    return has_member(records) and is_led(records)


def _resume_shared(records: PlanRecords, snapshot: StoredSettings) -> None:
    """The hosts' files may differ, so only `apply` changes the settings that they share."""
    database()
    from orchestrator.cluster.store_sync import StoreSync

    StoreSync(records).round()
    if not _is_led_here(records):
        snapshot.save_own(records.layout)
    if not (is_led(records) or records.lead_status().elsewhere):
        replace(snapshot, settings=_applied(records.layout, snapshot.settings)).save(records.layout)


def _applied(layout: Layout, edited: Settings) -> Settings:
    try:
        return StoredSettings.load(layout).settings
    except ValueError:
        if edited.only_joins:
            raise BadInput(f"{layout.settings_file} is damaged; {_NEEDS_TASKS}") from None
        warn(f"{layout.settings_file} was damaged, and is written again")
        return edited


def _can_share(repo: Path, settings: Settings) -> bool:
    if postgres_url() is None:
        return False
    from orchestrator.cluster import joining

    if obstacle := joining.why_not_shared(repo, settings):
        warn(f"no other host can join this plan, as {obstacle}")
        return False
    joining.check_remote(repo, settings)
    return True


def own_account(settings: Settings, *, standby: bool = False) -> str | None:
    """Return this process's account as lead. A standby needs another than the named one."""
    if settings.lead.account == "self":
        account = Ak(warn=warn).own_account()
        if account is None:
            warn("ak knows of no account for this process, so the lead has none")
    else:
        account = None if standby else settings.lead_account()
    return str(account) if account else None


def lead_detached(records: PlanRecords, options: MemberOptions) -> None:
    """Start a lead that outlives this command, and wait until it leads."""
    member = start_member(records.layout, options)

    def has_lead() -> bool:
        leads = (fact for fact in records.history() if isinstance(fact, Lead))
        has_led = any((lead.pid, lead.started) == member for lead in leads)
        # A claim is content with any other lead that came first.
        return has_led or (options.how == "claim" and records.lead_status().occupied)

    wait_until(records, lambda: has_lead() or not member.alive(), 60)
    if not has_lead():
        member.kill()
        last_words = tail(records.layout.log_file, 2000).strip().rpartition("\n")[2]
        raise CommandError(f"the new lead did not start: {last_words}")
