"""Running the developer's commands in a task's name: `setup`, `teardown` and what judges work."""

import os
import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from ledger import ControlRun, GateRun
from ledger.gates import execute
from ledger.process import TIMED_OUT
from orchestrator.lane.output import BoundedLog
from orchestrator.lead.checkouts.worktrees import copy_into
from orchestrator.lead.desk import Desk
from orchestrator.lead.succession.fence import Fence
from orchestrator.system.files import publish_json, read_json, tail
from orchestrator.system.processes import end_marked

_WHOLE_LOG = 3 * 2**20


class Rejection(Exception):
    """The work is at fault, so it goes back to a lane."""

    def __init__(
        self, reason: str, log: str | None = None, run: GateRun | ControlRun | None = None
    ) -> None:
        self.reason, self.log, self.run = reason, log, run


class Run(NamedTuple):
    code: int
    log: str
    output: str


class Workbench:
    def __init__(self, desk: Desk, task: str, fence: Fence | None = None, *, slot: int = 0) -> None:
        self._desk, self._task, self._fence = desk, task, fence or desk.fence
        self._layout, self._settings = desk.layout, desk.settings
        self._setup_marker = f"{self._fence.marker}_SETUP{slot}"
        self._slot, self._owed = slot, desk.layout.owed_teardowns / f"{slot}.json"
        self._drain: threading.Thread | None = None
        self.timeout = desk.settings.gate_timeout
        self.env = desk.for_task(desk.logins.neutral_env(), task, slot)
        self.env[self._fence.marker] = "1"

    def run(self, label: str, command: str, tree: Path, env: Mapping[str, str] = {}) -> Run:
        log = self._new_log(label)
        self._fence.check()
        path = self._layout.folder / log
        code = execute(command, path, cwd=tree, env={**self.env, **env}, timeout=self.timeout)
        # One that a takeover has ended has given no answer.
        self._fence.check()
        return Run(code, log, self.output_of(log, command))

    def output_of(self, log: str, command: str) -> str:
        text = tail(self._layout.folder / log, _WHOLE_LOG)
        return text.removeprefix(f"$ {command}\n").rstrip("\n").rpartition("\n")[0]

    def outcome(self, code: int) -> str:
        limit = f" (gate_timeout, {self.timeout:g} s, gives this)" if code == TIMED_OUT else ""
        return f"exited with {code}{limit}"

    @contextmanager
    def prepared(self, tree: Path) -> Iterator[None]:
        """As in a lane, what `setup` starts keeps running until the work is over."""
        copy_into(self._layout.repo, self._settings.copied, tree)
        if self._settings.teardown:
            _finish_teardown(self._desk, self._fence, self._owed)
            owed = {"task": self._task, "tree": str(tree), "slot": self._slot}
            self._fence.write(lambda: publish_json(self._owed, owed))
        try:
            if self._settings.setup:
                self._set_up(self._settings.setup, tree)
            yield
        finally:
            try:
                _finish_teardown(self._desk, self._fence, self._owed)
            finally:
                if self._drain:
                    end_marked(self._setup_marker)
                    self._drain.join(2)

    def tear_down(self, tree: Path, env: Mapping[str, str] = {}) -> None:
        if self._settings.teardown and tree.is_dir():
            run = self.run("teardown", self._settings.teardown, tree, env)
            if run.code:
                self._desk.warn(f"teardown {self.outcome(run.code)}; see {run.log}")

    def _set_up(self, command: str, tree: Path) -> None:
        log = self._new_log("setup")
        (self._layout.folder / log).parent.mkdir(parents=True, exist_ok=True)
        output = BoundedLog(self._layout.folder / log)
        with self._fence.held():
            setup = subprocess.Popen(
                ["/bin/sh", "-c", command],
                cwd=tree,
                env={**self.env, self._setup_marker: "1"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        # In a thread, because what it starts may go on printing.
        self._drain = threading.Thread(target=_drain, args=[setup.stdout, output], daemon=True)
        self._drain.start()
        try:
            code = setup.wait(self.timeout)
        except subprocess.TimeoutExpired:
            end_marked(self._setup_marker)
            setup.wait()
            code = TIMED_OUT
        if code:
            raise SetupFailed(f"setup {self.outcome(code)} on the merged tree", log)

    def _new_log(self, label: str) -> str:
        return f"gates/{self._task}/{label}-{os.urandom(4).hex()}.log"


class SetupFailed(Rejection):
    pass


def _drain(pipe: IO[bytes], log: BoundedLog) -> None:
    with pipe, closing(log):
        while chunk := os.read(pipe.fileno(), 1 << 16):
            log.write(chunk)


def finish_teardowns(desk: Desk, fence: Fence) -> None:
    """Undo each `setup` of a landing that was cut short, as by the death of its lead."""
    for path in desk.layout.owed_teardowns.glob("*.json"):
        _finish_teardown(desk, fence, path)


def _finish_teardown(desk: Desk, fence: Fence, path: Path) -> None:
    if owed := read_json(path):
        Workbench(desk, owed["task"], fence, slot=owed["slot"]).tear_down(Path(owed["tree"]))
        fence.write(lambda: path.unlink(missing_ok=True))
