"""Interactive lanes that meet a dialog, a limit or trouble in Herdr itself."""

from handoff import all_packets, read_packet
from orchestrator.model import wire
from orchestrator.system.sandbox import NOT_STARTED
from tests.herdr.swarm import PANES
from tests.support.swarm import alive, task


def test_a_nudge_approves_a_dialog(swarm):
    secret = "dummy-secret-value"
    accounts = [each | {"env": {"SHOP_TOKEN": secret}} for each in PANES]
    swarm.plan([task("a"), task("b")], "cue go-$T; finish; answer", accounts=accounts)
    swarm.run_in_pane()
    agent = swarm.agent("a")
    swarm.marked("started-a-1")
    agent.set("show", f"Log in with {secret}? [y/N]")
    swarm.wait_for("blocked")
    typed = agent.received
    swarm.cli("notify", "a", "Carry on, please.")
    swarm.cue("go-b")
    swarm.wait_for("landed", task="T-b")
    swarm.wait_for("parked")

    (escalation,) = swarm.status()["escalations"]
    assert (escalation["task"], escalation["class"]) == ("T-a", "C2")
    assert "Log in with <redacted>" in escalation["needs"]
    assert secret not in (swarm.folder / "journal.ndjson").read_text()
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


def test_a_cap_and_a_usage_limit_screen_are_handoffs_and_ctrl_c_then_pauses(swarm):
    body = "[ $A = 1 ] && echo half > half.txt; mark half-$A"
    swarm.plan([task("a")], body, accounts=PANES[:1], max_attempts=1)
    swarm.run_in_pane()
    author, spent = swarm.marked("half-1"), swarm.pane_of("a")
    swarm.cli("cap", "@w1=5")
    swarm.wait_for("parked")
    assert "Reach a safe point" in swarm.agent("a").messages[-1]
    # The spent pane closes only once a successor has accepted the work.
    assert spent in swarm.pane_ids() and not alive(author)
    swarm.cli("cap", "@w1=off")
    swarm.wait_for("accepted")
    swarm.wait(lambda: spent not in swarm.pane_ids())

    swarm.marked("half-2")
    swarm.agent("a", 2).set("show", "usage_limit")
    swarm.wait(lambda: (swarm.status()["parked_until"] or "").endswith("T19:00:00Z"))
    swarm.wait(lambda: len(swarm.facts("packet")) == 2)
    packet = read_packet(all_packets(swarm.folder)[-1])
    assert packet.reason == "usage_limit" and swarm.work("a", "half.txt") == "half\n"
    assert read_packet(all_packets(swarm.folder)[0]).dirty == ["half.txt"]
    assert swarm.status()["tasks"][0]["failures"] == 0

    swarm.server.client.call("pane.send_keys", pane_id=swarm.lead_pane, keys=["ctrl+c"])
    swarm.wait_for("released", why="paused")


def test_a_slow_probe_a_moved_pane_and_lost_events_kill_nobody(swarm):
    swarm.plan([task("a")], "cue go; finish; answer", stall_timeout="1h")
    swarm.run_in_pane()
    agent, pane = swarm.marked("started-a-1"), swarm.pane_of("a")
    swarm.deputy()
    with swarm.server.slow():
        swarm.cli("notify", "a", "Still there?")
        swarm.wait(lambda: "unknown" in (swarm.task_status()["reason"] or ""))
        assert alive(agent)
    swarm.wait(lambda: "Still there?" in swarm.agent("a").messages[-1])
    with swarm.server.dropping_events():
        moved = swarm.server.move(pane)
        swarm.wait_for("shown", address=wire.address_of(moved))
        swarm.cli("notify", "a", "After the move.")
        swarm.wait(lambda: "After the move." in swarm.agent("a").messages[-1])
        swarm.finishes()
    swarm.wait(lambda: moved not in swarm.pane_ids())
    assert len(swarm.facts("launch")) == len(swarm.facts("lead")) == 1


def test_a_lost_pane_loses_no_work_and_starts_no_second_writer(swarm):
    body = """
    [ $A = 1 ] || mark seen-$A "$(ps -o stat= -p $(cat "$S/writer-$((A - 1))") | grep -vc Z)"
    [ $A = 4 ] && finish && answer && exit
    echo $A >> half.txt; setsid sh -c 'trap "" HUP TERM; sleep 600' & mark writer-$A $!; cue never
    """
    swarm.plan([task("a")], body, max_attempts=1)
    swarm.run_in_pane()
    swarm.marked("writer-1")
    swarm.server.client.call("pane.close", pane_id=swarm.pane_of("a"))
    for attempt, crash in ((2, False), (3, True)):
        swarm.marked(f"writer-{attempt}")
        known = len(swarm.facts("waiting"))
        swarm.server.stop(crash=crash)
        swarm.wait(lambda known=known: swarm.facts("waiting")[known:])
        swarm.server.restart()
    swarm.finishes()
    assert [swarm.marked(f"seen-{attempt}") for attempt in (2, 3, 4)] == ["0"] * 3
    assert swarm.landed("half.txt") == "1\n2\n3\n"


def test_a_sandbox_that_cannot_start_in_a_pane_costs_no_attempt(swarm):
    agents = {"local": {"command": ["sh", "-c", f"exit {NOT_STARTED}"]}}
    swarm.write([task("a")], agents=agents, accounts=PANES)
    swarm.run_in_pane()
    end = swarm.wait_for("end")
    assert (end["ending"], end["charged"]) == ("lost", False)
