"""Running `setup`, the gates and `teardown` on the base, in a clone that is thrown away."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from capacity.ak import Ak
from handoff.secrets import redact
from ledger.gates import execute
from ledger.process import TIMED_OUT
from orchestrator.lead.checkouts.worktrees import copy_into
from orchestrator.lead.landing.vacuity import why_vacuous, without_colours
from orchestrator.plan.logins import Logins
from orchestrator.settings.model import Settings
from orchestrator.system.files import tail
from orchestrator.system.git import Git
from orchestrator.system.processes import end_marked

State = Literal["ok", "note", "problem"]

_OUTPUT_READ = 3 * 2**20
# As a shell says it, and as make does.
_NOT_ON_PATH = re.compile(
    r"^\S*sh: (?:(?:line )?\d+: )?([^\s:/]+): (?:command )?not found$"
    r"|^make\S*: ([^\s:/]+): (?:Command not found|No such file or directory)\n.*Error 127$",
    re.M,
)
_CANNOT_EXECUTE = 126


class Run(NamedTuple):
    code: int
    output: str
    seconds: float


class Result(NamedTuple):
    """A problem is one that no agent's work would mend."""

    state: State
    meaning: str
    seconds: float
    # Empty where it would explain nothing.
    output: str = ""


class Trial:
    def __init__(
        self,
        repo: Path,
        settings: Settings,
        announce: Callable[[str, str], None],
        report: Callable[[Result], None],
    ) -> None:
        self._repo, self._settings = repo, settings
        self._announce, self._report = announce, report
        logins = Logins(settings, Ak())
        self._secrets = logins.secrets()
        self._marker = f"SWARMLEAD_MARK_TRIAL_{os.urandom(8).hex().upper()}"
        # Above those of the lanes and gates, as the plan may be running.
        slot = settings.max_lanes + settings.gates_at_once
        self._env = logins.neutral_env() | {"SWARMLEAD_SLOT": str(slot), self._marker: "1"}

    def run(self, base: str, gates: Mapping[str, list[str]]) -> None:
        """`gates` has each command once, with the tasks that it closes."""
        settings = self._settings
        self._env["SWARMLEAD_TASK"] = next((tasks[0] for tasks in gates.values()), "")
        with self._checkout(base) as tree:
            try:
                if not settings.setup or self._set_up(settings.setup, tree.folder):
                    self._run_gates(tree, gates)
            finally:
                if settings.teardown:
                    self._tear_down(settings.teardown, tree.folder)

    @contextmanager
    def _checkout(self, base: str) -> Iterator[Git]:
        """A clone, as in a worktree a command could change the developer's branches."""
        with tempfile.TemporaryDirectory(prefix="swarmlead-", ignore_cleanup_errors=True) as name:
            ours, folder = Git(self._repo), Path(name).resolve() / "checkout"
            cloning = replace(ours, settings=("clone.defaultRemoteName=origin",))
            cloning("clone", "--quiet", "--mirror", "--shared", ".", str(folder / ".git"))
            tree = Git(folder).below(folder.parent)
            tree("config", "core.bare", "false")
            tree("config", "--remove-section", "remote.origin")
            # The addresses of submodules may be relative to it.
            if origin := ours.ask("config", "remote.origin.url"):
                tree("config", "remote.origin.url", origin)
            tree("checkout", "--quiet", "--force", "--detach", base)
            copy_into(self._repo, self._settings.copied, folder)
            try:
                yield tree
            finally:
                end_marked(self._marker)

    def _set_up(self, command: str, tree: Path) -> bool:
        """Unlike a gate, it may leave a server running for the gates."""
        self._announce("setup", command)
        began, log = time.monotonic(), tree.with_name("setup.log")
        with log.open("wb") as output:
            setup = subprocess.Popen(
                ["/bin/sh", "-c", command],
                cwd=tree,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            code = setup.wait(self._settings.gate_timeout)
        except subprocess.TimeoutExpired:
            code = TIMED_OUT
        finally:
            if setup.poll() is None:
                end_marked(self._marker)
                setup.wait()
        run = Run(code, self._readable(log), time.monotonic() - began)
        consequence = (
            "so no task could start, and no gate is tried. It sees only committed files and "
            "those in `copy`: correct it, or add what it lacks"
        )
        self._report(self._judge_step(run, consequence))
        return code == 0

    def _run_gates(self, tree: Git, gates: Mapping[str, list[str]]) -> None:
        # As in a landing: what `setup` changed stays, and what a gate changed is undone.
        tree("add", "--update")
        for command, tasks in gates.items():
            self._announce(f"gate of {_some(tasks)}", command)
            run = self._execute(command, tree.folder, tasks[0])
            state, meaning = self._judge_gate(command, tasks, run)
            self._report(Result(state, meaning, run.seconds, run.output if run.code else ""))
            tree("checkout-index", "--all", "--force")

    def _tear_down(self, command: str, tree: Path) -> None:
        self._announce("teardown", command)
        run = self._execute(command, tree, self._env["SWARMLEAD_TASK"])
        self._report(self._judge_step(run, "so a run would leave things behind: correct it"))

    def _execute(self, command: str, tree: Path, task: str) -> Run:
        began, log = time.monotonic(), tree.with_name(f"{os.urandom(8).hex()}.log")
        env, timeout = self._env | {"SWARMLEAD_TASK": task}, self._settings.gate_timeout
        code = execute(command, log, cwd=tree, env=env, timeout=timeout)
        # The log starts with the command, and ends with its exit code.
        lines = self._readable(log).rstrip("\n").split("\n")[command.count("\n") + 1 : -1]
        return Run(code, "\n".join(lines), time.monotonic() - began)

    def _readable(self, log: Path) -> str:
        return redact(without_colours(tail(log, _OUTPUT_READ)), self._secrets)

    def _judge_step(self, run: Run, consequence: str) -> Result:
        if run.code == 0:
            return Result("ok", "it works", run.seconds)
        meaning = self._overran(run) or f"it exits with {run.code}, {consequence}"
        return Result("problem", meaning, run.seconds, run.output)

    def _judge_gate(self, command: str, tasks: list[str], run: Run) -> tuple[State, str]:
        if overran := self._overran(run):
            return "problem", overran
        empty, missing = why_vacuous(command, run.output), _NOT_ON_PATH.search(run.output)
        if missing and (run.code or empty):
            program = missing[1] or missing[2]
            return "problem", f"there is no program {program}: install it, here or in `setup`"
        if run.code == _CANNOT_EXECUTE:
            return (
                "problem",
                "it cannot be executed: commit it with `chmod +x`, or start it with sh",
            )
        if run.code and empty:
            return "note", f"it fails as {empty}. That is right only if a task adds what is missing"
        if run.code and len(tasks) > 1:
            return "note", (
                f"it fails with {run.code} already, so the first of these tasks to land must make "
                "all of it pass. If that is not its job, mend the base or give each its own gate"
            )
        if run.code:
            return "ok", (
                f"it fails with {run.code}, as it should before the work. If the output shows "
                "another cause, mend that first"
            )
        if empty:
            return "note", f"it passes, but {empty}. That counts as a failure until a task mends it"
        if strict := [name for name in tasks if self._settings.task(name).must_fail(command)]:
            return "note", (
                f"it passes already. With `must_fail_first`, {_some(strict)} can land only with a "
                "new test that makes it fail here"
            )
        return "note", (
            "it passes already, so it catches breakage but cannot show that the work was done. "
            "For that, add a gate that fails now"
        )

    def _overran(self, run: Run) -> str | None:
        limit = self._settings.gate_timeout
        if run.code == TIMED_OUT and run.seconds >= limit:
            return f"it did not end in {limit:g} s: raise `gate_timeout`, or see what it waits for"
        return None


def _some(tasks: list[str]) -> str:
    return ", ".join(tasks) if len(tasks) <= 3 else f"{tasks[0]} and {len(tasks) - 1} more"
