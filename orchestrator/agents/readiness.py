"""Checks, from local facts only, that a built-in agent is installed and able to work."""

import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence

from orchestrator.agents.kind import Login
from orchestrator.agents.program import Program
from orchestrator.agents.registry import kind_named

_WAY_OUT = "or, inside a container or a VM of its own, set `sandbox = false` in swarm.toml"


def check_login(
    kind: str, command: Sequence[str], env: Mapping[str, str], timeout: float = 20
) -> Login:
    """Ask the agent's program for its version and login. `env` is the account's environment."""
    program = Program(command or (kind,), env, timeout)
    name, install = shlex.join(program.command), kind_named(kind).install_command
    version = None
    try:
        answer = program.run("--version")
        found = re.search(r"\d+\.\d+\.\d+", answer.stdout)
        if answer.returncode or not found:
            return Login(False, problem=f"`{name} --version` gave no version", fix=install)
        version = found.group()
        return kind_named(kind).read_login(program)._replace(version=version)
    except OSError as error:
        return Login(False, problem=f"cannot run `{name}`: {error.strerror}", fix=install)
    except subprocess.TimeoutExpired as error:
        problem = f"`{shlex.join(error.cmd)}` did not answer in {timeout:g} s"
        return Login(True, version, problem=problem, fix="run it by hand to see what it waits for")


def why_no_sandbox(kind: str, command: Sequence[str], env: Mapping[str, str]) -> str | None:
    """Return why the agent's own sandbox cannot start and what to do about it, or None."""
    try:
        problem = kind_named(kind).sandbox_problem(Program(command or (kind,), env))
    except (OSError, subprocess.TimeoutExpired):
        # The login check reports a program that is missing or hangs.
        return None
    return problem and f"{kind_named(kind).title}'s sandbox cannot start: {problem}; {_WAY_OUT}"
