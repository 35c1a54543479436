"""Codex as a kind of agent."""

import tempfile
from collections.abc import Collection
from pathlib import Path

from orchestrator.agents.codex import display, interactive, login
from orchestrator.agents.driver import AgentSetup, Driver
from orchestrator.agents.kind import AgentKind
from orchestrator.agents.program import Program, try_sandbox


class Codex(AgentKind):
    title = "Codex"
    install_command = "npm install -g @openai/codex"
    login_command = "codex login"
    tested_version = "0.177.3"
    credentials = login.CREDENTIALS
    hears_notices = has_own_sandbox = reports_limits = True
    meters = frozenset({"meter_tokens"})
    screen = display.SCREEN
    transcribe = staticmethod(display.transcribe)
    read_login = staticmethod(login.read_login)
    interactive_command = staticmethod(interactive.interactive_command)

    def driver(self, setup: AgentSetup) -> Driver:
        from orchestrator.agents.codex.driver import CodexDriver

        return CodexDriver(setup)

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
        if name not in (interactive.MARKER, ".codex/"):
            return False
        return [path.name for path in (worktree / ".codex").glob("*")] == [".gitignore"]


KIND = Codex
