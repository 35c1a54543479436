"""The morning after: `diff`, `reopen`, `drop`, `open` and `land`."""

import pytest

from tests.inprocess.calculator import FILES, adds
from tests.support.forge import executable
from tests.support.swarm import assert_valid_records, task


@pytest.fixture(autouse=True)
def no_detached_lead(monkeypatch):
    monkeypatch.setattr("orchestrator.app.reworking.resume", lambda records: False)


def in_shell(project, name, script):
    executable(shell := project.root / "bin/shell", f"#!/bin/sh -e\n{script}\n")
    return project.cli("open", name, env={"SHELL": shell})


def test_reopened_work_goes_back_to_a_lane_and_must_change(project):
    agent = r"""case $T$A in
    a1) printf '\033[2J\n' > a.txt ;;
    a3) cp b.txt a.txt ;;
    b1) finish ;;
    esac"""
    project.write([task("a", must_fail_first=True), task("b", ["a"])], agent)
    project.cli("run")
    shown = project.cli("diff", "a").stdout
    assert "evidence: a check fails without" in shown and "+++ b/a.txt" in shown
    assert "b.txt" not in shown and "\x1b" not in shown
    assert "sent back" in project.cli("reopen", "a", "Say what b says. It is clearer.").stdout
    assert project.status()["state"] == "stopped"
    assert "not done" in project.cli("reopen", "a", "Again.", code=None).stderr
    project.cli("run")
    assert "Say what b says." in project.brief("a", 2) and "changed nothing" in project.brief(
        "a", 3
    )
    assert project.landed("a.txt") == "b\n" and len(project.facts("landed", task="T-final")) == 2
    assert project.git("log", "-1", "--format=%s", "swarm/demo") == "Say what b says\n"
    assert project.cli("diff", "a").stdout.count("+++ b/a.txt") == 2
    assert_valid_records(project)
    project.cli("audit")


def test_drop_reverts_a_task_with_its_tests_and_gates_and_retry_brings_it_back(project):
    project.commit(FILES)
    first = task("a", touches=["calc.py", "test_a.py"], gates="test -f test_a.py")
    project.write([first, task("b", ["a"])], f"case $T$A in a1) {adds('a')} ;; b1) finish ;; esac")
    project.cli("run")
    said = project.cli("drop", "a").stdout
    assert "T-b depended on it" in said and "T-drop-a-1 has landed" in said
    assert project.git("diff", "--name-only", "main", "swarm/demo") == "b.txt\n"
    assert project.status()["state"] == "done" and len(project.facts("launch")) == 2
    assert "+++ b/test_a.py" in project.cli("diff", "a").stdout
    assert "T-a was dropped" in project.cli("run").stdout
    assert_valid_records(project)
    project.cli("audit")
    project.cli("retry", "a")
    project.cli("run")
    assert "a = 1" in project.landed("calc.py")


def test_the_only_task_can_be_dropped(project):
    project.write([task("a")])
    project.cli("run")
    project.cli("drop", "a")
    assert project.git("diff", "main", "swarm/demo") == "" and project.status()["state"] == "done"
    project.cli("audit")


def test_a_drop_that_breaks_later_work_goes_to_a_lane(project):
    agent = "case $T in a) finish ;; b) ln -s a.txt b.txt ;; *) rm b.txt; echo own > b.txt ;; esac"
    project.write([task("a"), task("b", ["a"])], agent)
    project.cli("run")
    assert "breaks a gate of T-b" in project.cli("drop", "a", code=3).stdout
    project.cli("run")
    assert project.git("diff", "--name-only", "main", "swarm/demo") == "b.txt\n"


def test_the_developer_mends_a_blocked_task_by_hand_and_no_agent_is_started(project):
    trap = f"git config core.fsmonitor 'touch {project.shared}/ran'"
    tasks = [task("a", gates="grep -qx right a.txt"), task("b", ["a"])]
    project.write(tasks, f"finish; {trap}", max_attempts=1, review="false")
    project.cli("run", code=3)
    assert f"its work is in {project.worktree('a')}" in project.cli("status").stdout
    assert "Not landed" in project.cli("diff", "a").stdout
    in_shell(project, "a", "git status; echo wrong > a.txt")
    assert "your work did not land" in project.cli("land", "a", code=3).stdout
    in_shell(project, "a", "grep -qx wrong a.txt; echo right > a.txt")
    assert "`swarmlead run` goes on" in project.cli("land", "a").stdout
    assert project.landed("a.txt") == "right\n" and len(project.facts("launch")) == 1
    assert project.task_status()["evidence"] == "accepted"
    assert not (project.shared / "ran").exists()
    project.cli("audit")


def test_a_task_that_is_done_can_be_opened_and_landed_again(project):
    project.write([task("a"), task("b", ["a"])])
    project.cli("run")
    in_shell(project, "a", "test -f b.txt")
    assert not project.worktree("a").exists()
    assert "no work to land" in project.cli("land", "a", code=None).stderr
    assert "the workspace stays" in in_shell(project, "a", "echo better > a.txt").stdout
    project.cli("land", "a")
    assert project.landed("a.txt") == "better\n" and project.status()["state"] == "done"
    assert "cannot be resumed" in project.cli("open", "a", "--agent", code=None).stderr
