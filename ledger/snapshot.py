"""`state.json`: a projection of the records that nothing is ever derived from."""

from operator import attrgetter
from typing import Any

from pydantic import BaseModel, Field

from ledger import progress
from ledger.encoding import Json, pretty
from ledger.files import write_atomically
from ledger.model import schema_url
from ledger.records import Records, present, transaction


class TaskSnapshot(BaseModel, defer_build=True):
    id: str
    title: str
    status: progress.Status
    started_seq: int | None
    criteria: list[dict[str, Any]]


class Snapshot(BaseModel, defer_build=True):
    schema_url: str = Field(serialization_alias="schema")
    generated_by: str
    plan: str
    contract_id: str
    contract_revision: int
    updated_at: str
    tasks: list[TaskSnapshot]
    positions: dict[str, dict[str, int]]
    resources: dict[str, Any]
    checkpoint: str | None
    blocker: None
    archives: list[dict[str, Any]] = []


def snapshot(records: Records) -> Json:
    contract, history = records.contract, records.history
    tasks = [
        TaskSnapshot(
            id=task.id,
            title=task.title,
            status=progress.status(records, task.id),
            started_seq=progress.started_seq(records, task.id),
            criteria=[_criterion(records, task.id, gate.criterion) for gate in task.gate_intent],
        )
        for task in contract.tasks
    ]
    samples = {
        limit: {key: sample[key] for key in ("value", "seq", "trust")}
        for limit, sample in history.samples.items()
    }
    return Snapshot(
        schema_url=schema_url("plan-snapshot", 6),
        # DWP's verifier compares bytes, and this names the projection's format to it.
        generated_by=f"dwp-ledger/{contract.generation}.0",
        plan=contract.plan,
        contract_id=contract.contract_id,
        contract_revision=contract.revision,
        updated_at=history.updated_at,
        tasks=tasks,
        positions={kind: {"seq": seq} for kind, seq in history.positions.items()},
        resources={**records.document["resource_envelope"], "latest_samples": samples},
        checkpoint=history.checkpoint,
        blocker=None,
        # In DWP's order, by name, which is not their age once both tools have rolled.
        archives=[vars(item) for item in sorted(records.journal.archives, key=attrgetter("file"))],
    ).model_dump(by_alias=True, exclude_defaults=True)


def write_snapshot(records: Records) -> Json:
    state = snapshot(records)
    write_atomically(records.folder / "state.json", pretty(state))
    return state


project = transaction(write_snapshot)


@transaction
def roll(records: Records) -> str | None:
    archive = records.journal.roll()
    write_snapshot(records)
    return archive.file if archive else None


def _criterion(records: Records, task: str, criterion: str) -> Json:
    if run := progress.passing_run(records, task, criterion):
        return present(
            criterion=criterion,
            satisfied=True,
            via_seq=run["seq"],
            trust=run["trust"],
            evidence_path=run.get("evidence_path"),
        )
    runs = records.history.gate_runs.get((task, criterion), [])
    counting = {run["seq"] for run in progress.in_window(records, task, criterion, runs)}
    return {
        "criterion": criterion,
        "satisfied": False,
        "started_seq": progress.started_seq(records, task),
        "stale_seqs": [run["seq"] for run in runs if run["seq"] not in counting],
    }
