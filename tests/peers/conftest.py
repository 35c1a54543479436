import json
import sys
from pathlib import Path

import pytest

from orchestrator.model import wire
from tests.support.herdr import BACKENDS, HerdrServer, until
from tests.support.peers_standin import PeersStandIn


class Listener:
    """A pane that Herdr takes for an agent, with `listener.py` in it."""

    def __init__(self, server, peers):
        self.server, self.pane = server, server.new_pane()
        self.address = wire.address_of(self.pane)
        self.env = peers.env(server.env_of(self.pane))
        self._log = server.root / f"{self.pane}.log"
        command = [sys.executable, Path(__file__).with_name("listener.py"), self._log]
        server.run(self.pane, command, {"HERDR_AGENT": "pi", "PATH": self.env["PATH"]})
        server.wait_for(self.pane, "listening")
        server.wait_agent(self.pane, "pi")

    def _entries(self, key):
        entries = map(json.loads, self._log.read_text().split("\n")[:-1])
        return [entry for entry in entries if key in entry]

    def message(self, number):
        """Wait for its paste of this number, counted from 1, and classify it."""
        until(lambda: len(self._entries("pasted")) >= number, f"paste {number}")
        text = self._entries("pasted")[number - 1]["pasted"]
        return wire.classify(text, me=self.address, scope=None, env={}, seen=())

    def run(self, *command):
        """Run a command as the pane's agent would."""
        before = len(self._entries("code"))
        self.server.prompt(self.pane, json.dumps([*map(str, command)], ensure_ascii=False))
        done = until(lambda: self._entries("code")[before:], str(command))[0]
        return done["code"], done["output"]

    def close(self):
        self.server.client.call("pane.close", pane_id=self.pane)


@pytest.fixture(params=BACKENDS)
def herdr_server(request):
    server = HerdrServer(request.param)
    try:
        yield server.start()
    finally:
        server.close()


@pytest.fixture
def peers(tmp_path):
    return PeersStandIn(tmp_path / "peers", own_pane_check=False)


@pytest.fixture
def listener(herdr_server, peers):
    return lambda: Listener(herdr_server, peers)
