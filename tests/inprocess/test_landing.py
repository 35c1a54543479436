"""How a task's work reaches a branch that the developer uses too."""

import subprocess

import pytest

from tests.support.swarm import COMMIT, task


def test_a_conflict_returns_to_its_lane(project):
    def move_branch(lane):
        if lane.attempt == 1:
            project.commit({"shared.txt": "a\n"})
            project.git("branch", "-f", "swarm/demo", "main")

    project.commit({"shared.txt": "base\n"})
    script = """
    case $A in
    1) echo b > shared.txt ;;
    2) grep -q '^<<<<<<<' shared.txt || exit 9 ;;
    3) printf 'a\\nb\\n' > shared.txt ;;
    esac
    finish
    """
    project.write([task("b", touches="*.txt")], script)
    project.meanwhile = move_branch
    project.land()
    assert "conflicts with swarm/demo in shared.txt" in project.brief("b", 2)
    assert "conflict markers are left in shared.txt" in project.brief("b", 3)
    assert project.landed("shared.txt") == "a\nb\n"


def test_a_landing_waits_while_the_branch_is_in_use_and_keeps_what_was_added(project):
    project.write([task("a")], base=project.git("rev-parse", "HEAD").strip())
    project.meanwhile = lambda _: project.git("switch", "-q", "swarm/demo")
    project.cli("run", code=3)
    assert "checked out, or is being rebased" in project.task_status()["reason"]
    assert project.git("rev-parse", "HEAD") == project.git("rev-parse", "main")
    project.commit({"mine.txt": "mine\n"})
    project.git("switch", "-q", "main")
    project.commit({"mine.txt": "main's\n"})

    # Aborting this rebase would undo a landing.
    with pytest.raises(subprocess.CalledProcessError):
        project.git("rebase", "main", "swarm/demo")
    project.cli("run", code=3)
    assert not project.facts("intent")
    project.git("rebase", "--abort")
    project.git("switch", "-q", "main")
    project.land()
    assert (project.landed("a.txt"), project.landed("mine.txt")) == ("a\n", "mine\n")


def test_a_branch_that_moves_during_the_gates_is_gated_again_and_late_work_is_kept(project):
    move = f"git -C {project.repo} branch -f swarm/demo main"
    late = (
        f"for lane in {project.root}/state/swarmlead/*/*/worktrees/T-a; do touch $lane/late; done"
    )
    project.write(
        [task("a", gates=[f"test -f a.txt && {{ test -f mine.txt || {move}; {late}; }}"])]
    )
    project.git("config", "status.showUntrackedFiles", "no")
    project.meanwhile = lambda _: project.commit({"mine.txt": "mine\n"})
    project.land()
    (intent,) = project.facts("intent")
    assert project.landed("mine.txt", intent["commit"]) == "mine\n"
    assert (project.landed("a.txt"), project.landed("mine.txt")) == ("a\n", "mine\n")
    assert "changes that have not landed" in project.cli("clean").stdout
    assert (project.worktree("a") / "late").exists()


def test_work_starts_from_base_and_lands_whatever_the_agent_and_the_hooks_do_with_git(project):
    project.git("switch", "-qc", "release")
    project.commit({"only-there.txt": "x\n"})
    project.git("switch", "-q", "main")
    for name in ("post-checkout", "pre-merge-commit", "reference-transaction"):
        hook = project.repo / ".git" / "hooks" / name
        hook.write_text("#!/bin/sh\nexit 1\n")
        hook.chmod(0o755)
    script = f"""
    test -f only-there.txt && git -c core.hooksPath=/dev/null switch -qc elsewhere && finish &&
    git add a.txt && {COMMIT.replace("git", "git -c core.hooksPath=/dev/null")} -m Own &&
    echo more > half.txt
    """
    project.write([task("a")], script, base="release", max_attempts=1)
    project.land()
    names = ("only-there.txt", "a.txt", "half.txt")
    assert [project.landed(name) for name in names] == ["x\n", "a\n", "more\n"]
    assert not project.worktree("a").exists()
