"""Finds the whole change that a Final Review judges, and checks the plan's final state."""

import hashlib
import json

from orchestrator.core.evidence import Names, WholeChange
from orchestrator.core.results import WHOLE
from orchestrator.lead.checks.earlier_gates import gate_of
from orchestrator.lead.checks.rerunning import Reruns
from orchestrator.lead.checks.task_commands import Rejection
from orchestrator.plan import diff_reviewer
from orchestrator.plan.live_plan import LivePlan
from orchestrator.plan.survey import tasks_in
from orchestrator.system.git import Git
from orchestrator.workspace import objects


def whole_change(plan: LivePlan, git: Git, commit: str, synced: str | None) -> WholeChange:
    """`synced` is the last commit of the base that the lead has merged in."""
    since, addon = _latest_base(plan, git, commit, synced), diff_reviewer.status(plan.layout.repo)
    changes = objects.changes(git, since, commit)
    # Delivery asks more of the addon's review, so one from before does not serve.
    inputs = json.dumps([changes, addon, addon and plan.settings.finish.delivers])
    tasks = plan.state().tasks.values() if plan.settings.plan else ()
    return WholeChange(
        since=since,
        digest=hashlib.sha256(inputs.encode()).hexdigest() if changes else None,
        addon=addon,
        lacks=Names.of([task.id for task in tasks if task.rule.finished_before]),
    )


def _latest_base(plan: LivePlan, git: Git, commit: str, synced: str | None) -> str:
    """The developer may have merged the base too, or have rebased the branch."""
    layout, since = plan.layout, synced or plan.layout.base
    places = (
        ("refs/heads", f"refs/remotes/{plan.settings.finish.remote}") if layout.base_name else ()
    )
    for place in places:
        shared = git.ask("merge-base", commit, f"{place}/{layout.base_name}")
        if shared and shared != since and git.contains(shared, since):
            has_our_work = plan.contract.live.tasks.keys() & tasks_in(git, since, shared)
            since = since if has_our_work else shared
    return since


def require_all_gates(reruns: Reruns) -> None:
    """Run each gate that has closed another task of a plan that DWP wrote."""
    job, commit, plan = reruns.job, reruns.commit, reruns.job.plan
    runs = (event for event in plan.ledger.iter_events() if event["type"] == "gate_run")
    # The contract may not allow a check that a person has signed off.
    ran = {(run["task"], run["criterion"]) for run in runs if run["trust"] == "observed"}
    tasks = (task for task in plan.contract.live.tasks if task not in plan.records.skipped)
    gates = {gate: t for t in tasks for name, gate in plan.contract.gates(t) if (t, name) in ran}
    own = {gate for _, gate in plan.contract.gates(job.slot.task)}
    for gate, task in (each for each in gates.items() if each[0] not in own):
        if job.at(commit).run("earlier", command := gate_of(task, gate), by_test=False).failure:
            again = job.again(commit).run("earlier", command, by_test=False)
            if again.failure:
                reason = f"a gate of {task} fails on the finished branch: `{gate}` {again.failure}"
                raise Rejection(reason, again.log)
            reruns.note_flaky(gate, [WHOLE])
