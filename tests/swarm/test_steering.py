"""`apply` and `skip` while real lanes and gates run. tests/inprocess has what they change."""

import os
import signal

from tests.support.forge import executable
from tests.support.swarm import account, alive, task


def test_apply_and_skip_tell_or_stop_a_lane_and_leave_the_term_and_another_gate_running(project):
    listen = 'until grep -q Blue "$S/mail"; do swarmlead inbox --wait >> "$S/mail"; done'
    script = f"finish; [ $T = a ] && exit; [ $T = b ] && {listen}; mark told-$T; cue never"
    a = task("a", gates=[project.held_gate()])
    project.write([a, task("b", brief="Red.")], script)
    run = project.start()
    project.marked("gating"), project.marked("started-b-1")
    accounts = [account("w1"), account("w2", env={"TOKEN": "hunter2hunter2"})]
    project.write([a, task("b", brief="Blue."), task("n")], script, accounts=accounts)
    shown = project.cli("apply").stdout
    assert "+ account local@w2" in shown and "hunter2" not in shown
    agent = project.marked("told-b")
    assert "-Red.\n>     +Blue." in project.marked("mail")
    assert project.wait_for("launch", task="T-n")["account"] == "local@w2"
    project.cli("skip", "b"), project.cli("skip", "n")
    project.cue("go")

    assert project.exit_code(run) == 0
    assert (len(project.facts("lead")), len(project.facts("launch"))) == (1, 3)
    assert not alive(agent) and (project.worktree("b") / "b.txt").exists()
    # It ran once before the task, and once on its merge.
    assert len(list(project.folder.glob("gates/T-a/*.log"))) == 2
    states = [each["state"] for each in project.status()["tasks"]]
    assert states == ["done", "skipped", "skipped", "done"]
    assert not any(b"hunter2" in p.read_bytes() for p in project.folder.rglob("*") if p.is_file())
    project.cli("audit")


def test_a_successor_finishes_an_amendment_that_was_cut_short(project):
    project.write([task("a", brief="Red.")], "cue go; finish")
    run = project.start()
    project.marked("started-a-1")
    project.write([task("a", brief="Blue."), task("b")], "cue go; finish")
    # Reading the plan's markdown, to keep edits made by hand, now holds the lead in mid-amendment.
    (project.folder / "README.md").unlink()
    os.mkfifo(project.folder / "README.md")
    applying = project.start("apply")
    project.wait_for("requested")
    run.send_signal(signal.SIGSTOP)
    (project.folder / "README.md").unlink()
    run.kill()
    assert project.exit_code(applying) == 0
    (amended,) = project.facts("amended")
    assert (amended["epoch"], amended["reworded"]) == (2, ["T-a"])
    project.marked("started-b-1")


def test_no_agent_starts_in_an_open_workspace_and_a_live_lead_lands_what_is_there(project):
    project.write([task("a")], "exit 1", max_attempts=1)
    run = project.start()
    project.wait_for("blocked", task="T-a")
    script = f"""#!/bin/sh -e
    swarmlead retry a
    until swarmlead status | grep -q "workspace open"; do sleep 0.1; done
    echo mine > a.txt; swarmlead land a > {project.shared}/said; test -f a.txt
    """
    executable(shell := project.root / "shell", script)
    project.cli("open", "a", env={"SHELL": str(shell)})
    assert project.exit_code(run) == 0 and "T-a has landed" in project.marked("said")
    assert project.landed("a.txt") == "mine\n" and len(project.facts("launch")) == 1
    assert not project.worktree("a").exists()
