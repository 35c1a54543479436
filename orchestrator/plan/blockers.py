"""Keeps the one blocker of a v8 plan, which DWP's tools read, in step with the escalations."""

from typing import cast

from ledger import Ledger
from ledger.events import Escalation
from orchestrator.core import facts
from orchestrator.core.state import State
from orchestrator.text import one_line

# A new lead makes up for one that died between two writes.
_RAISING = (facts.Blocked, facts.Lead)
_ENDING = (
    *(facts.Retry, facts.Answer, facts.Waived, facts.Amended),
    *(facts.Moved, facts.Restored, facts.Shown, facts.End),
)


def may_change(ledger: Ledger, fact: facts.Fact) -> bool:
    if ledger.generation.lacks("blocker"):
        return False
    return isinstance(fact, _RAISING) or (isinstance(fact, _ENDING) and bool(ledger.blocker()))


def follow(ledger: Ledger, state: State, *, is_ours: bool) -> None:
    """`is_ours` is about the present blocker. One that someone else has raised is left alone."""
    escalated = {task.id: task.escalation for task in state.tasks.values() if task.escalation}
    if blocker := ledger.blocker():
        if not is_ours or blocker.task in escalated:
            return
        ledger.unblock(blocker.task)
    task = next((name for name in escalated if ledger.status(name) != "completed"), None)
    if task:
        ledger.block(
            task,
            reason=one_line(escalated[task].needs, 1000) or "no reason was given",
            needs=f"your decision: `swarmlead answer`, `retry` or `skip` for {task}",
            escalation=cast(Escalation, escalated[task].escalation),
        )
    if blocker or task:
        ledger.update_progress("See `swarmlead status`")
