"""The review of work that has passed its gates: by a command, or prepared for a reviewer lane."""

import os
import re
from pathlib import Path
from typing import Literal

from orchestrator.core import facts
from orchestrator.lead.checkouts.removal import leftovers
from orchestrator.lead.checkouts.workbench import Workbench
from orchestrator.lead.desk import Desk
from orchestrator.lead.landing.merging import Merge
from orchestrator.lead.landing.vacuity import without_colours
from orchestrator.system.git import Git, GitError
from orchestrator.text import listed

# A model exits with 0 whatever it finds, and likes to dress its verdict in Markdown.
_VERDICT = re.compile(
    r"^(?:#+ )?[*_`]*REVIEW[*_`]*:[*_` ]*(clean|critical|error|incomplete)", re.M | re.I
)
_FINDINGS_CHARS = 4000


def review_by_command(
    desk: Desk, bench: Workbench, task: str, command: str, merge: Merge
) -> facts.Reviewed:
    diff = desk.layout.folder / "gates" / task / "review.diff"
    with desk.fence.held():
        diff.parent.mkdir(parents=True, exist_ok=True)
    write_diff(merge.tree, merge.base, merge.commit, diff)
    env = {name: os.environ[name] for name in desk.settings.review.env if name in os.environ}
    env |= {"SWARMLEAD_BASE": merge.base, "SWARMLEAD_DIFF": str(diff)}
    run = bench.run("review", command, merge.tree.folder, env)
    output = without_colours(run.output).strip()
    said = {found[1].lower(): found.start() for found in reversed([*_VERDICT.finditer(output)])}
    state: Literal["clean", "critical", "error"]
    if altered := alteration(merge.tree, merge.commit):
        state, findings = "error", altered
    elif "critical" in said or (run.code == 1 and not said):
        start = min(said.get("critical", len(output)), max(len(output) - _FINDINGS_CHARS, 0))
        state, findings = "critical", output[start : start + _FINDINGS_CHARS]
    elif run.code or said.keys() - {"clean"}:
        state, findings = "error", f"`{command}` {bench.outcome(run.code)}: {output[-500:]}"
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
    git("diff", *plain, f"--output={path}", base, commit)


def alteration(tree: Git, commit: str) -> str | None:
    """What a reviewer did to the checkout of `commit`, if anything."""
    try:
        if tree.commit_of("HEAD") != commit:
            return "the reviewer altered the tree: it left the commit that it was given"
        changed = leftovers(tree, ())[0]
    except GitError:
        return "the reviewer altered the tree: it is no checkout any more"
    return f"the reviewer altered the tree: {listed(changed)}" if changed else None
