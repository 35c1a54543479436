"""Lanes and gates end even when the process that started them has died or has left."""

import os
import signal

from orchestrator.system.processes import any_marked
from tests.support.swarm import alive, task


def nothing_is_left(project):
    """A forked command's own fork server carries the marker, and exits just after the command."""
    project.wait(lambda: not any_marked(project.marker))


def test_nothing_outlives_a_killed_keeper_or_a_stop_after_the_lead_died_with_its_deputy(project):
    script = """
    [ $A = 2 ] && finish && exit
    (env -i /bin/sleep 600 & mark in-session $!)
    setsid env -i /bin/sleep 600 & mark in-tree $!
    mark keeper $PPID; cue never
    """
    project.write([task("a", gates=[f"echo $$ > {project.shared}/gate; sleep 600"])], script)
    run = project.start()
    os.kill(int(project.marked("keeper")), signal.SIGKILL)
    project.marked("started-a-2")
    assert not alive(project.marked("in-session")) and not alive(project.marked("in-tree"))

    gate = project.wait(lambda: project.marked("gate"))
    (deputy,) = project.wait(lambda: list((project.home / "members").glob("*.json")))
    project.stop(run)
    os.kill(int(deputy.name.partition("-")[0]), signal.SIGKILL)
    run.kill()
    project.cli("stop")
    assert not alive(gate)
    nothing_is_left(project)


def test_ctrl_c_after_a_release_stops_the_lanes_and_leaves_nothing_to_take_over(project):
    project.write([task("a")], "cue never")
    run = project.start()
    agent = project.marked("started-a-1")
    project.cli("retry", "a", code=4)
    project.cli("lead", "release")
    run.send_signal(signal.SIGINT)
    assert project.exit_code(run) == 130 and not alive(agent)
    nothing_is_left(project)
    project.cli("lead", "takeover", code=4)
