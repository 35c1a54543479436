"""What `doctor` says of the versions of Herdr and herdr-peers."""

import pytest

from orchestrator.drafting import doctor
from orchestrator.herdr.client import Herdr
from tests.support.peers_standin import PeersStandIn


@pytest.fixture
def in_herdr(monkeypatch):
    def enter(version):
        monkeypatch.setattr(Herdr, "call", lambda *_: {"version": version})
        for name, value in {"ENV": "1", "PANE_ID": "w1:p1", "SOCKET_PATH": "unused"}.items():
            monkeypatch.setenv(f"HERDR_{name}", value)

    return enter


@pytest.mark.parametrize(
    ("version", "state"),
    [
        ("0.8.0", "note"),
        ("0.8.2", "ok"),
        ("0.9.10-preview", "ok"),
        ("0.10.0", "note"),
        ("", "note"),
    ],
)
def test_herdr_is_ok_in_the_versions_that_swarmlead_is_written_for(in_herdr, version, state):
    in_herdr(version)
    assert doctor._herdr().state == state


@pytest.mark.parametrize(
    ("herdr", "peers", "state", "words"),
    [
        ("0.9.1", "1.0.0", "ok", "1.0.0 at /"),
        ("0.9.5", "2.1.0", "ok", "2.1.0 at /"),
        ("0.9.5", "3.0.0", "note", "speaks protocol 3"),
        ("0.8.2", "2.1.0", "note", "needs Herdr 0.9.1 or later"),
    ],
)
def test_herdr_peers_is_ok_only_if_it_can_work(
    in_herdr, monkeypatch, tmp_path, herdr, peers, state, words
):
    in_herdr(herdr)
    monkeypatch.setenv("PATH", PeersStandIn(tmp_path, version=peers).bin)
    finding = doctor._herdr_peers()
    assert finding.state == state and words in finding.detail
