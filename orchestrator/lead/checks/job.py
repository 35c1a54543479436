"""Runs the commands of one job of a landing, on whichever tree each of them needs."""

import os
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from ledger import GateRun
from ledger.errors import Refused
from ledger.gates import Shell
from orchestrator.core.results import RunResult
from orchestrator.evidence.obstacles import explained
from orchestrator.evidence.recording import Recording
from orchestrator.evidence.selection import Selection
from orchestrator.lead.checks.check_slots import CheckSlot
from orchestrator.lead.checks.task_commands import SetupFailed
from orchestrator.lead.fence import Fence
from orchestrator.system.processes import end_marked
from orchestrator.workspace.checks import CheckWorkspace
from orchestrator.workspace.saved_state import SavedState


class Stopped(Exception):
    """The result of this job is no longer wanted."""


class Job:
    """It can be stopped without touching any other. Leaving its block tears its last tree down."""

    def __init__(self, slot: CheckSlot, parent: "Job | None" = None, *, cold: bool = False) -> None:
        """A job that helps its `parent` in another slot is stopped with it.

        If it is `cold`, it uses nothing that an earlier job has installed or built.
        """
        self.is_cold: bool = parent.is_cold if parent else cold
        self._owes_cold = self.is_cold
        self.slot, self.plan, self._fence = slot, slot.pool.plan, slot.pool.fence
        self.marker: str = parent.marker if parent else new_marker(self._fence)
        self._stopped: threading.Event = parent._stopped if parent else threading.Event()
        self._held, self._shared = ExitStack(), dict[str, Session]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.leave()

    def stop(self, *, end_gates: bool) -> None:
        self._stopped.set()
        if end_gates:
            end_in_background(self.marker)

    def check(self) -> None:
        self._fence.check()
        if self._stopped.is_set():
            raise Stopped

    def at(self, commit: str, *, alone: bool = False) -> "Session":
        """Return `commit`, checked out and set up. What runs `alone` is set up anew."""
        if not alone and (session := self._shared.get(commit)):
            return session
        try:
            session = self._open(commit, alone)
        except SetupFailed:
            self._owes_cold = True
            session = self._open(commit, alone=True)
            self.slot.pool.stays_cold = bool(self.plan.settings.setup)
        self._shared = {} if alone else {commit: session}
        return session

    def again(self, commit: str) -> "Session":
        """Return `commit`, cold and alone, as a failure may be due to what the workspace kept."""
        self._owes_cold = True
        return self.at(commit, alone=True)

    def _open(self, commit: str, alone: bool) -> "Session":
        self.leave()
        self.check()
        self.slot.at(commit, cold=self._owes_cold)
        self._owes_cold = False
        self._held.enter_context(self.slot.pool.turns.taken(alone=alone, check=self.check))
        return Session(self, self._held.enter_context(self.slot.prepared()))

    def leave(self) -> None:
        self._shared = {}
        self._held.close()


class Session:
    """A tree that is set up. Each command finds its tracked files as `setup` has left them."""

    def __init__(self, job: Job, workspace: CheckWorkspace) -> None:
        self._job, self.workspace, self.commands = job, workspace, job.slot.commands
        self._saved: SavedState | None = None

    def reset(self) -> None:
        # A gate that fixes files must not make the next one pass on what will not land.
        if self._saved:
            self._saved.restore()
        else:
            self._saved = self._job.slot.remember()
        self._job.check()

    def run(
        self,
        label: str,
        command: str,
        *,
        by_test: bool = True,
        parts: int = 1,
        only: Selection | None = None,
    ) -> RunResult:
        """Run a command that is no criterion. Each of its `parts` may take `gate_timeout`."""
        self.reset()
        shell = self._shell(by_test, parts, only)
        code, log, output = self.commands.run(label, command, shell=shell)
        return self._result(command, code, log, output, shell)

    def gate(self, criterion: str, command: str) -> tuple[RunResult, GateRun] | None:
        """Run a gate for the ledger. Return None for one that only a person can sign off."""
        self.reset()
        plan, commands = self._job.plan, self.commands
        shell = self._shell(command == plan.settings.test)
        try:
            with commands.noted("gate", plan.contract.long_gates.get(command, command)):
                run = plan.ledger.run_gate(
                    self._job.slot.task,
                    criterion,
                    cwd=commands.folder,
                    env=commands.env,
                    timeout=commands.timeout,
                    shell=shell,
                )
        except Refused:
            if not plan.contract.accepts_signoff(criterion):
                raise
            return None
        output = commands.output_of(run.log, command)
        return self._result(command, run.exit_code, run.log, output, shell), run

    def _shell(self, by_test: bool, parts: int = 1, only: Selection | None = None) -> Shell:
        marker, long_gates = self._job.marker, self._job.plan.contract.long_gates

        def shell(
            command: str,
            *,
            cwd: Path,
            env: Mapping[str, str] | None,
            timeout: float,
            output: Callable[[bytes], None],
        ) -> int | None:
            env, timeout = {**(env or {}), marker: "1"}, timeout * parts
            command = long_gates.get(command, command)
            return self.commands.runner.run(
                command, cwd=cwd, env=env, timeout=timeout, output=output
            )

        return Recording(shell, self.workspace.path, only) if by_test else shell

    def _result(self, command: str, code: int, log: str, output: str, shell: Shell) -> RunResult:
        # A command that was ended has given no result.
        self._job.check()
        failure = self.commands.outcome(command, code, log) if code else None
        tests = shell.tests if isinstance(shell, Recording) else {}
        redact = self._job.slot.pool.environment.redact
        # A test's name may hold its parameters.
        if redact(names := "\n".join(tests)) != names:
            tests = {redact(test): outcome for test, outcome in tests.items()}
        run = RunResult(command, failure, log=log, tests=tests)
        run = explained(run, code, output, self.commands.refusal(command, log) if code else None)
        assert self._saved is not None
        rewritten, difference = self.workspace.rewritten(self._saved.modified())
        return run._replace(rewritten=rewritten, difference=difference)


def new_marker(fence: Fence) -> str:
    return f"{fence.marker}_{os.urandom(4).hex().upper()}"


def end_in_background(marker: str) -> None:
    threading.Thread(target=end_marked, args=[marker], daemon=True).start()
