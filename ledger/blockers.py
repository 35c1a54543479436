"""Raising and resolving the plan's blocker: the record of why a task cannot continue."""

from dataclasses import dataclass
from typing import NoReturn, Self

from ledger import progress
from ledger.encoding import Json
from ledger.errors import LedgerError
from ledger.events import BLOCKER_FIELDS, Escalation, Resolver
from ledger.records import Author, Records, transaction
from ledger.snapshot import write_snapshot


@dataclass(frozen=True)
class Blocker:
    """`escalation` is DWP's `class`, and `since` the time at which it was first raised."""

    task: str
    reason: str
    needs: str
    escalation: Escalation
    resolver: Resolver
    since: str

    @classmethod
    def of(cls, record: Json) -> Self:
        fields = {name: record[name] for name in ("task", "reason", "needs", "since")}
        return cls(escalation=record["class"], resolver=record.get("resolver", "human"), **fields)


@transaction
def block(records: Records, task: str, details: Json, by: Author) -> Json:
    """Raise the blocker, or change the one that the task already has."""
    if problem := _problem(records, task, details):
        _refuse(records, f"block {task}", problem)
    try:
        event = records.draft("blocker", {**details, "task": task, "action": "raised"}, by)
    except LedgerError as error:
        _refuse(records, f"block {task}", str(error))
    return _commit(records, event)


@transaction
def unblock(records: Records, task: str, by: Author) -> Json:
    # The contract is not asked for the task: DWP's `amend` can remove one that is blocked.
    if progress.blocker_of(records, task) is None:
        problem = records.contract.generation.lacks("blocker") or f"{task} is not blocked"
        _refuse(records, f"unblock {task}", problem)
    return _commit(records, records.draft("blocker", {"task": task, "action": "resolved"}, by))


def _problem(records: Records, task: str, details: Json) -> str | None:
    contract, active = records.contract, records.history.blocker
    if problem := contract.generation.lacks("blocker"):
        return problem
    if task not in contract.tasks_by_id:
        return f"the contract has no task {task!r}"
    if unknown := sorted(details.keys() - BLOCKER_FIELDS):
        return f"a blocker has no field {unknown[0]!r}; it has {', '.join(BLOCKER_FIELDS)}"
    if active and active["task"] != task:
        return f"a plan has one blocker at a time, and {active['task']} is blocked"
    if progress.status(records, task) == "completed":
        return f"{task} is already completed"
    return None


def _commit(records: Records, event: Json) -> Json:
    records.commit(event)
    # Programs that watch a plan read its blocker from `state.json`, not from the journal.
    write_snapshot(records)
    return event


def _refuse(records: Records, subject: str, reason: str) -> NoReturn:
    records.refuse(subject, "authorize", reason)
