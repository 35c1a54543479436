"""Says how far each task has come, starts a task, and confirms that it is complete."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from ledger.contract import ContractTask
from ledger.encoding import Json
from ledger.history import Finding
from ledger.records import Author, Records, present, transaction

Status = Literal["pending", "in_progress", "blocked", "completed"]

_AMENDED_TO = re.compile(r"amendment to revision \d+ contract ([0-9a-f]{64})")


def amendment_target(amendment: Json) -> str | None:
    found = _AMENDED_TO.search(amendment.get("note", ""))
    return found[1] if found else None


def amendments(records: Records) -> list[Json]:
    """Those in force: one that introduces a contract counts once that is approved and in place."""
    history = records.history
    landed = {link.contract.contract_id for link in records.chain} & history.approvals.keys()
    return [event for event in history.amendments if amendment_target(event) in (None, *landed)]


def started_seq(records: Records, task: str) -> int | None:
    start = records.history.starts.get(task)
    return start["seq"] if start else None


def window(records: Records, task: str, criterion: str) -> int | None:
    """The seq from which evidence counts; None before the task starts."""
    start = started_seq(records, task)
    if start is None:
        return None
    voiding = [e["seq"] for e in amendments(records) if criterion in e["evidence_invalidated"]]
    return max([start, *voiding])


def in_window(records: Records, task: str, criterion: str, events: list[Json]) -> Iterator[Json]:
    """Those of `events` that count as evidence, latest first."""
    opens = window(records, task, criterion)
    # After an interrupted amendment, runs of the replaced check can follow the amendment event.
    voiding = (each for each in amendments(records) if criterion in each["evidence_invalidated"])
    replaced = {event["contract_id"] for event in voiding if amendment_target(event)}
    for event in reversed(events):
        if opens is None or event["seq"] < opens or event["contract_id"] in replaced:
            return
        yield event


def deciding_run(records: Records, task: str, criterion: str) -> Json | None:
    """The latest run that counts. An earlier pass does not outweigh it."""
    accepted = records.contract.criteria[criterion].accepted_evidence
    runs = in_window(records, task, criterion, records.history.gate_runs.get((task, criterion), []))
    return next((run for run in runs if run["trust"] in accepted), None)


def passing_run(records: Records, task: str, criterion: str) -> Json | None:
    run = deciding_run(records, task, criterion)
    return run if run and run["exit_code"] == 0 else None


def owes_control(records: Records, task: str, criterion: str) -> bool:
    """Whether the task must run the control, as the first one that declares the criterion."""
    contract = records.contract
    return contract.criteria[criterion].controlled and contract.owners(criterion)[0].id == task


def deciding_control(records: Records, task: str, criterion: str) -> Json | None:
    counting = in_window(records, task, criterion, records.history.controls.get(criterion, []))
    pairs = [pair for pair in counting if pair["trust"] == "observed"]
    discriminating = [pair for pair in pairs if pair["verdict"] == "discriminating"]
    return (discriminating or pairs)[0] if pairs else None


def reconciled_by(records: Records, criterion: str) -> Json | None:
    """A reconciliation of the criterion under the authority of an amendment that names it."""
    if not records.history.reconciliations:
        return None
    authorities = {
        event["authority"]
        for event in amendments(records)
        if mentions(criterion, event["original_criterion"], event["revised_criterion"])
    }
    matching = (e for e in reconciliations(records, criterion) if e["authority"] in authorities)
    return next(matching, None)


def reconciliations(records: Records, criterion: str) -> list[Json]:
    events = reversed(records.history.reconciliations)
    return [event for event in events if mentions(criterion, event["trigger"], event["editor"])]


def mentions(name: str, *texts: str) -> bool:
    whole = re.compile(rf"(?<![\w-]){re.escape(name)}(?![\w-])")
    return any(whole.search(text) for text in texts)


def control_missing(records: Records, task: str, criterion: str) -> bool:
    if not owes_control(records, task, criterion) or reconciled_by(records, criterion):
        return False
    pair = deciding_control(records, task, criterion)
    return pair is None or pair["verdict"] != "discriminating"


def confirmed_at(records: Records, task: str, start: int) -> int | None:
    """The seq at which a task without gates was known to be complete, if it is."""
    # DWP's tools record nothing when they complete one; they only go on to the tasks after it.
    after = (other.id for other in records.contract.tasks if task in other.prerequisites)
    signs = [records.history.confirmations.get(task), *(started_seq(records, t) for t in after)]
    return min((seq for seq in signs if seq and seq > start), default=None)


def blocker_of(records: Records, task: str) -> Json | None:
    blocker = records.history.blocker
    return blocker if blocker and blocker["task"] == task else None


def invariant_state(records: Records, name: str, since: int) -> tuple[str, Finding | None]:
    """`pass`, `fail`, `stale` or `unevaluated`, with the evaluation that says so."""
    findings = records.history.invariants.get(name)
    if not findings:
        return "unevaluated", None
    latest = findings[-1]
    return ("stale" if latest.state == "pass" and latest.seq < since else latest.state), latest


def obstacles(records: Records, task: ContractTask, *, now: bool = False) -> list[str]:
    """What keeps a task from being complete.

    `now` asks what keeps it from being completed at present. Otherwise an invariant that failed
    after the task was complete reopens nothing, and a task without gates needs `complete`.
    """
    blocker = blocker_of(records, task.id)
    found = [f"{task.id} is blocked, and needs: {blocker['needs']}"] if blocker else []
    start = started_seq(records, task.id)
    if start is None:
        return [*found, f"{task.id} has not started"]
    history = records.history
    own = (name for name, launch in history.open_delegations.items() if launch["task"] == task.id)
    found += [f"delegation {name} is still open" for name in own]
    runs = {name: deciding_run(records, task.id, name) for name in task.criteria}
    confirmed = None if runs else confirmed_at(records, task.id, start)
    closed_at = max([confirmed or start, *(run["seq"] for run in runs.values() if run)])
    for invariant in records.contract.invariants:
        state, _ = invariant_state(records, invariant.id, start)
        if state != "pass" and (now or not _held(records, invariant.id, start, closed_at)):
            problem = {"fail": "failed", "stale": "was last evaluated before the task started"}
            found.append(f"invariant {invariant.id} {problem.get(state, 'was never evaluated')}")
    for name, run in runs.items():
        if run is None:
            found.append(f"{name} has no accepted evidence since the start or its amendment")
        elif run["exit_code"] != 0:
            found.append(f"the latest run of {name} failed with exit code {run['exit_code']}")
        if control_missing(records, task.id, name):
            found.append(f"{name} has no discriminating control pair")
    if not (runs or confirmed or now):
        found.append(f"{task.id} has no gate, and nobody has completed it or signed it off")
    return found


def status(records: Records, task: str) -> Status:
    declared = records.contract.task(task)
    if blocker_of(records, task):
        return "blocked"
    if task not in records.history.starts:
        return "pending"
    return "in_progress" if obstacles(records, declared) else "completed"


def _held(records: Records, invariant: str, start: int, closed_at: int) -> bool:
    """Whether the invariant stood at `pass` when the task's evidence was in, or later."""
    for finding in reversed(records.history.invariants.get(invariant, [])):
        if finding.state == "pass":
            return finding.seq > start
        if finding.seq < closed_at:
            break
    return False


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
    waiting = [t for t in declared.prerequisites if status(records, t) != "completed"]
    if waiting:
        reason = f"{task} cannot start before its prerequisites are complete: {', '.join(waiting)}"
        records.refuse(task, "task_start", reason)
    return records.write("task_start", present(task=task, fingerprint=fingerprint), by)


@transaction
def complete(records: Records, task: str) -> None:
    declared = records.contract.task(task)
    if found := obstacles(records, declared, now=True):
        records.refuse(task, "gate", f"{task} is not complete: {'; '.join(found)}")
    # Without gates, nothing else in the journal tells finished work from interrupted work.
    if not declared.gate_intent and status(records, task) != "completed":
        records.write("observation", {"statement": f"COMPLETED: {task}", "trust": "asserted"})
