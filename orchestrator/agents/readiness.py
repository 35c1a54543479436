"""Checks, from local facts only, that a built-in agent is installed and able to work."""

import re
import shlex
import subprocess

from orchestrator.agents.kind import AgentKind, Login
from orchestrator.agents.program import Program

_WAY_OUT = "or, inside a container or a VM of its own, set `sandbox = false` in swarm.toml"


def check_login(kind: AgentKind, program: Program) -> Login:
    """Ask the agent's program for its version and login, in the account's environment."""
    name, install = shlex.join(program.command), kind.install_command
    version = None
    try:
        answer = program.run("--version")
        found = re.search(r"\d+\.\d+\.\d+", answer.stdout)
        if answer.returncode or not found:
            return Login(False, problem=f"`{name} --version` gave no version", fix=install)
        version = found.group()
        return kind.read_login(program)._replace(version=version)
    except OSError as error:
        return Login(False, problem=f"cannot run `{name}`: {error.strerror}", fix=install)
    except subprocess.TimeoutExpired as error:
        problem = f"`{shlex.join(error.cmd)}` did not answer in {program.timeout:g} s"
        return Login(True, version, problem=problem, fix="run it by hand to see what it waits for")


def why_no_sandbox(kind: AgentKind, program: Program) -> str | None:
    """Return why the agent's own sandbox cannot start and what to do about it, or None."""
    try:
        problem = kind.sandbox_problem(program)
    except (OSError, subprocess.TimeoutExpired):
        # The login check reports a program that is missing or hangs.
        return None
    return problem and f"{kind.title}'s sandbox cannot start: {problem}; {_WAY_OUT}"


def describe_login(login: Login, endpoint: str | None) -> str:
    """Say with what kind of credential an account's requests are sent, and where to."""
    usual = {"subscription": "logged in with a subscription", "key": "pays by API key"}
    how = (
        f"uses {login.credential}" if login.credential else usual.get(login.pays or "", "logged in")
    )
    return f"{how}, at {endpoint}" if endpoint else how
