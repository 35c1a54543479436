"""Submodules, filters, line endings and partial checkouts, as real repositories have them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from orchestrator.app.starting import ready_plan
from tests.support.swarm import COMMIT, Project

LOCAL = ("-c", "protocol.file.allow=always")
# `.ci/install` puts a git there that has hooks in its configuration.
NEW_GIT = Path(__file__).parents[2] / ".new-git/bin"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def test_a_file_stored_against_its_line_ending_rule_stays_as_it_is(planned):
    (planned.repo / "gradlew.bat").write_bytes(b"@echo off\r\nexit\r\n")
    (planned.repo / "mixed.bat").write_bytes(b"mixed\r\nendings\n")
    planned.git("add", ".")
    planned.commit({".gitattributes": "*.bat text eol=crlf\n"})
    planned.begin({"touches": "a.*"})
    planned.attempt("touch -d 2001-01-01 *.bat a.txt; printf 'new\\r\\n' > a.bat")
    # Another task has landed meanwhile.
    planned.commit({"b.txt": "b\n"})
    planned.git("branch", "-f", "swarm/demo", "main")
    assert planned.land() == ["a.bat", "a.txt"]
    assert planned.git("cat-file", "-s", "swarm/demo:a.bat") == "4\n"


@pytest.fixture
def library(planned):
    """A submodule at `lib`."""
    library = Project(planned.root, "library")
    library.commit({"data.txt": "one\n"})
    planned.git(*LOCAL, "submodule", "add", "-q", "../library", "lib")
    planned.git("commit", "-qm", "Add a submodule")
    return library


@pytest.mark.parametrize("initialised", [True, False])
def test_submodules_are_there_and_so_are_theirs(planned, initialised):
    library, inner = Project(planned.root, "library"), Project(planned.root, "inner")
    library.git(*LOCAL, "submodule", "add", "-q", inner.repo, "inner")
    library.commit({"data.txt": "one\n"})
    planned.git(*LOCAL, "submodule", "add", "-q", "../library", "lib")
    planned.git("commit", "-qm", "Add a submodule")
    if not initialised:
        planned.git("submodule", "deinit", "-q", "-f", "lib")
        shutil.rmtree(planned.repo / ".git/modules")
    config = (planned.repo / ".git/config").read_bytes()
    gates = ["grep -f lib/data.txt a.txt", "rm lib/data.txt", "cat lib/data.txt lib/inner/*.md"]
    # Undoing a gate and running a control do not depend on where the submodule came from.
    fields = {"gates": gates, "must_fail_first": gates[0]} if initialised else {"gates": gates[2]}
    planned.begin(fields, setup="git submodule update --init --recursive")
    assert planned.attempt("cp lib/data.txt a.txt; git status --porcelain") == "?? a.txt\n"
    assert planned.land() == ["a.txt"] and planned.why_kept() is None
    assert (planned.repo / ".git/config").read_bytes() == config


def test_a_submodule_moves_only_to_a_commit_that_others_can_get(planned, library):
    library.commit({"data.txt": "two\n"})
    planned.write([{"id": "a", "touches": "lib", "gates": "grep two lib/data.txt"}])
    # With submodules, `run` first tries a workspace on the base.
    ready_plan(None)
    planned.open()
    planned.attempt(f"cd lib; echo two > data.txt; {COMMIT} -am Mine")
    assert "nobody else could check it out" in planned.rejection()
    planned.attempt(f"cd lib; git fetch -q {library.repo} main; git reset -q --hard FETCH_HEAD")
    planned.land()
    assert planned.git("rev-parse", "swarm/demo:lib") == library.git("rev-parse", "HEAD")


def test_files_in_a_submodule_are_kept(planned, library):
    planned.begin()
    planned.attempt("echo 1 > lib/new.c; touch a.txt")
    planned.land()
    assert "submodule lib" in planned.why_kept(force=True)
    assert (planned.lane.path / "lib/new.c").exists()


@needs("git-lfs")
def test_lfs_files_are_whole_in_a_workspace_and_pointers_in_the_commit(planned):
    planned.git("lfs", "install", "--local")
    planned.commit({".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "large\n"})
    planned.begin({"gates": 'test "$(cat old.bin a.bin | grep -c large)" = 3'})
    script = f"""
    rm old.bin; git checkout -q old.bin; cat old.bin old.bin > a.bin
    git add -A && {COMMIT} -m Large; git status --porcelain
    """
    assert planned.attempt(script) == "" and planned.land() == ["a.bin"]
    assert planned.landed("a.bin").startswith("version https://git-lfs")
    assert planned.git("cat-file", "--filters", "swarm/demo:a.bin") == "large\nlarge\n"


@needs("git-crypt")
def test_an_unlocked_git_crypt_repository_works(planned):
    planned.git("crypt", "init")
    planned.commit({".gitattributes": "*.key filter=git-crypt\n", "old.key": "plain\n"})
    planned.begin({"gates": "grep plain a.key && grep plain old.key"})
    planned.attempt(f"cp old.key a.key; git add -A && {COMMIT} -m Key")
    planned.land()
    assert planned.git("rev-parse", "swarm/demo:a.key") == planned.git("rev-parse", "main:old.key")


def test_a_shallow_clone_has_its_history_and_tags_in_a_lane(planned):
    upstream = Project(planned.root, "upstream")
    upstream.commit({"second": "2\n"})
    upstream.git("tag", "v1.0")
    planned.git("fetch", "-q", "--depth=1", "--tags", f"file://{upstream.repo}", "main")
    planned.git("reset", "-q", "--hard", "FETCH_HEAD")
    planned.begin()
    planned.attempt("git log >&2 && git describe --tags > a.txt")
    planned.land()
    assert planned.landed("a.txt") == "v1.0\n"


def test_a_sparse_checkout_hides_nothing_from_lanes_or_gates(planned):
    planned.commit({"in/a": "a\n", "out/b": "b\n"})
    planned.git("sparse-checkout", "set", "--cone", "--sparse-index", "in")
    planned.begin({"gates": "grep more out/b && test -f in/a && git diff --quiet HEAD"})
    planned.attempt("echo more >> out/b")
    assert planned.land() == ["out/b"] and planned.landed("out/b") == "b\nmore\n"
    assert not (planned.repo / "out").exists()


def test_hooks_of_the_configuration_do_not_run_in_the_leads_steps(planned, monkeypatch):
    git = shutil.which("git", path=NEW_GIT) or shutil.which("git")
    planned.env["PATH"] = f"{os.path.dirname(git)}:{planned.env['PATH']}"
    monkeypatch.setenv("PATH", planned.env["PATH"])
    planned.git("config", "hook.my.guard.command", f"touch {planned.shared}/ran; false")
    for event in ("reference-transaction", "post-index-change", "post-checkout"):
        planned.git("config", "--add", "hook.my.guard.event", event)
    if subprocess.run(["git", "hook", "list", "post-checkout"], capture_output=True).returncode:
        pytest.skip("this git has no hooks in its configuration")
    planned.begin()
    planned.attempt("touch a.txt")
    assert planned.land() == ["a.txt"] and planned.why_kept() is None
    assert not (planned.shared / "ran").exists()
