"""A plan that version 0.1 left opens whole."""

import subprocess
from pathlib import Path

import pytest

from tests.support.swarm import COMMIT, task

RELEASE = "3a64268"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder, packages = tmp_path_factory.mktemp("released"), "capacity handoff ledger orchestrator"
    command = ["git", "-C", Path(__file__).parents[2], "archive", RELEASE, *packages.split()]
    archive = subprocess.run(command, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {RELEASE}")
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
    return {"PYTHONPATH": str(folder)}


def test_a_paused_plan_with_uncommitted_work_resumes_and_finishes(project, released):
    project.commit({".gitignore": "*.log\n", "gone.txt": "gone\n"})
    (project.repo / ".env").write_text("private\n")
    script = f"""
    case $T$A in
    a1) echo half > half.txt; rm gone.txt; echo notes > a.log; mark ready-a; cue never;;
    b1) echo committed > b.txt; git add b.txt; {COMMIT} -m B; exit;;
    b2) echo uncommitted >> b.txt; mark ready-b; cue never;;
    b3) exit;;
    esac
    finish
    """
    tasks = [
        task("a", touches=["a.txt", "half.txt", "gone.txt"]),
        task("b", gates=["grep uncommitted b.txt"]),
        task("c"),
    ]
    project.write(tasks, script, sandbox=None, setup="touch made", copy=".env")
    run = project.start(env=released)
    project.marked("ready-a"), project.marked("ready-b"), project.wait_for("landed", task="T-c")
    project.cli("stop", env=released)
    assert project.exit_code(run) == 130
    assert len(project.git("worktree", "list").splitlines()) == 3

    project.cli("audit")
    assert "a.log" in project.cli("run", "--no-wait").stdout
    changes = project.git("diff", "--name-status", "--no-renames", "main", "swarm/demo").split()
    assert changes == ["A", "a.txt", "A", "b.txt", "A", "c.txt", "D", "gone.txt", "A", "half.txt"]
    assert project.landed("b.txt") == "committed\nuncommitted\n"
    assert len(project.facts("rejected")) == 1
    project.cli("clean")
    project.cli("audit")
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert project.git("branch", "--format=%(refname:short)").split() == ["main", "swarm/demo"]
