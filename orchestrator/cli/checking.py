"""`check`: what a run would do, and what it would need from the developer."""

from ledger import Ledger
from ledger.needs import WORKING_GRANTS
from orchestrator.cli.caveats import caveats
from orchestrator.cli.shared import PlanOption, say, unapplied_edits, unapplied_note
from orchestrator.cli.starting import checked_settings, herdr_problem
from orchestrator.plan.contract import parallel_safe
from orchestrator.plan.locate import SETTINGS_NAME, started_plan
from orchestrator.plan.opening import existing_plan
from orchestrator.plan.other_writers import OtherWriters
from orchestrator.plan.records import Records, abilities
from orchestrator.plan.settings import Settings
from orchestrator.system.git import Git
from orchestrator.watch.standing import needs_of_developer


def check(plan: PlanOption = None) -> None:
    """Check swarm.toml, and list what will need you. Changes nothing."""
    repo, snapshot = checked_settings(plan)
    settings = snapshot.settings
    started = started_plan(repo, settings.name, settings.plan)
    say(f"{SETTINGS_NAME} is valid; accounts: {', '.join(str(e.account) for e in settings.pool())}")
    for caveat in filter(None, [*caveats(repo, settings), herdr_problem(repo, settings)]):
        say(f"note: {caveat}")
    if started:
        records = Records(started)
        if note := unapplied_note(unapplied_edits(records, records.state())):
            say(f"note: {note}")
        escalated = list(needs_of_developer(records.state(), waits=False))
        _check_records(records.ledger, settings, escalated)
    elif settings.plan:
        _check_records(existing_plan(repo, settings.plan), settings, [])
    else:
        apart = parallel_safe(settings.planned_tasks())
        for task in settings.tasks:
            _say_task(task.id, "pending", task.needs, task.id in apart)
        say("The plan itself will need nothing from you.")


def _check_records(ledger: Ledger, settings: Settings, escalated: list[str]) -> None:
    contract, able = ledger.contract, abilities(ledger, settings)
    for task in contract["tasks"]:
        name = task["id"]
        _say_task(
            name, ledger.status(name), task["prerequisites"], task.get("parallel_safe", False)
        )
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


def _say_task(name: str, status: str, needs: list[str], side_by_side: bool) -> None:
    notes = [status, *([f"needs {', '.join(needs)}"] if needs else [])]
    notes += [] if side_by_side else ["in the executor lane, one such task at a time"]
    say(f"  {name}: {'; '.join(notes)}")
