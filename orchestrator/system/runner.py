"""Running a repository's own commands: in the sandbox, within limits, and with secrets masked."""

import os
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import IO

from ledger import process
from orchestrator.system.masking import Mask
from orchestrator.system.output import BoundedLog
from orchestrator.system.processes import end_marked, spawn, with_sentinel
from orchestrator.system.sandbox.kinds import ConfinedCommand, Lifetime, Opening, Policy, Sandbox
from orchestrator.system.sandbox.refusals import explain_refusal

_DRAIN_SECONDS = 2


class Runner:
    def __init__(
        self,
        sandbox: Sandbox,
        policy_for: Callable[[str], Policy],
        secrets: Mapping[str, str],
        repository: Path,
    ) -> None:
        """`policy_for` is given each command. `repository` is the developer's."""
        self._sandbox, self._policy_for = sandbox, policy_for
        self._secrets, self._repository = secrets, repository

    def run(
        self,
        command: str,
        *,
        cwd: Path,
        env: Mapping[str, str] | None,
        timeout: float,
        output: Callable[[bytes], None],
    ) -> int | None:
        """The exit code, or None on a timeout. No process of the command survives the call."""
        argv, env = self._confined(command, env or {}, "end")
        mask, opening = Mask(self._secrets), Opening()

        def take(chunk: bytes) -> None:
            opening.feed(chunk)
            output(mask.feed(chunk))

        code = process.run(argv, cwd=cwd, env=env, timeout=timeout, output=take)
        output(mask.finish())
        opening.require_sandbox(code)
        return code

    @contextmanager
    def serving(
        self,
        command: str,
        *,
        cwd: Path,
        env: Mapping[str, str],
        timeout: float,
        log: Path,
        marker: str,
        guard: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> Iterator[int]:
        """Give the command's exit code. What it has started runs on until the block ends.

        Its processes carry the variable `marker`, and `guard` is held while it starts.
        """
        argv, env = self._confined(command, {**env, marker: "1"}, "stay")
        log.parent.mkdir(parents=True, exist_ok=True)
        with guard():
            child = spawn(with_sentinel(argv, env), cwd, env, stderr=subprocess.STDOUT)
        # In a thread, because what it starts may go on printing.
        output, opening = BoundedLog(log, self._secrets), Opening()
        drain = threading.Thread(target=_drain, args=[child.stdout, output, opening], daemon=True)
        drain.start()

        def end() -> None:
            end_marked(marker)
            child.wait()
            drain.join(_DRAIN_SECONDS)

        try:
            try:
                code = child.wait(timeout)
            except subprocess.TimeoutExpired:
                code = process.TIMED_OUT
            if code:
                # So that the log is whole when the caller reads it.
                end()
            opening.require_sandbox(code)
            yield code
        finally:
            end()

    def refusal(self, command: str, output: str) -> str | None:
        """What the sandbox refused to a command that failed, and how to allow it."""
        if not self._sandbox.confines:
            return None
        return explain_refusal(output, self._policy_for(command), self._repository)

    def _confined(self, command: str, env: Mapping[str, str], until: Lifetime) -> ConfinedCommand:
        return self._sandbox.wrap(self._policy_for(command), ["/bin/sh", "-c", command], env, until)


def _drain(pipe: IO[bytes], log: BoundedLog, opening: Opening) -> None:
    with pipe, closing(log):
        while chunk := os.read(pipe.fileno(), 1 << 16):
            opening.feed(chunk)
            log.write(chunk)
