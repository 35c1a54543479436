"""What a lane made and did not land is kept and named, and nothing is removed through a link."""

import pytest

from tests.support.swarm import COMMIT
from tests.workspace.repository import TASK

BUILD_OUTPUT = """
mkdir -p __pycache__ dist node_modules/x; touch __pycache__/a.pyc dist/a.js
python3 -m venv --without-pip env; touch env/lib/a.py
"""


@pytest.mark.parametrize(
    ("script", "named"),
    [
        (
            "echo new > fixtures/new.json; echo more | tee -a fixtures/old.json generated.cfg",
            ["fixtures/new.json", "fixtures/old.json", "generated.cfg"],
        ),
        (
            f"git switch -qc idea; {COMMIT} --allow-empty -m Idea; git switch -q -;"
            "echo idea > README.md; git stash -q",
            ["a stash", "branch idea"],
        ),
        (BUILD_OUTPUT, []),
    ],
    ids=["files", "git", "build output"],
)
def test_what_did_not_land_is_kept_and_named_unless_it_is_build_output(repository, script, named):
    repository.commit({".gitignore": "*.cfg\ndist/\n", "package.json": "{}\n"})
    repository.sh("mkdir fixtures; echo old > fixtures/old.json", repository.repo)
    repository.copied = ["fixtures"]
    repository.attempt(script, setup="echo $$ > generated.cfg")
    why = repository.workspaces.remove_if_landed(TASK, ())
    assert repository.lane.path.exists() == bool(why) == bool(named)
    assert all(each in why for each in named), why
    assert [path.name for path in (repository.repo / "fixtures").iterdir()] == ["old.json"]


def test_an_ignored_file_is_not_kept_if_the_checks_made_it_too(planned):
    planned.commit({".gitignore": "made/\n"})
    make = "mkdir -p made; touch made/x"
    planned.begin({"gates": make})
    planned.attempt(f"{make} a.txt")
    planned.land()
    assert planned.why_kept() is None


def test_a_stash_is_kept_when_the_work_moves_onto_a_newer_branch(repository):
    repository.attempt("echo idea > README.md; git stash -q")
    repository.commit({"b.txt": "b\n"})
    repository.git("branch", "-f", "swarm/demo", "main")
    repository.workspaces.catch_up(TASK)
    repository.attempt("test -f b.txt")
    kept = repository.warnings[0].rpartition("kept as ")[2]
    assert repository.git("--git-dir", kept, "show", "stash:README.md") == "idea\n"


@pytest.mark.parametrize("sandbox", [True, False])
def test_nothing_is_written_or_removed_through_a_link(planned, sandbox):
    (outside := planned.root / "outside").mkdir()
    (outside / ".env").write_text("the only one")
    (planned.repo / "config").symlink_to(outside)
    planned.git("add", "config")
    planned.commit({"docs/guide": "Guide\n"})
    # Later checks and the removal of the workspaces then meet links where folders were.
    swap = f"rm -rf docs .git; ln -s {outside} docs; ln -s {outside} .git"
    gates, allowed = [swap, "grep only config/.env"], {"allow": f"{outside}/"}
    planned.begin({"gates": gates}, copy="config/.env", exempt="docs", sandbox=sandbox and allowed)
    planned.attempt(f"rm -r docs && ln -s {outside} docs")
    planned.land()
    assert planned.why_kept() is None
    planned.workspaces.for_checks(planned.checked_in).hold("main")
    planned.workspaces.discard_checks()
    assert {path.name: path.read_text() for path in outside.iterdir()} == {".env": "the only one"}
