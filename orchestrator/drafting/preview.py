"""Writes the lines in which `check` shows a plan's tasks and what they need from the developer."""

from collections.abc import Iterator

from ledger import Ledger
from ledger.needs import WORKING_GRANTS
from orchestrator.core.rules import TaskRule
from orchestrator.drafting.graph import Row, graph_lines, lane_lines
from orchestrator.model.surface import is_records_only
from orchestrator.plan.contract import parallel_safe
from orchestrator.plan.other_writers import OtherWriters
from orchestrator.plan.records import abilities
from orchestrator.settings.model import FINAL_TASK, Settings
from orchestrator.system.git import Git


def settings_lines(settings: Settings) -> Iterator[str]:
    tasks = settings.planned_tasks()
    apart = parallel_safe(tasks)
    rows = [
        Row(_rule(settings, t.id, t.needs, t.touches, t.id in apart), t.title, t.touches)
        for t in tasks
    ]
    yield from graph_lines(rows)
    yield from lane_lines(rows, settings, may_delegate=True)


def contract_lines(ledger: Ledger, settings: Settings, skipped: set[str]) -> Iterator[str]:
    contract, rows = ledger.contract, []
    granted = "agent_delegation" in contract["permissions"]["granted"]
    may_delegate = granted and contract["schema"].endswith("/v7.json")
    for task in contract["tasks"]:
        name, touches = task["id"], task["touched_surface"]
        status = "skipped" if name in skipped else ledger.status(name)
        apart = may_delegate and task.get("parallel_safe", False)
        rule = _rule(settings, name, task["prerequisites"], touches, apart)
        rows.append(Row(rule, task["title"], touches, status, status in ("completed", "skipped")))
    # Our last task gets a lane only if a gate fails.
    working = [row for row in rows if settings.plan or row.rule.id != FINAL_TASK]
    yield from graph_lines(rows)
    yield from lane_lines(working, settings, may_delegate=may_delegate)


def _rule(
    settings: Settings, name: str, needs: list[str], touches: list[str], apart: bool
) -> TaskRule:
    declared, has_child = settings.task(name), any(c.task == name for c in settings.children)
    laneless = has_child and bool(settings.plan or is_records_only(touches))
    locks = frozenset(declared.locks)
    return TaskRule(name, tuple(needs), apart, declared.agent, locks, laneless=laneless)


def needs_lines(ledger: Ledger, settings: Settings, escalated: list[str]) -> Iterator[str]:
    contract, able = ledger.contract, abilities(ledger, settings)
    for limit in ledger.limits(able):
        if limit.meter:
            yield f"limit {limit.id}: {limit.limit:g} {limit.unit}, {limit.mode}"
    delegation = ("agent_delegation",) if contract["schema"].endswith("/v7.json") else ()
    others = OtherWriters(ledger.folder, ledger.events())
    found = [
        *others.holds(ledger.holds(able)),
        *ledger.needs(grants=(*WORKING_GRANTS, *delegation)),
    ]
    for task in contract["tasks"]:
        found += list(others.needs(task["id"], found, Git(ledger.repo)))
    # The lead runs controls itself.
    needs = [need for need in dict.fromkeys(found) if need.kind != "control"]
    yield "These will need you:" if needs or escalated else "Nothing will need you."
    for line in escalated:
        yield f"  {line}"
    for need in needs:
        if need.subject in delegation:
            when = "for tasks to run side by side"
        else:
            verb = "starts" if need.blocks == "start" else "is done"
            when = f"before {need.task or 'any task'} {verb}"
        yield f"  {when}: {need.reason}\n    {need.command}"
