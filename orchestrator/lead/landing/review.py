"""The review of work that has passed its gates: by a command, or prepared for a reviewer lane."""

import os
import re
from pathlib import Path
from typing import Literal

from orchestrator.core import facts
from orchestrator.evidence.vacuity import without_colours
from orchestrator.lead.checkouts.check_slots import CheckSlot
from orchestrator.lead.checkouts.task_commands import TaskCommands
from orchestrator.lead.desk import Desk
from orchestrator.lead.landing.merging import Merge
from orchestrator.system.git import Git
from orchestrator.workspace.checks import CheckWorkspace

# A model exits with 0 whatever it finds, and likes to dress its verdict in Markdown.
_VERDICT = re.compile(
    r"^(?:#+ )?[*_`]*REVIEW[*_`]*:[*_` ]*(clean|critical|error|incomplete)", re.M | re.I
)
_FINDINGS_CHARS = 4000


def review_by_command(
    desk: Desk, scratch: CheckSlot, task: str, command: str, merge: Merge
) -> facts.Reviewed:
    diff = desk.layout.folder / "gates" / task / "review.diff"
    with desk.fence.held():
        diff.parent.mkdir(parents=True, exist_ok=True)
    write_diff(desk.workspaces.git, merge.base, merge.commit, diff)
    workspace, passed = scratch.at(merge.commit), desk.settings.review.env
    env = desk.for_task(desk.logins.neutral_env(), task, scratch.slot)
    env |= {name: os.environ[name] for name in passed if name in os.environ}
    env |= {"SWARMLEAD_BASE": merge.base, "SWARMLEAD_DIFF": str(diff)}
    # A reviewer is commonly a model, so it keeps the network.
    policy = desk.access.for_commands(workspace.path, env, passed)._replace(network=True)
    bench = TaskCommands(desk, task, workspace.path, slot=scratch.slot, env=env, policy=policy)
    run = bench.run("review", command, workspace.path)
    output = without_colours(run.output).strip()
    said = {found[1].lower(): found.start() for found in reversed([*_VERDICT.finditer(output)])}
    state: Literal["clean", "critical", "error"]
    if altered := alteration(workspace, merge.commit):
        state, findings = "error", altered
    elif "critical" in said or (run.code == 1 and not said):
        start = min(said.get("critical", len(output)), max(len(output) - _FINDINGS_CHARS, 0))
        state, findings = "critical", output[start : start + _FINDINGS_CHARS]
    elif run.code or said.keys() - {"clean"}:
        outcome = bench.outcome(command, run.code, run.log)
        state, findings = "error", f"`{command}` {outcome}: {output[-500:]}"
    else:
        state, findings = "clean", ""
    return facts.Reviewed(
        task=task,
        state=state,
        by=facts.BY_COMMAND,
        work=merge.work,
        findings=desk.redact(findings),
        log=run.log,
    )


def write_diff(git: Git, base: str, commit: str, path: Path) -> None:
    plain = ("--no-ext-diff", "--no-textconv", "--no-color")
    path.touch(0o600)
    git("diff", *plain, f"--output={path}", base, commit)


def alteration(workspace: CheckWorkspace, commit: str) -> str | None:
    """What a reviewer did to the checkout of `commit`, if anything."""
    how = workspace.alteration(commit)
    return how and f"the reviewer altered the tree: {how}"
