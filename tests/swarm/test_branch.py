"""The branch is the truth, whatever the developer does to it."""

import json
import subprocess

import pytest

from orchestrator.system.branches import in_use_at
from orchestrator.system.git import Git
from tests.support.swarm import task
from tests.swarm.test_existing_plans import adopt

WEAK = {"gates": ["true"]}


def head(project):
    return project.git("rev-parse", "swarm/demo").strip()


def landed_as(project, name):
    return project.facts("landed", task=f"T-{name}")[0]["commit"]


def status(project):
    return json.loads(project.cli("status", "--json").stdout)


def finished(project, agent="finish", **fields):
    project.write([task("a", **fields), task("b", ["a"], **fields)], agent)
    project.cli("run")


def on_branch(project, *commands, branch="swarm/demo"):
    project.git("switch", "-q", branch)
    for command in commands:
        project.commit(command) if isinstance(command, dict) else project.git(*command)
    project.git("switch", "-q", "main")


def test_a_reset_is_told_everywhere_and_retry_lands_the_work_again(project):
    finished(project, **WEAK)
    project.git("branch", "-f", "swarm/demo", landed_as(project, "a"))
    events, commit = project.events(), landed_as(project, "b")
    now = status(project)
    assert (now["state"], now["lost_tasks"]) == ("stopped", [{"task": "T-b", "commits": [commit]}])
    assert [each["state"] for each in now["tasks"]] == ["done", "blocked", "pending"]
    assert "swarmlead skip b" in project.cli("status").stdout
    assert f"T-b landed as {commit[:12]}, but" in project.cli("report").stdout
    assert project.events() == events

    for _ in range(2):
        said = project.cli("run", "--no-wait", code=3).stdout
        assert commit[:10] in said and "swarmlead retry b" in said
    assert len(project.facts("blocked")) == 1
    project.cli("retry", "b")
    project.cli("run")
    assert project.landed("b.txt") == "b\n"
    assert len(project.facts("launch")) == 2
    project.cli("audit")


def test_skip_gives_lost_work_up_and_the_rest_is_checked(project):
    finished(project)
    project.git("branch", "-f", "swarm/demo", kept := landed_as(project, "a"))
    project.cli("skip", "b")
    assert "T-b was skipped, and is not part of the work" in project.cli("run").stdout
    assert head(project) == project.facts("landed", task="T-final")[-1]["commit"] == kept
    assert "already done" in project.cli("run").stdout
    project.cli("audit")


@pytest.mark.parametrize("how", ["rebase", "squash", "commit"])
def test_a_change_that_keeps_the_work_needs_only_the_gates(project, how):
    project.commit({"list.txt": "".join(f"{n}\n" for n in range(20))})
    # Both change one line, and main changes the same file.
    agent = 'finish; sed -i "\\$s/.*/last of $T/" list.txt; echo "$T" >> log.txt'
    finished(project, agent, touches=["."])
    project.commit({"list.txt": "new\n" + (project.repo / "list.txt").read_text()})
    if how == "squash":
        project.git("merge", "-q", "--squash", "swarm/demo")
        project.git("commit", "-qm", "All of it")
        project.git("branch", "-f", "swarm/demo", "main")
    else:
        on_branch(project, ("rebase", "-q", "main") if how == "rebase" else {"a.txt": "Mine.\n"})
    mine, now = head(project), status(project)
    assert (now["state"], now["lost_tasks"], now["unchecked_commits"][0]) == ("stopped", [], mine)
    for command in ("status", "report", "run"):
        said = project.cli(command).stdout
        assert mine[:10] in said and "already done" not in said
    assert head(project) == project.facts("landed", task="T-final")[-1]["commit"] == mine
    assert (len(project.facts("launch")), project.facts("blocked")) == (2, [])
    assert (status(project)["state"], status(project)["unchecked_commits"]) == ("done", [])
    project.cli("audit")


@pytest.mark.parametrize("how", ["drop", "revert", "undo"])
def test_work_that_is_taken_out_of_the_middle_is_missed(project, how):
    finished(project, **WEAK)
    a = landed_as(project, "a")
    commands = {
        "drop": [("rebase", "-q", "--onto", "main", a)],
        "revert": [("revert", "--no-edit", "-m1", a)],
        "undo": [("rm", "-q", "a.txt"), ("commit", "-qm", "Not this")],
    }
    on_branch(project, *commands[how])
    assert [each["task"] for each in status(project)["lost_tasks"]] == ["T-a"]


def test_a_reset_during_the_final_gates_starts_no_agent_and_can_be_taken_back(project):
    wait = f"cd {project.shared}; touch gating; until [ -e go ]; do sleep .03; done"
    gate = f'test -f a.txt && if [ "$SWARMLEAD_TASK" = T-final ]; then {wait}; fi'
    project.write([task("a", gates=[gate])])
    run = project.start()
    project.marked("gating")
    before = head(project)
    project.git("branch", "-f", "swarm/demo", "main")
    project.cue("go")
    project.wait_for("parked")
    assert [each["task"] for each in project.status()["escalations"]] == ["T-a"]
    project.git("branch", "-f", "swarm/demo", before)
    assert project.exit_code(run) == 0
    assert (len(project.facts("launch")), head(project)) == (1, before)


def test_a_finished_plan_that_was_merged_and_deleted_stays_done(project):
    finished(project)
    project.git("merge", "-q", "swarm/demo"), project.git("branch", "-d", "swarm/demo")
    assert status(project)["state"] == "done"
    assert "already done; swarm/demo is deleted" in project.cli("run").stdout


def test_a_dwp_plan_runs_all_its_gates_on_a_new_head(project):
    adopt(project)
    project.cli("run")
    branch = status(project)["branch"]
    on_branch(project, {"mine.txt": "Mine.\n"}, branch=branch)
    assert status(project)["state"] == "stopped"
    project.cli("run")
    mine = project.git("rev-parse", branch).strip()
    assert {each["task"] for each in project.facts("landed", commit=mine)} == {"T-a", "T-b"}
    assert "already done" in project.cli("run").stdout


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("how", ["switch", "rebase", "apply", "update-refs", "bisect"])
def test_a_branch_is_in_use_while_it_is_checked_out_rebased_or_bisected(project, how, linked):
    project.git("branch", "swarm/demo")
    on_branch(project, *({"a.txt": f"{n}\n"} for n in range(4)))
    project.commit({"a.txt": "Main's.\n"})
    place, git = project.root / "a b" if linked else project.repo, Git(project.repo)
    if linked:
        project.git("worktree", "add", "-q", "--detach", place)
    assert in_use_at(git, "swarm/demo") is None
    stacked = ["-c", "mine"] * (how == "update-refs")
    project.git("switch", "-q", *stacked, "swarm/demo", cwd=place)
    if how == "bisect":
        project.git("bisect", "start", "swarm/demo", "main~1", cwd=place)
    elif how != "switch":
        with pytest.raises(subprocess.CalledProcessError):
            project.git("rebase", "--merge" if how == "rebase" else f"--{how}", "main", cwd=place)
    assert in_use_at(git, "swarm/demo") == str(place)
    assert in_use_at(git, "swarm/other") is None


def test_a_landing_waits_for_a_rebase_whose_abort_would_undo_it(project):
    project.write([task("a")], "cue go; finish")
    run = project.start()
    project.marked("started-a-1")
    on_branch(project, {"mine.txt": "Mine.\n"})
    project.commit({"mine.txt": "Main's.\n"})
    before = head(project)
    with pytest.raises(subprocess.CalledProcessError):
        project.git("rebase", "main", "swarm/demo")
    project.cue("go")
    project.wait_for("waiting", task="T-a")
    assert head(project) == before
    project.git("rebase", "--abort")
    project.git("switch", "-q", "main")
    assert project.exit_code(run) == 0
    assert (project.landed("a.txt"), project.landed("mine.txt")) == ("a\n", "Mine.\n")
