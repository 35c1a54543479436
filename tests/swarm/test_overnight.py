"""Keeping the machine awake."""

import sys

from tests.support.swarm import alive, task


def test_each_lead_keeps_the_machine_awake_while_something_can_move(project):
    """Against a stand-in for the system's program, which holds for as long as `cat` runs."""
    tool = project.shared / ("caffeinate" if sys.platform == "darwin" else "systemd-inhibit")
    tool.write_text(f"#!/bin/sh\necho $$ >> {project.shared}/holders; exec cat\n")
    tool.chmod(0o755)
    project.env["PATH"] = f"{project.shared}:{project.env['PATH']}"

    def holding():
        return [alive(pid) for pid in project.marked("holders").split()]

    project.write([task("a")], 'cue go; swarmlead notify lead "blocked C3 which?"', keep_awake=None)
    run = project.start()
    project.wait(lambda: holding() == [True])
    run.kill()
    project.wait(lambda: holding() == [False, True])
    project.cue("go")
    project.wait_for("parked")
    project.wait(lambda: holding() == [False, False])
