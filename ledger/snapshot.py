"""`state.json`: a summary of the records, which is written and never read back."""

from copy import deepcopy
from dataclasses import asdict
from operator import attrgetter

from ledger import progress
from ledger.encoding import Json, pretty
from ledger.files import write_atomically
from ledger.records import Records, present, transaction


def snapshot(records: Records) -> Json:
    contract, history = records.contract, records.history
    tasks = [
        {
            "id": task.id,
            "title": task.title,
            "status": progress.status(records, task.id),
            "started_seq": progress.started_seq(records, task.id),
            "criteria": [_criterion(records, task.id, gate.criterion) for gate in task.gate_intent],
        }
        for task in contract.tasks
    ]
    samples = {
        limit: {key: sample[key] for key in ("value", "seq", "trust")}
        for limit, sample in history.samples.items()
    }
    # In DWP's order, by name, which is not their age once both tools have rolled.
    archives = [asdict(item) for item in sorted(records.journal.archives, key=attrgetter("file"))]
    return {
        "schema": contract.generation.url("plan-snapshot"),
        # DWP's verifier compares bytes, and this names the projection's format to it.
        "generated_by": f"dwp-ledger/{contract.generation.number}.0",
        "plan": contract.plan,
        "contract_id": contract.contract_id,
        "contract_revision": contract.revision,
        "updated_at": history.updated_at,
        "tasks": tasks,
        "positions": {kind: {"seq": seq} for kind, seq in history.positions.items()},
        "resources": deepcopy(records.document["resource_envelope"]) | {"latest_samples": samples},
        "checkpoint": history.checkpoint,
        "blocker": deepcopy(history.blocker),
        **present(archives=archives or None),
    }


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
        proof = present(trust=run["trust"], evidence_path=run.get("evidence_path"))
        return {"criterion": criterion, "satisfied": True, "via_seq": run["seq"], **proof}
    runs = records.history.gate_runs.get((task, criterion), [])
    counting = {run["seq"] for run in progress.in_window(records, task, criterion, runs)}
    return {
        "criterion": criterion,
        "satisfied": False,
        "started_seq": progress.started_seq(records, task),
        "stale_seqs": [run["seq"] for run in runs if run["seq"] not in counting],
    }
