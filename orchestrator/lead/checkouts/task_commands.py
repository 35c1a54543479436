"""Running the developer's commands in a task's name: `setup`, `teardown` and what judges work."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from ledger import ControlRun, GateRun
from ledger.gates import execute
from ledger.process import TIMED_OUT
from orchestrator.lead.desk import Desk
from orchestrator.lead.succession.fence import Fence
from orchestrator.system.files import read_json, tail, write_json
from orchestrator.system.runner import Runner
from orchestrator.system.sandbox.policy import Policy
from orchestrator.workspace.checks import CheckWorkspace

_WHOLE_LOG = 3 * 2**20


class Rejection(Exception):
    """The work is at fault, so it goes back to a lane."""

    def __init__(
        self, reason: str, log: str | None = None, run: GateRun | ControlRun | None = None
    ) -> None:
        self.reason, self.log, self.run = reason, log, run


class CommandRun(NamedTuple):
    code: int
    log: str
    output: str


class TaskCommands:
    """It belongs to one workspace, `root`. Commands run in its `workdir`."""

    def __init__(
        self,
        desk: Desk,
        task: str,
        root: Path,
        *,
        slot: int = 0,
        fence: Fence | None = None,
        env: Mapping[str, str] | None = None,
        policy: Policy | None = None,
    ) -> None:
        self._desk, self._task, self._fence = desk, task, fence or desk.fence
        self._layout, self._settings, self._root = desk.layout, desk.settings, root
        self._slot, self._owed = slot, desk.layout.owed_teardowns / f"{slot}.json"
        self.timeout, self.folder = desk.settings.gate_timeout, root / desk.settings.workdir
        env = desk.for_task(desk.logins.neutral_env(), task, slot) if env is None else env
        self.env = {**env, self._fence.marker: "1"}
        self.runner: Runner = desk.access.runner(root, desk.secrets, policy)

    def run(self, label: str, command: str, cwd: Path | None = None) -> CommandRun:
        log = self._new_log(label)
        self._fence.check()
        path, cwd, shell = self._layout.folder / log, cwd or self.folder, self.runner.run
        code = execute(command, path, cwd=cwd, env=self.env, timeout=self.timeout, shell=shell)
        # One that a takeover has ended has given no answer.
        self._fence.check()
        return CommandRun(code, log, self.output_of(log, command))

    def output_of(self, log: str, command: str) -> str:
        text = tail(self._layout.folder / log, _WHOLE_LOG)
        return text.removeprefix(f"$ {command}\n").rstrip("\n").rpartition("\n")[0]

    def outcome(self, command: str, code: int, log: str) -> str:
        """How a command failed."""
        limit = f" (gate_timeout, {self.timeout:g} s, gives this)" if code == TIMED_OUT else ""
        refusal = self.runner.refusal(command, tail(self._layout.folder / log, _WHOLE_LOG))
        return f"exited with {code}{limit}" + (f" ({refusal})" if refusal else "")

    @contextmanager
    def prepared(self) -> Iterator[CheckWorkspace]:
        """As in a lane, what `setup` starts keeps running until the work is over."""
        workspaces = self._desk.workspaces
        workspace = workspaces.for_checks(self._root)
        workspace.copy_in(workspaces.copied)
        if not self.folder.is_dir():
            raise SetupFailed(f"the `workdir`, {self._settings.workdir}, is not in the tree")
        if self._settings.teardown:
            _finish_teardown(self._desk, self._fence, self._owed)
            owed = {"task": self._task, "tree": str(self._root), "slot": self._slot}
            self._fence.write(lambda: write_json(self._owed, owed))
        with ExitStack() as servers:
            try:
                if self._settings.setup:
                    self._set_up(self._settings.setup, servers)
                    workspace.note_setup()
                yield workspace
            finally:
                _finish_teardown(self._desk, self._fence, self._owed)

    def tear_down(self) -> None:
        if (command := self._settings.teardown) and self.folder.is_dir():
            run = self.run("teardown", command)
            if run.code:
                outcome = self.outcome(command, run.code, run.log)
                self._desk.warn(f"teardown {outcome}; see {run.log}")

    def _set_up(self, command: str, servers: ExitStack) -> None:
        log = self._new_log("setup")
        setup = self.runner.serving(
            command,
            cwd=self.folder,
            env=self.env,
            timeout=self.timeout,
            log=self._layout.folder / log,
            marker=f"{self._fence.marker}_SETUP{self._slot}",
            guard=self._fence.held,
        )
        if code := servers.enter_context(setup):
            raise SetupFailed(f"setup {self.outcome(command, code, log)} on the merged tree", log)

    def _new_log(self, label: str) -> str:
        return f"gates/{self._task}/{label}-{os.urandom(4).hex()}.log"


class SetupFailed(Rejection):
    pass


def finish_teardowns(desk: Desk, fence: Fence) -> None:
    """Undo each `setup` of a landing that was cut short, as by the death of its lead."""
    for path in desk.layout.owed_teardowns.glob("*.json"):
        _finish_teardown(desk, fence, path)


def _finish_teardown(desk: Desk, fence: Fence, path: Path) -> None:
    if owed := read_json(path):
        TaskCommands(
            desk, owed["task"], Path(owed["tree"]), slot=owed["slot"], fence=fence
        ).tear_down()
        fence.write(lambda: path.unlink(missing_ok=True))
