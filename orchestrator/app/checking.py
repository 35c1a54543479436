"""Checks `swarm.toml`, and says what a run would do and what it would need from the developer."""

from pathlib import Path

from orchestrator.app.caller import refuse_in_lane
from orchestrator.app.starting import checked_settings
from orchestrator.drafting.preview import contract_lines, needs_lines, settings_lines
from orchestrator.drafting.readiness import caveats, herdr_problem, require_ready
from orchestrator.drafting.trying import try_on_base
from orchestrator.plan.layout import started_plan
from orchestrator.plan.opening import existing_plan, starting_point
from orchestrator.plan.records import PlanRecords
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.system.git import Git
from orchestrator.system.store_login import postgres_url
from orchestrator.text import say
from orchestrator.views.edits import unapplied_edits, unapplied_note
from orchestrator.views.watch.standing import needs_of_developer


def check(plan: Path | None, *, trying: bool) -> bool:
    """Raise if the plan cannot run. Return False if trying its commands found a problem."""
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
        return True
    ledger = None
    if started:
        records = PlanRecords(started)
        ledger, state = records.ledger, records.state()
        if note := unapplied_note(unapplied_edits(records, state)):
            say(f"note: {note}")
        skipped = {name for name, task in state.tasks.items() if task.skipped}
        say("\n".join(contract_lines(ledger, settings, skipped)))
        say("\n".join(needs_lines(ledger, settings, list(needs_of_developer(state, waits=False)))))
    elif settings.plan:
        ledger = existing_plan(repo, settings.plan)
        say("\n".join(contract_lines(ledger, settings, set())))
        say("\n".join(needs_lines(ledger, settings, [])))
    else:
        say("\n".join(settings_lines(settings)))
        say("The plan itself will need nothing from you.")
    return not trying or try_on_base(repo, settings, base, ledger if settings.plan else None)
