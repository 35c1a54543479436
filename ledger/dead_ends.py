"""Approaches that the records show to have failed, so that a successor does not repeat them."""

from collections.abc import Iterator
from itertools import chain

from ledger.contract import ContractTask
from ledger.encoding import Json
from ledger.gates import fingerprint_of
from ledger.progress import mentions
from ledger.records import Records, present

MAX_DEAD_ENDS = 50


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
            yield _entry(
                "refused_adaptation", event, "reason", subject=subject, cause=event["action"]
            )


def _controls(records: Records) -> Iterator[Json]:
    for pair in chain.from_iterable(records.history.controls.values()):
        if pair["verdict"] == "non_discriminating":
            entry = _entry("non_discriminating_control", pair, "criterion", "verdict")
            entry |= present(
                cause=pair.get("evidence_path"), recorded_contract_id=pair["contract_id"]
            )
            if pair["contract_id"] != records.contract.contract_id:
                entry["aged_out"] = "the contract was amended since"
            yield entry
