"""Picks out what a task has written in the plan's folder, and refuses what may not go there."""

import posixpath

from ledger.controls import programs
from orchestrator.core import Task
from orchestrator.lead.checks.change import Change
from orchestrator.lead.checks.task_commands import Rejection
from orchestrator.plan import security_review
from orchestrator.plan.live_plan import LivePlan
from orchestrator.plan.task_files import is_result
from orchestrator.text import listed
from orchestrator.workspace.objects import ABSENT
from orchestrator.workspace.plan_copy import Entries, PlanCopy


def results_among(plan: LivePlan, copy: PlanCopy, task: Task, change: Change) -> Entries:
    """A file that the task has deleted stays in the real folder."""
    named = ((copy.name_in(each.path), each.new) for each in change.files)
    if not (written := {name: new for name, new in named if name and new.mode != ABSENT}):
        return {}
    section = plan.ledger.task_sections().get(task.id)
    log = section.file if section and section.file != "README.md" else None
    results = {name: new for name, new in written.items() if is_result(name) or name == log}
    if odd := [name for name, new in results.items() if not new.mode.startswith("100")]:
        raise Rejection(f"the plan's folder takes only plain files, and {listed(odd)} is none")
    if scripts := _scripts_of_gates(plan, copy) & results.keys():
        raise Rejection(f"it changed {listed(sorted(scripts))}, which a gate runs; undo that")
    review = results.get(security_review.NAME)
    is_judged = task.rule.reviews_all and "review" not in task.landing.waived
    if is_judged and review and security_review.reports_critical(change.text(review)):
        raise Rejection(
            f"{security_review.NAME} leaves a critical finding open. Mend what it has found, and "
            'then have it say "no unresolved critical finding"',
            waivable="review",
        )
    return results


def _scripts_of_gates(plan: LivePlan, copy: PlanCopy) -> set[str]:
    """Return those that the real folder has. A gate may also run one that its task is to write."""
    gates = (gate for task in plan.contract.live.tasks for _, gate in plan.contract.gates(task))
    paths = (posixpath.join(plan.settings.workdir, p) for gate in gates for p in programs(gate))
    names = filter(None, (copy.name_in(posixpath.normpath(path)) for path in paths))
    return {name for name in names if (plan.layout.folder / name).exists()}
