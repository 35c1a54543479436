"""Decides when to publish the finished work, as `[finish]` asks."""

from orchestrator.core import commands, facts
from orchestrator.core.memory import Step
from orchestrator.core.transitions import delay

_TRIES = 6


def advance(step: Step) -> None:
    state, memory = step.state, step.memory
    assert state.proven is not None
    if memory.head is None and not any(each.escalation for each in state.unpublished):
        restore = f"git branch {state.rules.branch} {state.proven.commit[:10]}"
        reason = f"{state.rules.branch} is gone; restore it with `{restore}`"
        step.record(facts.Unpublished(reason=reason, escalation="C5"))
    last, tries = next(reversed(state.unpublished), None), len(state.unpublished)
    if last is None or not (last.escalation or tries >= _TRIES):
        due = last.at + delay(state.rules.retry_delay, tries) if last else 0
        if not memory.publishing and step.is_due(due):
            memory.publishing = True
            step.do(commands.Publish(state.proven.commit))
        return
    needs = f"the work is not delivered: {last.reason}"
    if state.plan_escalation is None:
        step.record(facts.Blocked(escalation=last.escalation or "C5", needs=needs))
    if state.parked is None:
        step.record(facts.Parked(reason=needs))
    if memory.no_wait:
        memory.over = True
        step.do(commands.Release("parked"))
