import os
import shutil

import pytest

from tests.support.swarm import BIN, Project
from tests.support.task_lists import Lists

TOOLS = ("git", "sh", "bash", "cat", "sed", "grep", "sleep", "mv", "cp", "touch")
IDENTITY = "[user]\nname = Developer\nemail = developer@localhost\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Its PATH and HOME hold no agent and no login, for commands and for calls in this process."""
    project = Project(tmp_path)
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in TOOLS:
        (folder / name).symlink_to(shutil.which(name))
    for name in ("swarmlead", "python3"):
        (folder / name).symlink_to(BIN / name)
    (tmp_path / "home/.gitconfig").write_text(IDENTITY)
    (tmp_path / "tmp").mkdir()
    project.env |= {"PATH": str(folder), "TMPDIR": str(tmp_path / "tmp")}
    for name in [name for name in os.environ if not name.startswith("PYTEST_")]:
        monkeypatch.delenv(name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.repo)
    yield project
    project.close()


@pytest.fixture
def install(project):
    def install(name, script):
        (project.root / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (project.root / "bin" / name).chmod(0o755)

    return install


@pytest.fixture
def lists(tmp_path):
    return Lists(tmp_path / "lists")
