"""Runs the DWP control of a gate that must fail without the task's code."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ledger.controls import only_inspects
from orchestrator.lead.checks.change import Change
from orchestrator.lead.checks.job import Job
from orchestrator.lead.checks.task_commands import Rejection


def run_control(
    job: Job, criterion: str, commit: str, change: Change | None
) -> tuple[str, str, str]:
    """Return the criterion, the verdict and the log of a control that has passed."""
    slot, contract = job.slot, job.plan.contract
    gate = dict(contract.gates(slot.task)).get(criterion, criterion)
    job.leave()
    job.check()
    slot.at(commit)
    slots = {slot.commands.folder: slot}

    @contextmanager
    def old_tree(revision: str) -> Iterator[Path]:
        with slot.another() as other:
            other.has_own_results = False
            # It gets the task's recipes too, or an edit of the gate would pass for the work.
            other.at(
                change.without_code(revision) if change and not only_inspects(gate) else revision
            )
            slots[other.commands.folder] = other
            yield other.commands.folder

    def shell(command: str, *, cwd: Path, env: object, **rest: Any) -> int | None:
        commands, command = slots[cwd].commands, contract.long_gates.get(command, command)
        with commands.noted("control", command):
            return commands.runner.run(command, cwd=cwd, env=commands.env, **rest)

    # A leg that another check disturbs would give a wrong verdict either way.
    with slot.pool.turns.taken(alone=True, check=job.check):
        run = job.plan.ledger.run_control(
            slot.task,
            criterion,
            cwd=slot.commands.folder,
            timeout=slot.commands.timeout,
            around=lambda folder: slots[folder].prepared(),
            old_tree=old_tree,
            shell=shell,
        )
    if not run.passed:
        reason = f"the gate `{gate}` must fail before this task and pass after it"
        raise Rejection(f"{reason}, but its control was {run.verdict}", run.log, run)
    return criterion, run.verdict, run.log
