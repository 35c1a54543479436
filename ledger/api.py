"""The `Ledger` object: the library's front door to one plan folder."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ledger import creation, delegation, direct, gates, progress, tasks
from ledger.encoding import Json
from ledger.gates import GateRun
from ledger.records import DEFAULT_IDENTITY, DEFAULT_LOCK_TIMEOUT, Records, actor, present


class Ledger:
    """One DWP plan folder. Opening only reads; every method sees other writers' events.

    One object may be shared by threads. Whatever it returns is the caller's own copy.
    """

    def __init__(
        self,
        folder: Path | str,
        *,
        identity: str = DEFAULT_IDENTITY,
        lock_timeout: float = DEFAULT_LOCK_TIMEOUT,
        own_transports: Mapping[str, str] = MappingProxyType({}),
    ) -> None:
        self._records = Records(Path(os.path.abspath(folder)), identity, lock_timeout)
        self._own_transports = dict(own_transports)

    @property
    def folder(self) -> Path:
        return self._records.folder

    @property
    def repo(self) -> Path:
        return self._records.repo

    @property
    def contract(self) -> Json:
        with self._records.reading():
            return {**copy.deepcopy(self._records.document), "contract_id": self.contract_id}

    @property
    def contract_id(self) -> str:
        with self._records.reading():
            return self._records.contract.contract_id

    def events(self, after: int = 0) -> list[Json]:
        with self._records.reading():
            return self._records.journal.after(after)

    def status(self, task: str) -> progress.Status:
        with self._records.reading():
            return progress.status(self._records, task)

    def started(self, task: str) -> bool:
        return self.status(task) != "pending"

    def obstacles(self, task: str) -> list[str]:
        """Why the task's status is not `completed`; empty when it is."""
        with self._records.reading():
            return progress.obstacles(self._records, self._records.contract.task(task))

    def start(self, task: str, *, fingerprint: Mapping[str, Any] | None = None) -> Json:
        """The task's `task_start` event, written only if there is none yet."""
        return copy.deepcopy(tasks.start(self._records, task, fingerprint))

    def complete(self, task: str) -> None:
        """Confirm that the task is complete; otherwise record why not and raise Refused."""
        tasks.complete(self._records, task)

    def append(
        self,
        type: str,
        payload: Mapping[str, Any],
        *,
        actor_kind: str = "helper",
        actor_identity: str | None = None,
        note: str | None = None,
        trust: str | None = None,
        evidence_path: str | None = None,
        idempotent: bool = False,
    ) -> Json:
        event = direct.append(
            self._records,
            type,
            payload,
            actor=actor(actor_kind, actor_identity or self._records.helper.identity),
            note=note,
            trust=trust,
            evidence_path=evidence_path,
            idempotent=idempotent,
        )
        return copy.deepcopy(event)

    def observe(self, statement: str, *, evidence_path: str | None = None) -> Json:
        return self.append("observation", {"statement": statement}, evidence_path=evidence_path)

    def sample(
        self, limit_id: str, value: float, unit: str, *, source: str, evidence_path: str
    ) -> Json:
        """Record a meter's running total, as the host adapter that read it."""
        return self.append(
            "resource_sample",
            {"limit_id": limit_id, "value": value, "unit": unit, "source": source},
            actor_kind="host_adapter",
            trust="observed",
            evidence_path=evidence_path,
        )

    def run_gate(
        self,
        task: str,
        criterion: str,
        *,
        cwd: Path,
        env: Mapping[str, str] | None = None,
        timeout: float = gates.DEFAULT_TIMEOUT,
    ) -> GateRun:
        """Run the declared check, holding no lock and writing no event."""
        return gates.run_gate(self._records, task, criterion, cwd=cwd, env=env, timeout=timeout)

    def load_gate_run(self, log: str) -> GateRun:
        return gates.load_gate_run(self._records, log)

    def record_gate(self, run: GateRun) -> Json:
        """The run's `gate_run` event, written only the first time."""
        return copy.deepcopy(gates.record_gate(self._records, run))

    def gate(
        self,
        task: str,
        criterion: str,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = gates.DEFAULT_TIMEOUT,
    ) -> GateRun:
        run = self.run_gate(task, criterion, cwd=cwd or self.repo, env=env, timeout=timeout)
        self.record_gate(run)
        return run

    def launch(
        self,
        task: str,
        *,
        delegation_id: str,
        transport: str,
        via: str,
        kind: str | None = None,
        profile: str | None = None,
        target: str | None = None,
        worktree: str | None,
        prompt_digest: str,
    ) -> Json:
        """Record that a delegate is launched. `worktree=None` makes it read-only."""
        request = present(
            task=task,
            delegation_id=delegation_id,
            transport=transport,
            via=via,
            kind=kind,
            profile=profile,
            target=target,
            prompt_digest=prompt_digest,
        )
        request["worktree"] = worktree
        return delegation.launch(self._records, request, self._transport_problem)

    def collect(self, delegation_id: str, state: str, *, result_path: str | None = None) -> Json:
        state = delegation.collected_state(state)
        return delegation.finish(self._records, delegation_id, state, result_path=result_path)

    def cancel(self, delegation_id: str) -> Json:
        return delegation.finish(self._records, delegation_id, "cancelled")

    def delegation(self, delegation_id: str) -> Json | None:
        with self._records.reading():
            return copy.deepcopy(self._records.history.delegations.get(delegation_id))

    def _transport_problem(self, via: str, transport: str) -> str | None:
        if self._own_transports.get(via) == transport:
            return None
        return f"{via} is not a declared {transport} transport"


def materialize(
    folder: Path,
    contract: Mapping[str, Any],
    *,
    authority: str = "developer",
    mechanism: str = "plan_authorship",
    note: str | None = None,
) -> Ledger:
    """Stamp and approve a contract in a folder that holds the plan's markdown. Resumable."""
    creation.create(Path(os.path.abspath(folder)), contract, authority, mechanism, note)
    return Ledger(folder)
