"""The completion report. It may be published, so the developer's folders are left out."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from handoff.secrets import redact
from orchestrator.core import facts
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.plan.children import DONE_WITHOUT
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import Records
from orchestrator.plan.skipped import describe_skipped
from orchestrator.text import one_line

Quote = Callable[[str], str]


def report(records: Records, secrets: Mapping[str, str]) -> str:
    layout, state, history = records.layout, records.state(), records.history()
    contract = records.ledger.contract
    declared = {task["id"]: task for task in contract["tasks"]}

    def quote(text: str) -> str:
        # Before it is cut, which could leave half of a secret.
        text = redact(text, secrets)
        for place, name in ((layout.home, "<state>"), (layout.repo, "."), (Path.home(), "~")):
            text = re.sub(rf"(?<!\w){re.escape(str(place))}(?![\w-])", name, text)
        return _code(text)

    def about(task: Task) -> str:
        gates = dict.fromkeys(each["check"] for each in declared[task.id].get("gate_intent", ()))
        outcome = "skipped" if task.skipped else "done" if task.phase == "done" else "**not done**"
        notes = [outcome, f"attempts: {task.attempts}"]
        notes += [f"review: {task.review.state}"] if task.review else []
        listing = "".join(f"\n  - {quote(gate)}" for gate in gates)
        return f"{task.id} {quote(declared[task.id]['title'])}: {'; '.join(notes)}{listing}"

    done = sum(task.phase == "done" for task in state.tasks.values())
    proven = f", as of {state.proven.commit[:12]}" if state.proven else ""
    sections = {
        "Tasks and their gates": map(about, state.tasks.values()),
        "Children": (
            f"{task.id}: {quote(task.pin.version)}, commit {task.pin.commit[:12]}"
            for task in state.tasks.values()
            if task.pin
        ),
        "Not verified": _doubts(layout, state, quote),
        "Numbers": _numbers(history, quote),
        "Decisions": (
            f"{task.id}: {quote(text)}" for task in state.tasks.values() for text in task.decisions
        ),
        "Escalations and answers": _escalations(history, quote),
        "Handoffs and successions": _changes_of_hand(history, quote),
        "Cost": _cost(state),
    }
    parts = [
        f"# {quote(layout.name)}",
        quote(contract["outcome"]["statement"]),
        f"{done} of {len(state.tasks)} tasks are done on {quote(layout.branch)}{proven}.",
    ]
    for title, lines in sections.items():
        if bullets := "\n".join(f"- {line}" for line in lines):
            parts.append(f"## {title}\n\n{bullets}")
    return "\n\n".join(parts) + "\n"


def _code(text: str) -> str:
    """In a code span, text can be no link, image, HTML or mention."""
    line = one_line(text, 1000)
    ticks = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{ticks} {line} {ticks}" if "`" in line or not line else f"`{line}`"


def _doubts(layout: Layout, state: State, quote: Quote) -> Iterator[str]:
    tasks = state.tasks.values()
    yield from (f"{describe_skipped(layout, task)}." for task in tasks if task.skipped)
    if unseen := [task.id for task in tasks if task.review and task.review.state == "missing"]:
        yield f"REVIEW: missing for {', '.join(unseen)}."
    for task in tasks:
        gaps = (text for text in sorted(task.milestones) if text.startswith(DONE_WITHOUT))
        yield from (f"{task.id}: {text}." for text in gaps)
        for gate in task.baseline.passed if task.baseline else ():
            yield f"{task.id}: {quote(gate)} passed before the task too."
        for denial in task.denied:
            yield f"{task.id}: its agent was denied {quote(denial)}."


def _numbers(history: Sequence[facts.Fact], quote: Quote) -> Iterable[str]:
    last = {(fact.task, fact.name): fact for fact in history if isinstance(fact, facts.Measured)}
    return (
        f"{each.task}: {quote(each.name)} went from {each.before:.10g} to {each.after:.10g}."
        for each in last.values()
    )


def _escalations(history: Sequence[facts.Fact], quote: Quote) -> Iterator[str]:
    for fact in history:
        if isinstance(fact, facts.Blocked):
            yield f"{fact.task or 'The plan'}, {fact.escalation}: {quote(fact.needs)}"
        elif isinstance(fact, facts.Answer):
            whose = "relayed by an agent" if fact.relayed_by else "answered"
            yield f"{fact.task}, {whose}: {quote(fact.text)}"


def _changes_of_hand(history: Sequence[facts.Fact], quote: Quote) -> Iterator[str]:
    reasons: dict[str, object] = {}
    for fact in history:
        match fact:
            case facts.End(next="handoff"):
                reasons[fact.task] = fact.reason
            case facts.Accepted():
                yield f"{fact.task} was handed off ({reasons.get(fact.task)}): {quote(fact.path)}"
            case facts.Lead(how="handover" | "takeover"):
                details = [quote(text) for text in (fact.reason, fact.packet) if text]
                yield f"Epoch {fact.epoch} began by {fact.how}: {', '.join(details)}"


def _cost(state: State) -> Iterator[str]:
    yield f"Tokens: {'none reported' if state.tokens is None else f'{state.tokens:,}'}"
    money = "none reported" if state.cost_usd is None else f"{state.cost_usd:.2f} USD"
    yield f"Money, as far as the agents estimate it: {money}"
