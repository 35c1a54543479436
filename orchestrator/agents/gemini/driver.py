"""Drives Gemini CLI, in a folder that it does not trust and so takes no settings from."""

import json

from acp import schema

from orchestrator.agents.acp.driver import AcpDriver
from orchestrator.agents.acp.sandbox import Places
from orchestrator.agents.driver import AgentCommand, AgentSetup
from orchestrator.agents.failures import CannotStart, Outcome
from orchestrator.agents.fields import Json
from orchestrator.agents.gemini import login
from orchestrator.agents.gemini.record import Record, Split
from orchestrator.model.attempts import Ending
from orchestrator.model.usage import Usage

# Even an untrusted folder's `.env` may set these, unless they are set already.
_FROM_ANY_FOLDER = (
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CLOUD_LOCATION",
)
_WEB_TOOLS = ("web_fetch", "google_web_search")
# These wait for a person, or outlive the attempt.
_UNSUPERVISED_TOOLS = ("ask_user", "enter_plan_mode", "save_memory")


class GeminiDriver(AcpDriver):
    uses_our_shell = True
    reports_errors_as_text = ends_turn_on_denial = has_only_words = False
    compacts_at = 0.5
    refusals = ("Path not in workspace",)

    def __init__(self, setup: AgentSetup) -> None:
        super().__init__(setup)
        self._record = Record(login.CREDENTIALS.places(setup.env)[0])
        self._ended_turns, self._announced = Split(), 0

    def read_line(self, line: bytes) -> None:
        if line.startswith(b"Please visit the following URL to authorize") and not self._session:
            self._give_up(Outcome(Ending.LOGIN, "its login has expired; run `gemini` to sign in"))
        super().read_line(line)

    def _command(self) -> AgentCommand:
        setup, env = self.setup, login.with_own_variables(self.setup.env)
        if problem := login.unsaved_choice(env):
            raise CannotStart(Ending.LOGIN, problem)
        web = () if setup.has_network or setup.bypass else _WEB_TOOLS
        off = [tool for tool in (*_UNSUPERVISED_TOOLS, *web) if tool not in setup.allow]
        policy = setup.scratch / "policy.toml"
        rule = '[[rule]]\ntoolName = {}\ndecision = "deny"\npriority = 999\n'
        policy.write_text("".join(rule.format(json.dumps(tool)) for tool in off))
        argv = [*(setup.command or ("gemini", "--acp")), f"--admin-policy={policy}"]
        argv += [f"--model={setup.model}"] if setup.model else []
        ours = {
            "GEMINI_CLI_TRUST_WORKSPACE": "false",
            # Its own sandbox would start it again in a container, without ours.
            "GEMINI_SANDBOX": "false",
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "NO_BROWSER": "true",
        }
        return AgentCommand(argv, dict.fromkeys(_FROM_ANY_FOLDER, "") | env | ours)

    def _places(self) -> Places:
        cloud = ("$CLOUDSDK_CONFIG|$XDG_CONFIG_HOME/gcloud", "$GOOGLE_APPLICATION_CREDENTIALS")
        keychain = ("$XDG_RUNTIME_DIR/bus", "$HOME/Library/Keychains")
        own = login.CREDENTIALS.places(self.setup.env)
        return Places(own, shown=("skills", "extensions"), borrowed=(*cloud, *keychain))

    def _model(self) -> None:
        return None

    def _take_usage(self, update: schema.UsageUpdate) -> None:
        self._note_context(update.used, update.size)
        # This is one request's input and output together. It is priced when a tool call or the
        # turn's end follows, because only then is the request in the record.
        self._announced += 0 if self._is_replaying else update.used

    def _take_totals(self, counts: Json) -> None:
        names = ("inputTokens", "cachedReadTokens", "outputTokens", "thoughtTokens")
        self._ended_turns = self._ended_turns.plus(counts, *names)

    def _skip_record(self) -> None:
        self._record.read(self._session)
        self._record.main = self._record.subagents = Split()

    def _read_record(self) -> None:
        if not self._session:
            return
        self._record.read(self._session)
        known = max(self._record.main, self._ended_turns, key=lambda split: split.usage.tokens)
        unsplit = max(self._announced - (known.usage.tokens - known.thoughts), 0)
        # A spend limit must not be passed unnoticed, so these count as the dearest sort.
        price = self.setup.price
        dearest = Usage._fields[price.index(max(price))] if price else "input"
        rest = Usage(**{dearest: unsplit})
        self._note_usage(Usage.sum([known.usage, self._record.subagents.usage, rest]))
