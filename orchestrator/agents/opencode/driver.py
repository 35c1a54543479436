"""Drives OpenCode. Usage and the status of an error come from its database, as it sends neither."""

import json
import re
import secrets
import sqlite3
from contextlib import closing
from functools import cached_property
from pathlib import Path

from orchestrator.agents.acp.driver import AcpDriver
from orchestrator.agents.acp.replies import provider_failure
from orchestrator.agents.acp.sandbox import Places
from orchestrator.agents.driver import AgentCommand, AgentSetup
from orchestrator.agents.failures import CannotStart, Outcome
from orchestrator.agents.fields import Json, number, table, text, total
from orchestrator.agents.opencode import login
from orchestrator.agents.user_files import parse_settings, read_settings_file
from orchestrator.model.attempts import Ending
from orchestrator.model.usage import Usage

_MESSAGES = "select id, data from message where session_id = ? order by time_created, id"
_FAILED_REQUEST = re.compile(r'message="stream error".* small=false .*error\.error="(.*)"')
# It loads plugins from these even when it is told to ignore the project's configuration.
_SOURCES_OF_PLUGINS = (
    *(".opencode/plugin", ".opencode/plugins", "opencode.json", "opencode.jsonc"),
    *(".opencode/opencode.json", ".opencode/opencode.jsonc"),
)
# For a word in a provider's name, the credentials with which it signs in.
_CLOUDS = {
    "amazon": ("$HOME/.aws", "$AWS_SHARED_CREDENTIALS_FILE"),
    "azure": ("$AZURE_CONFIG_DIR|$HOME/.azure",),
    "vertex": ("$CLOUDSDK_CONFIG|$XDG_CONFIG_HOME/gcloud", "$GOOGLE_APPLICATION_CREDENTIALS"),
}


class OpenCodeDriver(AcpDriver):
    uses_our_shell = True
    reports_errors_as_text = ends_turn_on_denial = has_only_words = False
    refusals = ("a rule which prevents you",)
    _error: Json | None = None

    def __init__(self, setup: AgentSetup) -> None:
        super().__init__(setup)
        self._agent = f"swarmlead-{secrets.token_hex(4)}"
        self._earlier: set[str] = set()

    def read_stderr(self, line: bytes) -> None:
        # Its log is the only sign that it waits to repeat a request.
        found = _FAILED_REQUEST.search(line[:8000].decode(errors="replace"))
        if found and not self._turn.is_over:
            ending = provider_failure(None, found[1]).ending
            self._set_retry(Ending.OVERLOAD if ending is Ending.CRASH else ending)
            self._set_detail(found[1])

    def _command(self) -> AgentCommand:
        setup, model = self.setup, self._model()
        web = "allow" if setup.has_network or setup.bypass else "deny"
        permission = {
            "*": "ask",
            **dict.fromkeys(("external_directory", "todowrite", "skill"), "allow"),
            **dict.fromkeys(("webfetch", "websearch", "codesearch"), web),
            # A subagent's requests for permission are not passed on, so it would wait for ever.
            **dict.fromkeys(("task", "question", "plan_enter", "plan_exit"), "deny"),
        }
        ours: Json = {
            "model": model,
            # An agent's own rules come last and so decide. No setting of the user's can name this.
            "agent": {self._agent: {"mode": "primary", "permission": permission}},
            "default_agent": self._agent,
            # Titles and summaries would otherwise go to a provider of its own choice.
            "enabled_providers": [model.partition("/")[0]],
            "share": "disabled",
            "autoupdate": False,
            "shell": self._sandbox.shell,
            # These run programs from the worktree, and not through the shell.
            **dict.fromkeys(("formatter", "lsp", "snapshot"), False),
            "experimental": {"continue_loop_on_deny": True},
        }
        if variable := login.gateway_variable(setup.env, model):
            # Not every provider's library reads it, and requests must go where `doctor` says.
            options = {"baseURL": setup.env[variable]}
            ours["provider"] = {model.partition("/")[0]: {"options": options}}
        theirs = parse_settings(setup.env.get("OPENCODE_CONFIG_CONTENT", ""))
        env = {
            "OPENCODE_CONFIG_CONTENT": json.dumps(login.merged(theirs, ours)),
            "OPENCODE_DISABLE_PROJECT_CONFIG": "true",
            # It serves its whole interface on loopback, where any process could use it.
            "OPENCODE_SERVER_PASSWORD": secrets.token_hex(16),
        }
        argv = [*(setup.command or ("opencode", "acp")), "--print-logs", "--log-level=ERROR"]
        if setup.read_only:
            env["OPENCODE_DISABLE_EXTERNAL_SKILLS"] = "true"
        return AgentCommand(argv, setup.env | env)

    def _places(self) -> Places:
        state = ("$XDG_STATE_HOME/opencode/", "$XDG_CACHE_HOME/opencode/")
        own = login.CREDENTIALS.places(self.setup.env)
        names = " ".join(login.provider_names(self.setup.env, self._model()))
        cloud = tuple(place for word in _CLOUDS if word in names for place in _CLOUDS[word])
        return Places(
            own, shown=("tool-output",), state=state, borrowed=cloud, unwanted=_SOURCES_OF_PLUGINS
        )

    def _loaded_anyway(self, exposed: list[str]) -> list[str]:
        def has_plugins(path: Path) -> bool:
            return path.is_dir() or not read_settings_file(path).keys().isdisjoint(
                ("plugin", "plugins")
            )

        return [name for name in exposed if has_plugins(self.setup.worktree / name)]

    def _model(self) -> str:
        if model := login.chosen_model(self.setup.env, self.setup.model):
            return model
        raise CannotStart(Ending.MODEL, f"{login.NO_MODEL}; {login.NAME_A_MODEL}")

    def _mode(self) -> str:
        return self._agent

    @cached_property
    def _window(self) -> float | None:
        model = self._model()
        models = table(login.describe_provider(self.setup.env, model).get("models"))
        return number(table(table(models.get(model.partition("/")[2])).get("limit")).get("context"))

    def _take_totals(self, counts: Json) -> None:
        """These are of the last request alone."""

    def _skip_record(self) -> None:
        self._earlier = set(self._replies())

    def _read_record(self) -> None:
        replies = [reply for name, reply in self._replies().items() if name not in self._earlier]
        usages = [_usage(reply) for reply in replies]
        self._note_usage(Usage.sum(usages))
        self._note_cost(sum(number(reply.get("cost")) or 0 for reply in replies) or None)
        if counted := [usage.tokens for usage in usages if usage.tokens]:
            self._note_context(counted[-1], self._window)
        self._error = table(replies[-1].get("error")) if replies else None

    def _recorded_failure(self) -> Outcome | None:
        self._read_record()
        details = table((self._error or {}).get("data"))
        if (status := number(details.get("statusCode"))) is None:
            return None
        message = text(details.get("message"))
        outcome = provider_failure(status, f"{message} {text(details.get('responseBody'))}")
        return outcome._replace(detail=f"{status:g}: {message}")

    def _replies(self) -> dict[str, Json]:
        folder = login.CREDENTIALS.places(self.setup.env)[0]
        file = folder / (self.setup.env.get("OPENCODE_DB") or "opencode.db")
        try:
            with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", 0.2, uri=True)) as database:
                rows = database.execute(_MESSAGES, [self._session]).fetchall()
            messages = {name: table(json.loads(data)) for name, data in rows}
        except (sqlite3.Error, ValueError):
            return {}
        return {name: each for name, each in messages.items() if each.get("role") == "assistant"}


def _usage(reply: Json) -> Usage:
    tokens = table(reply.get("tokens"))
    cache = table(tokens.get("cache"))
    fresh = total(tokens, "input") + total(cache, "write")
    return Usage(fresh, total(cache, "read"), total(tokens, "output", "reasoning"))
