"""Merging a task's work, running its gates on the result, and moving the plan's branch there."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from ledger import ControlRun, Need, Refused
from ledger.gates import execute
from ledger.text import command
from orchestrator.core import facts
from orchestrator.core.events import Noted
from orchestrator.errors import CommandError
from orchestrator.lead.desk import TROUBLE, Desk, Emit
from orchestrator.lead.outline import Outline
from orchestrator.lead.worktrees import Worktrees
from orchestrator.system.git import GitBusy, GitError
from orchestrator.system.waiting import in_thread
from orchestrator.text import one_line


class _Rejection(Exception):
    def __init__(self, reason: str, log: str | None = None) -> None:
        self.reason, self.log = reason, log


class Landing:
    def __init__(self, desk: Desk, worktrees: Worktrees, outline: Outline) -> None:
        self._desk, self._worktrees, self._outline = desk, worktrees, outline
        self._layout, self._ledger, self._fence = desk.layout, desk.ledger, desk.fence
        self._git = worktrees.git

    async def land(self, task: str, intent: facts.Intent | None, emit: Emit) -> facts.Fact:
        while True:
            if waiting := await in_thread(partial(self._before_moving, task, intent)):
                return waiting
            if intent and (outcome := await in_thread(partial(self._carry_out, intent))):
                return outcome
            try:
                intent = await in_thread(lambda: self._prove(task))
            except _Rejection as rejection:
                reason = self._desk.redact(rejection.reason)
                return facts.Rejected(task=task, reason=reason, log=rejection.log)
            await emit(Noted(intent))

    def before_launch(self, task: str) -> facts.Waiting | None:
        holds = self._ledger.holds(self._desk.abilities)
        needs = self._ledger.needs(task)
        waiting = _waiting_for(task, [*holds, *(n for n in needs if n.blocks == "start")])
        if waiting is None and any(need.kind == "control" for need in needs):
            waiting = self._lost_start(task)
        return waiting or self._other_delegate(task)

    def recheck(self, task: str, landing: bool, intent: facts.Intent | None) -> facts.Waiting:
        if not landing:
            waiting = self.before_launch(task)
        elif self._is_on_branch(intent):
            waiting = self._before_completing(task)
        else:
            waiting = self._before_moving(task, intent)
        return waiting or facts.Waiting(task=task)

    def start(self, task: str) -> None:
        """Controls later compare with the revision that the task's work began from."""
        if not self._ledger.started(task):
            head = self._worktrees.head()
            base = self._git("merge-base", head, self._worktrees.tip(task) or head)
            fingerprint = {"revision": base, "dirty": ""}
            self._fence.write(lambda: self._ledger.start(task, fingerprint=fingerprint))

    def _other_delegate(self, task: str) -> facts.Waiting | None:
        for name in self._desk.records.foreign_delegations(task):
            words = ("delegate", "cancel", "--task", task, "--json")
            cancel = command(self._layout.folder, *words, json.dumps({"delegation_id": name}))
            reason = f"another lead's delegate, {name}, may still work on it; once it has stopped"
            return facts.Waiting(task=task, reason=f"{reason}; run: {cancel}", for_developer=True)
        return None

    def _lost_start(self, task: str) -> facts.Waiting | None:
        """No agent can mend a start that a control cannot go back to."""
        if not self._ledger.started(task):
            return None
        start = self._fence.write(lambda: self._ledger.start(task)).get("fingerprint")
        if start and not start["dirty"] and self._git.commit_of(start["revision"]):
            return None
        restart = command(self._layout.folder, "start", "--task", task, "--restart")
        reason = (
            "its control needs a start from a clean commit, so make your checkout one that lacks "
            f"its change; run: {restart}"
        )
        return facts.Waiting(task=task, reason=reason, for_developer=True)

    def _is_on_branch(self, intent: facts.Intent | None) -> bool:
        return bool(intent and self._git.contains(self._worktrees.head(), intent.commit))

    def _before_moving(self, task: str, intent: facts.Intent | None) -> facts.Waiting | None:
        needs = (n for n in self._ledger.needs(task) if n.blocks == "start" or n.kind == "gate")
        waiting = _waiting_for(task, needs)
        if not waiting and (place := self._worktrees.checked_out_at()):
            reason = f"{self._layout.branch} is checked out in {place}; run: git switch --detach"
            waiting = facts.Waiting(task=task, reason=reason, for_developer=True)
        return None if waiting is None or self._is_on_branch(intent) else waiting

    def _before_completing(self, task: str) -> facts.Waiting | None:
        needs = self._ledger.needs(task, revision=self._layout.branch)
        return _waiting_for(task, (need for need in needs if need.kind != "control"))

    def _prove(self, task: str) -> facts.Intent:
        self.start(task)
        tree, commit = self._integrate(task)
        self._prepare(task, tree)
        env, timeout = self._env(task), self._desk.settings.gate_timeout
        contract, needs = self._ledger.contract_id, self._ledger.needs(task)
        passes = []
        for criterion, check in self._outline.gates(task):
            self._fence.check()
            try:
                run = self._ledger.run_gate(task, criterion, cwd=tree, env=env, timeout=timeout)
            except Refused:
                if self._outline.accepts_signoff(criterion):
                    continue
                raise
            if not run.passed:
                self._fence.write(partial(self._ledger.record_gate, run))
                raise _Rejection(f"the gate `{check}` exited with {run.exit_code}", run.log)
            passes.append(run.log)
        controls = [self._control(task, n.subject, tree) for n in needs if n.kind == "control"]
        return facts.Intent(
            task=task,
            commit=commit,
            contract=contract,
            gates=tuple(passes),
            controls=tuple(controls),
        )

    def _integrate(self, task: str) -> tuple[Path, str]:
        title = self._outline.title(task)
        work = None
        if self._worktrees.tip(task) or self._layout.worktree(task).exists():
            work = self._worktrees.collect(task, f"{title}\n\nTask: {task}\n")
        head = self._worktrees.head()
        git = self._worktrees.scratch(head)
        if work is None:
            return git.folder, head
        try:
            merge = ("merge", "--no-ff", "--no-edit", "--no-log", "--no-autostash")
            git(*merge, "-m", f"Land {task}: {title}", work)
        except GitError as error:
            if isinstance(error, GitBusy):
                raise
            if conflicts := git("diff", "--name-only", "-z", "--diff-filter=U"):
                reason = f"it conflicts with {self._layout.branch} in {_listed(conflicts)}"
                raise _Rejection(reason) from None
            raise
        marker = f"-S{'>' * 7} refs/heads/{self._layout.branch}"
        if unresolved := git("diff", "--name-only", "-z", "--no-textconv", marker, head, "HEAD"):
            raise _Rejection(f"conflict markers are left in {_listed(unresolved)}")
        return git.folder, git("rev-parse", "HEAD")

    def _prepare(self, task: str, tree: Path) -> None:
        self._fence.check()
        self._worktrees.copy_into(tree)
        settings = self._desk.settings
        if settings.setup:
            log = f"gates/{task}/setup-{os.urandom(4).hex()}.log"
            path, env = self._layout.folder / log, self._env(task)
            if code := execute(
                settings.setup, path, cwd=tree, env=env, timeout=settings.gate_timeout
            ):
                raise _Rejection(f"setup exited with {code} on the merged tree", log)

    def _control(self, task: str, criterion: str, tree: Path) -> tuple[str, str, str]:
        run = self._ledger.run_control(
            task,
            criterion,
            cwd=tree,
            env=self._env(task),
            timeout=self._desk.settings.gate_timeout,
            prepare=partial(self._prepare, task),
        )
        if not run.passed:
            self._fence.write(lambda: self._ledger.record_control(run))
            reason = f"the check of {criterion} must fail before this task and pass after it"
            raise _Rejection(f"{reason}, but its control was {run.verdict}", run.log)
        return criterion, run.verdict, run.log

    def _env(self, task: str) -> dict[str, str]:
        env = self._desk.for_task(self._desk.logins.neutral_env(), task, slot=0)
        return env | {self._fence.marker: "1"}

    def _carry_out(self, intent: facts.Intent) -> facts.Fact | None:
        """None if the branch or the contract has moved on, so that the gates must run again."""
        task, head = intent.task, self._worktrees.head()
        if not self._git.contains(head, intent.commit):
            amended = intent.contract != self._ledger.contract_id
            if amended or not self._git.contains(intent.commit, head):
                return None
            try:
                self._fence.move_refs(
                    f"update refs/heads/{self._layout.branch} {intent.commit} {head}"
                )
            except GitError:
                if self._worktrees.head() != head:
                    return None
                raise
        # In DWP a pass alone completes a task, so passes are recorded only now.
        try:
            for log in intent.gates:
                run = self._ledger.load_gate_run(log)
                self._fence.write(partial(self._ledger.record_gate, run))
            for control in intent.controls:
                self._fence.write(partial(self._ledger.record_control, ControlRun(task, *control)))
        except Refused:
            return None
        if waiting := self._before_completing(task):
            return waiting
        if obstacles := self._ledger.obstacles(task):
            if intent.contract != self._ledger.contract_id:
                return None
            raise CommandError(f"the ledger does not count it as complete: {obstacles[0]}")
        self._fence.write(lambda: self._ledger.complete(task))
        with suppress(*TROUBLE):
            self._worktrees.remove_if_landed(task)
        return facts.Landed(task=task, commit=intent.commit)


def _waiting_for(task: str, needs: Iterable[Need]) -> facts.Waiting | None:
    for need in needs:
        reason = f"{need.reason}; run: {need.command}"
        return facts.Waiting(task=task, reason=reason, for_developer=True)
    return None


def _listed(names: str) -> str:
    return one_line(", ".join(names.strip("\0").split("\0")), 1000)
