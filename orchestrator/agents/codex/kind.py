"""Codex as a kind of agent."""

import json
import os
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from orchestrator.agents.codex import display, login, permissions
from orchestrator.agents.driver import AgentCommand, AgentSetup, Driver
from orchestrator.agents.kind import AgentKind
from orchestrator.agents.program import Program, try_sandbox

_MARKER = ".codex/.gitignore"


class Codex(AgentKind):
    title = "Codex"
    install_command = "npm install -g @openai/codex"
    login_command = "codex login"
    tested_version = "0.177.3"
    credentials = login.CREDENTIALS
    hears_notices = has_own_sandbox = reports_limits = answers_in_json = True
    project_files = (".codex", "AGENTS.override.md")
    instruction_files, skills = ("AGENTS.override.md", "AGENTS.md"), ".codex/skills"
    loads_instructions = True
    meters = frozenset({"meter_tokens"})
    screen = display.SCREEN
    transcribe = staticmethod(display.transcribe)
    endpoint = staticmethod(login.endpoint)
    provider_env = staticmethod(login.provider_env)
    read_login = staticmethod(login.read_login)

    def driver(self, setup: AgentSetup) -> Driver:
        from orchestrator.agents.codex.driver import CodexDriver

        return CodexDriver(setup)

    def interactive_command(self, setup: AgentSetup) -> AgentCommand:
        # In a shared server the turn would outlive the pane, and run with another environment.
        argv = [*(setup.command or ("codex",)), "--no-daemon"]
        # Each workspace is a new repository to Codex, which would ask whether to trust it.
        has_nothing_to_trust = setup.is_confined and _hold_configuration_empty(setup.worktree)
        # An offer of an update or a cheaper model would hold the lane up as a dialog.
        offers = {"check_for_update_on_startup": False, "notice.hide_rate_limit_model_nudge": True}
        config = permissions.configuration(setup) | offers
        if has_nothing_to_trust:
            config["projects"] = {os.path.realpath(setup.worktree): {"trust_level": "trusted"}}
        if setup.env.get("CODEX_API_KEY"):
            # This interface ignores the key, and must not charge the stored login instead.
            config["cli_auth_credentials_store"] = "ephemeral"
        for key, value in config.items():
            argv += ["-c", f"{key}={_toml(value)}"]
        if setup.model:
            argv.append(f"--model={setup.model}")
        env = {name: value for name, value in setup.env.items() if name != "CODEX_API_KEY"}
        return AgentCommand(argv, env)

    def resume_arguments(self, conversation: str) -> list[str]:
        # The thread remembers a lane's permissions, and a folder that may be another task's now.
        return ["--cd=.", "-c", 'default_permissions=":workspace"', "resume", "--", conversation]

    def sandbox_problem(self, program: Program) -> str | None:
        # Another program that stands in for Codex has no sandbox to try.
        if "codex-cli " not in program.run("--version", cwd="/").stdout:
            return None
        # In a home of its own, the trial neither depends on the user's settings nor changes them.
        with tempfile.TemporaryDirectory() as home:
            env = {**program.env, "CODEX_HOME": home}
            return try_sandbox([*program.command, "sandbox", "--"], env)

    def pane_problem(self, variables: Collection[str]) -> str | None:
        if "CODEX_API_KEY" not in variables:
            return None
        return "in a pane Codex ignores CODEX_API_KEY; store it with `codex login`, or go headless"

    def is_placeholder(self, worktree: Path, name: str) -> bool:
        if name not in (_MARKER, ".codex/"):
            return False
        return [path.name for path in (worktree / ".codex").glob("*")] == [".gitignore"]


def _hold_configuration_empty(worktree: Path) -> bool:
    """Make an empty `.codex`, which the sandbox then locks. Return whether it is empty."""
    marker = worktree / _MARKER
    with suppress(OSError):
        marker.parent.mkdir()
        # Git must ignore the folder, or `git stash -u` would try to remove it.
        marker.write_text("*\n")
    return not marker.parent.is_symlink() and list(marker.parent.glob("*")) == [marker]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{','.join(f'{_toml(key)}={_toml(each)}' for key, each in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


KIND = Codex
