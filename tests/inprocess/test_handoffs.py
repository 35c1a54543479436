"""The commands with which a lane hands off, and takes a task over."""

import json

from handoff import all_packets, read_packet
from tests.support.swarm import task


def as_lane(project, launch):
    env = {"LANE": launch.address, "TASK": launch.task, "ATTEMPT": str(launch.attempt)}
    env = {
        f"SWARMLEAD_{name}": value for name, value in {**env, "PLAN": str(project.folder)}.items()
    }
    if packets := all_packets(project.folder):
        env["SWARMLEAD_PACKET"] = str(packets[-1])
    return lambda *words, code=0: project.cli(*words, code=code, env=env, cwd=project.worktree("a"))


def test_notes_reach_the_successor_and_secrets_do_not(project):
    def work(launch):
        cli = as_lane(project, launch)
        if launch.attempt == 2:
            cli("handoff", "accept")
            assert "the printer" in cli("handoff", "show").stdout
            return
        cli("handoff", "write", "--next", "use DB_PASSWORD=hunter2hunter2", code=3)
        cli("handoff", "write", "--done", "the parser", code=2)
        notes = ("--done", "the parser", "--next", "the printer")
        cli("handoff", "write", "--reason", "context_pressure", *notes)

    project.write([task("a")], "exit 1", max_attempts=1)
    project.meanwhile = work
    project.cli("run", code=3)
    packet = read_packet(all_packets(project.folder)[0])
    assert (packet.reason, packet.done) == ("context_pressure", ["the parser"])
    assert "the printer" in project.brief("a", 2)


def test_capacity_tells_a_lane_to_go_on_to_prepare_or_to_hand_off(project):
    def work(launch):
        if launch.attempt == 2:
            return
        cli = as_lane(project, launch)
        below = json.loads(cli("capacity", "--json", "--context-pct", "59").stdout)
        assert (below["decision"], below["verdict"]) == ("continue", "unknown")
        project.cli("cap", "@w1=25")
        assert cli("capacity").stdout == "prepare (capacity_low)\ncapacity=low @w1\n"
        at = json.loads(cli("capacity", "--json", "--context-pct", "60").stdout)
        assert (at["decision"], at["reason"]) == ("handoff", "context_pressure")

    project.write([task("a")], "exit 1", max_attempts=1)
    project.meanwhile = work
    project.cli("run", code=3)
    assert read_packet(all_packets(project.folder)[0]).reason == "context_pressure"
