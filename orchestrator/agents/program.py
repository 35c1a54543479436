"""Runs an agent's program for a short check, such as of its version, login or sandbox."""

import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

_ALLOW_NAMESPACES = "Allow unprivileged user namespaces (on Ubuntu, by an AppArmor profile)"


class Program(NamedTuple):
    command: Sequence[str]
    env: Mapping[str, str]
    timeout: float = 20
    # The model that `swarm.toml` names, which for some agents decides the provider.
    model: str | None = None

    def run(self, *arguments: str, cwd: str = ".") -> subprocess.CompletedProcess[str]:
        """No process that the program starts outlives the call, also after a timeout."""
        # Keepers load this module, and run no such check.
        from ledger.process import run

        argv, output = [*self.command, *arguments], bytearray()
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            pipes: dict[str, Any] = {"output": output.extend, "stderr": errors.fileno()}
            code = run(argv, cwd=Path(cwd), env=self.env, timeout=self.timeout, **pipes)
            if code is None:
                raise subprocess.TimeoutExpired(argv, self.timeout)
            errors.seek(0)
            said = output.decode(errors="replace"), errors.read()
        return subprocess.CompletedProcess(argv, code, *said)

    def shell_line(self, folder_variable: str, *arguments: str) -> str:
        """Return a line that the developer can run in this account. It holds no secret."""
        name = folder_variable if folder_variable in self.env else "HOME"
        moved = name in self.env and self.env[name] != str(Path.home())
        prefix = f"{name}={shlex.quote(self.env[name])} " if moved else ""
        return prefix + shlex.join([*self.command, *arguments])


def try_sandbox(wrapper: Sequence[str], env: Mapping[str, str]) -> str | None:
    """Run an empty command inside `wrapper`. If that fails, return the cause and the remedy."""
    done = Program(wrapper, env).run("/bin/sh", "-c", ":", cwd="/")
    if not done.returncode:
        return None
    said = done.stderr.strip().rpartition("\n")[2].rstrip(".")
    remedy = "Run it outside any other sandbox" if sys.platform == "darwin" else _ALLOW_NAMESPACES
    return f"{said or f'it exited with {done.returncode}'}. {remedy}"
