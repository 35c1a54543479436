"""Keeping the machine awake, and logs that stay small."""

import sys

from orchestrator.lead import log
from orchestrator.system.output import LOG_LIMIT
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


def test_the_logs_of_setup_and_of_the_lead_are_bounded(project):
    flood = f"[ $SWARMLEAD_TASK != T-final ] || head -c {3 * LOG_LIMIT} /dev/zero; echo ready"
    project.write([task("a")], "cue go; finish", setup=flood)
    project.cli("run", "--detach")
    (project.home / "lead.log").write_bytes(b"x" * (log.LIMIT + 1))
    project.cli("lead", "takeover"), project.cue("go")
    project.wait_for("released", why="done")
    (latest,) = project.folder.glob("gates/T-final/setup-*.log")
    assert latest.stat().st_size <= LOG_LIMIT and latest.read_bytes().endswith(b"ready\n")
    project.wait((project.home / "lead.log.1").exists)
