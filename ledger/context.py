"""The context manifest: all that a fresh session needs for one task, derived from the records."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from ledger import checkout, progress
from ledger.contract import ContractTask
from ledger.encoding import Json, canonical, digest, plain
from ledger.gates import fingerprint_of
from ledger.progress import mentions
from ledger.records import Records, present
from ledger.text import command

# DWP reserves its own schema URL for its own helper; the shape is otherwise the same.
SCHEMA = "swarmlead/context-manifest/v1"
MAX_DEAD_ENDS = 50


def manifest(records: Records, task: str, tree: Path) -> Json:
    with records.reading():
        surface = records.contract.task(task).touched_surface
    files = checkout.surface_digests(tree, surface)
    with records.reading():
        document: Json = plain(_derive(records, records.contract.task(task), files), "the manifest")
    return document


def is_fresh(records: Records, task: str, summary: Mapping[str, Any], tree: Path) -> bool:
    """Whether a manifest, or anything that kept its fingerprint, still describes the inputs."""
    with records.reading():
        contract = records.contract
    files = checkout.surface_digests(tree, contract.task(task).touched_surface)
    holder = summary.get("freshness", summary)
    stored = holder.get("inputs_fingerprint") if isinstance(holder, Mapping) else None
    return stored == _fingerprint(contract.contract_id, files)


def _fingerprint(contract_id: str, files: Mapping[str, str | None]) -> str:
    return digest(canonical({"contract_id": contract_id, "files": files}))


def _derive(records: Records, task: ContractTask, files: dict[str, str | None]) -> Json:
    contract, document, history = records.contract, records.document, records.history
    acceptance = [_closure(records, task.id, name) for name in task.criteria]
    evidence = _evidence(records, task)
    widen = []
    if missing := [name for name, content in files.items() if content is None]:
        widen.append(f"not on disk: {', '.join(missing)}")
    if not evidence:
        widen.append("no evidence yet shows what a change to these files affects")
    approvals = history.approvals.get(contract.contract_id, [])
    return {
        "schema": SCHEMA,
        "derived_by": "swarmlead ledger",
        "plan": contract.plan,
        "contract_id": contract.contract_id,
        "contract_revision": contract.revision,
        "task": task.id,
        "as_of": {"last_seq": history.last_seq, "event_ts": history.last_ts},
        "authorization": {
            "approvals": [
                {key: event[key] for key in ("authority", "mechanism", "ts", "seq")}
                for event in approvals
            ],
            "contract_authorization": document["authorization"],
            "permissions": document["permissions"],
        },
        "repository_rules": {
            "scope": document["scope"],
            "invariants": [_invariant(records, task, item) for item in document["invariants"]],
            "dependencies": document["dependencies"],
        },
        "touched_surface": {"files": files, "widen_discovery": bool(widen), "widen_reasons": widen},
        "acceptance": acceptance,
        "evidence": evidence,
        "next_action": _next_action(records, task, acceptance),
        "dead_ends": dead_ends(records, task),
        "freshness": {
            "inputs_fingerprint": _fingerprint(contract.contract_id, files),
            "rule": "Discard anything derived under another fingerprint, and derive it again.",
        },
        "history_triggers": _history_triggers(records, task),
    }


def _invariant(records: Records, task: ContractTask, invariant: Json) -> Json:
    since = progress.started_seq(records, task.id) or 0
    state, finding = progress.invariant_state(records, invariant["id"], since)
    detail = {"detail": finding.detail} if finding and finding.detail else {}
    return {**invariant, "state": state, "seq": finding.seq if finding else None, **detail}


def _closure(records: Records, task: str, criterion: str) -> Json:
    control = records.contract.criteria[criterion].control
    controlled = progress.owes_control(records, task, criterion)
    row: Json = {"criterion": criterion, "task": task}
    row["control_kind"] = control.kind if control and controlled else "none"

    def closed(mechanism: str, event: Json, *keys: str) -> Json:
        details = {key: event[key] for key in keys if key in event}
        return row | {"satisfied": True, "mechanism": mechanism, "via_seq": event["seq"]} | details

    pair = progress.deciding_control(records, task, criterion) if controlled else None
    if pair and pair["verdict"] == "discriminating":
        return closed("control_pair", pair, "verdict", "trust", "evidence_path")
    if not controlled and (run := progress.passing_run(records, task, criterion)):
        return closed("evidence", run, "trust", "evidence_path")
    if reconciliation := progress.reconciled_by(records, criterion):
        return closed("reconciled", reconciliation, "authority")
    if progress.reconciliations(records, criterion):
        why = "blocked: it was reconciled without the authority of an amendment"
    elif pair and pair["verdict"] == "control_unavailable":
        why = "blocked: the old leg of its control is unavailable"
    else:
        why = f"open: it needs {'a discriminating control' if controlled else 'accepted evidence'}"
    return {**row, "satisfied": False, "mechanism": why}


def _evidence(records: Records, task: ContractTask) -> list[Json]:
    runs = (progress.passing_run(records, task.id, name) for name in task.criteria)
    return [
        {
            "criterion": run["criterion"],
            "seq": run["seq"],
            "trust": run["trust"],
            "evidence_path": run.get("evidence_path", ""),
            "pointer_resolves": records.locate(run.get("evidence_path", "")) is not None,
        }
        for run in runs
        if run
    ]


def _next_action(records: Records, task: ContractTask, acceptance: list[Json]) -> Json:
    # Relative, so that a copy of the records elsewhere gives the same bytes.
    folder = records.folder.relative_to(records.repo)

    def step(name: str, action: str, criteria: list[str] | None = None) -> Json:
        return present(step=name, action=action, criteria=criteria)

    def run(verb: str, *words: str) -> str:
        return command(folder, verb, "--task", task.id, *words)

    if not records.approved:
        return step("approval", f"ask the developer to approve the contract: {run('needs')}")
    if blocker := progress.blocker_of(records, task.id):
        action = f"it is blocked, and needs: {blocker['needs']}; once it has that: {run('unblock')}"
        return step("authority", action)
    if progress.started_seq(records, task.id) is None:
        return step("start", run("start"))
    blocked = [row["criterion"] for row in acceptance if row["mechanism"].startswith("blocked")]
    if blocked:
        return step("authority", "ask the developer to amend the contract", blocked)
    if controls := [c for c in task.criteria if progress.control_missing(records, task.id, c)]:
        return step("control", run("control", "--criterion", controls[0]), controls)
    if unproven := [c for c in task.criteria if not progress.passing_run(records, task.id, c)]:
        if "observed" in records.contract.criteria[unproven[0]].accepted_evidence:
            return step("evidence", run("gate", "--criterion", unproven[0]), unproven)
        return step("evidence", f"ask the developer for a sign-off: {run('needs')}", unproven)
    if remaining := progress.obstacles(records, task, now=True):
        return step("evidence", f"resolve this first: {remaining[0]}")
    return step("complete", run("complete"))


def _history_triggers(records: Records, task: ContractTask) -> list[Json]:
    triggers = {"none": "nothing beyond this manifest"}
    conditions = records.document.get("scheduling", {}).get("handoff", {})
    for name, condition in sorted(conditions.items()):
        triggers[f"handoff, {name}: {condition}"] = "the handoff packet and its observation"
    for amendment in progress.amendments(records):
        if task.id in amendment["affected_tasks"]:
            triggers[f"the amendment at seq {amendment['seq']}"] = "that event and its criteria"
    return [{"trigger": trigger, "loads": loads} for trigger, loads in triggers.items()]


def dead_ends(records: Records, task: ContractTask) -> list[Json]:
    """Return the plan's latest failed approaches, giving the task's own priority."""

    def rank(entry: Json) -> tuple[bool, int]:
        if "task" in entry:
            return entry["task"] == task.id, entry["seq"]
        own = entry.get("criterion") in task.criteria or mentions(task.id, entry.get("subject", ""))
        return own, entry["seq"]

    entries = [*_failed_gates(records), *_refusals(records), *_controls(records)]
    return sorted(sorted(entries, key=rank)[-MAX_DEAD_ENDS:], key=lambda entry: entry["seq"])


def _entry(kind: str, event: Json, *keys: str, **more: object) -> Json:
    return present(kind=kind, **{key: event[key] for key in ("seq", "ts", *keys)}, **more)


def _failed_gates(records: Records) -> Iterator[Json]:
    """Find the failed gate runs, except those whose exact inputs passed later."""
    for runs in records.history.gate_runs.values():
        if not any(run["exit_code"] for run in runs):
            continue
        passed_later = set()
        for run in reversed(runs):
            inputs = fingerprint_of(records, run)
            if run["exit_code"] == 0:
                passed_later.add(inputs)
            elif inputs is None or inputs not in passed_later:
                keys = ("task", "criterion", "command", "exit_code")
                cause = run.get("evidence_path")
                yield _entry("failed_gate", run, *keys, cause=cause, run_fingerprint=inputs)


def _refusals(records: Records) -> Iterator[Json]:
    for refusal in records.history.refusals.values():
        yield _entry("refusal", refusal, "subject", "stage", "reason")
    for event in records.history.adaptations:
        if event["decision"] == "refused":
            subject = f"{event['kind']} of {', '.join(event['affected_tasks']) or 'the plan'}"
            cause = event["action"]
            yield _entry("refused_adaptation", event, "reason", subject=subject, cause=cause)


def _controls(records: Records) -> Iterator[Json]:
    for pair in chain.from_iterable(records.history.controls.values()):
        if pair["verdict"] == "non_discriminating":
            entry = _entry("non_discriminating_control", pair, "criterion", "verdict")
            cause = pair.get("evidence_path")
            entry |= present(cause=cause, recorded_contract_id=pair["contract_id"])
            if pair["contract_id"] != records.contract.contract_id:
                entry["aged_out"] = "the contract was amended since"
            yield entry
