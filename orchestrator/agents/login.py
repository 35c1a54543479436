"""Says whether a built-in agent is installed and logged in, from local facts only."""

import json
import re
import shlex
import subprocess
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from orchestrator.agents.fields import Json, table, text

Payment = Literal["subscription", "key"]

TESTED_VERSIONS = {"claude": "2.1.358", "codex": "0.177.3"}
_PACKAGES = {"claude": "@anthropic-ai/claude-code", "codex": "@openai/codex"}
_CLAUDE_SUBSCRIPTIONS = ("claude.ai", "oauth_token")


@dataclass(frozen=True)
class Login:
    """None means unknown. A login that the vendor has revoked still reads as logged in."""

    installed: bool
    version: str | None = None
    logged_in: bool | None = None
    pays: Payment | None = None
    problem: str | None = None
    fix: str | None = None


@dataclass(frozen=True)
class _Cli:
    command: tuple[str, ...]
    env: Mapping[str, str]
    timeout: float

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self.command, *arguments],
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=self.timeout,
        )

    def spelled(self, home_variable: str, *arguments: str) -> str:
        """The shell line that runs this CLI in this account. It holds no secret."""
        name = home_variable if home_variable in self.env else "HOME"
        moved = name in self.env and self.env[name] != str(Path.home())
        prefix = f"{name}={shlex.quote(self.env[name])} " if moved else ""
        return prefix + shlex.join([*self.command, *arguments])


def check_login(
    kind: str, command: Sequence[str], env: Mapping[str, str], timeout: float = 20
) -> Login:
    """Ask a built-in kind's CLI about itself. `env` is the whole environment of the account."""
    cli = _Cli(tuple(command) or (kind,), env, timeout)
    name = shlex.join(cli.command)
    install = f"npm install -g {_PACKAGES[kind]}"
    version = None
    try:
        answer = cli.run("--version")
        found = re.search(r"\d+\.\d+\.\d+", answer.stdout)
        if answer.returncode or not found:
            return Login(False, problem=f"`{name} --version` gave no version", fix=install)
        version = found.group()
        login = _claude_login(cli) if kind == "claude" else _codex_login(cli)
    except OSError as error:
        return Login(False, problem=f"cannot run `{name}`: {error.strerror}", fix=install)
    except subprocess.TimeoutExpired as error:
        problem = f"`{shlex.join(error.cmd)}` did not answer in {timeout:g} s"
        return Login(True, version, problem=problem, fix="run it by hand to see what it waits for")
    return replace(login, version=version)


def _claude_login(cli: _Cli) -> Login:
    try:
        status = table(json.loads(cli.run("auth", "status").stdout))
    except ValueError:
        status = {}
    if status.get("loggedIn") is False:
        return _logged_out(cli.spelled("CLAUDE_CONFIG_DIR", "auth", "login"))
    if not status.get("loggedIn"):
        return _unreadable(cli.spelled("CLAUDE_CONFIG_DIR", "auth", "status"))
    # In headless mode a key wins over a login. A gateway's bearer token is a key too.
    has_key = status.get("apiKeySource") or cli.env.get("ANTHROPIC_AUTH_TOKEN")
    subscribed = status.get("authMethod") in _CLAUDE_SUBSCRIPTIONS and not has_key
    return Login(True, logged_in=True, pays="subscription" if subscribed else "key")


def _codex_login(cli: _Cli) -> Login:
    if variable := text(_codex_provider(cli.env).get("env_key")):
        if cli.env.get(variable):
            return Login(True, logged_in=True, pays="key")
        problem = f"its model provider needs {variable}"
        fix = f"set {variable} in this account's `env`"
        return Login(True, logged_in=False, problem=problem, fix=fix)
    if cli.env.get("CODEX_API_KEY"):
        return Login(True, logged_in=True, pays="key")
    answer = cli.run("login", "status")
    # Never passed on: it shows part of the key.
    said = answer.stdout + answer.stderr
    if answer.returncode == 0:
        pays: Payment | None = (
            "subscription" if "using ChatGPT" in said else "key" if "API key" in said else None
        )
        return Login(True, logged_in=True, pays=pays)
    if "Not logged in" in said:
        return _logged_out(cli.spelled("CODEX_HOME", "login"))
    if (home := cli.env.get("CODEX_HOME")) and not Path(home).exists():
        return _logged_out(f"mkdir -p {shlex.quote(home)} && {cli.spelled('CODEX_HOME', 'login')}")
    return _unreadable(cli.spelled("CODEX_HOME", "login", "status"))


def _codex_provider(env: Mapping[str, str]) -> Json:
    home = Path(env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex"))
    try:
        config = tomllib.loads((home / "config.toml").read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}
    return table(table(config.get("model_providers")).get(text(config.get("model_provider"))))


def _logged_out(fix: str) -> Login:
    return Login(True, logged_in=False, problem="not logged in", fix=fix)


def _unreadable(status_command: str) -> Login:
    problem = "could not tell whether it is logged in"
    return Login(True, problem=problem, fix=f"see what this says: {status_command}")
