"""Starting a task and confirming that it is complete."""

from collections.abc import Mapping
from typing import Any

from ledger import progress
from ledger.encoding import Json
from ledger.records import Author, Records, present, transaction


@transaction
def start(
    records: Records,
    task: str,
    fingerprint: Mapping[str, Any] | None,
    by: Author,
    *,
    restart: bool = False,
) -> Json:
    declared = records.contract.task(task)
    earlier = records.history.starts.get(task)
    if earlier and not restart:
        return earlier
    if not records.approved:
        reason = f"{task} cannot start: no approval cites contract {records.contract.contract_id}"
        records.refuse("task_start", "task_start", reason)
    waiting = [t for t in declared.prerequisites if progress.status(records, t) != "completed"]
    if waiting:
        reason = f"{task} cannot start before its prerequisites are complete: {', '.join(waiting)}"
        records.refuse(task, "task_start", reason)
    return records.write("task_start", present(task=task, fingerprint=fingerprint), by)


@transaction
def complete(records: Records, task: str) -> None:
    if found := progress.obstacles(records, records.contract.task(task), now=True):
        records.refuse(task, "gate", f"{task} is not complete: {'; '.join(found)}")
