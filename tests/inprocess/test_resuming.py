"""A parked plan goes on after its records, its state or its repository were disturbed."""

import json
import shutil
import sqlite3

import pytest

from tests.inprocess.bench import Bench
from tests.support.swarm import task


@pytest.fixture
def parked(project):
    project.write([task("a")], "[ $A = 1 ] && echo 1 > half.txt && exit 1; finish", max_attempts=1)
    (project.repo / "deep").mkdir()
    assert "swarmlead retry a" in project.cli("run", code=3, cwd=project.repo / "deep").stdout
    return project


def test_a_rolled_journal_and_a_deleted_state_folder_cost_no_work(parked):
    parked.cli("ledger", "roll")
    shutil.rmtree(parked.root / "state")
    assert "did you mean 'a'" in parked.cli("retry", "aa", code=2).stderr
    parked.cli("retry", "T-a")
    parked.land()
    assert (parked.landed("half.txt"), parked.task_status()["attempts"]) == ("1\n", 2)


def test_a_copied_repository_does_not_share_worktrees_and_a_moved_one_resumes(parked):
    copy = shutil.copytree(parked.repo, parked.root / "copy")
    for command in (["run"], ["clean"], ["stop"], ["lead", "takeover"], ["retry", "a"]):
        assert "is a copy of" in parked.cli(*command, code=2, cwd=copy).stderr
    parked.repo = parked.repo.rename(parked.root / "moved")
    Bench.by_repo[parked.repo] = parked
    parked.cli("retry", "a")
    parked.land()
    assert parked.landed("half.txt") == "1\n"


def test_newer_formats_are_refused(project):
    project.write([task("a")], "exit 1", max_attempts=1)
    project.open()
    database = sqlite3.connect(project.root / "state/swarmlead/store.sqlite3")
    database.execute("PRAGMA user_version = 2")
    database.close()
    assert "has format 2" in project.cli("run", code=1).stderr
    marker = project.folder / "swarm/plan.json"
    marker.write_text(json.dumps({**json.loads(marker.read_text()), "format": 2}))
    assert "upgrade swarmlead" in project.cli("status", code=2).stderr
