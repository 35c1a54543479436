"""Our side of the protocol against the stand-in for herdr-peers, through Herdr's panes."""

import json
import subprocess
import sys

import pytest

from orchestrator.herdr.peers.leadership import LeadRecord
from orchestrator.herdr.peers.program import PeersError
from orchestrator.herdr.peers.record import PeersRecord
from orchestrator.herdr.peers.takeover import TakeoverWatch
from orchestrator.model import wire
from tests.support.peers_standin import PeersStandIn
from tests.support.schemas import validate


@pytest.fixture
def peers(tmp_path):
    return PeersStandIn(tmp_path / "peers")


def sync_in(pane, lanes=()):
    code = (
        "import os; from orchestrator.herdr.peers.record import PeersRecord\n"
        f"PeersRecord('P', os.environ).sync({pane.address!r}, {lanes!r}, [])"
    )
    assert pane.run(sys.executable, "-c", code) == (0, "")


def test_a_lane_reaches_the_lead_by_name_and_gets_its_reply(herdr_server, listener):
    lead, lane = listener(), listener()
    sync_in(lead, [lane.address])
    text = "é" * 3000 + "\n\tcapacity=low"
    assert lane.run("herdr-peers", "notify", "lead", text, "--plan", "P")[0] == 0
    assert (lead.message(1).decision, lead.message(1).body) == ("notice", text)

    code, id = lane.run("env", "DWP_PLAN=/plans/other", "herdr-peers", "ask", "lead", "Which?")
    asked = lead.message(2)
    assert (code, asked.decision, asked.id, asked.sender) == (0, "answer", id.strip(), lane.address)
    herdr_server.prompt(lane.pane, wire.reply("This.", asked.id, lead.address, {}))
    assert (lane.message(1).reply_to, lane.message(1).body) == (asked.id, "This.")


def test_our_ask_gets_exactly_one_reply(listener, tmp_path):
    lead, lane, id = listener(), listener(), wire.new_id()
    (tmp_path / "ask").write_text(wire.ask("Build it", lead.address, id, {}))
    answer = ["herdr-peers", "reply", lead.address, id, "done"]
    assert lane.run(*answer)[0] == 3
    assert lane.run("herdr-peers", "check", tmp_path / "ask")[0] == 0
    assert lane.run("herdr-peers", "ask", lead.address, "May I?")[0] == 3
    assert [lane.run(*answer)[0] for _ in range(2)] == [0, 3]
    assert (lead.message(1).reply_to, lead.message(1).body) == (id, "done")


def following(pane, agent, look):
    env = {"HERDR_PEERS_BRIEFER": agent.address}
    return TakeoverWatch("P", pane.address, env, look=look, deliver=None, patience=9, timeout=9)


def test_an_agent_hands_over(listener):
    agent, we = listener(), listener()
    waiting = following(we, agent, lambda _: "working")
    agent.run("herdr-peers", "lead", "claim", "--plan", "P", "--succession", we.address)
    waiting.receive(we.message(1))
    assert (waiting.record.lead, waiting.reason_to_lead(0)) == (agent.address, None)
    assert agent.run("herdr-peers", "lead", "handover", we.address, "--plan", "P")[0] == 0
    waiting.receive(we.message(2))
    assert "handed over" in waiting.reason_to_lead(1)


def test_we_take_over_from_an_agent_that_is_gone(listener):
    agent, we = listener(), listener()
    record, waiting = PeersRecord("P", we.env), following(we, agent, lambda _: "gone")
    agent.run("herdr-peers", "lead", "claim", "--plan", "P", "--succession", we.address)
    agent.close()
    waiting.observe(record.show())
    assert waiting.reason_to_lead(0) == f"{agent.address} is gone"
    sync_in(we)
    assert record.show() == LeadRecord("P", we.address, 2)


def test_the_stand_in_refuses_with_the_documented_exit_codes(listener, peers):
    pane, other = listener(), listener()
    for code, variable, words in [
        (6, "HERDR_ENV=", ["notify", other.address, "x"]),
        (6, "HERDR_PANE_ID=w8:p8", ["lead", "claim", "--plan", "P"]),
        (2, "DWP_PLAN=", ["notify", "lead", "x"]),
        (4, "DWP_PLAN=P", ["notify", "lead", "x"]),
        (4, "DWP_PLAN=P", ["lead", "release"]),
        (7, "DWP_PLAN=P", ["lead", "show", "--json"]),
        (4, "DWP_PLAN=P", ["notify", other.address, "swarm-lead: {}"]),
        (1, "DWP_PLAN=P", ["notify", "local:w8:p8", "x"]),
        (3, "HERDR_PEERS_DEPTH=1", ["ask", other.address, "x"]),
        (4, "HERDR_PEERS_FANOUT=0", ["ask", other.address, "x"]),
    ]:
        assert pane.run("env", variable, "herdr-peers", *words)[0] == code, words
    assert peers.sent() == []


def test_the_record_cannot_be_changed_from_outside_the_pane(listener):
    pane = listener()
    with pytest.raises(PeersError, match="exited with 6"):
        PeersRecord("P", pane.env).sync(pane.address, [], [])


def test_the_stand_in_prints_and_sends_records_that_fit_the_schema(listener, peers):
    lead, lane = listener(), listener()
    for words in ["claim", "--lanes", lane.address], ["release"]:
        assert lead.run("herdr-peers", "lead", *words, "--plan", "repo/P")[0] == 0
        shown = subprocess.check_output(["herdr-peers", "lead", "show", "--json"], env=lane.env)
        validate(json.loads(shown), "herdr-peers/lead-v1.json")
        line = peers.sent()[-1][1].splitlines()[1]
        validate(json.loads(line.removeprefix("swarm-lead:")), "herdr-peers/lead-v1.json")
    assert peers.record("repo/P")["epoch"] == 2
