"""Skipping a gate whose pass still stands for exactly the same inputs."""

import os
import platform
import sys
from collections.abc import Mapping
from pathlib import Path

from ledger import checkout, gates, progress
from ledger.encoding import Json, canonical, digest
from ledger.errors import LedgerError
from ledger.records import Records

_VARIABLES = ("PATH", "LANG", "LC_ALL", "PYTHONDONTWRITEBYTECODE", "VIRTUAL_ENV", "PYTHONPATH")


def fingerprint(
    records: Records,
    task: str,
    criterion: str,
    *,
    cwd: Path,
    env: Mapping[str, str] | None,
    selection: str | None,
) -> str:
    with records.reading():
        command = gates.permitted(records, task, criterion).command
        surface = records.contract.task(task).touched_surface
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
    """Return a run's input fingerprint, or None if it has no intact receipt, as DWP's runs."""
    try:
        return gates.read_receipt(records, run.get("evidence_path", "")).fingerprint
    except LedgerError:
        return None


def standing_pass(records: Records, task: str, criterion: str, inputs: str) -> gates.GateRun | None:
    with records.reading():
        run = progress.passing_run(records, task, criterion)
    if run is None or run["trust"] != "observed" or fingerprint_of(records, run) != inputs:
        return None
    return gates.GateRun(task, criterion, 0, run["evidence_path"], reused=True)


def gate(
    records: Records,
    task: str,
    criterion: str,
    *,
    cwd: Path,
    env: Mapping[str, str] | None,
    timeout: float,
    reuse: bool,
    selection: str | None,
) -> gates.GateRun:
    inputs = fingerprint(records, task, criterion, cwd=cwd, env=env, selection=selection)
    if reuse and (earlier := standing_pass(records, task, criterion, inputs)):
        return earlier
    run = gates.run_gate(
        records, task, criterion, cwd=cwd, env=env, timeout=timeout, fingerprint=inputs
    )
    gates.record_gate(records, run)
    return run
