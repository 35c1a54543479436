"""Reads the number that a `compare` command prints."""

import re
from typing import NamedTuple

from orchestrator.evidence.vacuity import why_unmeasured, without_colours
from orchestrator.lead.checks.task_commands import TaskCommands
from orchestrator.settings.model import Comparison

_NUMBER = re.compile(r"([-+]?(?:[0-9]{1,30}(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?)%?")


class Measurement(NamedTuple):
    # This is None if there is a problem.
    value: float | None
    problem: str = ""
    log: str | None = None


def measure(commands: TaskCommands, comparison: Comparison) -> Measurement:
    run = commands.run("compare", comparison.command)
    if run.code:
        outcome = commands.outcome(comparison.command, run.code, run.log)
        return Measurement(None, f"`{comparison.command}` {outcome}", run.log)
    if problem := why_unmeasured(comparison.command, run.output):
        return Measurement(None, f"`{comparison.command}` measured nothing: {problem}", run.log)
    words = without_colours(run.output).strip().rpartition("\n")[2].split()
    numbers = [found[1] for word in words if (found := _NUMBER.fullmatch(word))]
    if len(numbers) != 1:
        problem = f"the last line of `{comparison.command}` has {len(numbers)} numbers, not one"
        return Measurement(None, problem, run.log)
    return Measurement(float(numbers[0]), log=run.log)
