"""Skipping a gate whose pass still stands for exactly the same inputs."""

import os
import platform
import sys

from ledger import checkout, gates, progress
from ledger.encoding import Json, canonical, digest
from ledger.errors import LedgerError
from ledger.gates import GateRun, RunOptions
from ledger.records import Records

_VARIABLES = ("PATH", "LANG", "LC_ALL", "PYTHONDONTWRITEBYTECODE", "VIRTUAL_ENV", "PYTHONPATH")


def fingerprint(
    records: Records, task: str, criterion: str, how: RunOptions, selection: str | None
) -> str:
    with records.reading():
        command = gates.permitted(records, task, criterion).command
        surface = records.contract.task(task).touched_surface
    cwd, env = how.cwd, how.env
    head = checkout.head(cwd)
    inputs = {
        "command": command,
        "cwd": str(cwd.absolute()),
        "env": {name: os.environ.get(name) for name in _VARIABLES} if env is None else dict(env),
        "toolchain": [platform.python_version(), sys.platform],
        "selection": selection or "",
        "files": checkout.surface_digests(cwd, surface, with_ignored=True),
        "tree": head and [head, checkout.uncommitted(cwd)],
    }
    return digest(canonical(inputs))


def fingerprint_of(records: Records, run: Json) -> str | None:
    """Return a run's input fingerprint, or None without an intact receipt. DWP writes none."""
    try:
        return gates.read_receipt(records, run.get("evidence_path", "")).fingerprint
    except LedgerError:
        return None


def standing_pass(records: Records, task: str, criterion: str, inputs: str) -> GateRun | None:
    with records.reading():
        run = progress.passing_run(records, task, criterion)
    if run is None or run["trust"] != "observed" or fingerprint_of(records, run) != inputs:
        return None
    return GateRun(task, criterion, 0, run["evidence_path"], reused=True)


def gate(
    records: Records, task: str, criterion: str, how: RunOptions, selection: str | None, reuse: bool
) -> GateRun:
    inputs = fingerprint(records, task, criterion, how, selection)
    if reuse and (earlier := standing_pass(records, task, criterion, inputs)):
        return earlier
    run = gates.run_gate(records, task, criterion, how, inputs)
    gates.record_gate(records, run)
    return run
