"""The worktrees that version 0.1 linked to the developer's repository become private ones."""

from tests.workspace.repository import TASK


def test_what_a_sparse_worktree_left_out_is_not_taken_for_deleted(repository):
    repository.commit({"gone.txt": "gone\n", "far/away": "away\n"})
    repository.git("sparse-checkout", "set", "--cone", "near")
    path, branch = repository.lane.path, repository.layout.task_branch(TASK)
    repository.git("worktree", "add", "-q", "-b", branch, path)
    repository.sh("test ! -e far; echo half > half.txt; rm gone.txt", path)
    assert repository.changed(repository.attempt("test -f far/away")) == ["gone.txt", "half.txt"]
    assert len(repository.git("worktree", "list").splitlines()) == 1
    assert repository.git("branch", "--list", branch) == ""
