"""Replacing the live contract with its next revision, in steps that survive a crash."""

from collections.abc import Mapping
from typing import Any

from ledger import progress
from ledger.authority import with_marker
from ledger.chain import Revision, check_succession, substance
from ledger.contract import Contract, identify, stamp
from ledger.creation import plan_digest
from ledger.encoding import Json, plain, pretty, read_document, read_object
from ledger.errors import LedgerError, Refused
from ledger.files import move, write_atomically
from ledger.records import Author, Records, actor, transaction
from ledger.tolerance import readable_contract

_MAX_SUMMARY_CHARS = 2000


@transaction
def amend(
    records: Records,
    draft: Mapping[str, Any],
    authority: str,
    reason: str,
    marker: str | None,
    mechanism: str | None,
) -> str:
    """Make the draft the live contract, and return its id."""
    live = records.chain[-1]
    document: Json = plain(draft, "the contract")
    if live.contract.revision > 1 and substance(document) == substance(live.document):
        return live.contract.contract_id
    new = _successor(live, readable_contract(document))
    _check_nothing_orphaned(records, new.contract)
    new_id, number = new.contract.contract_id, new.contract.revision
    signer = actor("human", authority)

    def amendment() -> Json:
        payload = _differences(live.contract, new.contract)
        payload |= {"authority": authority, "reason": reason, "observed_finding": reason}
        note = with_marker(f"amendment to revision {number} contract {new_id}", marker)
        return records.draft("amendment", payload, Author(signer, note))

    def approval() -> Json:
        payload = {
            "authority": authority,
            "mechanism": mechanism or live.contract.authorization.mechanism,
            "plan_digest": plan_digest(records.folder),
        }
        note = with_marker(f"revision {number}: {reason}", marker)
        return records.draft("approval", payload, Author(signer, note)) | {"contract_id": new_id}

    # Drafted once in advance, so that a bad argument leaves no pending revision behind.
    amendment()
    approval()
    chain = records.folder / "contracts"
    pending = chain / f".contract.r{number}.json.pending"
    if pending.exists() and identify(read_object(pending)) != new_id:
        raise Refused(
            f"another amendment was interrupted; finish it first by amending to {pending}"
        )
    if not any(chain.glob("*.json")):
        original = read_document(records.folder / "contract.json")
        write_atomically(chain / f"contract.r{number - 1}.json", original)
    write_atomically(pending, pretty(new.document))
    if new_id not in map(progress.amendment_target, records.history.amendments):
        records.commit(amendment())
    if new_id not in records.history.approvals:
        records.commit(approval())
    move(pending, chain / f"contract.r{number}.json")
    return new_id


def _successor(live: Revision, draft: Json) -> Revision:
    old = live.contract
    lineage = {"revision": old.revision + 1, "parent_contract_id": old.contract_id}
    edited_copy = (draft.get("revision"), draft.get("parent_contract_id")) == (
        old.revision,
        old.parent_contract_id,
    )
    if not edited_copy and draft.get("revision") in range(1, old.revision):
        raise LedgerError(
            f"the draft is a copy of revision {draft['revision']}, and would undo later ones; "
            f"edit a copy of contracts/contract.r{old.revision}.json"
        )
    new = Revision(*stamp({**draft, **lineage} if edited_copy else {**lineage, **draft}))
    check_succession(live, new)
    return new


def _check_nothing_orphaned(records: Records, new: Contract) -> None:
    """DWP's verifier rejects a journal with a gate run that the live contract does not declare."""
    dropped = _gates(records.contract).keys() - _gates(new).keys()
    if recorded := sorted(dropped & records.history.gate_runs.keys()):
        task, criterion = recorded[0]
        raise Refused(
            f"{task} has recorded runs of {criterion}, so that gate cannot be removed; "
            "keep it and change its check or the evidence that it accepts"
        )
    for name, launch in records.history.open_delegations.items():
        if launch["task"] not in new.tasks_by_id:
            raise Refused(f"{launch['task']} cannot be removed while delegation {name} is open")
    for task in records.contract.tasks_by_id:
        if task not in new.tasks_by_id and progress.blocker_of(records, task):
            raise Refused(f"{task} cannot be removed while it is blocked; `unblock` it first")


def _gates(contract: Contract) -> dict[tuple[str, str], list[str]]:
    return {(task.id, name): task.checks(name) for task in contract.tasks for name in task.criteria}


def _differences(old: Contract, new: Contract) -> Json:
    before, after = _gates(old), _gates(new)
    names = old.criteria.keys() | new.criteria.keys()
    changed = {name for name in names if old.criteria.get(name) != new.criteria.get(name)}
    changed |= {name for task, name in before if after.get((task, name)) != before[task, name]}

    def summary(contract: Contract) -> str:
        checks = {name: item.observable_check for name, item in contract.criteria.items()}
        text = "; ".join(f"{name}: {checks.get(name, 'absent')}" for name in sorted(changed))
        return text[:_MAX_SUMMARY_CHARS] or "no criterion changed"

    return {
        "original_criterion": summary(old),
        "revised_criterion": summary(new),
        "disposition": "revised",
        "affected_tasks": sorted({task for task, name in (*before, *after) if name in changed}),
        "evidence_invalidated": sorted(changed),
        "evidence_preserved": [],
    }
