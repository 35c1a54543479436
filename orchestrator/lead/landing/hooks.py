"""Runs the repository's commit hooks on a task's change, in the sandbox."""

import os
import re
import shlex
from collections.abc import Sequence

from orchestrator.core.results import RunResult
from orchestrator.evidence.obstacles import explained
from orchestrator.lead.checks.job import Job, Session
from orchestrator.lead.checks.task_commands import CommandRun, Rejection, SetupFailed, Undecidable
from orchestrator.system import trees
from orchestrator.workspace import objects

_MESSAGE, _STAGED = ".git/COMMIT_EDITMSG", ".git/staged-by-hook"
_OFFER = '; give one that it takes with `swarmlead notify lead "commit message: TEXT"`'


class CommitHooks:
    def __init__(self, job: Job, base: str) -> None:
        pool = job.slot.pool
        self._job, self._base, self._layout = job, base, pool.plan.layout
        self._rules, self._workspaces = pool.commit_rules, pool.workspaces

    def run(self, tree: str, messages: Sequence[str]) -> tuple[str, str]:
        """Return the tree and the first acceptable message, both as the hooks leave them."""
        commit = self._with_own_hooks(tree)
        with self._job:
            session = self._job.at(commit)
            if self._pre_commit(session, commit).code:
                session = self._job.again(commit)
                if (refusal := self._pre_commit(session, commit)).code:
                    raise self._refused(session, refusal)
            # A formatter may have staged its own corrections, as it would for the developer.
            staged = os.fsdecode(trees.read_file(session.workspace.path, _STAGED) or b"")
            fixes = session.workspace.changes(set(staged.split("\0")) - {""})
            tree = self._workspaces.with_entries(tree, ((each.path, each.new) for each in fixes))
            return tree, self._message(session, messages)

    def _with_own_hooks(self, tree: str) -> str:
        """Return a commit of `tree` in which the hooks are those that the plan started with."""
        git = self._workspaces.git
        changes = objects.changes(git, self._layout.base, tree)
        undone = [each for each in changes if self._rules.is_of_hooks(each.path)]
        tree = self._workspaces.edited(tree, undone)
        return git("commit-tree", "-p", self._base, "-m", "A tree for the hooks", tree)

    def _pre_commit(self, session: Session, commit: str) -> CommandRun:
        self._rules.install(session.workspace.path)
        branch = shlex.quote(f"refs/heads/{self._layout.branch}")
        steps = [
            f"git update-ref {branch} {self._base} && git symbolic-ref HEAD {branch}",
            self._rules.command("pre-commit"),
            f"git diff-index --cached --name-only -z {commit} > {_STAGED}",
        ]
        return self._run(session, "pre-commit", steps)

    def _refused(self, session: Session, refusal: CommandRun) -> Exception:
        outcome = session.commands.outcome("git hook run", refusal.code, refusal.log)
        _, difference = session.workspace.rewritten()
        try:
            without = self._with_own_hooks(self._workspaces.tree_of(self._base))
            before = self._pre_commit(self._job.at(without, alone=True), without)
        except SetupFailed:
            before = None
        if before and before.code and _gist(before) == _gist(refusal) != "":
            return Undecidable(
                f"the `pre-commit` hook {outcome}, as it does with no change ({refusal.log})"
            )
        changes = f", and made these changes:\n{difference}" if difference else ""
        return Rejection(f"the repository's `pre-commit` hook {outcome}{changes}", refusal.log)

    def _message(self, session: Session, messages: Sequence[str]) -> str:
        root, command = session.workspace.path, self._rules.command
        steps = [
            command("prepare-commit-msg", _MESSAGE, "message"),
            command("commit-msg", _MESSAGE),
        ]
        if trees.behind_link(root, _MESSAGE):
            raise Rejection("a hook or `setup` has replaced `.git` with a link")
        for text in messages:
            trees.write_file(root / _MESSAGE, text.encode(errors="replace"))
            if not (run := self._run(session, "commit-msg", steps)).code:
                return (trees.read_file(root, _MESSAGE) or b"").decode(errors="replace") or text
        subject = messages[-1].partition("\n")[0]
        reason = f"the repository's `commit-msg` hook refuses the message {subject!r}{_OFFER}"
        raise Rejection(reason, run.log)

    def _run(self, session: Session, hook: str, steps: list[str]) -> CommandRun:
        self._job.check()
        run = session.commands.run(hook, " && ".join(steps), session.workspace.path)
        self._job.check()
        refusal = session.commands.refusal(hook, run.log) if run.code else None
        if cause := explained(RunResult(hook), run.code, run.output, refusal).obstacle:
            raise Undecidable(f"the `{hook}` hook cannot run, as {cause} ({run.log})")
        return run


def _gist(run: CommandRun) -> str:
    """Return the output without its times and counts."""
    return re.sub(r"\d+", "", run.output).strip()
