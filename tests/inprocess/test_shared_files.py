"""Tasks that all add to a changelog or a lock file run side by side."""

import json
import shutil

import pytest

from tests.support.swarm import task


def lanes_at_once(project):
    return project.cli("check").stdout.partition("Lanes at once: ")[2].partition(",")[0]


def starts(project):
    return {project.git("rev-parse", f"refs/swarmlead/demo/work/T-{n}^") for n in "ab"}


@pytest.mark.parametrize("is_declared", [True, False])
def test_four_tasks_add_a_line_to_the_changelog_at_once(project, is_declared):
    name = "notes/log.md" if is_declared else "CHANGES.md"
    project.commit({name: "# Changes\n\n- old\n"})
    own = [] if is_declared else [name]
    tasks = [task(each, touches=[f"{each}.txt", *own]) for each in "abcd"]
    project.write(tasks, f'finish; sed -i "2a- $T" {name}', shared=name if is_declared else None)
    assert lanes_at_once(project) == "4"
    project.land()
    assert len(project.facts("launch")) == 4 and len(starts(project)) == 1
    heading, _, *added, old = project.git("show", f"swarm/demo:{name}").splitlines()
    assert (heading, sorted(added), old) == ("# Changes", [f"- {n}" for n in "abcd"], "- old")


def test_a_task_without_touches_leaves_the_others_side_by_side(project):
    project.write([*map(task, "abcde"), task("f", touches=[])], max_lanes=8)
    assert lanes_at_once(project) == "5"
    project.land()
    launches, landings = project.facts("launch"), project.facts("landed")
    assert [each["delegated"] for each in launches] == [True] * 5 + [False]
    assert launches[4]["at"] < landings[0]["at"] and landings[4]["at"] < launches[5]["at"]


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_a_lock_file_that_two_tasks_change_is_made_anew(project):
    root = {"name": "root", "workspaces": ["packages/*"]}
    lock = {"name": "root", "lockfileVersion": 3, "requires": True, "packages": {"": root}}
    project.commit(
        {"package.json": json.dumps(root), "package-lock.json": json.dumps(lock, indent=2) + "\n"}
    )
    agent = """mkdir -p packages/$T; echo '{"version": "1.0.0"}' > packages/$T/package.json
    npm install --package-lock-only"""
    tasks = [task(n, touches=f"packages/{n}/", gates=f"test -d packages/{n}") for n in "ab"]
    project.write(tasks, agent, shared="package-lock.json")
    project.land(env={"npm_config_offline": "true"})
    assert len(project.facts("launch")) == 2 and len(starts(project)) == 1
    packages = json.loads(project.git("show", "swarm/demo:package-lock.json"))["packages"]
    assert packages.keys() >= {"packages/a", "packages/b"}


def test_two_edits_of_one_line_are_a_conflict(project):
    project.commit({"CHANGES.md": "total=1\n"})
    tasks = [task(each, touches=[f"{each}.txt", "CHANGES.md"]) for each in "ab"]
    project.write(tasks, "finish; echo total=$T > CHANGES.md", max_attempts=1)
    project.cli("run", code=3)
    assert "conflicts" in project.facts("rejected")[0]["reason"]
