"""A shared plan's pushes, with real git and the settings of the developer and of the server."""

import os
from pathlib import Path
from unittest.mock import patch

import pytest

from orchestrator.cluster.joining import check_remote
from orchestrator.cluster.remote import Remote, RemoteAway
from orchestrator.errors import BadInput, Deposed
from orchestrator.settings.model import Settings
from orchestrator.system.git import Git, GitError
from orchestrator.system.pushing import NotSigned
from tests.support.forge import add_remote, ask_for_signatures, refs, sign_pushes
from tests.support.swarm import Project

NEW_GIT = Path(__file__).parents[2] / ".new-git/bin"


@pytest.fixture(params=["installed", "new"])
def project(tmp_path, request):
    made = Project(tmp_path)
    if request.param == "new":
        if not NEW_GIT.exists():
            pytest.skip("needs the git that `.ci/install` fetches")
        made.env["PATH"] = f"{NEW_GIT}:{made.env['PATH']}"
    made.remote = add_remote(made)
    made.git("branch", "swarm/demo")
    with patch.dict(os.environ, made.env, clear=True):
        yield made


def lead(project, epoch=1):
    remote, git = Remote("origin", "demo", "plan"), Git(project.repo).with_author()
    remote.begin(git, epoch)
    return remote, git


def next_commit(git):
    return git("commit-tree", "-p", "swarm/demo", "-m", "Work", "swarm/demo^{tree}")


def test_a_server_without_atomic_pushes_is_refused_for_that_reason(project):
    project.git("config", "receive.advertiseAtomic", "false", cwd=project.remote)
    with pytest.raises(BadInput, match="origin has no atomic pushes"):
        check_remote(project.repo, Settings(name="demo"))
    assert refs(project, project.remote) == ["main"]


def test_a_server_that_loses_them_takes_a_stamp_and_no_landing(project):
    remote, git = lead(project)
    project.git("config", "receive.advertiseAtomic", "false", cwd=project.remote)
    before = project.git("for-each-ref", cwd=project.remote)
    with pytest.raises(GitError, match="atomic") as refusal:
        remote.land(git, 1, next_commit(git))
    assert not isinstance(refusal.value, RemoteAway)
    assert project.git("for-each-ref", cwd=project.remote) == before

    known = remote.stamp(git)
    lead(project, 2)
    git("update-ref", "refs/swarmlead/demo/shared/epoch", known.commit)
    with pytest.raises(Deposed):
        remote.land(git, 1, next_commit(git))
    assert project.git("rev-parse", "swarm/demo", cwd=project.remote) == project.git(
        "rev-parse", "main"
    )


def test_the_developers_settings_for_their_own_pushes_break_none(project):
    project.git("tag", "only-here")
    for setting in (
        "push.gpgSign=true",
        "push.pushOption=merge_request.create",
        "push.followTags=true",
        "remote.origin.mirror=true",
        "fetch.pruneTags=true",
        "color.ui=always",
        "i18n.commitEncoding=ISO-8859-1",
        "i18n.logOutputEncoding=UTF-16",
    ):
        project.git("config", *setting.split("="))
    check_remote(project.repo, Settings(name="demo"))
    remote, git = lead(project)
    remote.land(git, 1, commit := next_commit(git))
    assert project.git("rev-parse", "swarm/demo", cwd=project.remote).strip() == commit
    assert refs(project, project.remote) == ["main", "swarm/demo", "swarmlead/demo/shared/epoch"]
    assert git("tag") == "only-here"


def test_the_branch_is_signed_where_the_server_takes_that_and_a_stamp_needs_no_key(project):
    signed, key = ask_for_signatures(project, project.remote), sign_pushes(project)
    remote, git = lead(project)
    remote.land(git, 1, commit := next_commit(git))
    assert f"{commit} refs/heads/swarm/demo" in signed.read_text()

    key.unlink()
    git("update-ref", "refs/heads/swarm/demo", commit)
    lead(project, 2)
    with pytest.raises(NotSigned):
        remote.land(git, 2, next_commit(git))
    with pytest.raises(BadInput, match="key cannot sign unattended"):
        check_remote(project.repo, Settings(name="other"))
    assert project.git("rev-parse", "swarm/demo", cwd=project.remote).strip() == commit
