"""The branch and the checkpoints of a shared plan, with two clones on one machine."""

import os

import pytest

from tests.support.swarm import Project, task

pytestmark = pytest.mark.postgres


@pytest.fixture
def clones(tmp_path, new_database):
    a, b = Project(tmp_path / "a"), Project(tmp_path / "b")
    a.git("clone", "-q", "--bare", a.repo, remote := tmp_path / "remote.git")
    for name, clone in {"a": a, "b": b}.items():
        clone.env |= {"SWARMLEAD_STORE": os.environ["SWARMLEAD_STORE"], "SWARMLEAD_HOST": name}
        clone.git("remote", "add", "origin", remote)
        clone.git("fetch", "-q", "origin")
        clone.git("reset", "-q", "--hard", "origin/main")
    yield a, b
    a.close(), b.close()


def push_a_commit(clone):
    clone.git("fetch", "-q", "origin")
    theirs = "origin/swarm/demo"
    commit = clone.git("commit-tree", "-m", "Mine", "-p", theirs, f"{theirs}^{{tree}}").strip()
    clone.git("push", "-q", "origin", f"{commit}:refs/heads/swarm/demo")
    return commit


def test_what_is_pushed_to_a_finished_plan_is_checked_by_either_host(clones):
    a, b = clones
    for clone in clones:
        clone.write([task("a")], "cue go; finish")
    run = a.start()
    a.wait_for("host", name="a")
    join = b.start("join")
    a.wait_for("host", name="b")
    a.cue("go"), b.cue("go")
    assert (a.exit_code(run), b.exit_code(join)) == (0, 0)
    assert "already done" in b.cli("run").stdout
    for clone in clones:
        commit = push_a_commit(b)
        assert commit[:10] in clone.cli("run").stdout
        assert clone.facts("landed", task="T-final")[-1]["commit"] == commit
    a.cli("audit")


def test_a_paused_shared_plan_survives_git_clean(clones):
    a, _ = clones
    a.write([task("a")], "[ $A = 1 ] && cue never; finish")
    run = a.start()
    a.marked("started-a-1")
    a.cli("stop")
    assert a.exit_code(run) == 130
    a.git("clean", "-xdfq")
    a.cli("run")
    assert a.landed("a.txt") == "a\n"
    assert "records" not in a.git("ls-remote", "origin")
    a.cli("audit")
