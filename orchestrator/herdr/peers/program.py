"""Runs the installed herdr-peers, within limits of time and output."""

import os
import re
import shutil
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from handoff.secrets import redact
from ledger import process
from orchestrator.model import wire

OLDEST_HERDR = (0, 9, 1)

_NAME = "herdr-peers"
_MAX_OUTPUT = 256 * 1024
_REFUSED = 4


class PeersError(Exception):
    """herdr-peers refused, failed or gave no usable answer. The record may still have changed."""


class PeersRefusal(PeersError):
    """Its rules forbid the request, so another try would change nothing."""


class Version(NamedTuple):
    release: str
    # This is the highest that it speaks.
    protocol: int


class PeersProgram:
    def __init__(self, env: wire.Env, cwd: Path = Path(), timeout: float = 30) -> None:
        self._cwd, self._timeout = cwd, timeout
        # With the hint, Herdr would take the child for an agent.
        kept = {name: value for name, value in env.items() if name != "HERDR_AGENT"}
        self._env = wire.for_any_pane(kept)

    @property
    def path(self) -> str | None:
        found = shutil.which(_NAME, path=self._env.get("PATH", os.defpath))
        return found and os.path.abspath(found)

    def version(self) -> Version:
        _, output = self.run("--version")
        if not (found := re.search(r"(\d[\w.+-]{0,31}) \(protocol (\d{1,9})\)", output)):
            raise PeersError(f"`{_NAME} --version` names no protocol")
        return Version(found[1], int(found[2]))

    def run(
        self, verb: str, *arguments: str, codes: Container[int] = (0,), extra_time: float = 0
    ) -> tuple[int, str]:
        """Return the exit code, which is one of `codes`, and all that it printed."""
        if (program := self.path) is None:
            raise PeersError(f"{_NAME} is not on PATH")
        argv, output = [program, *verb.split(), *arguments], bytearray()
        timeout = self._timeout + extra_time

        def keep(chunk: bytes) -> None:
            output.extend(chunk)
            if len(output) > _MAX_OUTPUT:
                raise PeersError(f"{_NAME} printed more than {_MAX_OUTPUT} bytes")

        try:
            code = process.run(argv, cwd=self._cwd, env=self._env, timeout=timeout, output=keep)
        except (OSError, ValueError) as error:
            raise PeersError(f"{_NAME} cannot be started: {error}") from error
        if code is None:
            raise PeersError(f"`{_NAME} {verb}` did not finish within {timeout:g} s")
        text = output.decode(errors="replace")
        if code not in codes:
            failure = PeersRefusal if code == _REFUSED else PeersError
            raise failure(f"`{_NAME} {verb}` exited with {code}: {self._complaint(text)}")
        return code, text

    def _complaint(self, output: str) -> str:
        lines = redact(output, self._env).strip().splitlines() or ["it gave no reason"]
        complaints = [line for line in lines if line.startswith(_NAME)] or lines
        return wire.sendable(complaints[-1].removeprefix(f"{_NAME}: ")[:400], {})
