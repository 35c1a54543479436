"""The developer's settings and variables do not change what git tells us."""

import os
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from orchestrator.lead.checks import review_brief
from orchestrator.system.git import Git
from tests.support.swarm import Project


@pytest.fixture
def project(tmp_path):
    with patch.dict(os.environ, (made := Project(tmp_path)).env, clear=True):
        yield made


def test_a_message_keeps_its_characters(project):
    project.git("config", "i18n.commitEncoding", "ISO-8859-1")
    project.git("config", "i18n.logOutputEncoding", "UTF-16")
    git = Git(project.repo).with_author()
    commit = git("commit-tree", "-m", "Thré 日本", "HEAD^{tree}")
    assert git("log", "--format=%s", commit) == "Thré 日本"
    assert project.git("log", "--encoding=UTF-8", "--format=%s", commit) == "Thré 日本\n"


@pytest.mark.parametrize("kind", ["LITERAL", "GLOB", "NOGLOB", "ICASE"])
def test_a_path_means_what_we_mean(project, kind):
    os.environ[f"GIT_{kind}_PATHSPECS"] = "1"
    git = Git(project.repo)
    assert git("ls-files", "--", "*.md", ":!readme.md") == "README.md"
    assert git("--literal-pathspecs", "ls-files", "--", "README.md") == "README.md"


def test_the_settings_that_we_read_are_those_that_git_obeys(project):
    project.git("config", "commit.template", "theirs")
    os.environ["GIT_CONFIG"] = os.devnull
    assert Git(project.repo)("config", "commit.template") == "theirs"


def test_a_reviewer_sees_a_submodule_move(project, tmp_path, monkeypatch):
    base = project.git("rev-parse", "HEAD").strip()
    project.git("update-index", "--add", "--cacheinfo", f"160000,{base},library")
    project.git("commit", "-qm", "Add a submodule")
    project.git("config", "diff.ignoreSubmodules", "all")
    monkeypatch.setattr(review_brief, "_altered", lambda _: [])
    proposal = SimpleNamespace(intent=SimpleNamespace(commit="HEAD"), merged=None, base=base)
    review_brief.write_diff(Git(project.repo), proposal, tmp_path / "diff")
    assert f"+Subproject commit {base}" in (tmp_path / "diff").read_text()
