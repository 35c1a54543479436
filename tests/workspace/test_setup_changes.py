"""What `setup` changes because of the work may land, and what it changes in any case may not."""

import shutil

import pytest

SETUP = "cp wanted locked; echo $$ > stamp; mkdir -p made; touch made/$$"
COMMIT_ALL = "git add -A; git commit -qm All"


@pytest.fixture(autouse=True)
def _a_dependency_was_added(repository):
    repository.commit({"wanted": "a\n", "locked": "a\n", "stamp": "0\n"})
    repository.attempt("echo b >> wanted", SETUP)


@pytest.mark.parametrize("script", [COMMIT_ALL, "git add locked", "rm locked; cp wanted locked"])
def test_a_refreshed_lock_file_lands_once_the_agent_takes_it_up(repository, script):
    assert repository.changed(repository.attempt(script, SETUP)) == ["locked", "wanted"]
    assert repository.work("a", "locked") == "a\nb\n"


def test_until_then_it_does_not_and_neither_does_what_teardown_made(repository):
    assert repository.changed(repository.attempt("true", SETUP)) == ["wanted"]
    with repository.workspaces.not_work("T-a"):
        (repository.lane.path / "torn-down").touch()
    assert repository.changed(repository.attempt(COMMIT_ALL, SETUP)) == ["locked", "wanted"]


def test_a_checkpoint_is_enough_to_tell_them_apart(repository):
    shutil.rmtree(repository.layout.home)
    assert repository.changed(repository.attempt(COMMIT_ALL, SETUP)) == ["locked", "wanted"]


def test_what_setup_changes_on_a_later_head_does_not_land_either(repository):
    setup = f"{SETUP}; cp schema generated"
    repository.commit({"schema": "1\n"})
    repository.git("branch", "-f", "swarm/demo", "main")
    checked = repository.for_checks()
    repository.sh(setup, checked.path)
    checked.note_changes()
    repository.workspaces.catch_up("T-a")
    assert repository.changed(repository.attempt(COMMIT_ALL, setup)) == ["locked", "wanted"]
