"""Whole runs with the lead and its lanes in panes."""

import json
import os
import signal
from pathlib import Path

import pytest

from handoff import all_packets, read_packet, write_packet
from orchestrator.herdr.peers.leadership import LeadRecord, lead_notice
from orchestrator.model import wire
from orchestrator.system.processes import any_marked
from tests.herdr.swarm import PANES, PLAN
from tests.support.swarm import alive, assert_valid_records, task


def test_the_rehearsal(swarm):
    swarm.repo = swarm.root / "rehearsal"
    before = swarm.pane_ids()
    result = swarm.cli("rehearse", "--herdr", "--dir", swarm.repo, env=swarm.server.env, cwd="/")
    assert "ok     A pasted notice reached the journal" in result.stdout
    assert "ok     The leads and the lanes ran in panes" in result.stdout
    assert swarm.pane_ids() == before
    assert_valid_records(swarm)


def test_a_lead_in_a_pane_with_an_interactive_lane(swarm):
    body = 'mark env "$(env)"; cue go; finish; answer "All set."; answer again; mark twice $?'
    swarm.plan([task("a")], body)
    bystander = swarm.server.new_pane()
    swarm.run_in_pane(env={"ANTHROPIC_API_KEY": "of-the-lead"})
    pane, me = swarm.pane_of("a"), wire.address_of(swarm.lead_pane)
    deputy = swarm.deputy()
    env = swarm.marked("env")

    assert swarm.status()["lead"]["address"] == me != deputy["address"]
    assert swarm.status()["lanes"][0]["pane"] == wire.address_of(pane)
    swarm.wait(
        lambda: swarm.server.info(swarm.lead_pane).get("display_agent") == "swarmlead 0/2 leading"
    )
    assert f"HERDR_PANE_ID={pane}\n" in env + "\n" and f"HERDR_PEERS_BRIEFER={me}" in env
    assert f"DWP_PLAN={PLAN}" in env and "of-the-lead" not in env
    (brief,) = swarm.agent("a").messages
    ask = wire.classify(brief, me=wire.address_of(pane), scope=None, env={}, seen=())
    assert (ask.decision, ask.sender) == ("answer", me)
    assert "test -f a.txt" in ask.body

    swarm.finishes()
    assert (swarm.marked("exit"), swarm.marked("twice")) == ("0", "3")
    launch = swarm.events("delegation")[0]
    assert (launch["via"], launch["transport"]) == ("herdr", "interactive")
    assert launch["target"] == wire.address_of(pane)
    assert swarm.pane_ids() == {swarm.lead_pane, bystander}
    assert [each["title"] for each in swarm.server.notifications()] == ["demo is done"]
    assert not any_marked(f"SWARMLEAD_MARK_{swarm.home.name[5:].upper()}_MEMBER")
    assert_valid_records(swarm)


def test_a_headless_lane_knows_no_pane_and_can_be_watched_in_one(swarm):
    swarm.write([task("a")], 'mark env "$(env)"; printf "at work\\033[2J\\n"; cue go; finish')
    swarm.run_in_pane()
    assert "HERDR_PANE_ID" not in swarm.marked("env")
    watcher = swarm.cli("logs", "a", "--pane", env=swarm.server.env).stdout.split()[-1]
    swarm.server.wait_for(watcher, "at work\\x1b[2J")
    swarm.finishes()
    swarm.server.wait_for(watcher, "exited with status 0")


def test_pasted_messages_count_once_and_bad_ones_are_dropped(swarm):
    swarm.plan([task("a")], "cue never")
    swarm.run_in_pane()
    other, address = swarm.other_agent("other")
    lane, brief = wire.address_of(swarm.pane_of("a")), swarm.facts("opened")[0]["ask"]
    swarm.marked("started-a-1")
    notice, question = wire.notice("Hello.", address, wire.new_id()), wire.new_id()
    for text in (
        notice,
        notice,
        "No stamp.",
        "x" * 20000,
        notice.replace("protocol=1", "protocol=2"),
    ):
        swarm.paste(text)
    swarm.paste(wire.reply("done", brief, address))
    swarm.paste(wire.ask("Which branch?", address, question))
    ask = swarm.wait_for("message", peer_id=question)

    assert len(swarm.facts("message", text="Hello.")) == 1
    assert (swarm.home / "lead.log").read_text().count("dropped a paste") == 3
    assert swarm.facts("message", reply_to=brief)[0]["refused"]
    assert not swarm.facts("stop")
    swarm.cli("reply", ask["id"], "swarm/demo")
    assert swarm.wait(lambda: other.messages) == [
        wire.reply("swarm/demo", question, wire.address_of(swarm.lead_pane))
    ]

    (swarm.worktree("a") / "a.txt").touch()
    swarm.paste(wire.reply("Finished.", brief, lane))
    swarm.wait_for("stop", reason="done")
    swarm.cue("never")
    swarm.finishes()


def test_a_handoff_closes_the_spent_pane_only_after_acceptance(swarm):
    body = "[ $A = 1 ] && echo half > half.txt && mark half && exit; finish; answer"
    swarm.plan([task("a")], body, accounts=PANES[:1])
    swarm.run_in_pane()
    author, spent = swarm.marked("half"), swarm.pane_of("a")
    swarm.cli("cap", "@w1=5")
    swarm.wait_for("parked")
    assert "Reach a safe point" in swarm.agent("a").messages[-1]
    assert spent in swarm.pane_ids() and not alive(author)
    swarm.cli("cap", "@w1=off")
    swarm.wait_for("accepted")
    swarm.wait(lambda: spent not in swarm.pane_ids())
    swarm.finishes()
    assert swarm.landed("half.txt") == "half\n"


def test_a_usage_limit_screen_is_a_handoff(swarm):
    swarm.plan([task("a")], "echo half > half.txt; mark half", max_attempts=1)
    swarm.run_in_pane()
    swarm.marked("half")
    swarm.agent("a").set("show", "usage_limit")
    swarm.wait_for("parked")
    packet = read_packet(all_packets(swarm.folder)[0])
    assert (packet.reason, packet.dirty) == ("usage_limit", ["half.txt"])
    assert swarm.status()["parked_until"].endswith("T19:00:00Z")
    assert swarm.status()["tasks"][0]["failures"] == 0


def test_typed_but_not_submitted(swarm):
    swarm.plan([task("a")], "cue go; finish; answer", "--swallow", "1")
    swarm.run_in_pane()
    swarm.pane_of("a")
    for text in ("Message A", "Message B"):
        swarm.cli("notify", "a", text)
    messages = swarm.wait(lambda: len(found := swarm.agent("a").messages) == 3 and found)
    assert [
        [name in text for name in ("reply=yes", "Message A", "Message B")] for text in messages
    ] == [
        [True, False, False],
        [False, True, False],
        [False, False, True],
    ]
    swarm.finishes()


def test_a_nudge_approves_a_dialog(swarm):
    swarm.plan([task("a"), task("b")], "cue go-$T; finish; answer")
    swarm.run_in_pane()
    agent = swarm.agent("a")
    swarm.marked("started-a-1")
    agent.set("show", "permission")
    swarm.wait_for("blocked")
    typed = agent.received
    swarm.cli("notify", "a", "Carry on, please.")
    swarm.cue("go-b")
    swarm.wait_for("landed", task="T-b")
    swarm.wait_for("parked")

    (escalation,) = swarm.status()["escalations"]
    assert (escalation["task"], escalation["class"]) == ("T-a", "C2")
    assert "Do you want to proceed?" in escalation["needs"]
    assert (agent.received, agent.answered) == (typed, [])
    swarm.wait(
        lambda: [each["title"] for each in swarm.server.notifications()] == ["demo needs you (C2)"]
    )

    agent.clear("show")
    swarm.wait(lambda: "Carry on, please." in agent.messages[-1])
    swarm.wait(lambda: swarm.status()["escalations"] == [])
    swarm.cue("go-a")
    swarm.finishes()
    assert len(swarm.events("intervention")) == 1


def test_a_slow_probe_kills_everyone(swarm):
    body = 'until [ -e "$S/go" ]; do sleep 0.1; done; finish; answer'
    swarm.plan([task("a"), task("b")], body, stall_timeout="1h")
    swarm.run_in_pane()
    agents = [swarm.marked(f"started-{name}-1") for name in "ab"]
    panes = [swarm.pane_of(name) for name in "ab"]
    swarm.deputy()
    with swarm.server.slow() as hung:
        swarm.cli("notify", "a", "Still there?")
        swarm.wait(lambda: all(json.dumps(hung).count(f'"{pane}"') >= 3 for pane in panes))
        swarm.wait(lambda: "unknown" in (swarm.status()["tasks"][1]["reason"] or ""))
        assert all(map(alive, agents))
    swarm.wait(lambda: "Still there?" in swarm.agent("a").messages[-1])
    swarm.finishes()
    assert len(swarm.facts("launch")) == 2 and len(swarm.facts("lead")) == 1


def test_an_agent_that_never_replies_is_reminded_once_and_then_gated(swarm):
    swarm.plan([task("a")], "finish", stall_timeout=6)
    swarm.run_in_pane()
    swarm.finishes()
    assert ["without an answer" in text for text in swarm.agent("a").messages] == [False, True]


@pytest.mark.parametrize("mishap", ["closed", "restart", "crash"])
def test_a_lost_pane_loses_no_work_and_starts_no_second_writer(swarm, mishap):
    body = """
    if [ $A = 1 ]; then
        echo half > half.txt; setsid sh -c 'trap "" HUP TERM; sleep 600' & mark writer $!; cue never
    fi
    mark seen "$(ps -o stat= -p $(cat "$S/writer") | grep -vc Z)"; finish; answer
    """
    swarm.plan([task("a")], body, max_attempts=1)
    swarm.run_in_pane()
    swarm.marked("writer")
    if mishap == "closed":
        swarm.server.client.call("pane.close", pane_id=swarm.pane_of("a"))
    else:
        swarm.server.stop(crash=mishap == "crash")
        swarm.wait(lambda: swarm.facts("waiting"))
        swarm.server.restart()
    swarm.finishes()
    assert (swarm.marked("seen"), swarm.landed("half.txt")) == ("0", "half\n")


def test_a_moved_pane_and_lost_events_change_nothing(swarm):
    swarm.plan([task("a")], "cue go; finish; answer")
    swarm.run_in_pane()
    swarm.marked("started-a-1")
    with swarm.server.dropping_events():
        moved = swarm.server.move(swarm.pane_of("a"))
        swarm.wait_for("shown", address=wire.address_of(moved))
        swarm.cli("notify", "a", "After the move.")
        swarm.wait(lambda: "After the move." in swarm.agent("a").messages[-1])
        swarm.finishes()
    swarm.wait(lambda: moved not in swarm.pane_ids())
    assert len(swarm.facts("launch")) == 1


def test_interactive_lanes_need_herdr_and_the_right_to_ask(swarm):
    swarm.plan([task("a")])
    assert "no Herdr pane" in swarm.cli("run", code=2).stderr
    assert "Herdr pane" in swarm.cli("rehearse", "--herdr", code=2).stderr
    for name, value in (("DEPTH", "1"), ("SCOPE", "elsewhere"), ("FANOUT", "many")):
        env = {**swarm.server.env, f"HERDR_PEERS_{name}": value}
        assert f"HERDR_PEERS_{name}" in swarm.cli("run", code=2, env=env).stderr
    assert swarm.folder is None


def test_the_peers_record_follows_every_change_of_lead(swarm):
    body = """
    cue tell; herdr-peers notify lead "By way of herdr-peers."
    cue go; finish; answer
    """
    swarm.plan([task("a")], body)
    swarm.run_in_pane()
    lane, first = wire.address_of(swarm.pane_of("a")), wire.address_of(swarm.lead_pane)

    def record_is(lead, successor):
        wanted = {"lead": lead, "lanes": [lane], "succession": [successor["address"]]}
        swarm.wait(lambda: wanted.items() <= (swarm.peers.record(PLAN) or {}).items())

    record_is(first, second := swarm.deputy())
    assert "--lanes=" in swarm.peers.calls("lead", "claim")[0]
    swarm.cli("lead", "handover")
    record_is(second["address"], third := swarm.deputy())
    os.kill(second["pid"], signal.SIGKILL)
    swarm.wait_for("lead", epoch=3, address=third["address"])
    record_is(third["address"], swarm.deputy())

    swarm.server.wait_agent(wire.pane_of(third["address"]), "omp")
    swarm.cue("tell")
    assert swarm.wait_for("message", pasted_at=third["address"])["sender_task"] == "T-a"
    notices = swarm.wait(lambda: len(found := swarm.agent("a").messages[1:]) == 2 and found)
    assert f"lead {second['address']}, epoch 2" in notices[0]
    assert f"lead {third['address']}, epoch 3" in notices[1]
    swarm.finishes()
    swarm.wait(lambda: swarm.peers.record(PLAN)["lead"] is None)


@pytest.mark.parametrize("fate", ["gone", "usage limit", "two asks"])
def test_a_successor_by_peers_takes_over_from_an_agent(swarm, fate):
    swarm.plan([task("a")], lead={"patience": 2 if fate == "two asks" else 600})
    agent, address = swarm.other_agent("agent-lead")
    me = wire.address_of(swarm.lead_pane)
    swarm.peers.set_record(PLAN, address, succession=[me])
    swarm.run_in_pane("run", "--standby")
    swarm.wait(lambda: len(swarm.peers.calls("lead", "show")) >= 2)
    if fate != "two asks":
        assert not swarm.facts("lead")
        agent.set(*(("quit", "0") if fate == "gone" else ("show", "usage_limit")))
    assert fate in swarm.wait_for("lead", address=me)["reason"]
    assert len(agent.messages) == (2 if fate == "two asks" else 0)
    swarm.finishes()
    assert swarm.peers.calls("lead", "takeover")


def test_an_agent_hands_over_with_a_lead_notice_and_a_packet(swarm):
    swarm.plan([task("a")])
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
    swarm.finishes()
