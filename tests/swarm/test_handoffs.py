"""A real lane that is capped, and the packet that its successor gets."""

import stat

from handoff import accepted_by, all_packets, read_packet
from tests.support.swarm import alive, assert_valid_records, task

HALF_THEN_REST = """
if [ $A = 1 ]; then echo half > half.txt; mark half; cue never; fi
mark packet "$SWARMLEAD_PACKET"; test -f half.txt || exit 9
swarmlead capacity --context-pct 1 && swarmlead answer a yes && swarmlead ledger inspect && finish
"""


def test_a_capped_lane_hands_off_by_itself_and_a_changed_tree_gets_a_new_packet(project):
    project.write([task("a", touches="*.txt")], HALF_THEN_REST, max_attempts=1)
    run = project.start()
    author = project.marked("half")
    project.cli("audit")
    project.cli("cap", "@w1=8")
    project.wait_for("parked")
    status = project.status()
    assert (status["state"], status["lanes"], alive(author)) == ("parked", [], False)
    assert "local@w1 is capped" in status["tasks"][0]["reason"]
    assert project.cli("cap").stdout == "@w1=8\n"
    # This run only joins the lead that waits.
    project.cli("run", "--no-wait", code=3)

    run.kill()
    project.wait_for("lead", epoch=2)
    (project.worktree("a") / "mine.txt").write_text("Added by hand.\n")
    project.cli("cap", "@w1=off")
    project.wait_for("released", why="done")

    stale, fresh = all_packets(project.folder)
    first, second = project.facts("launch")
    packet = read_packet(stale)
    assert (packet.reason, packet.dirty) == ("capacity_critical", ["half.txt"])
    assert packet.author.pane == first["address"] and "left no notes" in packet.not_verified[0]
    assert "mine.txt" in project.facts("mismatch")[0]["differences"][0]
    assert (accepted_by(stale), accepted_by(fresh)) == (None, second["address"])
    assert project.marked("packet") == str(fresh)
    assert stat.S_IMODE(fresh.stat().st_mode) == 0o600
    states = [event["state"] for event in project.events("delegation")]
    assert states == ["launched", "cancelled", "launched", "completed"]
    assert project.events("gate_run")[0]["seq"] > project.facts("accepted")[0]["seq"]
    assert (project.landed("half.txt"), project.landed("mine.txt")) == (
        "half\n",
        "Added by hand.\n",
    )
    assert project.facts("answer")[0]["relayed_by"] == second["address"]
    assert_valid_records(project)
    project.git("merge", "-q", "swarm/demo"), project.git("branch", "-d", "swarm/demo")
    project.cli("audit")
