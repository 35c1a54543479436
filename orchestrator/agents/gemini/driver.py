"""Drives Gemini CLI, in a folder that it does not trust and so takes no settings from."""

import json

from acp import schema

from orchestrator.agents.acp.driver import AcpDriver
from orchestrator.agents.acp.sandbox import Places
from orchestrator.agents.driver import AgentCommand, AgentSetup
from orchestrator.agents.failures import CannotStart, Outcome
from orchestrator.agents.fields import Json, total
from orchestrator.agents.gemini import login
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
    reports_errors_as_text = ends_turn_on_denial = False
    compacts_at = 0.5
    refusals = ("Path not in workspace",)

    def __init__(self, setup: AgentSetup) -> None:
        super().__init__(setup)
        self._past_turns, self._this_turn = Usage(), 0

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
        super()._take_usage(update)
        # This follows each request. Only the end of the turn tells its input from its output.
        self._this_turn += update.used
        self._note_usage(Usage.sum([self._past_turns, Usage(self._this_turn)]))

    def _take_totals(self, counts: Json) -> None:
        turn = Usage.including(
            input=total(counts, "inputTokens"),
            cached=total(counts, "cachedReadTokens"),
            output=total(counts, "outputTokens", "thoughtTokens"),
        )
        # A turn that was cancelled has given no totals.
        uncounted = max(self._this_turn - total(counts, "inputTokens", "outputTokens"), 0)
        self._past_turns, self._this_turn = Usage.sum([self._past_turns, turn, Usage(uncounted)]), 0
        self._note_usage(self._past_turns)
