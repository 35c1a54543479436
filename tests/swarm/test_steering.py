"""`apply`, `skip` and `retry` on a plan that has begun."""

import json
import os
import signal

import pytest

from tests.support.swarm import account, alive, assert_valid_records, task

FAILS_B = '[ $T = b -a ! -e "$S/mended" ] && echo draft > b.txt || finish'
B = task("b", ["a"], gates=["grep -x b b.txt"])


def states(project):
    return {each["id"][2:]: each["state"] for each in project.status()["tasks"]}


def live_contract(project):
    return json.loads(sorted(project.folder.glob("contracts/*.json"))[-1].read_text())


def assert_complete_in_the_ledger(project, *names):
    for name in names:
        project.cli("ledger", "complete", "--task", f"T-{name}")


def test_edits_are_pointed_out_and_shown_and_only_apply_makes_them(project):
    project.write([task("a"), B, task("gone", ["b"])], FAILS_B, max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    assert project.status()["unapplied_edits"] == []
    assert "no edits" in project.cli("apply").stdout
    b = {**B, "brief": "Say b.", "gates": ["test -f b.txt"]}
    project.write([task("a"), b, task("new", ["b"])], FAILS_B, max_attempts=1)

    assert "swarmlead apply" in project.cli("run", "--no-wait", code=3).stderr
    assert "swarmlead apply" in project.cli("status").stdout
    assert project.cli("apply", "--dry-run").stdout.splitlines() == [
        "- T-gone",
        "~ T-b brief:",
        "    +Say b.",
        '~ T-b gates: ["grep -x b b.txt"] -> ["test -f b.txt"]',
        "+ T-new",
    ]
    assert not project.events("amendment")

    project.cli("apply")
    assert project.status()["unapplied_edits"] == []
    project.cli("run")
    assert states(project) == dict.fromkeys(["a", "b", "new", "final"], "done")
    assert project.task_status("a")["attempts"] == 1
    assert "Say b." in project.brief("b", 2)
    assert live_contract(project)["revision"] == 2
    assert not list(project.folder.glob("*gone*"))
    assert_complete_in_the_ledger(project, "a", "b", "new", "final")
    assert_valid_records(project)


def test_a_live_lead_applies_and_tells_the_lane_which_keeps_running(project):
    script = (
        '[ $T = b ] || until grep -q Blue "$S/mail"; do swarmlead inbox --wait >> "$S/mail"; done'
    )
    project.write([task("a", brief="Red.")], f"{script}; finish")
    run = project.start()
    project.marked("started-a-1")
    accounts = [account("w1", lanes=8), account("w2", env={"TOKEN": "hunter2hunter2"})]
    project.write([task("a", brief="Blue."), task("b")], f"{script}; finish", accounts=accounts)
    shown = project.cli("apply").stdout
    assert "+ account local@w2" in shown and "hunter2" not in shown
    assert project.exit_code(run) == 0
    assert "-Red.\n>     +Blue." in project.marked("mail")
    assert [(each["task"], each["account"]) for each in project.facts("launch")] == [
        ("T-a", "local@w1"),
        ("T-b", "local@w2"),
    ]
    assert {lead["pid"] for lead in project.facts("lead")} == {run.pid}
    assert not any(b"hunter2" in p.read_bytes() for p in project.folder.rglob("*") if p.is_file())


def test_work_for_the_old_text_does_not_land_unread(project):
    project.write([task("a", brief="Red.")], "cue go; finish")
    run = project.start()
    project.marked("started-a-1")
    project.write([task("a", brief="Blue.")], "cue go; finish")
    project.cli("apply")
    project.cue("go")
    assert project.exit_code(run) == 0
    assert "Blue." in project.brief("a", 2)
    assert project.task_status()["failures"] == 0


def test_a_finished_plan_takes_new_tasks_and_changed_gates(project):
    gates = ["test -f a.txt", "test -s a.txt"]
    project.write([task("a", gates=gates), task("old"), task("c")])
    project.cli("run")
    project.cli("clean")
    tasks = [
        task("n", gates=gates[:1]),
        task("a", gates=gates[1:]),
        task("c", gates=["grep 2 c.txt"]),
    ]
    project.write(tasks, "[ $T = c ] && echo 2 >> c.txt || finish")
    assert "swarmlead apply" in project.cli("run").stderr
    assert "the gates of T-a, T-c, T-final will run again" in project.cli("apply").stdout
    project.cli("run")
    attempts = {each["id"][2:]: each["attempts"] for each in project.status()["tasks"]}
    assert attempts == {"old": 1, "n": 1, "a": 1, "c": 2, "final": 0}
    assert project.landed("c.txt") == "c\n2\n"
    assert project.status()["unapplied_edits"] == []
    assert_complete_in_the_ledger(project, *attempts)
    assert_valid_records(project)


def test_wider_touches_unblock_a_task(project):
    project.write([task("a")], "finish; echo x > extra.txt", max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    project.write([task("a", touches="*.txt")], "true", max_attempts=1)
    project.cli("apply")
    project.cli("run")
    assert project.landed("extra.txt") == "x\n"


def test_apply_keeps_what_was_changed_by_hand_and_refuses_a_bad_file(project):
    project.write([task("a")], "true", max_attempts=1, limits={"tokens": 5})
    project.cli("run", "--no-wait", code=3)
    person = ("--authority", "me", "--note", "more", "--human-note", "README.md")
    project.cli("ledger", "amend", "--limit", "tokens=9", *person)
    (project.folder / "1.task_a.md").write_text("My own notes.\n")
    project.write([task("a", needs=["nobody"])])
    assert "unknown prerequisite" in project.cli("apply", code=2).stderr
    assert "unknown prerequisite" in project.status()["unapplied_edits"][0]
    project.write([task("a", brief="New.")], max_attempts=1, limits={"tokens": 5})
    project.cli("apply")
    assert live_contract(project)["resource_envelope"]["limits"][1]["limit"] == 9
    (kept,) = project.folder.glob("analysis_results/*-1.task_a.md")
    assert kept.read_text() == "My own notes.\n"


def test_a_skipped_task_is_never_done_and_retry_brings_it_back(project):
    project.write([task("a"), B, task("c", ["b"])], FAILS_B, max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    assert "T-c will go on without it" in project.cli("skip", "b").stdout
    project.cli("skip", "b", code=4), project.cli("skip", "a", code=4)
    project.cli("skip", "final", code=3)
    assert "T-b was skipped" in project.cli("run").stdout

    assert states(project) == {"a": "done", "b": "skipped", "c": "done", "final": "done"}
    assert "3 of 4 done, 1 skipped" in project.cli("status").stdout
    assert "not there to build on\n\n- T-b" in project.brief("c")
    project.cli("ledger", "complete", "--task", "T-b", code=4)
    assert "b.txt" not in project.git("ls-tree", "--name-only", "swarm/demo")
    project.cli("clean")
    assert (project.worktree("b") / "b.txt").read_text() == "draft\n"

    project.cue("mended")
    project.cli("retry", "b")
    project.cli("run")
    assert set(states(project).values()) == {"done"}
    assert len(project.facts("landed", task="T-final")) == 2
    assert_complete_in_the_ledger(project, "a", "b", "c", "final")
    assert_valid_records(project)


@pytest.mark.parametrize("how", ["skip", "remove"])
def test_a_running_task_that_is_given_up_stops_with_its_work_kept(project, how):
    script = "finish; [ $T = a ] && mark working && cue never; true"
    project.write([task("a"), task("b", ["a"])], script)
    run = project.start()
    agent = project.marked("working")
    if how == "skip":
        project.cli("skip", "a")
    else:
        project.write([task("b")], script)
        assert "- T-a (skipped, with its work kept)" in project.cli("apply").stdout
    assert project.exit_code(run) == 0
    assert not alive(agent)
    assert states(project) == {"a": "skipped", "b": "done", "final": "done"}
    assert (project.worktree("a") / "a.txt").exists()
    assert project.status()["unapplied_edits"] == []


def test_skipping_keeps_the_order_of_the_rest_and_may_leave_nothing(project):
    tasks = [task("a"), task("b", ["a"]), task("c", ["b"])]
    project.write(tasks, "true", max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    project.cli("skip", "b")
    assert project.task_status("c")["reason"] == "needs T-a"
    project.cli("skip", "a"), project.cli("skip", "c")
    assert set(states(project).values()) == {"skipped"}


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
    project.cue("go")
    project.wait_for("released", why="done")
    (amended,) = project.facts("amended")
    assert (amended["epoch"], amended["reworded"]) == (2, ["T-a"])
    assert project.landed("b.txt") == "b\n"


def test_apply_and_skip_leave_the_term_and_another_tasks_gate_running(project):
    gate, script = project.held_gate(), "[ $T = b ] && cue never; finish"
    project.write([task("a", gates=[gate]), task("b"), task("c", ["b"])], script)
    run = project.start()
    project.marked("gating")
    project.write([task("a", gates=[gate]), task("b"), task("n", ["a"])], script)
    project.cli("apply"), project.cli("skip", "b")
    project.cue("go")
    assert project.exit_code(run) == 0
    assert len(project.facts("lead")) == 1
    # It ran once before the task, and once on its merge.
    assert len(list(project.folder.glob("gates/T-a/*.log"))) == 2
    assert states(project) == {"a": "done", "b": "skipped", "n": "done", "final": "done"}
    project.cli("audit")
