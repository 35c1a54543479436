"""Running a criterion's declared check outside the lock, and recording the result under it."""

import math
import os
import platform
import re
import secrets
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from ledger import checkout, process, progress
from ledger.encoding import Json, canonical, digest, file_digest, pretty, read_object
from ledger.errors import LedgerError, Refused
from ledger.files import flush, reporting, write_atomically
from ledger.model import Closed, CriterionId, Digest, Position, TaskId, Text
from ledger.records import Records, present, transaction

DEFAULT_TIMEOUT = 600
_VARIABLES = ("PATH", "LANG", "LC_ALL", "PYTHONDONTWRITEBYTECODE", "VIRTUAL_ENV", "PYTHONPATH")


class Shell(Protocol):
    """Runs a command line to its end, and gives its exit code, or None on a timeout."""

    def __call__(
        self,
        command: str,
        *,
        cwd: Path,
        env: Mapping[str, str] | None,
        timeout: float,
        output: Callable[[bytes], None],
    ) -> int | None: ...


def plain_shell(
    command: str,
    *,
    cwd: Path,
    env: Mapping[str, str] | None,
    timeout: float,
    output: Callable[[bytes], None],
) -> int | None:
    return process.run(["/bin/sh", "-c", command], cwd=cwd, env=env, timeout=timeout, output=output)


@dataclass(frozen=True)
class RunOptions:
    """Where and how a check's command runs."""

    cwd: Path
    env: Mapping[str, str] | None = None
    timeout: float = DEFAULT_TIMEOUT
    shell: Shell = plain_shell

    def execute(self, command: str, log: Path, cwd: Path) -> int:
        return execute(command, log, cwd=cwd, env=self.env, timeout=self.timeout, shell=self.shell)


@dataclass(frozen=True)
class GateRun:
    """One finished run of a gate. `log` is relative to the plan folder."""

    task: str
    criterion: str
    exit_code: int
    log: str
    reused: bool = False

    @property
    def passed(self) -> bool:
        return self.exit_code == 0


@dataclass(frozen=True)
class Check:
    """A gate that the guards allow, and the evidence window in which they did."""

    task: str
    criterion: str
    command: str
    window: int


class Receipt(Closed):
    """The result of a gate run, stored beside its log so that it can be recorded later."""

    version: Literal[1]
    task: TaskId
    criterion: CriterionId
    command: Text
    window: Position
    cwd: Text
    timeout_seconds: int | float
    exit_code: int
    log_digest: Digest
    fingerprint: Digest | None = None

    def run(self, log: str) -> GateRun:
        return GateRun(self.task, self.criterion, self.exit_code, log)


def permitted(records: Records, task: str, criterion: str) -> Check:
    contract = records.contract
    declared = contract.task(task)
    command = declared.command(criterion)
    window = progress.window(records, task, criterion)
    if window is None:
        raise Refused(f"{task} has not started, so no gate can count for it")
    if not records.approved:
        raise Refused(f"no approval cites contract {contract.contract_id}, so no check of it runs")
    if problem := contract.unrunnable(declared, criterion):
        raise Refused(problem)
    return Check(task, criterion, command, window)


def new_log(records: Records, task: str, label: str) -> str:
    slug = re.sub(r"[^A-Za-z0-9._-]+", "-", label)[:40].strip("-")
    # Runs hold no lock, so the seq alone does not make the name unique.
    return f"gates/{task}/{records.journal.next_seq:03}-{slug}-{secrets.token_hex(4)}.log"


def execute(
    command: str,
    log: Path,
    *,
    cwd: Path,
    env: Mapping[str, str] | None,
    timeout: float,
    shell: Shell = plain_shell,
) -> int:
    if not 0 < timeout < math.inf:
        raise LedgerError(f"a gate's timeout must be a positive number of seconds, not {timeout}")
    if not cwd.is_dir():
        raise LedgerError(f"cannot run a gate in {cwd}: it is not a directory")
    with reporting(f"run the gate logged in {log}"):
        log.parent.mkdir(parents=True, exist_ok=True)
        with open(log, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(f"$ {command}\n".encode())
            output = process.HeadAndTailLog(file)
            code = shell(command, cwd=cwd, env=env, timeout=timeout, output=output.write)
            output.finish()
            ending = f"timed out after {timeout:g} s" if code is None else f"exit code {code}"
            file.write(f"\n[{ending}]\n".encode())
            file.flush()
            flush(file.fileno())
    return process.TIMED_OUT if code is None else code


def run_gate(
    records: Records, task: str, criterion: str, how: RunOptions, fingerprint: str | None = None
) -> GateRun:
    with records.reading():
        check = permitted(records, task, criterion)
        log = new_log(records, task, check.command)
    path = records.folder / log
    exit_code = how.execute(check.command, path, how.cwd)
    receipt = present(
        version=1,
        **vars(check),
        cwd=str(how.cwd.absolute()),
        timeout_seconds=how.timeout,
        exit_code=exit_code,
        log_digest=file_digest(path),
        fingerprint=fingerprint,
    )
    write_atomically(receipt_path(records, log), pretty(receipt))
    return GateRun(task, criterion, exit_code, log)


def read_receipt(records: Records, log: str) -> Receipt:
    path = receipt_path(records, log)
    receipt = Receipt.checked(read_object(path), str(path))
    with reporting(f"read the gate log {log}"):
        if file_digest(records.folder / log) != receipt.log_digest:
            raise LedgerError(f"the gate log {log} was changed after the run")
    return receipt


@transaction
def record_gate(records: Records, run: GateRun) -> Json:
    if recorded := records.history.gate_runs_by_log.get(run.log):
        return recorded
    receipt = read_receipt(records, run.log)
    if receipt.run(run.log) != run:
        raise Refused(f"the run does not match the receipt of {run.log}")
    require_current(records, Check(run.task, run.criterion, receipt.command, receipt.window))
    payload = receipt.model_dump(exclude={"version", "window", "log_digest", "fingerprint"})
    return records.write("gate_run", {**payload, "trust": "observed", "evidence_path": run.log})


def require_current(records: Records, check: Check) -> None:
    if permitted(records, check.task, check.criterion) != check:
        raise Refused(
            f"{check.task} was restarted or {check.criterion} amended after the run began; "
            "run it again"
        )


def receipt_path(records: Records, log: str) -> Path:
    if not re.fullmatch(r"gates/T-[a-z0-9-]+/[A-Za-z0-9._-]+\.log", log):
        raise LedgerError(f"{log!r} is not the name of a gate log")
    return records.folder / f"{log.removesuffix('.log')}.receipt.json"


def fingerprint(
    records: Records, task: str, criterion: str, how: RunOptions, selection: str | None
) -> str:
    with records.reading():
        command = permitted(records, task, criterion).command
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
        return read_receipt(records, run.get("evidence_path", "")).fingerprint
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
    run = run_gate(records, task, criterion, how, inputs)
    record_gate(records, run)
    return run
