"""`check`: what a run would do, and what it would need from the developer."""

from typing import Annotated

import typer

from ledger import Ledger
from ledger.needs import WORKING_GRANTS
from orchestrator.app.starting import checked_settings
from orchestrator.cli.caller import refuse_in_lane
from orchestrator.cli.shared import PlanOption, say, unapplied_edits, unapplied_note
from orchestrator.cli.trial import try_on_base
from orchestrator.core.rules import TaskRule
from orchestrator.drafting.caveats import caveats
from orchestrator.drafting.graph import Row, graph_lines, lane_lines
from orchestrator.drafting.readiness import herdr_problem, require_ready
from orchestrator.model.surface import is_records_only
from orchestrator.plan.contract import parallel_safe
from orchestrator.plan.locate import started_plan
from orchestrator.plan.opening import existing_plan, starting_point
from orchestrator.plan.other_writers import OtherWriters
from orchestrator.plan.records import PlanRecords, abilities
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.model import FINAL_TASK, Settings
from orchestrator.system.git import Git
from orchestrator.system.store_login import postgres_url
from orchestrator.views.watch.standing import needs_of_developer


def check(
    plan: PlanOption = None,
    trying: Annotated[
        bool, typer.Option("--try", help="Also run setup and the gates, in a throw-away checkout.")
    ] = False,
) -> int:
    """Check swarm.toml, and show its tasks, lanes and needs."""
    if trying:
        # A lane could write any command into its own swarm.toml.
        refuse_in_lane("check --try")
    repo, snapshot = checked_settings(plan, to_join=postgres_url() is not None)
    settings = snapshot.settings
    started = started_plan(repo, settings.name, settings.plan)
    base = started.base if started else starting_point(Git(repo), settings)[0]
    require_ready(repo, settings, base)
    say(f"{SETTINGS_NAME} is valid; accounts: {', '.join(str(e.account) for e in settings.pool())}")
    for caveat in filter(None, [*caveats(repo, settings), herdr_problem(repo, settings)]):
        say(f"note: {caveat}")
    if settings.only_joins:
        say("It has no task, so it is for `swarmlead join`, which takes them from the plan.")
        return 0
    ledger = None
    if started:
        records = PlanRecords(started)
        ledger, state = records.ledger, records.state()
        if note := unapplied_note(unapplied_edits(records, state)):
            say(f"note: {note}")
        skipped = {name for name, task in state.tasks.items() if task.skipped}
        _show_contract(ledger, settings, skipped)
        _show_needs(ledger, settings, list(needs_of_developer(state, waits=False)))
    elif settings.plan:
        ledger = existing_plan(repo, settings.plan)
        _show_contract(ledger, settings, set())
        _show_needs(ledger, settings, [])
    else:
        _show_settings(settings)
        say("The plan itself will need nothing from you.")
    if not trying:
        return 0
    return try_on_base(repo, settings, base, ledger if settings.plan else None)


def _show_settings(settings: Settings) -> None:
    tasks = settings.planned_tasks()
    apart = parallel_safe(tasks)
    rows = [
        Row(_rule(settings, t.id, t.needs, t.touches, t.id in apart), t.title, t.touches)
        for t in tasks
    ]
    for line in (*graph_lines(rows), *lane_lines(rows, settings, may_delegate=True)):
        say(line)


def _show_contract(ledger: Ledger, settings: Settings, skipped: set[str]) -> None:
    contract, rows = ledger.contract, []
    granted = "agent_delegation" in contract["permissions"]["granted"]
    may_delegate = granted and contract["schema"].endswith("/v7.json")
    for task in contract["tasks"]:
        name, touches = task["id"], task["touched_surface"]
        status = "skipped" if name in skipped else ledger.status(name)
        apart = may_delegate and task.get("parallel_safe", False)
        rule = _rule(settings, name, task["prerequisites"], touches, apart)
        rows.append(Row(rule, task["title"], touches, status, status in ("completed", "skipped")))
    # Our last task gets a lane only if a gate fails.
    working = [row for row in rows if settings.plan or row.rule.id != FINAL_TASK]
    for line in (*graph_lines(rows), *lane_lines(working, settings, may_delegate=may_delegate)):
        say(line)


def _rule(
    settings: Settings, name: str, needs: list[str], touches: list[str], apart: bool
) -> TaskRule:
    declared, has_child = settings.task(name), any(c.task == name for c in settings.children)
    laneless = has_child and bool(settings.plan or is_records_only(touches))
    locks = frozenset(declared.locks)
    return TaskRule(name, tuple(needs), apart, declared.agent, locks, laneless=laneless)


def _show_needs(ledger: Ledger, settings: Settings, escalated: list[str]) -> None:
    contract, able = ledger.contract, abilities(ledger, settings)
    for limit in ledger.limits(able):
        if limit.meter:
            say(f"limit {limit.id}: {limit.limit:g} {limit.unit}, {limit.mode}")
    delegation = ("agent_delegation",) if contract["schema"].endswith("/v7.json") else ()
    others = OtherWriters(ledger.folder, ledger.events())
    found = [
        *others.holds(ledger.holds(able)),
        *ledger.needs(grants=(*WORKING_GRANTS, *delegation)),
    ]
    for task in contract["tasks"]:
        found += list(others.needs(task["id"], found, Git(ledger.repo)))
    # The lead runs controls itself.
    needs = [need for need in dict.fromkeys(found) if need.kind != "control"]
    say("These will need you:" if needs or escalated else "Nothing will need you.")
    for line in escalated:
        say(f"  {line}")
    for need in needs:
        if need.subject in delegation:
            when = "for tasks to run side by side"
        else:
            verb = "starts" if need.blocks == "start" else "is done"
            when = f"before {need.task or 'any task'} {verb}"
        say(f"  {when}: {need.reason}\n    {need.command}")
