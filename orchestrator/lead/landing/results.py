"""Picks out what a task has written in the plan's folder, and refuses what may not go there."""

from pathlib import PurePosixPath

from orchestrator.core import Task
from orchestrator.lead.checks.change import Change
from orchestrator.lead.checks.task_commands import Rejection
from orchestrator.model.surface import outside
from orchestrator.plan import security_review
from orchestrator.plan.live_plan import LivePlan
from orchestrator.plan.task_files import Results, is_result
from orchestrator.system import trees
from orchestrator.text import listed
from orchestrator.workspace.plan_copy import Entries, PlanCopy


def results_among(plan: LivePlan, copy: PlanCopy, task: Task, change: Change) -> Entries:
    """A file that the task has deleted stays in the real folder."""
    if not (written := copy.new_among(task.id, change.files)):
        return {}
    section = plan.ledger.task_sections().get(task.id)
    log = section.file if section and section.file != "README.md" else None
    results = {name: new for name, new in written.items() if is_result(name) or name == log}
    if odd := [name for name, new in results.items() if not new.mode.startswith("100")]:
        raise Rejection(f"the plan's folder takes only plain files, and {listed(odd)} is none")
    if checks := [name for name in results if _is_a_check(plan, copy, task.id, name)]:
        raise Rejection(f"it changed {listed(checks)}, which a gate uses; undo that")
    keep_out = [] if task.landing.by_hand else plan.settings.keep_out
    if closed := [n for n in results if keep_out and not outside([f"{copy.folder}/{n}"], keep_out)]:
        raise Rejection(f"it changed {listed(closed)}, which is in `keep_out`; undo that there")
    return results


def _is_a_check(plan: LivePlan, copy: PlanCopy, task: str, name: str) -> bool:
    """Return whether it is someone else's script or data, and a gate names it or its folder."""
    is_own = name in Results(plan.layout, task).taken() or not (plan.layout.folder / name).exists()
    if is_own or name.endswith(".md") or f"{copy.folder}/{name}" in plan.contract.surface(task):
        return False
    gates = (gate for each in plan.contract.live.tasks for _, gate in plan.contract.gates(each))
    parts = PurePosixPath(name.casefold()).parts[1:]
    return any(part in gate.casefold() for gate in gates if ".dwp" in gate for part in parts)


def refuse_open_findings(plan: LivePlan, copy: PlanCopy, results: Entries) -> None:
    """Refuse a Final Review after which the plan's own security review would have one."""
    name = security_review.NAME
    own = (
        [content for _, _, content, _ in copy.read({name: results[name]})]
        if name in results
        else []
    )
    text = (own[0] if own else trees.read_file(plan.layout.folder, name)) or b""
    if security_review.reports_critical(text.decode(errors="replace")):
        raise Rejection(
            f"{name} leaves a critical finding open. Mend what it has found, and then have it say "
            '"no unresolved critical finding"',
            waivable="review",
        )
