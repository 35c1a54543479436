"""When a result of the tests still counts, and how many runs of them the machine has room for."""

import os
from types import SimpleNamespace

import pytest

from orchestrator.core.results import RunResult
from orchestrator.settings.model import Settings
from orchestrator.system.machine import suites_that_fit
from orchestrator.workspace.remembered import RememberedResults

SETTINGS = Settings.model_construct(test="make test", copied=[".env"])


def remembering(tmp_path):
    # It is no fixture, as pytest changes a variable between a test's setup and its call.
    (tmp_path / ".env").write_text("A=1")
    results = RememberedResults(SimpleNamespace(home=tmp_path, repo=tmp_path))
    results.put("tree", SETTINGS, RunResult("make test", None, tests={"one": "passed"}))
    return results


def test_a_result_outlasts_a_terminal_and_settings_that_no_test_sees(tmp_path, monkeypatch):
    results = remembering(tmp_path)
    monkeypatch.setenv("TERM", "another")
    assert results.get("tree", SETTINGS.model_copy(update={"max_lanes": 9})).passes("one")


@pytest.mark.parametrize("setting", ["test", "install", "setup", "workdir"])
def test_a_result_does_not_count_for_another_command(tmp_path, setting):
    results = remembering(tmp_path)
    assert results.get("tree", SETTINGS.model_copy(update={setting: "other"})) is None


def test_a_result_does_not_count_for_another_tree_variable_or_copied_file(tmp_path):
    results = remembering(tmp_path)
    assert results.get("other", SETTINGS) is None
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NODE_OPTIONS", "--other")
        assert results.get("tree", SETTINGS) is None
    assert results.get("tree", SETTINGS)
    (tmp_path / ".env").write_text("A=22")
    assert results.get("tree", SETTINGS) is None


@pytest.mark.parametrize(
    ("cores", "gigabytes", "suites"), [(1, 2, 1), (2, 64, 1), (16, 64, 8), (16, 8, 2)]
)
def test_runs_at_once_follow_cores_and_memory(monkeypatch, cores, gigabytes, suites):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": gigabytes, "SC_PAGE_SIZE": 2**30}.get)
    assert suites_that_fit.__wrapped__() == suites
