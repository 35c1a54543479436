"""The `Ledger` class, through which the library's users read and write one plan folder."""

import copy
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ledger import (
    amendment,
    blockers,
    context,
    controls,
    creation,
    delegation,
    direct,
    export,
    gates,
    markdown,
    needs,
    progress,
    progress_header,
    resources,
    snapshot,
)
from ledger.abilities import Abilities, effective_abilities
from ledger.authority import consent, note_marker, signoff
from ledger.blockers import Blocker
from ledger.config import load_config
from ledger.contract import Autonomy
from ledger.controls import ControlRun
from ledger.encoding import Json
from ledger.events import Escalation, Resolver
from ledger.gates import GateRun, RunOptions
from ledger.generations import Generation
from ledger.needs import Need
from ledger.records import (
    DEFAULT_IDENTITY,
    DEFAULT_LOCK_TIMEOUT,
    LEDGER,
    Author,
    Records,
    actor,
    present,
)
from ledger.resources import LimitState, Quantity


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

    @property
    def generation(self) -> Generation:
        """The version of DWP's formats that the plan was made with, and keeps."""
        return self._records.contract.generation

    @property
    def autonomy(self) -> Autonomy:
        """The contract's `autonomy` block, with DWP's default for whatever it leaves out."""
        with self._records.reading():
            return self._records.contract.autonomy.model_copy(deep=True)

    def events(self, after: int = 0) -> list[Json]:
        return list(self.iter_events(after))

    def iter_events(self, after: int = 0) -> Iterator[Json]:
        """Return the events that are on record now, and decode each only when it is reached."""
        with self._records.reading():
            return self._records.journal.after(after)

    def status(self, task: str) -> progress.Status:
        with self._records.reading():
            return progress.status(self._records, task)

    def started(self, task: str) -> bool:
        with self._records.reading():
            return self._records.contract.task(task).id in self._records.history.starts

    def obstacles(self, task: str) -> list[str]:
        """Why the task's status is not `completed`; empty when it is."""
        with self._records.reading():
            return progress.obstacles(self._records, self._records.contract.task(task))

    def start(
        self, task: str, *, fingerprint: Mapping[str, Any] | None = None, restart: bool = False
    ) -> Json:
        """The task's `task_start` event. Only `restart` writes another, which voids evidence."""
        event = progress.start(self._records, task, fingerprint, LEDGER, restart=restart)
        return copy.deepcopy(event)

    def complete(self, task: str) -> None:
        """Confirm that the task is complete; otherwise record why not and raise Refused.

        For a task without gates, this is what completes it.
        """
        progress.complete(self._records, task)

    def blocker(self) -> Blocker | None:
        """The plan's unresolved blocker. There is at most one."""
        with self._records.reading():
            record = self._records.history.blocker
        return Blocker.of(record) if record else None

    def block(
        self,
        task: str,
        *,
        reason: str,
        needs: str,
        escalation: Escalation,
        resolver: Resolver | None = None,
    ) -> Json:
        """Record why the task cannot continue. Without a `resolver`, it waits for a person."""
        details = present(reason=reason, needs=needs, resolver=resolver) | {"class": escalation}
        return copy.deepcopy(blockers.block(self._records, task, details, LEDGER))

    def unblock(self, task: str, *, note: str | None = None, authority: str | None = None) -> Json:
        """Resolve the task's blocker. `authority` names the person who did so, if one did."""
        by = Author(None if authority is None else actor("human", authority), note)
        return copy.deepcopy(blockers.unblock(self._records, task, by))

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
        by = Author(actor(actor_kind, actor_identity or self._records.helper.identity), note)
        event = direct.append(self._records, type, payload, by, trust, evidence_path, idempotent)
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
        shell: gates.Shell = gates.plain_shell,
    ) -> GateRun:
        """Run the declared check through `shell`, holding no lock and writing no event."""
        return gates.run_gate(self._records, task, criterion, RunOptions(cwd, env, timeout, shell))

    def load_gate_run(self, log: str) -> GateRun:
        return gates.read_receipt(self._records, log).run(log)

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
        reuse: bool = False,
        selection: str | None = None,
    ) -> GateRun:
        """Run and record. With `reuse`, a pass that stands for the same inputs is given instead."""
        how = RunOptions(cwd or self.repo, env, timeout)
        return gates.gate(self._records, task, criterion, how, selection, reuse)

    def run_control(
        self,
        task: str,
        criterion: str,
        artifacts: Sequence[str] = (),
        *,
        cwd: Path,
        env: Mapping[str, str] | None = None,
        timeout: float = gates.DEFAULT_TIMEOUT,
        around: Callable[[Path], AbstractContextManager[object]] | None = None,
        old_tree: Callable[[str], AbstractContextManager[Path]] | None = None,
        shell: gates.Shell = gates.plain_shell,
    ) -> ControlRun:
        """Run the check on the task's starting revision and in `cwd`; write no event.

        `artifacts` are the check's own files, copied to the old tree; by default, the test files
        changed since the start and the scripts that it names. Each leg runs inside
        `around(its tree)`, which can set the tree up and tear it down. `old_tree(revision)`
        gives the old tree, in place of a temporary clone.
        """
        how = RunOptions(cwd, env, timeout, shell)
        return controls.run_control(
            self._records, task, criterion, artifacts, how, around, old_tree
        )

    def record_control(self, run: ControlRun) -> Json:
        return copy.deepcopy(controls.record_control(self._records, run))

    def signoff(
        self,
        criterion: str | None = None,
        *,
        task: str | None = None,
        evidence_path: str,
        authority: str,
    ) -> Json:
        """Record a person's sign-off of a criterion that accepts one, or of a gateless task."""
        return signoff(self._records, criterion, task, evidence_path, authority)

    def consent(self, checkpoint: int, *, authority: str, before: Sequence[str] = ()) -> Json:
        """Pass a consent checkpoint (from 1), or with `before` say which tasks it holds."""
        return consent(self._records, checkpoint, before, Author(actor("human", authority)))

    def amend(
        self,
        draft: Mapping[str, Any],
        *,
        authority: str,
        reason: str,
        human_note: Path | None = None,
        mechanism: str | None = None,
    ) -> str:
        """Make an edited copy of `contract` the live contract, and give its id. Resumable."""
        marker = note_marker(human_note) if human_note else None
        return amendment.amend(self._records, draft, authority, reason, marker, mechanism)

    def delegation_problem(self) -> str | None:
        """Why no task may be delegated over `own_transports`, if none may. Nothing is recorded."""
        with self._records.reading():
            problem = delegation.plan_problem(self._records.contract)
        return problem or load_config(self.repo).subagents_off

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
        return delegation.launch(self._records, request, self._own_transports, LEDGER)

    def collect(self, delegation_id: str, state: str, *, result_path: str | None = None) -> Json:
        outcome = delegation.collected(state, result_path)
        return delegation.finish(self._records, delegation_id, outcome, LEDGER)

    def cancel(self, delegation_id: str) -> Json:
        return delegation.finish(self._records, delegation_id, {"state": "cancelled"}, LEDGER)

    def delegation(self, delegation_id: str) -> Json | None:
        with self._records.reading():
            return copy.deepcopy(self._records.history.delegations.get(delegation_id))

    def abilities(self, declared: Mapping[str, bool] | None = None) -> Abilities:
        """The effective abilities, with `own_transports`. This probes the enabled addons."""
        found = effective_abilities(self.repo, declared)
        if not load_config(self.repo).subagents_off:
            found.sources["subagents"] += [f"addon:{via}" for via in self._own_transports]
        return found

    def holds(self, abilities: Collection[str] = ()) -> list[Need]:
        """Why no new work may be dispatched now, given these host abilities; empty if it may."""
        with self._records.reading():
            return needs.holds(self._records, abilities)

    def needs(
        self,
        task: str | None = None,
        *,
        grants: Collection[str] = needs.WORKING_GRANTS,
        revision: str | None = None,
    ) -> list[Need]:
        """What the unfinished tasks, or one of them, will need from the developer.

        `grants` are those that the work uses; `revision` is where a control finds the new code.
        """
        with self._records.reading():
            return needs.needs(self._records, task, grants, revision)

    def limits(self, abilities: Collection[str] = ()) -> list[LimitState]:
        with self._records.reading():
            return resources.limits(self._records, abilities)

    def routing(self, abilities: Collection[str] = ()) -> Json:
        with self._records.reading():
            return resources.routing(self._records, abilities)

    def exhaust(self, limit_id: str, detail: str = "") -> Json:
        return resources.mark_limit(self._records, limit_id, "exhausted", detail)

    def recover(self, limit_id: str, detail: str = "") -> Json:
        return resources.mark_limit(self._records, limit_id, "recovered", detail)

    def settle(self, key: str, disposition: str, detail: str = "") -> Json:
        return resources.settle(self._records, key, disposition, detail)

    def usage(self, instructions: Iterable[Path] = ()) -> dict[str, Quantity]:
        """`instruction_bytes` (of the files named), `tokens`, `money` and `wall_time`."""
        with self._records.reading():
            return resources.usage(self._records, instructions)

    def context(self, task: str, *, tree: Path | None = None) -> Json:
        """The task's context manifest, with its touched surface read from `tree`."""
        return context.manifest(self._records, task, tree or self.repo)

    def is_fresh(self, task: str, summary: Mapping[str, Any], *, tree: Path | None = None) -> bool:
        return context.is_fresh(self._records, task, summary, tree or self.repo)

    def open_checkpoints(self) -> dict[int, str]:
        """The consent checkpoints that no person has passed, by their numbers."""
        with self._records.reading():
            return needs.open_checkpoints(self._records)

    def task_sections(self) -> dict[str, markdown.Section]:
        """Each task's file, number and text. A task that cannot be told apart is absent."""
        with self._records.reading():
            return markdown.task_sections(self.folder, self._records.contract)

    def task_texts(self) -> dict[str, str]:
        """Each task's markdown by task id. A task whose text cannot be told apart is absent."""
        return {task: section.text for task, section in self.task_sections().items()}

    def guidelines(self) -> str:
        """The README, without the tasks' own sections."""
        return markdown.guidelines(self.folder, self.task_sections().values())

    def snapshot(self) -> Json:
        with self._records.reading():
            return snapshot.snapshot(self._records)

    def project(self) -> Json:
        """Write the snapshot to `state.json`."""
        return snapshot.project(self._records)

    def update_progress(self, next_action: str) -> None:
        """Bring the header of `PROGRESS.md` up to date. A plan before v8 has none."""
        progress_header.update(self._records, next_action)

    def roll(self) -> str | None:
        """Archive the live journal, and give the archive's name; None if there is nothing new."""
        return snapshot.roll(self._records)

    def export(self, dest: Path) -> Json:
        return export.export(self._records, dest)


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
