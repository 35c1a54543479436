"""Runs the review command, and gives any reviewer a checkout that the change cannot configure."""

import os
import posixpath
import shlex

from ledger.controls import programs
from orchestrator.agents.registry import configures_an_agent
from orchestrator.core import Task, facts, verdicts
from orchestrator.evidence.vacuity import without_colours
from orchestrator.lead.checks import review_brief
from orchestrator.lead.checks.check_slots import CheckSlot
from orchestrator.lead.checks.task_commands import TaskCommands
from orchestrator.plan import diff_reviewer
from orchestrator.settings.model import Settings
from orchestrator.system.files import write_file
from orchestrator.workspace import objects
from orchestrator.workspace.checks import CheckWorkspace
from orchestrator.workspace.workspaces import Workspaces


def review_by_command(
    slot: CheckSlot, command: str, task: Task, proposal: facts.Proposed
) -> facts.Reviewed:
    pool, intent = slot.pool, proposal.intent
    plan, environment = pool.plan, pool.environment
    diff = plan.layout.folder / "gates" / task.id / "review.diff"
    with pool.fence.held():
        diff.parent.mkdir(parents=True, exist_ok=True)
    review_brief.write_diff(pool.workspaces.git, proposal, diff)
    text = review_brief.compose(
        plan, pool.workspaces, task, intent, diff, plan.layout.folder, review_brief.BY_OUTPUT
    )
    pool.fence.write(write_file, brief := diff.with_suffix(".md"), environment.redact(text))
    workspace, passed = slot.at(intent.commit), plan.settings.review.env
    keep_settings_out(workspace, pool.workspaces, plan.settings, proposal)
    env = environment.for_task(environment.logins.neutral_env(), task.id, slot.number)
    env |= {name: os.environ[name] for name in passed if name in os.environ}
    env |= {"SWARMLEAD_BASE": proposal.base, "SWARMLEAD_DIFF": str(diff), slot.marker: "1"}
    env |= {"SWARMLEAD_BRIEF": str(brief)}
    # A reviewer is commonly a model, so it keeps the network.
    policy = environment.access.for_commands(workspace.path, env, passed)._replace(network=True)
    reviewer = TaskCommands(environment, task.id, workspace.path, env, policy)
    run = reviewer.run("review", command, workspace.path)
    state, findings = verdicts.read_review(run.code, said := without_colours(run.output).strip())
    if altered := alteration(workspace, intent.commit):
        state, findings = "error", altered
    elif state == "error":
        findings = f"`{command}` {reviewer.outcome(command, run.code, run.log)}: {findings}"
    elif state == "clean" and intent.whole:
        findings = said[-8000:]
    approves = state == "clean" and verdicts.approves_checks(said)
    is_silent = state == "clean" and not approves
    is_incomplete = is_silent and diff_reviewer.guards_delivery(intent.whole, plan.settings)
    if is_incomplete:
        findings = "for the AI Diff Reviewer, the review command must print `REVIEW: clean`"
    return facts.Reviewed(
        task=task.id,
        state="incomplete" if is_incomplete else state,
        by=facts.BY_COMMAND,
        work=proposal.work,
        findings=environment.redact(findings),
        approved=intent.evidence.changed_checks if approves and intent.evidence else (),
        is_silent=is_silent or None,
        log=run.log,
    )


def keep_settings_out(
    workspace: CheckWorkspace, workspaces: Workspaces, settings: Settings, proposal: facts.Proposed
) -> None:
    """Undo, in a checkout of the proposal, its changes to a reviewer's scripts and settings."""
    commands = [shlex.join(agent.argv) for agent in settings.agents.values()]
    commands.append(settings.review.command or "")
    scripts = {posixpath.normpath(name) for command in commands for name in programs(command)}
    commit = proposal.intent.commit
    changes = objects.changes(workspaces.git, proposal.base, commit)
    if undone := [c for c in changes if c.path in scripts or configures_an_agent(c.path)]:
        workspace.show(workspaces.edited(commit, undone))


def alteration(workspace: CheckWorkspace, commit: str) -> str | None:
    """Return what a reviewer did to the checkout of `commit`, if anything."""
    how = workspace.alteration(commit)
    return how and f"the reviewer altered the tree: {how}"
