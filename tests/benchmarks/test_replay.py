"""`python -m benchmarks.replay`, on a repository of a few files."""

import json
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import pytest

from benchmarks.replay.__main__ import main
from benchmarks.replay.developer import belongings, differences, make_checkout
from benchmarks.replay.history import read_history
from orchestrator.errors import BadInput
from tests.inprocess.calculator import FILES, test_file
from tests.support.swarm import Project

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def upstream(tmp_path):
    project = Project(tmp_path)
    project.commit({"Makefile": "test:\n\ttest ! -e broken\n"})
    yield project
    project.close()


def replay(upstream, span, *options):
    command = [sys.executable, "-m", "benchmarks.replay", upstream.repo, span, *options]
    env = upstream.env | {"TMPDIR": str(upstream.shared)}
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


def test_commits_replay_to_the_upstream_tree(upstream):
    own_agent = upstream.shared / "claude"
    own_agent.write_text('#!/bin/sh\ntouch "$0.started"\n')
    own_agent.chmod(0o755)
    upstream.env["PATH"] += f":{upstream.shared}"
    upstream.commit({"data.bin": "\0\1", "src/crlf.txt": "a \r\nb"})
    upstream.git("commit", "-q", "--allow-empty", "-m", "Change nothing")
    upstream.git("mv", "README.md", "src/run")
    (upstream.repo / "src/run").chmod(0o755)
    upstream.git("commit", "-qam", "[x] Move it (done)")

    done = replay(upstream, "HEAD~3..HEAD", "--json", "--dir", upstream.root / "kept")

    assert done.stdout, done.stderr
    result = json.loads(done.stdout)
    assert [result[key] for key in ("tasks", "landed", "agent_starts", "installs")] == [2, 2, 2, 0]
    assert result["test_runs"] >= 2 and result["peak_disk_bytes"] > 0
    assert all(result["checks"][name] for name in ("finished", "upstream_tree", "first_attempts"))
    assert (result["touched"], done.returncode) == ([], 0)
    history = upstream.git("log", "--all", "--format=%H", cwd=upstream.root / "kept/checkout/repo")
    assert upstream.git("rev-parse", "HEAD") not in history
    assert not own_agent.with_suffix(".started").exists()


def test_spoiled_versions_are_sent_back_and_the_right_one_lands(upstream):
    upstream.commit(FILES | {"test_one.py": FILES["test_one.py"].replace("    def", "\n    def")})
    upstream.commit({"calc.py": "one = 1\ntwo = 2\n", "test_two.py": test_file("two", "calc.two")})

    done = replay(upstream, "HEAD~1..HEAD", "--spoil", "1")

    assert done.stdout.splitlines() == [
        "the source left out: 0 of 1 landed",
        "a test deleted: 0 of 1 landed",
        "right: 1 of 1 landed",
    ], done.stderr


def test_a_commit_that_does_not_land_fails_the_replay(upstream, monkeypatch, capsys):
    def run_without_a_landing(repo, env, log):
        (folder := repo / ".dwp/plans/PLAN_001_repo").mkdir(parents=True)
        launch = {"statement": 'SWARM: launch {"task": "T-a-change"}'}
        (folder / "journal.ndjson").write_text(f"{json.dumps(launch)}\n" * 3)
        return 3

    upstream.commit({"broken": "yes\n"})
    for name in ("HOME", "PATH"):
        monkeypatch.setenv(name, upstream.env[name])
    monkeypatch.setattr("benchmarks.replay.replay.run_plan", run_without_a_landing)
    options = {"clone": upstream.repo, "range": "HEAD~1..HEAD", "dir": upstream.root / "kept"}

    assert main(Namespace(**options, agent="scripted", spoil=None, json=False)) == 1

    said = capsys.readouterr().out
    for line in ("tasks landed: 0 of 1", "upstream tree: NO", "first attempts: NO T-"):
        assert line in said


def test_each_kind_of_change_to_the_developers_things_is_seen(upstream):
    git = make_checkout(read_history(upstream.repo, "HEAD~1..HEAD"), upstream.root / "checkout")
    for arguments, changed in [
        (["branch", "swarm/plan"], []),
        (["update-ref", "refs/swarmlead/plan/epoch", "HEAD"], []),
        (["branch", "--force", "side-work"], ["refs/heads/side-work"]),
        (["config", "a.b", "c"], [".git/config"]),
        (["add", "--update"], [".git/index"]),
        (["stash", "drop"], [".git/logs/refs/stash", "refs/stash"]),
        (["clean", "--force"], ["developer-untracked.txt"]),
    ]:
        before = belongings(git, "swarm/plan")
        git(*arguments)
        assert differences(before, belongings(git, "swarm/plan")) == changed


@pytest.mark.parametrize("span", ["HEAD", "HEAD..HEAD", "nowhere..HEAD", "HEAD~1...HEAD"])
def test_a_range_without_commits_is_refused(upstream, span):
    with pytest.raises(BadInput, match="give"):
        read_history(upstream.repo, span)
