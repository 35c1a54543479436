"""Acts that only a person may take: sign-off and consent."""

from collections.abc import Sequence
from pathlib import Path

from ledger import progress
from ledger.encoding import Json, file_digest
from ledger.errors import LedgerError, Refused
from ledger.events import MAX_NOTE_CHARS
from ledger.records import Author, Records, actor, transaction

SIGNOFF_COMMAND = "signoff (asserted, not executed)"
CONFIRMED_AT_TERMINAL = "human authority marker: interactive confirmation"
_MARKER_PATH_CHARS = 200


def note_marker(path: Path) -> str:
    """DWP's marker for an act that rests on a note which a person wrote."""
    if not path.is_file() or not path.stat().st_size:
        raise LedgerError(f"the human note {path} is missing or empty")
    shown = ascii(str(path))[1:-1][-_MARKER_PATH_CHARS:]
    return f"human authority marker: note {shown} sha256:{file_digest(path)[:16]}"


def with_marker(note: str | None, marker: str | None) -> str | None:
    """Shorten the note, never the marker, to fit an event."""
    if note is None or marker is None:
        return marker or (note and note[:MAX_NOTE_CHARS])
    return f"{note[: MAX_NOTE_CHARS - len(marker) - 3]} | {marker}"


@transaction
def signoff(
    records: Records, criterion: str | None, task: str | None, evidence_path: str, authority: str
) -> Json:
    signer = actor("human", authority)
    evidence = records.locate(evidence_path)
    if evidence is None:
        raise LedgerError(f"the evidence {evidence_path!r} does not exist")
    note = f"signed off by a person; evidence sha256:{file_digest(evidence)[:16]}"
    owner = _signed_task(records, criterion, task)
    if progress.started_seq(records, owner) is None:
        raise Refused(f"{owner} has not started, so a sign-off would not count")
    claim = {"trust": "asserted", "evidence_path": evidence_path}
    if criterion is None:
        statement = {"statement": f"SIGNOFF: {owner}"}
        return records.write("observation", claim | statement, Author(signer, note))
    run = {
        "task": owner,
        "criterion": criterion,
        "command": SIGNOFF_COMMAND,
        "cwd": ".",
        "timeout_seconds": 1,
        "exit_code": 0,
    }
    return records.write("gate_run", claim | run, Author(signer, note))


@transaction
def consent(records: Records, checkpoint: int, before: Sequence[str], by: Author) -> Json:
    payload = {"statement": consent_statement(records, checkpoint, before), "trust": "asserted"}
    return records.write("observation", payload, by)


def consent_statement(records: Records, checkpoint: int, before: Sequence[str]) -> str:
    checkpoints = records.contract.authorization.consent_checkpoints
    if not 1 <= checkpoint <= len(checkpoints):
        raise LedgerError(
            f"there is no consent checkpoint {checkpoint}; the contract has {len(checkpoints)}"
        )
    text = checkpoints[checkpoint - 1].strip()
    tasks = ",".join(records.contract.task(task).id for task in before)
    return f"CHECKPOINT: {tasks}: {text}" if tasks else f"CONSENT: {text}"


def _signed_task(records: Records, criterion: str | None, task: str | None) -> str:
    contract = records.contract
    if criterion is None:
        if task is None or contract.task(task).gate_intent:
            raise Refused("name the criterion; only a task without gates is signed off as a whole")
        return task
    owners = [owner.id for owner in contract.owners(criterion)]
    if not owners or task not in (None, *owners):
        raise Refused(f"{criterion!r} is not a criterion of {task or 'any task'}")
    if "asserted" not in contract.criteria[criterion].accepted_evidence:
        raise Refused(f"{criterion} does not accept asserted evidence; run its gate")
    return task or owners[0]
