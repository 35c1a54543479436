"""Merging one task's work in the scratch tree, and running its gates on the result."""

import os
import subprocess
from functools import partial
from pathlib import Path

from ledger import GateRun, Refused
from ledger.process import TIMED_OUT
from orchestrator.core import facts
from orchestrator.lead.desk import Desk
from orchestrator.lead.outline import Outline
from orchestrator.lead.removal import GITLINK
from orchestrator.lead.worktrees import Worktrees
from orchestrator.system.git import Git, GitBusy, GitError
from orchestrator.system.processes import end_marked
from orchestrator.text import listed, one_line


class Rejection(Exception):
    """The work is at fault, so it goes back to a lane."""

    def __init__(self, reason: str, log: str | None = None) -> None:
        self.reason, self.log = reason, log


class Proof:
    def __init__(self, desk: Desk, worktrees: Worktrees, outline: Outline, task: str) -> None:
        self._worktrees, self._outline, self._task = worktrees, outline, task
        self._layout, self._ledger, self._fence = desk.layout, desk.ledger, desk.fence
        self._setup, self._timeout = desk.settings.setup, desk.settings.gate_timeout
        self._setup_marker = f"{desk.fence.marker}_SETUP"
        self._env = desk.for_task(desk.logins.neutral_env(), task, slot=0)
        self._env[desk.fence.marker] = "1"

    def run(self) -> facts.Intent:
        contract, needs = self._ledger.contract_id, self._ledger.needs(self._task)
        tree = self._merge()
        commit = tree("rev-parse", "HEAD")
        try:
            self._prepare(tree.folder)
            passes = self._run_gates(tree)
            controls = [self._control(n.subject, tree) for n in needs if n.kind == "control"]
        finally:
            if self._setup:
                end_marked(self._setup_marker)
        return facts.Intent(
            task=self._task,
            commit=commit,
            contract=contract,
            gates=tuple(passes),
            controls=tuple(controls),
        )

    def _merge(self) -> Git:
        task, branch, title = self._task, self._layout.branch, self._outline.title(self._task)
        work = self._collect(f"{title}\n\nTask: {task}\n")
        head = self._worktrees.head()
        git = self._worktrees.scratch(head)
        if work is None:
            return git
        try:
            merge = ("merge", "--no-ff", "--no-edit", "--no-log", "--no-autostash")
            git(*merge, "-m", f"Land {task}: {title}", work)
        except GitBusy:
            raise
        except GitError:
            if conflicts := git("diff", "--name-only", "-z", "--diff-filter=U"):
                raise Rejection(f"it conflicts with {branch} in {_listed(conflicts)}") from None
            raise
        marker = f"-S{'>' * 7} refs/heads/{branch}"
        if unresolved := git("diff", "--name-only", "-z", "--no-textconv", marker, head, "HEAD"):
            raise Rejection(f"conflict markers are left in {_listed(unresolved)}")
        if nested := _nested_repositories(git, head):
            raise Rejection(
                f"{listed(nested)} is a git repository of its own, so its files would not land; "
                "remove the `.git` in it, and `git rm --cached` the folder"
            )
        return git

    def _collect(self, message: str) -> str | None:
        task = self._task
        if not self._worktrees.tip(task) and not self._layout.worktree(task).exists():
            return None
        self._worktrees.ensure(task)
        try:
            return self._worktrees.collect(task, message)
        except GitError as error:
            if isinstance(error, GitBusy) or error.verb != "add":
                raise
            raise Rejection(
                f"its worktree cannot be committed: {one_line(str(error), 1000)}"
            ) from None

    def _prepare(self, tree: Path) -> None:
        """As in a lane, what `setup` starts keeps running until the work is over."""
        self._worktrees.copy_into(tree)
        if not self._setup:
            return
        log = f"gates/{self._task}/setup-{os.urandom(4).hex()}.log"
        (self._layout.folder / log).parent.mkdir(parents=True, exist_ok=True)
        with self._fence.held(), (self._layout.folder / log).open("wb") as output:
            setup = subprocess.Popen(
                ["/bin/sh", "-c", self._setup],
                cwd=tree,
                env={**self._env, self._setup_marker: "1"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            code = setup.wait(self._timeout)
        except subprocess.TimeoutExpired:
            end_marked(self._setup_marker)
            setup.wait()
            code = TIMED_OUT
        if code:
            raise Rejection(f"setup {self._outcome(code)} on the merged tree", log)

    def _run_gates(self, tree: Git) -> list[str]:
        gates, passes = self._outline.gates(self._task), list[str]()
        if self._setup and len(gates) > 1:
            tree("add", "--update")
        for criterion, check in gates:
            if passes:
                # A gate that fixes files must not make the next one pass on what will not land.
                tree("checkout-index", "--all", "--force")
            self._fence.check()
            try:
                run = self._ledger.run_gate(
                    self._task, criterion, cwd=tree.folder, env=self._env, timeout=self._timeout
                )
            except Refused:
                if self._outline.accepts_signoff(criterion):
                    continue
                raise
            if not run.passed:
                raise self._failure(run, check)
            passes.append(run.log)
        return passes

    def _failure(self, run: GateRun, check: str) -> Rejection:
        self._fence.write(partial(self._ledger.record_gate, run))
        reason = f"the gate `{check}` {self._outcome(run.exit_code)}"
        if unseen := self._worktrees.unseen_by_gates(self._task):
            reason += f"; it did not see what git ignores: {listed(unseen)}"
        return Rejection(reason, run.log)

    def _outcome(self, code: int) -> str:
        limit = f" (gate_timeout, {self._timeout:g} s, gives this)" if code == TIMED_OUT else ""
        return f"exited with {code}{limit}"

    def _control(self, criterion: str, tree: Git) -> tuple[str, str, str]:
        run = self._ledger.run_control(
            self._task,
            criterion,
            cwd=tree.folder,
            env=self._env,
            timeout=self._timeout,
            prepare=self._prepare,
        )
        if not run.passed:
            self._fence.write(lambda: self._ledger.record_control(run))
            reason = f"the check of {criterion} must fail before this task and pass after it"
            raise Rejection(f"{reason}, but its control was {run.verdict}", run.log)
        return criterion, run.verdict, run.log


def _nested_repositories(git: Git, head: str) -> list[str]:
    """New links to repositories that `.gitmodules` does not declare."""
    fields = git("diff-tree", "-r", "-z", "--diff-filter=AT", head, "HEAD").split("\0")
    changes = zip(fields[::2], fields[1::2], strict=False)
    links = [path for modes, path in changes if modes.split()[1] == GITLINK]
    query = ("config", "--file", ".gitmodules", "-z", "--get-regexp", r"\.path$")
    declared = (git.ask(*query) or "").split("\0") if links else []
    return [path for path in links if not any(e.endswith(f"\n{path}") for e in declared)]


def _listed(names: str) -> str:
    return listed(names.split("\0"))
