"""Running `setup`, the gates and `teardown` on the base, in a workspace that is thrown away."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from capacity.ak import Ak
from ledger.gates import execute
from ledger.process import TIMED_OUT
from orchestrator.evidence.vacuity import why_vacuous, without_colours
from orchestrator.plan.logins import Logins
from orchestrator.settings.model import Settings
from orchestrator.system import trees
from orchestrator.system.files import state_home, tail
from orchestrator.system.git import Git
from orchestrator.system.runner import Runner
from orchestrator.workspace.access import WorkspaceAccess
from orchestrator.workspace.checks import CheckWorkspace
from orchestrator.workspace.copies import real_names
from orchestrator.workspace.source import Source

Severity = Literal["ok", "note", "problem"]

_OUTPUT_READ = 3 * 2**20
# As a shell says it, and as make does.
_NOT_ON_PATH = re.compile(
    r"^\S*sh: (?:(?:line )?\d+: )?([^\s:/]+): (?:command )?not found$"
    r"|^make\S*: ([^\s:/]+): (?:Command not found|No such file or directory)\n.*Error 127$",
    re.M,
)
_CANNOT_EXECUTE = 126


class TrialRun(NamedTuple):
    code: int
    output: str
    seconds: float
    refusal: str | None


class TrialCheckout(NamedTuple):
    workspace: CheckWorkspace
    runner: Runner
    folder: Path
    logs: Path


class TrialResult(NamedTuple):
    """The result of one command. It is a `problem` only if no agent's work could fix it."""

    state: Severity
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
        report: Callable[[TrialResult], None],
    ) -> None:
        self._repo, self._settings = repo, settings
        self._announce, self._report = announce, report
        self._logins = Logins(settings, Ak())
        self._marker = f"SWARMLEAD_MARK_TRIAL_{os.urandom(8).hex().upper()}"
        # Above those of the lanes and gates, as the plan may be running.
        slot = settings.max_lanes + settings.gates_at_once
        self._env = self._logins.neutral_env() | {"SWARMLEAD_SLOT": str(slot)}

    def run(self, base: str, gates: Mapping[str, list[str]]) -> None:
        """`gates` has each command once, with the tasks that it closes."""
        self._env["SWARMLEAD_TASK"] = next((tasks[0] for tasks in gates.values()), "")
        with self._checkout(base) as place, ExitStack() as servers:
            try:
                if self._set_up(place, servers):
                    self._run_gates(place, gates)
            finally:
                if command := self._settings.teardown:
                    self._announce("teardown", command)
                    run = self._execute(command, place, self._env["SWARMLEAD_TASK"])
                    self._report(
                        self._judge_step(run, "so a run would leave things behind: correct it")
                    )

    def set_up_only(self, base: str) -> None:
        """Run only `setup` and `teardown`. As in a run, a failing `teardown` is ignored."""
        task = self._env["SWARMLEAD_TASK"] = next((task.id for task in self._settings.tasks), "")
        with self._checkout(base) as place, ExitStack() as servers:
            try:
                self._set_up(place, servers)
            finally:
                if command := self._settings.teardown:
                    self._execute(command, place, task)

    @contextmanager
    def _checkout(self, base: str) -> Iterator[TrialCheckout]:
        settings, logins = self._settings, self._logins
        state_home().mkdir(mode=0o700, parents=True, exist_ok=True)
        home = Path(tempfile.mkdtemp(prefix="trial-", dir=state_home())).resolve()
        try:
            source = Source(Git(self._repo), home / "submodules", base)
            workspace = CheckWorkspace(source, home / "checkout")
            workspace.hold(base)
            workspace.copy_in(real_names(self._repo, settings.copied))
            access = WorkspaceAccess(source, settings, logins.neutral_env(), logins.places(), home)
            runner = access.runner(workspace.path, logins.secrets())
            yield TrialCheckout(workspace, runner, workspace.path / settings.workdir, home)
        finally:
            trees.remove(home)

    def _set_up(self, place: TrialCheckout, servers: ExitStack) -> bool:
        """Run `setup`, and return whether it worked. It may leave a server running."""
        if not (command := self._settings.setup):
            return True
        self._announce("setup", command)
        began, log, timeout = (
            time.monotonic(),
            place.logs / "setup.log",
            self._settings.gate_timeout,
        )
        setup = place.runner.serving(
            command, cwd=place.folder, env=self._env, timeout=timeout, log=log, marker=self._marker
        )
        code, output = servers.enter_context(setup), _readable(log)
        run = TrialRun(
            code, output, time.monotonic() - began, place.runner.refusal(command, output)
        )
        consequence = (
            "so no task could start. It sees only committed files and those in `copy`: correct "
            "it, or add what it lacks"
        )
        self._report(self._judge_step(run, consequence))
        return code == 0

    def _run_gates(self, place: TrialCheckout, gates: Mapping[str, list[str]]) -> None:
        # As in a landing: what `setup` changed stays, and what a gate changed is undone.
        undo = place.workspace.remember()
        for command, tasks in gates.items():
            self._announce(f"gate of {_some(tasks)}", command)
            run = self._execute(command, place, tasks[0])
            state, meaning = self._judge_gate(command, tasks, run)
            self._report(TrialResult(state, meaning, run.seconds, run.output if run.code else ""))
            undo()

    def _execute(self, command: str, place: TrialCheckout, task: str) -> TrialRun:
        began, log = time.monotonic(), place.logs / f"{os.urandom(8).hex()}.log"
        env, timeout = self._env | {"SWARMLEAD_TASK": task}, self._settings.gate_timeout
        code = execute(
            command, log, cwd=place.folder, env=env, timeout=timeout, shell=place.runner.run
        )
        # The log starts with the command, and ends with its exit code.
        output = "\n".join(_readable(log).rstrip("\n").split("\n")[command.count("\n") + 1 : -1])
        return TrialRun(
            code, output, time.monotonic() - began, place.runner.refusal(command, output)
        )

    def _judge_step(self, run: TrialRun, consequence: str) -> TrialResult:
        if run.code == 0:
            return TrialResult("ok", "it works", run.seconds)
        meaning = self._overran(run) or run.refusal or f"it exits with {run.code}, {consequence}"
        return TrialResult("problem", meaning, run.seconds, run.output)

    def _judge_gate(self, command: str, tasks: list[str], run: TrialRun) -> tuple[Severity, str]:
        if overran := self._overran(run):
            return "problem", overran
        if run.code and run.refusal:
            return "problem", run.refusal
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

    def _overran(self, run: TrialRun) -> str | None:
        limit = self._settings.gate_timeout
        if run.code == TIMED_OUT and run.seconds >= limit:
            return f"it did not end in {limit:g} s: raise `gate_timeout`, or see what it waits for"
        return None


def _readable(log: Path) -> str:
    return without_colours(tail(log, _OUTPUT_READ))


def _some(tasks: list[str]) -> str:
    return ", ".join(tasks) if len(tasks) <= 3 else f"{tasks[0]} and {len(tasks) - 1} more"
