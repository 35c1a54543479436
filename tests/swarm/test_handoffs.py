"""Caps, verdicts and the packets between lanes."""

import json
import stat

from handoff import accepted_by, all_packets, read_packet
from tests.support.swarm import account, alive, assert_valid_records, task

TWO = [account("w1"), account("w2")]
HALF_THEN_REST = """
if [ $A = 1 ]; then echo half > half.txt; mark half; cue never; fi
mark packet "$SWARMLEAD_PACKET"; test -f half.txt && finish
"""


def test_a_capped_lane_hands_off_by_itself(project):
    project.write([task("a")], HALF_THEN_REST, accounts=TWO, max_attempts=1)
    run = project.start()
    author = project.marked("half")
    project.cli("cap", "@w1=8")
    assert project.exit_code(run) == 0

    (path,) = all_packets(project.folder)
    first, second = project.facts("launch")
    packet = read_packet(path)
    assert not alive(author)
    assert (packet.reason, packet.dirty) == ("capacity_critical", ["half.txt"])
    assert (packet.author.pane, accepted_by(path)) == (first["address"], second["address"])
    assert "left no notes" in packet.not_verified[0]
    assert second["account"] == "local@w2"
    assert project.marked("packet") == str(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    states = [event["state"] for event in project.events("delegation")]
    assert states == ["launched", "cancelled", "launched", "completed"]
    assert project.events("gate_run")[0]["seq"] > project.facts("accepted")[0]["seq"]
    assert project.landed("half.txt") == "half\n"
    assert_valid_records(project)


def test_notes_reach_the_successor_and_secrets_do_not(project):
    script = """
    [ $A = 2 ] && swarmlead handoff accept && swarmlead handoff show > "$S/shown" && finish && exit
    swarmlead handoff write --next "use DB_PASSWORD=hunter2hunter2"; mark secret $?
    swarmlead handoff write --done "the parser"; mark no-next $?
    swarmlead handoff write --reason context_pressure --done "the parser" --next "the printer"
    """
    project.write([task("a")], script, accounts=TWO)
    project.cli("run")
    packet = read_packet(all_packets(project.folder)[0])
    assert (project.marked("secret"), project.marked("no-next")) == ("3", "2")
    assert (packet.reason, packet.done) == ("context_pressure", ["the parser"])
    assert "the printer" in project.brief("a", 2)
    assert "the printer" in project.marked("shown")


def test_a_successor_prefers_another_vendor(project):
    agents = {name: {"command": project.script(HALF_THEN_REST)} for name in ("local", "other")}
    accounts = [*TWO, account("w3", "other")]
    project.write([task("a")], HALF_THEN_REST, agents=agents, accounts=accounts)
    run = project.start()
    project.marked("half")
    project.cli("cap", "local@w1=0")
    assert project.exit_code(run) == 0
    assert project.facts("launch")[1]["account"] == "other@w3"


def test_context_use_hands_off_on_the_same_account(project):
    script = """
    [ $A = 2 ] && finish && exit
    trap '' TERM
    swarmlead capacity --json --context-pct 59 > "$S/below"
    swarmlead capacity --json --context-pct 60 > "$S/at"
    exit 1
    """
    project.write([task("a")], script, accounts=TWO, max_attempts=1)
    project.cli("run")
    below, at = (json.loads(project.marked(name)) for name in ("below", "at"))
    assert (below["decision"], below["verdict"]) == ("continue", "unknown")
    assert (at["decision"], at["reason"]) == ("handoff", "context_pressure")
    assert read_packet(all_packets(project.folder)[0]).reason == "context_pressure"
    assert [launch["account"] for launch in project.facts("launch")] == ["local@w1"] * 2


def test_a_low_lane_is_told_to_prepare_and_a_cap_raises_nothing(project):
    script = 'swarmlead inbox --wait > "$S/told"; swarmlead capacity > "$S/said"; finish'
    project.write([task("a")], script)
    run = project.start()
    project.marked("started-a-1")
    project.cli("cap", "@w1=90")
    assert project.status()["accounts"][0]["verdict"] == "unknown"
    assert "names no account" in project.cli("cap", "@w9=5", code=2).stderr
    assert "percentage" in project.cli("cap", "@w1=101", code=2).stderr
    project.cli("cap", "@w1=25")
    assert project.exit_code(run) == 0
    assert "low on capacity" in project.marked("told")
    assert project.marked("said") == "prepare (capacity_low)\ncapacity=low @w1"
    assert not all_packets(project.folder)


def test_thresholds_and_caps_come_from_the_environment(project):
    project.write([task("a")], accounts=TWO)
    env = {"AGENTKIT_CAPACITY_LOW": "60", "AGENTKIT_CAPACITY_CRITICAL": "40"}
    project.cli("run", env={**env, "AGENTKIT_CAPACITY_CAP": "@w1=35,@w2=55"})
    assert [each["verdict"] for each in project.status()["accounts"]] == ["critical", "low"]
    assert project.facts("launch")[0]["account"] == "local@w2"


def test_an_empty_pool_parks_until_a_cap_is_lifted_and_a_changed_tree_gets_a_new_packet(project):
    project.write([task("a", touches="*.txt")], HALF_THEN_REST)
    run = project.start()
    project.marked("half")
    project.cli("cap", "@w1=8")
    project.wait_for("parked")
    status = project.status()
    assert (status["state"], status["lanes"]) == ("parked", [])
    assert "local@w1 is capped" in status["tasks"][0]["reason"]
    assert project.cli("cap").stdout == "@w1=8\n"

    run.kill()
    project.wait_for("lead", epoch=2)
    (project.worktree("a") / "mine.txt").write_text("Added by hand.\n")
    project.cli("cap", "@w1=off")
    project.wait_for("released", why="done")

    stale, fresh = all_packets(project.folder)
    assert "mine.txt" in project.facts("mismatch")[0]["differences"][0]
    assert accepted_by(stale) is None
    assert project.marked("packet") == str(fresh)
    assert project.landed("mine.txt") == "Added by hand.\n"


def test_endless_handoffs_that_change_nothing_are_escalated(project):
    script = "swarmlead handoff write --reason context_pressure --next everything"
    project.write([task("a")], script)
    project.cli("run", "--no-wait", code=3)
    assert "keep handing off" in project.status()["escalations"][0]["needs"]


def test_packets_by_hand(project):
    project.write([task("a")])
    project.cli("run")
    project.cli("handoff", "show", "--pending", code=1)
    fields = json.dumps({"next": ["Review it."]})
    write = ("handoff", "write", "--task", "T-a", "--reason", "capacity_low", "--json", "-")
    project.cli(*write, "--pane", "w1:p1", stdin=fields)
    project.cli(*write, "--pane", "w1:p1", stdin="{", code=2)
    assert "wrote" in project.cli("handoff", "accept", "--pane", "w1:p1", code=3).stderr
    project.cli("handoff", "accept", "--task", "a", "--pane", "w1:p2")
    assert json.loads(project.cli("handoff", "show", "--json").stdout)["next"] == ["Review it."]
