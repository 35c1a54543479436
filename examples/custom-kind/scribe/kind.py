"""Scribe as a kind of agent."""

from collections.abc import Iterator

from orchestrator.agents.driver import AgentCommand, AgentSetup, Driver
from orchestrator.agents.fields import Json, text, total
from orchestrator.agents.json_driver import JsonDriver
from orchestrator.agents.kind import (
    AgentKind,
    Credentials,
    Login,
    ToolCall,
    TranscriptEntry,
    logged_out,
)
from orchestrator.agents.program import Program
from orchestrator.model.attempts import Ending


class ScribeDriver(JsonDriver):
    def launch(self, brief: str) -> AgentCommand:
        self._send({"brief": brief})
        return AgentCommand([*(self.setup.command or ("scribe",)), "run"], self.setup.env)

    def _read_event(self, event: Json) -> None:
        if event.get("type") == "result":
            self.signals.tokens = total(event, "tokens")
            self._outcome = Ending.LOGIN if event.get("error") == "no_key" else Ending.DONE
            self._finish()


def transcribe(event: Json) -> Iterator[TranscriptEntry]:
    if event.get("type") == "write":
        yield ToolCall("Write", text(event.get("path")))


class Scribe(AgentKind):
    title = "Scribe"
    install_command = "cp examples/custom-kind/bin/scribe ~/.local/bin/"
    credentials = Credentials(prefixes=("SCRIBE_",), keys={"SCRIBE_KEY": "api"})
    meters = frozenset({"meter_tokens"})
    transcribe = staticmethod(transcribe)

    def driver(self, setup: AgentSetup) -> Driver:
        return ScribeDriver(setup)

    def read_login(self, program: Program) -> Login:
        if program.env.get("SCRIBE_KEY"):
            return Login(logged_in=True, pays="key")
        return logged_out("set SCRIBE_KEY in this account's `env`")


KIND = Scribe
