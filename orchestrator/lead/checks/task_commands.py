"""Runs the developer's commands for a task: `setup`, `teardown`, comparisons and reviews."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import NamedTuple

from ledger import ControlRun, GateRun
from ledger.gates import Shell, execute
from ledger.process import TIMED_OUT
from orchestrator.core.facts import Waivable
from orchestrator.evidence.vacuity import why_unmeasured, without_colours
from orchestrator.lead.checks import command_notes
from orchestrator.lead.environment import Environment
from orchestrator.settings.model import Comparison
from orchestrator.system.files import tail
from orchestrator.system.runner import Runner
from orchestrator.system.sandbox.kinds import Policy

_WHOLE_LOG = 3 * 2**20
_NUMBER = re.compile(r"([-+]?(?:[0-9]{1,30}(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?)%?")


class Rejection(Exception):
    """The work is at fault, so it goes back to a lane."""

    def __init__(
        self,
        reason: str,
        log: str | None = None,
        run: GateRun | ControlRun | None = None,
        *,
        waivable: Waivable | None = None,
        unsteady: str | None = None,
        tests: Sequence[str] = (),
    ) -> None:
        self.reason, self.log, self.run, self.tests = reason, log, run, tuple(tests)
        self.waivable, self.unsteady = waivable, unsteady or None


class Undecidable(Exception):
    """No agent could mend this, so the developer is asked at once."""


class CommandRun(NamedTuple):
    code: int
    log: str
    output: str


class TaskCommands:
    """Runs commands in the `workdir` of one workspace, `root`."""

    def __init__(
        self,
        environment: Environment,
        task: str,
        root: Path,
        env: Mapping[str, str],
        policy: Policy | None = None,
    ) -> None:
        plan, fence = environment.plan, environment.fence
        self._plan, self._layout, self._fence, self._task = plan, plan.layout, fence, task
        self._redact = environment.redact
        self.timeout, self.folder = plan.settings.gate_timeout, root / plan.settings.workdir
        self.env = {**env, fence.marker: "1"}
        self.runner: Runner = environment.access.runner(root, environment.secrets, policy)

    def run(
        self, label: str, command: str, cwd: Path | None = None, shell: Shell | None = None
    ) -> CommandRun:
        log = self._new_log(label)
        self._fence.check()
        path, cwd, shell = self._layout.folder / log, cwd or self.folder, shell or self.runner.run
        with self.noted(label, command):
            code = execute(command, path, cwd=cwd, env=self.env, timeout=self.timeout, shell=shell)
        # If a takeover has ended the command, its exit code means nothing.
        self._fence.check()
        return CommandRun(code, log, self.output_of(log, command))

    def noted(self, step: str, command: str) -> AbstractContextManager[None]:
        """Let the views show this command while the block runs."""
        shown = self._redact(command)
        return command_notes.noted(self._layout, self._fence.epoch, self._task, step, shown)

    def output_of(self, log: str, command: str) -> str:
        text = tail(self._layout.folder / log, _WHOLE_LOG)
        return text.removeprefix(f"$ {command}\n").rstrip("\n").rpartition("\n")[0]

    def outcome(self, command: str, code: int, log: str) -> str:
        """Return how a command failed."""
        limit = f" (gate_timeout, {self.timeout:g} s, gives this)" if code == TIMED_OUT else ""
        refusal = self.refusal(command, log)
        return f"exited with {code}{limit}" + (f" ({refusal})" if refusal else "")

    def refusal(self, command: str, log: str) -> str | None:
        return self.runner.refusal(command, tail(self._layout.folder / log, _WHOLE_LOG))

    def tear_down(self) -> None:
        if (command := self._plan.settings.teardown) and self.folder.is_dir():
            run = self.run("teardown", command)
            if run.code:
                outcome = self.outcome(command, run.code, run.log)
                self._plan.warn(f"teardown {outcome}; see {run.log}")

    def set_up(self, step: str, command: str, slot: int, servers: ExitStack) -> None:
        """Run `install` or `setup`. What it starts keeps running until `servers` is closed."""
        log = self._new_log(step)
        setup = self.runner.serving(
            command,
            cwd=self.folder,
            env=self.env,
            timeout=self.timeout,
            log=self._layout.folder / log,
            marker=f"{self._fence.marker}_SETUP{slot}",
            guard=self._fence.held,
        )
        with self.noted(step, command):
            code = servers.enter_context(setup)
        if code:
            raise SetupFailed(f"{step} {self.outcome(command, code, log)} on the merged tree", log)

    def _new_log(self, label: str) -> str:
        return f"gates/{self._task}/{label}-{os.urandom(4).hex()}.log"


class SetupFailed(Rejection):
    pass


class Measurement(NamedTuple):
    # This is None if there is a problem.
    value: float | None
    problem: str = ""
    log: str | None = None


def measure(commands: TaskCommands, comparison: Comparison) -> Measurement:
    run = commands.run("compare", comparison.command)
    if run.code:
        outcome = commands.outcome(comparison.command, run.code, run.log)
        return Measurement(None, f"`{comparison.command}` {outcome}", run.log)
    if problem := why_unmeasured(comparison.command, run.output):
        return Measurement(None, f"`{comparison.command}` measured nothing: {problem}", run.log)
    words = without_colours(run.output).strip().rpartition("\n")[2].split()
    numbers = [found[1] for word in words if (found := _NUMBER.fullmatch(word))]
    if len(numbers) != 1:
        problem = f"the last line of `{comparison.command}` has {len(numbers)} numbers, not one"
        return Measurement(None, problem, run.log)
    return Measurement(float(numbers[0]), log=run.log)
