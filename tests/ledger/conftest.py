import itertools
import os

import pytest

from tests.ledger.plans import Plan


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Keep the user's DWP and git settings, and any lane that runs the tests, out of them."""
    path = tmp_path / "home"
    path.mkdir()
    monkeypatch.setenv("HOME", str(path))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    for name in ("HERDR_PEERS_DEPTH", "SWARMLEAD_LANE", "SWARMLEAD_PLAN"):
        monkeypatch.delenv(name, raising=False)
    return path


@pytest.fixture
def make_plan(tmp_path):
    numbers = itertools.count(1)
    return lambda *tasks, **terms: Plan(tmp_path / f"repo{next(numbers)}", list(tasks), **terms)


@pytest.fixture
def plan(make_plan):
    return make_plan()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a shell script first on PATH, in place of an addon's program."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def script(name, body):
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)

    return script
