"""Runs the review command, and gives a reviewer lane its diff."""

import os
from pathlib import Path

from orchestrator.core import facts, verdicts
from orchestrator.evidence.vacuity import without_colours
from orchestrator.lead.checks.check_slots import CheckSlot
from orchestrator.lead.checks.task_commands import TaskCommands
from orchestrator.system.git import Git
from orchestrator.workspace.checks import CheckWorkspace


def review_by_command(
    slot: CheckSlot, command: str, base: str, work: str, commit: str
) -> facts.Reviewed:
    pool, task = slot.pool, slot.task
    plan, environment = pool.plan, pool.environment
    diff = plan.layout.folder / "gates" / task / "review.diff"
    with pool.fence.held():
        diff.parent.mkdir(parents=True, exist_ok=True)
    write_diff(pool.workspaces.git, base, commit, diff)
    workspace, passed = slot.at(commit), plan.settings.review.env
    env = environment.for_task(environment.logins.neutral_env(), task, slot.number)
    env |= {name: os.environ[name] for name in passed if name in os.environ}
    env |= {"SWARMLEAD_BASE": base, "SWARMLEAD_DIFF": str(diff), slot.marker: "1"}
    # A reviewer is commonly a model, so it keeps the network.
    policy = environment.access.for_commands(workspace.path, env, passed)._replace(network=True)
    reviewer = TaskCommands(environment, task, workspace.path, env, policy)
    run = reviewer.run("review", command, workspace.path)
    state, findings = verdicts.read_review(run.code, without_colours(run.output).strip())
    if altered := alteration(workspace, commit):
        state, findings = "error", altered
    elif state == "error":
        findings = f"`{command}` {reviewer.outcome(command, run.code, run.log)}: {findings}"
    findings = environment.redact(findings)
    return facts.Reviewed(
        task=task, state=state, by=facts.BY_COMMAND, work=work, findings=findings, log=run.log
    )


def write_diff(git: Git, base: str, commit: str, path: Path) -> None:
    plain = ("--no-ext-diff", "--no-textconv", "--no-color")
    path.touch(0o600)
    git("diff", *plain, f"--output={path}", base, commit)


def alteration(workspace: CheckWorkspace, commit: str) -> str | None:
    """Return what a reviewer did to the checkout of `commit`, if anything."""
    how = workspace.alteration(commit)
    return how and f"the reviewer altered the tree: {how}"
