"""Finds the problems of a draft, as `check --try` would once it is in `swarm.toml`."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from orchestrator.drafting.base_suite import BaseSuite
from orchestrator.drafting.planner.answer import Draft
from orchestrator.drafting.planner.settings_file import SettingsFile
from orchestrator.drafting.trial import Trial, TrialResult, name_tasks, try_aloud
from orchestrator.errors import BadInput
from orchestrator.plan.layout import task_id
from orchestrator.settings.model import Settings, TaskSettings
from orchestrator.settings.values import LONGEST_GATE
from orchestrator.text import one_line, say

_OUTPUT_SENT = 2000


@contextmanager
def prepared(
    trial: Trial, repo: Path, settings: Settings, commit: str, wish: str
) -> Iterator[None]:
    """Set the trial up. Raise if that or the tests cannot work, which no planner could mend."""
    steps: list[tuple[str, str, Callable[[str], TrialResult]]]
    steps = [(step, line, partial(trial.set_up, step)) for step, line in trial.steps.items()]
    if settings.test:
        # A module that the tests lack is no obstacle if the request speaks of it.
        tasks = [*settings.tasks, TaskSettings(id="wish", brief=wish)]
        suite = BaseSuite(trial, repo, settings.model_copy(update={"tasks": tasks}), commit)
        steps.append(("test", settings.test, suite.run))
    if steps:
        say(f"Trying on {commit[:12]}, in a throw-away checkout:")
    try:
        for step, line, run in steps:
            if try_aloud(step, line, run).state == "problem":
                advice = "mend that as said above, and plan again"
                raise BadInput(f"`{step}` does not work on {commit[:12]}; {advice}")
        yield
    finally:
        # As in a run, a failing `teardown` stops nothing.
        if settings.teardown:
            try_aloud("teardown", settings.teardown, trial.tear_down)


class DraftCheck:
    def __init__(self, file: SettingsFile, trial: Trial | None, taken: Collection[str]) -> None:
        """Without a `trial`, no gate is run. `taken` has the ids that the started plan knows."""
        self._file, self._trial = file, trial
        self._taken = set(taken) - {task.id for task in file.settings.tasks}
        self._saved = trial.workspace.remember() if trial else None
        self._results: dict[tuple[str, ...], TrialResult] = {}

    def problems(self, draft: Draft) -> list[str]:
        """Return all at once, as each round costs tokens."""
        found = []
        try:
            self._file.settings_with(draft)
        except BadInput as error:
            # They name lines that the file does not have yet.
            found += [re.sub(r"^\S+: ", "", line) for line in str(error).split("\n")]
        if not draft.tasks:
            found.append("there is no task; give some, or say in `questions` what is in the way")
        for task in (task for task in draft.tasks if task_id(task.id) in self._taken):
            found.append(f"task {task.id!r}: the plan has had a task with this id; choose another")
        for problem in found:
            say(f"  problem: {problem}")
        return [*found, *self._gate_problems(draft)]

    def _gate_problems(self, draft: Draft) -> Iterator[str]:
        if not (self._trial and self._saved):
            return
        for gate, tasks in _gates(draft).items():
            what, is_new = f"gate of {name_tasks(tasks)}", (gate, *tasks) not in self._results
            if is_new:
                run = partial(self._trial.run_gate, tasks=tasks)
                self._results[gate, *tasks] = try_aloud(what, gate, run, LONGEST_GATE)
                self._saved.restore()
            if (result := self._results[gate, *tasks]).state == "problem":
                problem = f"{what}, `{one_line(gate)}`: {result.meaning}"
                if not is_new:
                    say(f"  problem: {problem}")
                advice = "You cannot change the machine or its settings, so give another gate."
                yield f"{problem}. {advice}\n{result.output[-_OUTPUT_SENT:]}".strip()


def _gates(draft: Draft) -> dict[str, list[str]]:
    """Return the tasks of each gate. What cannot even be started is left to the validation."""
    gates: dict[str, list[str]] = defaultdict(list)
    for task in draft.tasks:
        for gate in dict.fromkeys(gate.strip() for gate in task.gates):
            if 0 < len(gate) <= LONGEST_GATE and "\0" not in gate:
                gates[gate].append(task_id(one_line(task.id, 60)))
    return gates
