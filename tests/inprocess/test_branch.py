"""The branch is the truth, whatever the developer does to it."""

import json
import subprocess

import pytest

from orchestrator.system.git import Git, in_use_at
from tests.ledger import plans
from tests.support.existing_plans import adopt
from tests.support.swarm import task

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


def lost(project):
    return [each["task"] for each in status(project)["lost_tasks"]]


def test_work_that_leaves_the_branch_is_missed_and_retry_or_skip_settles_it(project):
    finished(project, **WEAK)
    a, commit = landed_as(project, "a"), landed_as(project, "b")
    for commands in (
        [("rebase", "-q", "--onto", "main", a)],
        [("revert", "--no-edit", "-m1", a)],
        [("rm", "-q", "a.txt"), ("commit", "-qm", "Not this")],
    ):
        on_branch(project, *commands)
        assert lost(project) == ["T-a"]
        project.git("branch", "-f", "swarm/demo", commit)

    project.git("branch", "-f", "swarm/demo", a)
    events, now = project.events(), status(project)
    assert (now["state"], now["lost_tasks"]) == ("stopped", [{"task": "T-b", "commits": [commit]}])
    assert [each["state"] for each in now["tasks"]] == ["done", "blocked", "pending"]
    assert "swarmlead skip b" in project.cli("status").stdout
    assert f"T-b landed as {commit[:12]}, but" in project.cli("report").stdout
    assert project.events() == events
    for _ in range(2):
        said = project.cli("run", code=3).stdout
        assert commit[:10] in said and "swarmlead retry b" in said
    assert len(project.facts("blocked")) == 1
    project.cli("retry", "b")
    project.cli("run")
    assert (project.landed("b.txt"), len(project.facts("launch"))) == ("b\n", 2)
    project.cli("audit")

    project.git("branch", "-f", "swarm/demo", a)
    project.cli("skip", "b")
    assert "T-b was skipped, and is not part of the work" in project.cli("run").stdout
    assert head(project) == project.facts("landed", task="T-final")[-1]["commit"] == a
    assert "already done" in project.cli("run").stdout
    project.cli("audit")


def test_a_change_that_keeps_the_work_needs_only_the_gates(project):
    project.commit({"list.txt": "".join(f"{n}\n" for n in range(20))})
    # Both change one line, and main changes the same file.
    agent = 'finish; sed -i "\\$s/.*/last of $T/" list.txt; echo "$T" >> log.txt'
    finished(project, agent, touches=["."])
    landed = head(project)
    project.commit({"list.txt": "new\n" + (project.repo / "list.txt").read_text()})
    for commands in (
        [{"a.txt": "Mine.\n"}],
        [("reset", "-q", "--hard", "main"), ("merge", "-q", "--squash", landed), ("commit", "-m.")],
        [("rebase", "-q", "main")],
    ):
        project.git("branch", "-f", "swarm/demo", landed)
        on_branch(project, *commands)
        mine, now = head(project), status(project)
        assert (now["state"], now["lost_tasks"]) == ("stopped", [])
        assert now["unchecked_commits"][0] == mine
    for command in ("status", "report", "run"):
        said = project.cli(command).stdout
        assert mine[:10] in said and "already done" not in said
    assert head(project) == project.facts("landed", task="T-final")[-1]["commit"] == mine
    assert (len(project.facts("launch")), project.facts("blocked")) == (2, [])
    assert (status(project)["state"], status(project)["unchecked_commits"]) == ("done", [])
    project.cli("audit")

    # The developer takes the work, in commits that no landing made, and deletes the branch.
    project.git("merge", "-q", "--squash", "swarm/demo"), project.git("commit", "-qm", "All of it")
    project.git("branch", "-D", "swarm/demo")
    assert status(project)["state"] == "done"
    assert "already done; swarm/demo is deleted" in project.cli("run").stdout
    project.cli("audit")


def test_a_dwp_plan_runs_all_its_gates_on_a_new_head(project):
    adopt(project, [plans.task("a")])
    project.cli("run")
    branch = status(project)["branch"]
    on_branch(project, {"mine.txt": "Mine.\n"}, branch=branch)
    assert status(project)["state"] == "stopped"
    project.cli("run")
    mine = project.git("rev-parse", branch).strip()
    assert {each["task"] for each in project.facts("landed", commit=mine)} == {"T-a"}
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
