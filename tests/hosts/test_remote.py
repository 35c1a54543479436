"""A host follows the remote's branch while its other threads and processes use git."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.cluster.remote import Remote
from orchestrator.system.git import Git, GitBusy
from tests.support.swarm import Project


def test_many_follow_at_once(tmp_path):
    project, together = Project(tmp_path), threading.Barrier(4)
    git = Git(project.repo, project.env)

    def follow(_):
        together.wait()
        Remote("origin", "demo").follow(git)

    with ThreadPoolExecutor(together.parties) as threads:
        for number in range(5):
            project.commit({"landed.txt": f"{number}\n"})
            project.git("update-ref", Remote("origin", "demo").their_branch, "HEAD")
            list(threads.map(follow, range(together.parties)))
            assert project.landed("landed.txt") == f"{number}\n"


def test_a_worktree_that_is_half_added_is_waited_for(tmp_path):
    project, remote = Project(tmp_path), Remote("origin", "demo")
    project.git("worktree", "add", "-q", "--detach", tmp_path / "lane")
    project.git("branch", "swarm/demo")
    project.commit({"landed.txt": "1\n"})
    project.git("update-ref", remote.their_branch, "HEAD")
    (project.repo / ".git/worktrees/lane/commondir").write_text("")
    with pytest.raises(GitBusy):
        remote.follow(Git(project.repo, project.env))
