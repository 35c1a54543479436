"""Drives Copilot CLI. It ends a failed turn like any other, so errors come from its own log."""

import json
import os
from contextlib import suppress
from pathlib import Path

from orchestrator.agents.acp.driver import AcpDriver
from orchestrator.agents.acp.replies import provider_failure
from orchestrator.agents.acp.sandbox import Places
from orchestrator.agents.copilot.login import CREDENTIALS
from orchestrator.agents.driver import AgentCommand, AgentSetup
from orchestrator.agents.failures import Outcome
from orchestrator.agents.fields import Json, number, table, text, total
from orchestrator.agents.json_driver import BACKGROUND_PATIENCE
from orchestrator.agents.user_files import read_settings_file
from orchestrator.model.attempts import Ending
from orchestrator.model.usage import Usage
from orchestrator.system.output import Lines

_ERRORS = {
    "authentication": Ending.LOGIN,
    "authorization": Ending.LOGIN,
    "policy": Ending.LOGIN,
    "quota": Ending.USAGE_LIMIT,
    "rate_limit": Ending.USAGE_LIMIT,
    "context_limit": Ending.CONTEXT_FULL,
}
_FLAGS = (
    "--no-auto-update",
    "--no-ask-user",
    "--no-remote-export",
    # Through these the model could push and open pull requests with the developer's token.
    "--disable-builtin-mcps",
)
# It loads the first anywhere, and the others below a folder that the developer has trusted.
_SETTINGS = (
    *(f".github/{name}" for name in ("hooks", "copilot", "extensions", "agents")),
    *(".github/mcp.json", ".github/lsp.json", ".mcp.json", ".vscode/mcp.json"),
    *(".claude/settings.json", ".claude/settings.local.json", ".claude/agents"),
)
_INSTRUCTIONS = (
    *("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".claude/CLAUDE.md", ".claude/rules"),
    *(".github/copilot-instructions.md", ".github/instructions"),
)
_STATE = ("$COPILOT_PKG_CACHE_HOME/", "$COPILOT_CACHE_HOME/|$cache/copilot/")
_KEYCHAIN = (
    "$GH_CONFIG_DIR|$XDG_CONFIG_HOME/gh",
    "$XDG_RUNTIME_DIR/bus",
    "$HOME/Library/Keychains",
)


class CopilotDriver(AcpDriver):
    uses_our_shell = True
    has_only_words = False
    compacts_at = 0.8

    def __init__(self, setup: AgentSetup) -> None:
        super().__init__(setup)
        self._position, self._lines = 0, Lines()
        self._usage = Usage()
        self._failure: Outcome | None = None
        self._is_idle = False

    def quiet_for(self, seconds: float) -> None:
        super().quiet_for(seconds)
        # It holds its turn open for a command in the background, which may be a server.
        if seconds >= BACKGROUND_PATIENCE and self._is_idle and self._sandbox.is_command_running():
            # The next turn must not be cancelled before its log shows that it has begun.
            self._is_idle = False
            self._cancel()

    def _command(self) -> AgentCommand:
        setup = self.setup
        argv = [*(setup.command or ("copilot", "--acp")), *_FLAGS]
        argv += [f"--model={setup.model}"] if setup.model else []
        web = () if setup.has_network or setup.bypass else ("web_fetch", "web_search")
        memory = ("store_memory", "vote_memory")
        off = [tool for tool in (*memory, *web) if tool not in setup.allow]
        argv += [f"--excluded-tools={','.join(off)}"] if off else []
        # A login shell would bring back the variables that were removed.
        env = {"COPILOT_BASH_PATH": self._sandbox.shell, "COPILOT_DISABLE_LOGIN_SHELL_ENV": "1"}
        return AgentCommand(argv, setup.env | env | {"COPILOT_ALLOW_ALL": "false"})

    def _places(self) -> Places:
        own = CREDENTIALS.places(self.setup.env)
        unwanted = (*_SETTINGS, *(_INSTRUCTIONS if self.setup.read_only else ()))
        return Places(own, ("skills",), _STATE, _KEYCHAIN, unwanted)

    def _loaded_anyway(self, exposed: list[str]) -> list[str]:
        [home], worktree = CREDENTIALS.places(self.setup.env), self.setup.worktree.resolve()
        saved = (read_settings_file(home / name) for name in ("config.json", "settings.json"))
        lists = (each.get(key) for each in saved for key in ("trustedFolders", "trusted_folders"))
        folders = (text(folder) for each in lists if isinstance(each, list) for folder in each)
        is_trusted = any(
            worktree.is_relative_to(os.path.realpath(each)) for each in folders if each
        )
        return [name for name in exposed if name in (_SETTINGS if is_trusted else _SETTINGS[:1])]

    def _model(self) -> None:
        return None

    def _recorded_failure(self) -> Outcome | None:
        self._read_record()
        failure, self._failure = self._failure, None
        return failure

    @property
    def _log(self) -> Path:
        [home] = CREDENTIALS.places(self.setup.env)
        return home / "session-state" / self._session / "events.jsonl"

    def _skip_record(self) -> None:
        with suppress(OSError):
            self._position = self._log.stat().st_size

    def _read_record(self) -> None:
        with suppress(OSError), self._log.open("rb") as file:
            file.seek(self._position)
            chunk, self._position = file.read(), file.tell()
            for line in self._lines.feed(chunk) if chunk else ():
                with suppress(ValueError, RecursionError):
                    self._read_logged(table(json.loads(line)))

    def _read_logged(self, event: Json) -> None:
        data = table(event.get("data"))
        self._is_idle = event.get("type") == "assistant.turn_end" and not event.get("agentId")
        match event.get("type"):
            case "session.usage_record":
                counts = table(data.get("usage"))
                request = Usage.including(
                    input=total(counts, "inputTokens"),
                    cached=total(counts, "cacheReadTokens"),
                    output=total(counts, "outputTokens"),
                )
                self._usage = Usage.sum([self._usage, request])
                if self._usage.tokens > (self.signals.tokens or 0):
                    self._note_usage(self._usage)
            # A subagent's error is only the result of a tool call.
            case "session.error" if not event.get("agentId"):
                self._failure = _read_error(data)
            case "assistant.message" if not event.get("agentId"):
                self._failure = None


def _read_error(error: Json) -> Outcome:
    message = text(error.get("message"))
    words, typed = f"{message} {text(error.get('errorCode'))}", text(error.get("errorType"))
    # A spent monthly quota has the status 402, and an empty balance may have the type of a limit.
    outcome = provider_failure(None if typed == "quota" else number(error.get("statusCode")), words)
    if outcome.ending is Ending.BILLING or typed not in _ERRORS:
        return outcome._replace(detail=message)
    return Outcome(_ERRORS[typed], message)
