"""The lead's own pane: what is pasted into it, and how the lead passes from pane to pane."""

import os
import signal
from pathlib import Path

from handoff import write_packet
from orchestrator.herdr.peers.leadership import LeadRecord, lead_notice
from orchestrator.model import wire
from tests.herdr.swarm import PLAN
from tests.support.swarm import task


def test_pasted_messages_count_once_and_bad_ones_are_dropped(swarm):
    swarm.plan([task("a")], "cue never")
    swarm.run_in_pane(env={"HERDR_PEERS_SELF": "here"})
    other, address = swarm.other_agent("other")
    lane, brief = wire.address_of(swarm.pane_of("a")), swarm.facts("opened")[0]["ask"]
    swarm.marked("started-a-1")
    notice, question = wire.notice("Hello.", address, wire.new_id()), wire.new_id()
    for text in (
        notice.replace("protocol=1", "protocol=2"),
        notice,
        "No stamp.",
        "x" * 20000,
        notice.replace("protocol=1", "protocol=3"),
        *(f"Before {key} after. {notice}" for key in "\x03\x1a\x1c"),
    ):
        swarm.paste(text)
    swarm.paste(wire.reply("done", brief, address))
    swarm.paste(wire.ask("Which branch?", address, question))
    ask = swarm.wait_for("message", peer_id=question)

    assert len(swarm.facts("message", text="Hello.")) == 1
    assert swarm.cli("logs").stdout.count("dropped a paste") == 6
    assert swarm.facts("message", reply_to=brief)[0]["refused"]
    assert not swarm.facts("stop") and not swarm.facts("paused") and len(swarm.facts("lead")) == 1
    swarm.cli("reply", ask["id"], "swarm/demo")
    assert swarm.wait(lambda: other.messages) == [
        wire.reply("swarm/demo", question, wire.address_of(swarm.lead_pane))
    ]

    (swarm.worktree("a") / "a.txt").touch()
    swarm.paste(wire.reply("Finished.", brief, lane))
    swarm.wait_for("stop", reason="done")
    swarm.cue("never")
    swarm.finishes()


def test_the_peers_record_follows_every_change_of_lead_and_every_move(swarm):
    body = """
    cue tell; herdr-peers notify lead "By way of herdr-peers."
    cue go; finish; answer
    """
    swarm.plan([task("a")], body, finish={"tag": "v1"}, review=False)
    swarm.run_in_pane()
    lane, first = wire.address_of(swarm.pane_of("a")), wire.address_of(swarm.lead_pane)

    def record_is(lead, successor):
        wanted = {"lead": lead, "lanes": [lane], "succession": [successor["address"]]}
        swarm.wait(lambda: wanted.items() <= (swarm.peers.record(PLAN) or {}).items())
        return swarm.peers.record(PLAN)["epoch"]

    record_is(first, second := swarm.deputy())
    assert "--lanes=" in swarm.peers.calls("lead", "claim")[0]
    record_is(first := wire.address_of(swarm.server.move(swarm.lead_pane)), second)
    second["address"] = wire.address_of(swarm.server.move(wire.pane_of(second["address"])))
    record_is(first, second)
    swarm.cli("lead", "handover")
    epoch = record_is(second["address"], third := swarm.deputy())
    os.kill(second["pid"], signal.SIGKILL)
    swarm.wait_for("lead", epoch=3, address=third["address"])
    record_is(third["address"], swarm.deputy())
    assert swarm.peers.calls("lead", "takeover")

    swarm.server.wait_agent(wire.pane_of(third["address"]), "omp")
    swarm.cue("tell")
    assert swarm.wait_for("message", pasted_at=third["address"])["sender_task"] == "T-a"
    notices = swarm.wait(lambda: len(found := swarm.agent("a").messages[1:]) == 2 and found)
    assert f"lead {second['address']}, epoch {epoch}" in notices[0]
    assert f"lead {third['address']}, epoch {epoch + 1}" in notices[1]
    swarm.finishes()
    swarm.wait(lambda: swarm.peers.record(PLAN)["lead"] is None)
    assert swarm.facts("warned") == []
    assert len(swarm.peers.calls("lead", "verify")) == 1


def test_an_agent_hands_over_with_a_lead_notice_and_a_packet_and_another_pane_takes_over(swarm):
    swarm.plan([task("a")], "cue never")
    _, briefer = swarm.other_agent("agent-lead")
    me, stranger = wire.address_of(swarm.lead_pane), "local:w9:p9"
    swarm.run_in_pane("run", "--standby", env={"HERDR_PEERS_BRIEFER": briefer})
    swarm.server.wait_for(swarm.lead_pane, "standing by")
    swarm.wait(lambda: swarm.server.info(swarm.lead_pane).get("display_agent"))
    fields = {"task": "lead", "reason": "lead_handover", "from": {"pane": briefer}, "next": ["Go."]}
    packet = write_packet(swarm.folder, swarm.repo, fields)

    for sender, lead, epoch in ((briefer, briefer, 1), (stranger, me, 5), (briefer, me, 2)):
        swarm.paste(lead_notice(LeadRecord(PLAN, lead, epoch), sender, wire.new_id()))
    lead = swarm.wait_for("lead")
    assert lead["reason"] == "the lead was handed over at epoch 2"
    assert Path(lead["packet"]).name == packet.name

    # An outsider takes the lead only from a pane, and the old lead then follows.
    swarm.pane_of("a")
    assert "this is no Herdr pane" in swarm.cli("lead", "takeover", code=2).stderr
    swarm.cli("lead", "takeover", env=swarm.server.env)
    swarm.wait(lambda: swarm.server.info(swarm.lead_pane)["display_agent"] == "swarmlead following")
