"""Shows one task's change, and the evidence on which it has landed or was refused."""

from collections.abc import Iterator, Mapping

from handoff.secrets import redact
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.plan.live_plan import LiveContract
from orchestrator.plan.records import PlanRecords
from orchestrator.text import listed, one_line
from orchestrator.views.changes import Changes
from orchestrator.views.watch.narration import findings
from orchestrator.views.watch.standing import task_state

CLOSED_BY = {
    "proved": "a check fails without the change, and passes with it",
    "reviewed": "a reviewer has approved it, and no check fails without it",
    "gates": "its checks pass, and nothing more shows that it does its job",
    "accepted": "you have accepted it",
}


def diff_of(records: PlanRecords, state: State, task: Task, secrets: Mapping[str, str]) -> str:
    contract = LiveContract(records.ledger)
    heading = f"{task.id}: {one_line(contract.title(task.id))} ({task_state(state, task)})"
    evidence = [f"  {one_line(line, 2000)}" for line in _evidence(contract, task)]
    patches = list(_patches(records, task, secrets)) or ["It has changed nothing."]
    return "\n\n".join([redact("\n".join([heading, *evidence]), secrets), *patches])


def _evidence(contract: LiveContract, task: Task) -> Iterator[str]:
    landing, verdict = task.landing, task.review.verdict
    if task.phase == "done" and landing.closed_by:
        yield f"evidence: {CLOSED_BY[landing.closed_by]}"
        yield from (f"passed: {gate}" for _, gate in contract.gates(task.id))
    if task.phase == "done" and (evidence := landing.evidence):
        count = "" if evidence.passed is None else f", and {evidence.passed} tests pass"
        yield from [f"`{evidence.suite}` is no worse{count}"] if evidence.suite else []
        yield from findings(evidence)
    if landing.flaky:
        yield f"flaky: {listed(landing.flaky)}"
    if verdict:
        by = f", by {verdict.by}" if verdict.by else ""
        yield f"review: {verdict.state}{by}" + (verdict.findings and f": {verdict.findings}")
    if landing.rejection and task.phase != "done":
        log = f" (log: {landing.rejection.log})" if landing.rejection.log else ""
        yield f"did not land: {landing.rejection.reason}{log}"
    if task.past.accounts:
        yield f"attempts: {listed(task.past.accounts)}"
    yield from (f"its agent {text}" for text in task.past.decisions)
    yield from [f"its agent's note: {task.past.note}"] if task.past.note else []


def _patches(records: PlanRecords, task: Task, secrets: Mapping[str, str]) -> Iterator[str]:
    changes = Changes(records)
    for each in changes.of([task])[task.id]:
        landed = f"commit {each.commit}\n\n    {each.subject}"
        heading = landed if each.has_landed else "Not landed, as of its last checkpoint:"
        yield f"{redact(heading, secrets)}\n\n{changes.patch(each, secrets, '--stat')}"
