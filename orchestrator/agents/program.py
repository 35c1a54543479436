"""Runs an agent's program for a short check, such as of its version, login or sandbox."""

import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

_ALLOW_NAMESPACES = "Allow unprivileged user namespaces (on Ubuntu, by an AppArmor profile)"


class Program(NamedTuple):
    command: Sequence[str]
    env: Mapping[str, str]
    timeout: float = 20

    def run(self, *arguments: str, cwd: str | None = None) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self.command, *arguments],
            env=self.env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=self.timeout,
        )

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
