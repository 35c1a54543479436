"""Checks `swarm.toml`, and says what a run would do and what it would need from the developer."""

import signal
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ledger import Ledger
from orchestrator.app.caller import refuse_in_lane
from orchestrator.app.starting import checked_settings
from orchestrator.drafting.base_suite import BaseSuite
from orchestrator.drafting.preview import contract_lines, needs_lines, settings_lines
from orchestrator.drafting.readiness import caveats, herdr_problem, require_ready
from orchestrator.drafting.trial import TrialResult, name_tasks, open_trial, try_aloud
from orchestrator.plan.edits import unapplied_edits, unapplied_note
from orchestrator.plan.layout import started_plan
from orchestrator.plan.live_plan import LiveContract
from orchestrator.plan.opening import existing_plan, starting_point
from orchestrator.plan.records import PlanRecords
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.model import Settings
from orchestrator.system.git import Git
from orchestrator.system.store_login import postgres_url
from orchestrator.text import say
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
        say("\n".join(settings_lines(repo, settings)))
        say("The plan itself will need nothing from you.")
    return not trying or try_on_base(repo, settings, base, ledger if settings.plan else None)


def try_on_base(repo: Path, settings: Settings, base: str, ledger: Ledger | None) -> bool:
    """Return whether no problem was found. `ledger` is given for a plan that DWP wrote."""
    own_gates = ((task.id, gate) for task in settings.tasks for gate in task.gates)
    gates: dict[str, list[str]] = defaultdict(list)
    for task, command in _permitted_gates(ledger) if ledger else own_gates:
        gates[command] += [] if task in gates[command] else [task]
    if not (gates or settings.test):
        say("There is no gate to try.")
        return True
    results: list[TrialResult] = []

    def attempt(what: str, command: str, run: Callable[[str], TrialResult]) -> bool:
        results.append(result := try_aloud(what, command, run))
        return result.state == "ok"

    # So that `teardown` runs and the checkout is removed, as after Ctrl-C.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    say(f"Trying on {base[:12]}, in a throw-away checkout:")
    first = next((tasks[0] for tasks in gates.values()), "")
    with open_trial(repo, settings, base, first) as trial:
        try:
            steps = trial.steps.items()
            if all(attempt(step, line, partial(trial.set_up, step)) for step, line in steps):
                if settings.test:
                    attempt("test", settings.test, BaseSuite(trial, repo, settings, base).run)
                # As in a landing: what `setup` changed stays, and what a gate changed is undone.
                undo = trial.workspace.remember().restore
                for gate, tasks in gates.items():
                    run = partial(trial.run_gate, tasks=tasks)
                    attempt(f"gate of {name_tasks(tasks)}", gate, run)
                    undo()
        finally:
            if settings.teardown:
                attempt("teardown", settings.teardown, trial.tear_down)
    if problems := sum(result.state == "problem" for result in results):
        say(f"{problems} problem{'s' * (problems > 1)} to mend; then `swarmlead check --try` again")
        return False
    say("No problem found. Next: swarmlead run")
    return True


def _permitted_gates(ledger: Ledger) -> list[tuple[str, str]]:
    """Leave out the gates that a run could not start without the developer's permission."""
    outline, needs = LiveContract(ledger), ledger.needs()
    held = {need.task for need in needs if need.blocks == "start"}
    unrunnable = {(need.task, need.subject) for need in needs if need.kind in ("gate", "signoff")}
    found = []
    for task in (task for task in outline.live.tasks if ledger.status(task) != "completed"):
        if held.isdisjoint((None, task)):
            gates = outline.gates(task)
            found += [(task, check) for name, check in gates if (task, name) not in unrunnable]
        else:
            say(f"note: the gates of {task} are not tried, as it needs you first")
    return found
