"""The four lines under the title of a v8 plan's `PROGRESS.md`, which other programs read."""

import re

from ledger import progress
from ledger.blockers import Blocker
from ledger.encoding import read_document
from ledger.errors import LedgerError
from ledger.files import write_atomically
from ledger.records import Records, transaction

_LINE = re.compile(r"(Goal|Current task|Next action|Needs):(.*)", re.DOTALL)
_MAX_LINE_CHARS = 300
_MAX_TITLE_CHARS = 200


@transaction
def update(records: Records, next_action: str) -> None:
    """Rewrite the header, with its goal and the rest of the file kept."""
    contract, path = records.contract, records.folder / "PROGRESS.md"
    if not next_action.strip():
        raise LedgerError("the next action must not be blank")
    if not contract.generation.progress_header:
        return
    stored = read_document(path) if path.exists() else f"# Progress of {contract.plan}\n".encode()
    title, header, rest = _split(stored.decode("utf-8-sig", "surrogateescape"))
    header = {
        "Goal": _shortened(header.get("Goal") or contract.outcome.statement, _MAX_LINE_CHARS),
        "Current task": _current_task(records),
        "Next action": _shortened(next_action, _MAX_LINE_CHARS),
        "Needs": _needs(records),
    }
    lines = "".join(f"{key}: {value}\n" for key, value in header.items())
    # A contract's text can hold any lone surrogate, not only those that stand for bytes.
    parts = [_encoded(title), lines.encode(errors="backslashreplace"), _encoded(rest)]
    write_atomically(path, b"\n".join(filter(None, parts)))


def _split(text: str) -> tuple[str, dict[str, str], str]:
    lines = text.splitlines(keepends=True)
    title = f"{lines.pop(0).rstrip()}\n" if text.startswith("# ") else ""
    header: dict[str, str] = {}
    _drop_blanks(lines)
    while lines and (found := _LINE.fullmatch(lines[0])) and found[1] not in header:
        header[found[1]] = found[2].strip()
        del lines[0]
    _drop_blanks(lines)
    return title, header, "".join(lines)


def _drop_blanks(lines: list[str]) -> None:
    while lines and not lines[0].strip():
        del lines[0]


def _current_task(records: Records) -> str:
    statuses = [(task, progress.status(records, task.id)) for task in records.contract.tasks]
    blocked = [pair for pair in statuses if pair[1] == "blocked"]
    unfinished = blocked or [pair for pair in statuses if pair[1] != "completed"]
    if not unfinished:
        return "none - plan complete"
    task, status = unfinished[0]
    return f"{task.id} - {_shortened(task.title, _MAX_TITLE_CHARS)} ({status})"


def _needs(records: Records) -> str:
    if records.history.blocker is None:
        return "none"
    blocker = Blocker.of(records.history.blocker)
    return f"{blocker.escalation} ({blocker.resolver}): {' '.join(blocker.needs.split())}"


def _shortened(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else f"{line[: limit - 3].rstrip()}..."


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
