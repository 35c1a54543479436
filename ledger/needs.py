"""What only the developer can give, each with the command that gives it."""

import json
import math
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from ledger import progress, resources
from ledger.blockers import Blocker
from ledger.checkpoints import guarded_tasks
from ledger.contract import ContractTask
from ledger.creation import plan_digest
from ledger.markdown import task_sections
from ledger.records import Records
from ledger.text import command, one_line

WORKING_GRANTS = ("gate_command_exec", "fs_write_repo_scope", "git_operations")

Kind = Literal[
    "approval",
    "grant",
    "consent",
    "blocker",
    "signoff",
    "invariant",
    "control",
    "gate",
    "limit",
    "review",
]
_BY_DEVELOPER = ("--authority", "developer")


@dataclass(frozen=True)
class Need:
    """Something that work waits for.

    `blocks` says whether it keeps tasks from starting or from completing; `task` is None when it
    concerns them all. `reason` is one printable line, and `command` is quoted for a shell.
    """

    kind: Kind
    subject: str
    task: str | None
    blocks: Literal["start", "completion"]
    reason: str
    command: str


def holds(records: Records, abilities: Collection[str]) -> list[Need]:
    """Why no new work may be dispatched now."""
    to_start = [*_approval(records), *_limits(records, abilities)]
    return [*to_start, *_failed_invariants(records), *_review(records)]


def needs(
    records: Records, task: str | None, grants: Collection[str], revision: str | None
) -> list[Need]:
    contract = records.contract
    tasks = contract.tasks if task is None else [contract.task(task)]
    tasks = [item for item in tasks if progress.status(records, item.id) != "completed"]
    if not tasks:
        return []
    found = [*_approval(records), *_grants(records, grants), *_consents(records, tasks)]
    found += _blockers(records, tasks)
    found += _invariants(records, tasks, task)
    for item in tasks:
        found += _evidence(records, item, revision)
    return found


def _need(
    records: Records,
    kind: Kind,
    subject: str,
    reason: str,
    *words: str,
    task: str | None = None,
    blocks: Literal["start", "completion"] = "start",
) -> Need:
    return Need(kind, subject, task, blocks, one_line(reason), command(records.folder, *words))


def _statement(text: str) -> tuple[str, ...]:
    return "append", "--type", "observation", "--json", json.dumps({"statement": text})


def _approval(records: Records) -> Iterator[Need]:
    if records.approved:
        return
    contract = records.contract
    if (records.folder / "contracts").exists():
        approval = {"authority": "developer", "mechanism": contract.authorization.mechanism}
        approval["plan_digest"] = plan_digest(records.folder)
        words = ["append", "--type", "approval", "--json", json.dumps(approval)]
        words += ["--actor-kind", "human", "--actor-identity", "developer"]
    else:
        words = ["materialize", "--contract", str(records.folder / "contract.json")]
    yield _need(records, "approval", contract.contract_id, "the contract is not approved", *words)


def _grants(records: Records, grants: Collection[str]) -> Iterator[Need]:
    for grant in grants:
        if grant not in records.contract.permissions.granted:
            words = ("amend", "--grant", grant, *_BY_DEVELOPER, "--note", f"grant {grant}")
            yield _need(records, "grant", grant, f"the contract does not grant {grant}", *words)


def open_checkpoints(records: Records) -> dict[int, str]:
    numbered = enumerate(records.contract.authorization.consent_checkpoints, 1)
    return {n: text.strip() for n, text in numbered if text.strip() not in records.history.consents}


def _consents(records: Records, tasks: list[ContractTask]) -> Iterator[Need]:
    """Find the open checkpoints. One that guards no task holds the end of the plan."""
    contract = records.contract
    for number, text in open_checkpoints(records).items():
        left = {t.id: t for t in contract.tasks if progress.status(records, t.id) != "completed"}
        noted = records.history.checkpoint_tasks.get(text, [])
        guarded = [name for name in noted if name in left] or guarded_tasks(contract, text, left)
        reason = f"consent checkpoint {number}: {text}"
        blocks: Literal["start", "completion"] = "start" if guarded else "completion"
        if not guarded:
            reason += " (it fits no task, so it holds the plan's end; --before TASK moves it)"
            guarded = [_last_of(list(left.values()))]
        words = ("consent", "--checkpoint", str(number), *_BY_DEVELOPER)
        for name in (task.id for task in tasks if task.id in guarded):
            yield _need(records, "consent", str(number), reason, *words, task=name, blocks=blocks)


def _last_of(tasks: list[ContractTask]) -> str:
    needed = {name for task in tasks for name in task.prerequisites}
    return next(task.id for task in reversed(tasks) if task.id not in needed)


def _blockers(records: Records, tasks: list[ContractTask]) -> Iterator[Need]:
    for task in tasks:
        if record := progress.blocker_of(records, task.id):
            blocker = Blocker.of(record)
            reason = f"{task.id} is blocked: {blocker.reason} (it needs: {blocker.needs})"
            words = ("unblock", "--task", task.id)
            yield _need(records, "blocker", blocker.escalation, reason, *words, task=task.id)


def _invariants(records: Records, tasks: list[ContractTask], asked: str | None) -> Iterator[Need]:
    starts = [progress.started_seq(records, task.id) for task in tasks]
    # A task that has not started will need an evaluation newer than any that exists.
    since = max(start or records.history.last_seq + 1 for start in starts)
    for invariant in records.contract.invariants:
        state, _ = progress.invariant_state(records, invariant.id, since)
        if state != "pass":
            reason = f"{invariant.id} must be confirmed after a task starts: {invariant.statement}"
            words = _statement(f"{invariant.id}: pass")
            yield _need(
                records, "invariant", invariant.id, reason, *words, task=asked, blocks="completion"
            )


def _evidence(records: Records, task: ContractTask, revision: str | None) -> Iterator[Need]:
    contract = records.contract

    def need(kind: Kind, subject: str, reason: str, *words: str) -> Need:
        return _need(records, kind, subject, reason, *words, task=task.id, blocks="completion")

    def signing(criterion: str) -> tuple[str, ...]:
        section = task_sections(records.folder, contract).get(task.id)
        evidence = ("--evidence-path", section.file if section else "contract.json")
        return "signoff", "--task", task.id, "--criterion", criterion, *evidence, *_BY_DEVELOPER

    for name in task.criteria:
        criterion = contract.criteria[name]
        accepted, problem = criterion.accepted_evidence, contract.unrunnable(task, name)
        runnable = "observed" in accepted and problem is None
        if not runnable and not progress.passing_run(records, task.id, name):
            if "asserted" in accepted:
                reason = f"{name} needs a sign-off: {criterion.statement}"
                yield need("signoff", name, reason, *signing(name))
            else:
                reason = problem or f"{name} accepts only imported evidence"
                reason += "; correct it in a copy of the contract named draft.json"
                words = ("amend", "--contract", "draft.json", *_BY_DEVELOPER)
                yield need("gate", name, reason, *words, "--note", f"make {name} checkable")
        if progress.control_missing(records, task.id, name):
            pair = progress.deciding_control(records, task.id, name)
            reason = f"{name} needs a control: its check must fail before {task.id} and pass after"
            reason += f"; the last one was {pair['verdict']}" if pair else ""
            at = ("--revision", revision) if revision else ()
            verb = ("control", "--task", task.id, "--criterion", name, *at)
            yield need("control", name, reason, *verb)


def _limits(records: Records, abilities: Collection[str]) -> Iterator[Need]:
    for limit in resources.limits(records, abilities):
        if limit.over_ceiling:
            used = (limit.spent or 0) + limit.pending
            ceiling = limit.limit - limit.reserve
            reason = f"{limit.id} is over its ceiling: {used:g} of {ceiling:g} {limit.unit}"
            reason += f", with {limit.reserve:g} in reserve" if limit.reserve else ""
            raised = f"{limit.id}={math.ceil(min(used + (limit.limit or 1), sys.float_info.max))}"
            words = ("amend", "--limit", raised, *_BY_DEVELOPER, "--note", f"raise {limit.id}")
            yield _need(records, "limit", limit.id, reason, *words)
        if limit.held:
            detail = records.history.limit_marks[limit.id].detail
            reason = f"{limit.id} is recorded as exhausted" + (f": {detail}" if detail else "")
            yield _need(records, "limit", limit.id, reason, "recover", "--limit", limit.id)


def _failed_invariants(records: Records) -> Iterator[Need]:
    for invariant in records.contract.invariants:
        state, finding = progress.invariant_state(records, invariant.id, 0)
        if finding and state == "fail":
            reason = f"{invariant.id} failed: {finding.detail or invariant.statement}"
            words = _statement(f"{invariant.id}: pass")
            yield _need(records, "invariant", invariant.id, reason, *words)


def _review(records: Records) -> Iterator[Need]:
    review = records.history.review
    if review and review.state == "critical":
        reason = f"the latest review is critical: {review.detail or 'no finding was given'}"
        yield _need(records, "review", "critical", reason, *_statement("REVIEW: clean"))
