"""Chooses the gates that `check --try` runs, and words their results."""

import signal
import textwrap
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ledger import Ledger
from orchestrator.drafting.trial import TrialResult, name_tasks, open_trial
from orchestrator.plan.live_plan import LiveContract
from orchestrator.settings.model import Settings
from orchestrator.text import one_line, say

_LINES_SHOWN = 8


def try_on_base(repo: Path, settings: Settings, base: str, ledger: Ledger | None) -> bool:
    """Return whether no problem was found. `ledger` is given for a plan that DWP wrote."""
    own_gates = ((task.id, gate) for task in settings.tasks for gate in task.gates)
    gates: dict[str, list[str]] = defaultdict(list)
    for task, command in _permitted_gates(ledger) if ledger else own_gates:
        gates[command] += [] if task in gates[command] else [task]
    if not gates:
        say("There is no gate to try.")
        return True
    results: list[TrialResult] = []

    def attempt(what: str, command: str, run: Callable[[str], TrialResult]) -> bool:
        say(f"  {what}: {one_line(command)}")
        results.append(result := run(command))
        text = f"{result.state:<8}{result.meaning} ({result.seconds:.1f} s)"
        say(textwrap.fill(text, 80, initial_indent=" " * 4, subsequent_indent=" " * 12))
        for line in list(filter(str.strip, result.output.split("\n")))[-_LINES_SHOWN:]:
            say(f"{'':12}| {one_line(line)}")
        return result.state == "ok"

    # So that `teardown` runs and the checkout is removed, as after Ctrl-C.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    say(f"Trying on {base[:12]}, in a throw-away checkout:")
    with open_trial(repo, settings, base, next(iter(gates.values()))[0]) as trial:
        try:
            if not settings.setup or attempt("setup", settings.setup, trial.set_up):
                # As in a landing: what `setup` changed stays, and what a gate changed is undone.
                undo = trial.workspace.remember()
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
