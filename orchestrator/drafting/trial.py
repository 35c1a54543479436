"""Running `setup`, the checks and `teardown` on the base, in a workspace of their own."""

import os
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from capacity.ak import Ak
from ledger.gates import Shell, execute
from ledger.process import TIMED_OUT
from orchestrator.core.results import RunResult, best_of
from orchestrator.drafting.progress import progress_line
from orchestrator.evidence.obstacles import explained, missing_program
from orchestrator.evidence.recording import Recording
from orchestrator.evidence.vacuity import why_vacuous, without_colours
from orchestrator.plan.layout import check_tree
from orchestrator.plan.logins import Logins
from orchestrator.settings.model import Settings
from orchestrator.system import trees
from orchestrator.system.files import state_home, tail
from orchestrator.system.git import Git
from orchestrator.text import one_line, say, warn
from orchestrator.workspace.access import WorkspaceAccess
from orchestrator.workspace.checks import CheckWorkspace
from orchestrator.workspace.source import Source, real_names

Severity = Literal["ok", "note", "problem"]

_OUTPUT_READ = 3 * 2**20
_LATEST_BYTES = 2000
_CANNOT_EXECUTE = 126
_LINES_SHOWN = 8


class TrialRun(NamedTuple):
    code: int
    output: str
    seconds: float
    refusal: str | None


class TrialResult(NamedTuple):
    """The result of one command. It is a `problem` only if no agent's work could fix it."""

    state: Severity
    meaning: str
    seconds: float
    # Empty where it would explain nothing.
    output: str = ""


class Trial:
    """A checkout of `base` inside the folder `home`, in which commands run for `task`."""

    def __init__(
        self, repo: Path, settings: Settings, base: str, task: str, home: Path, start: str | None
    ) -> None:
        """If `base` holds agents' work, submodules are fetched as the commit `start` says."""
        self._settings, logins = settings, Logins(settings, Ak())
        # Above those of the lanes and gates, as the plan may be running.
        slot = settings.max_lanes + settings.gates_at_once
        self._env = logins.neutral_env() | {"SWARMLEAD_SLOT": str(slot), "SWARMLEAD_TASK": task}
        source = Source(Git(repo), home / "submodules", start or base)
        preparation = settings.preparation._replace(copied=real_names(repo, settings.copied))
        # If `home` becomes a plan's, its first lead finds this workspace warm.
        self.workspace = CheckWorkspace(source, check_tree(home, 1, 0), preparation)
        self.workspace.hold(base)
        self.workspace.copy_in(preparation.copied)
        self._base, self.steps = base, self.workspace.steps_for(base)
        self._logs = home / "trial"
        access = WorkspaceAccess(source, settings, logins.neutral_env(), logins.places(), home)
        self._runner = access.runner(self.workspace.path, logins.secrets())
        self._folder = self.workspace.path / settings.workdir
        # Ends what `setup` left running.
        self.servers = ExitStack()

    def set_up(self, step: str, command: str) -> TrialResult:
        note = self.workspace.dependencies.begin(step, self._base)
        began, log = time.monotonic(), self._logs / f"{step}.log"
        timeout = self._settings.gate_timeout
        marker = f"SWARMLEAD_MARK_TRIAL_{os.urandom(8).hex().upper()}"
        setup = self._runner.serving(
            command, cwd=self._folder, env=self._env, timeout=timeout, log=log, marker=marker
        )
        with progress_line(command, partial(tail, log, _LATEST_BYTES)):
            code = self.servers.enter_context(setup)
        output = _readable(log)
        if code == 0:
            note()
            self.workspace.note_changes()
        return self._judge_step(
            TrialRun(code, output, time.monotonic() - began, self._runner.refusal(command, output)),
            "so no task could start. It sees only committed files and those in `copy`: correct "
            "it, or add what it lacks",
        )

    def run_gate(self, command: str, tasks: list[str]) -> TrialResult:
        run = self._execute(command, self._env | {"SWARMLEAD_TASK": tasks[0]})
        state, meaning = self._judge_gate(command, tasks, run)
        return TrialResult(state, meaning, run.seconds, run.output if run.code else "")

    def run_suite(self, command: str) -> tuple[RunResult, TrialRun]:
        """Run the tests, and once more if they fail, as a landing does on its base."""
        undo, results = self.workspace.remember().restore, list[RunResult]()
        while not results or (len(results) == 1 and results[0].failure and not results[0].obstacle):
            if results:
                warn("the tests have failed, and run once more in case they are flaky")
            recording = Recording(self._runner.run, self.workspace.path)
            run = self._execute(command, self._env, recording)
            failure = f"exited with {run.code}" if run.code else None
            result = RunResult(command, failure, tests=recording.tests)
            result = explained(result, run.code, run.output, run.refusal if run.code else None)
            results.append(result._replace(rewritten=self.workspace.rewritten()[0]))
            undo()
        return best_of(results), run

    def tear_down(self, command: str) -> TrialResult:
        run = self._execute(command, self._env)
        return self._judge_step(run, "so a run would leave things behind: correct it")

    def _execute(self, command: str, env: dict[str, str], shell: Shell | None = None) -> TrialRun:
        began, log = time.monotonic(), self._logs / f"{os.urandom(8).hex()}.log"
        runner, timeout = self._runner, self._settings.gate_timeout
        shell = _with_progress(shell or runner.run)
        code = execute(command, log, cwd=self._folder, env=env, timeout=timeout, shell=shell)
        # The log starts with the command, and ends with its exit code.
        output = "\n".join(_readable(log).rstrip("\n").split("\n")[command.count("\n") + 1 : -1])
        return TrialRun(code, output, time.monotonic() - began, runner.refusal(command, output))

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
        empty, program = why_vacuous(command, run.output), missing_program(run.output)
        if program and (run.code or empty):
            return "problem", f"there is no program {program}: install it, here or in `install`"
        if run.code == _CANNOT_EXECUTE:
            remedy = "commit it with `chmod +x`, or start it with sh"
            return "problem", f"it cannot be executed: {remedy}"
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
                f"it passes already. With `must_fail_first`, {name_tasks(strict)} can land only "
                "with a new test that makes it fail here"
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


@contextmanager
def open_trial(
    repo: Path,
    settings: Settings,
    base: str,
    task: str,
    home: Path | None = None,
    start: str | None = None,
) -> Iterator[Trial]:
    """Without the `home` of a plan to be, nothing of it is kept."""
    state_home().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = home or Path(tempfile.mkdtemp(prefix="trial-", dir=state_home())).resolve()
    try:
        with progress_line(f"checking out {base[:12]}"):
            trial = Trial(repo, settings, base, task, folder, start)
        with trial.servers:
            yield trial
    finally:
        trees.remove(folder / "trial" if home else folder)


def try_aloud(
    what: str, command: str, run: Callable[[str], TrialResult], shown: int = 200
) -> TrialResult:
    """Print up to `shown` characters of the command, run it, and print how it went."""
    say(f"  {what}: {one_line(command, shown)}")
    result = run(command)
    text = f"{result.state:<8}{result.meaning} ({result.seconds:.1f} s)"
    say(textwrap.fill(text, 80, initial_indent=" " * 4, subsequent_indent=" " * 12))
    for line in list(filter(str.strip, result.output.split("\n")))[-_LINES_SHOWN:]:
        say(f"{'':12}| {one_line(line)}")
    return result


def _with_progress(shell: Shell) -> Shell:
    """The log is written in blocks, so the latest output is taken on its way there."""

    def run(
        command: str,
        *,
        cwd: Path,
        env: Mapping[str, str] | None,
        timeout: float,
        output: Callable[[bytes], None],
    ) -> int | None:
        latest = b""

        def take(chunk: bytes) -> None:
            nonlocal latest
            latest = (latest + chunk)[-_LATEST_BYTES:]
            output(chunk)

        with progress_line(command, lambda: latest.decode(errors="replace")):
            return shell(command, cwd=cwd, env=env, timeout=timeout, output=take)

    return run


def _readable(log: Path) -> str:
    return without_colours(tail(log, _OUTPUT_READ))


def name_tasks(tasks: list[str]) -> str:
    return ", ".join(tasks) if len(tasks) <= 3 else f"{tasks[0]} and {len(tasks) - 1} more"
