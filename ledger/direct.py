"""Appends a caller's events, and refuses those that only the ledger itself may write."""

import re
from collections.abc import Mapping
from typing import Any

from ledger import progress, resources
from ledger.encoding import Json
from ledger.errors import LedgerError, Refused
from ledger.events import ENVELOPE
from ledger.history import INVARIANT, LIMIT, RESERVATION, REVIEW
from ledger.records import Author, Records, transaction

_WRITTEN_ONLY_BY = {
    "blocker": "`block` and `unblock`",
    "delegation": "`delegate`",
    "gate_run": "`gate` and `signoff`",
    "journal_repair": "the ledger's own repair",
}
_CARRIES_TRUST = ("observation", "resource_sample", "control_pair")
# A near miss would be a plain observation, and a failure that was meant would go unnoticed.
_GRAMMARS = (
    (r"INV-[a-z0-9-]+:", INVARIANT, "`INV-<id>: pass` or `INV-<id>: fail[: reason]`"),
    ("REVIEW:", REVIEW, "`REVIEW: clean|critical|missing|error|incomplete[: finding]`"),
    ("LIMIT:", LIMIT, "`LIMIT: exhausted|recovered <id>[: detail]`"),
    ("RESERVATION:", RESERVATION, "`RESERVATION: seq-<N>: released|committed[: detail]`"),
)


def append(
    records: Records,
    kind: str,
    payload: Mapping[str, Any],
    by: Author,
    trust: str | None,
    evidence_path: str | None,
    idempotent: bool,
) -> Json:
    if kind in _WRITTEN_ONLY_BY:
        raise Refused(f"{kind} events are written only by {_WRITTEN_ONLY_BY[kind]}")
    if reserved := sorted(ENVELOPE & payload.keys()):
        raise Refused(f"a payload cannot set the envelope field {reserved[0]!r}")
    body = dict(payload)
    for name, value in (("trust", trust), ("evidence_path", evidence_path)):
        if value is not None and body.setdefault(name, value) != value:
            raise Refused(f"{name} is given twice, with different values")
    if kind in _CARRIES_TRUST:
        body.setdefault("trust", "asserted")
    if kind == "observation" and isinstance(body.get("statement"), str):
        body["statement"] = _as_dwp_reads_it(body["statement"])
    actor = by.actor or records.helper
    metered = kind == "resource_sample" and actor.kind == "host_adapter"
    if body.get("trust") == "observed" and not metered:
        raise Refused(
            "observed trust is only for what the ledger ran or a host adapter metered; "
            "record this as asserted"
        )
    if kind in ("approval", "amendment") and actor.kind != "human":
        raise Refused(f"an {kind} needs a human actor")
    if kind == "task_start":
        with records.reading():
            records.draft(kind, body, by)
        return progress.start(records, body["task"], body.get("fingerprint"), by)
    return _append(records, kind, body, by, idempotent)


@transaction
def _append(records: Records, kind: str, body: Json, by: Author, idempotent: bool) -> Json:
    event = records.draft(kind, body, by)
    _check_references(records, event)
    twin = records.journal.twin_of(event) if idempotent else None
    if twin and not _changes_state(records, event):
        return twin
    if kind == "observation":
        _check_statement(records, event["statement"].strip())
    elif kind == "resource_sample":
        resources.check_sample(records, event)
    elif kind == "reconciliation" and event["actor"]["kind"] != "human":
        for name in records.contract.criteria:
            if progress.mentions(name, event["trigger"], event["editor"]):
                raise Refused(f"a reconciliation can close {name}, so it needs a human actor")
    return records.commit(event)


def _as_dwp_reads_it(statement: str) -> str:
    """DWP's grammars allow no space around a statement, and some only one line of detail."""
    text = statement.strip()
    if found := LIMIT.fullmatch(text):
        return resources.with_detail(f"LIMIT: {found[1]} {found[2]}", found[3] or "")
    if found := RESERVATION.fullmatch(text):
        return resources.with_detail(f"RESERVATION: {found[1]}: {found[2]}", found[3] or "")
    return text if INVARIANT.fullmatch(text) or REVIEW.fullmatch(text) else statement


def _check_references(records: Records, event: Json) -> None:
    contract = records.contract
    if event.get("trust", "asserted") != "asserted" and not records.locate(event["evidence_path"]):
        raise LedgerError(f"the evidence {event['evidence_path']!r} does not exist")
    if "task" in event:
        contract.task(event["task"])
    if "criterion" in event and event["criterion"] not in contract.criteria:
        raise LedgerError(f"the contract has no criterion {event['criterion']!r}")


def _check_statement(records: Records, statement: str) -> None:
    for opening, grammar, form in _GRAMMARS:
        if re.match(opening, statement) and not grammar.fullmatch(statement):
            raise LedgerError(f"this statement would have no effect; its form is {form}")
    if found := INVARIANT.fullmatch(statement):
        declared = [invariant.id for invariant in records.contract.invariants]
        if found[1] not in declared:
            known = ", ".join(declared) or "none"
            raise LedgerError(f"the contract has no invariant {found[1]}; it declares: {known}")
    elif found := LIMIT.fullmatch(statement):
        records.contract.limit(found[2])
    elif found := RESERVATION.fullmatch(statement):
        if settled := records.history.settlements.get(found[1]):
            raise Refused(
                f"reservation {found[1]} was already {settled.state} at seq {settled.seq}"
            )
        resources.check_reservation(records, found[1])


def _changes_state(records: Records, event: Json) -> bool:
    """Whether a repeated statement still matters, because a later one had replaced it."""
    history, statement = records.history, event.get("statement", "").strip()
    if found := LIMIT.fullmatch(statement):
        return history.limit_marks[found[2]].state != found[1]
    if found := INVARIANT.fullmatch(statement):
        latest = history.invariants[found[1]][-1]
        return latest.state != found[2] or latest.seq < history.positions.get("task_start", 0)
    if found := REVIEW.fullmatch(statement):
        return history.review is None or history.review.state != found[1]
    return False
