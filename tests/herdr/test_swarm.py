"""Whole runs with the lead and its lanes in panes."""

from orchestrator.model import wire
from orchestrator.system.processes import any_marked
from tests.herdr.swarm import PLAN
from tests.support.swarm import assert_valid_records, task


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
    swarm.plan([task("a")], body, "--swallow", "1")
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
    name = "omp" if swarm.server.is_old else "swarmlead"
    for member in (swarm.lead_pane, wire.pane_of(deputy["address"])):
        swarm.server.wait_agent(member, name)
    assert ("HERDR_AGENT=" in env) == swarm.server.is_old
    assert f"HERDR_PANE_ID={pane}\n" in env + "\n" and f"HERDR_PEERS_BRIEFER={me}" in env
    assert f"DWP_PLAN={PLAN}" in env and "of-the-lead" not in env
    (brief,) = swarm.agent("a").messages
    ask = wire.classify(brief, me=wire.address_of(pane), scope=None, env={}, seen=())
    assert (ask.decision, ask.sender) == ("answer", me)
    assert "test -f a.txt" in ask.body

    for text in ("Message A", "Message B"):
        swarm.cli("notify", "a", text)
    later = swarm.wait(lambda: len(found := swarm.agent("a").messages[1:]) == 2 and found)
    parts = ("reply=yes", "Message A", "Message B")
    assert [[part for part in parts if part in text] for text in later] == [
        ["Message A"],
        ["Message B"],
    ]

    swarm.finishes()
    assert (swarm.marked("exit"), swarm.marked("twice")) == ("0", "3")
    launch = swarm.events("delegation")[0]
    assert (launch["via"], launch["transport"]) == ("herdr", "interactive")
    assert launch["target"] == wire.address_of(pane)
    assert swarm.pane_ids() == {swarm.lead_pane, bystander}
    swarm.server.wait_agent(swarm.lead_pane, None)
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
