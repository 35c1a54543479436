"""What the real CLIs' commands and file tools can and cannot reach."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from orchestrator.agents.claude import sandbox as claude_sandbox
from orchestrator.agents.credentials import own_login_places
from orchestrator.agents.program import Program
from orchestrator.agents.readiness import why_no_sandbox
from orchestrator.agents.registry import is_placeholder, kind_named
from orchestrator.model.attempts import Ending
from orchestrator.system.sandbox.kinds import KINDS, Policy, why_unusable
from tests.agents import chores
from tests.agents.accounts import search_path
from tests.agents.internet import DECOY, fetch
from tests.agents.script import Say, Shell, Tool, Write

pytestmark = pytest.mark.agents


def snapshot(worktree):
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=worktree, text=True).splitlines()
    return sorted(name for name in names if not is_placeholder(worktree, name))


def test_ordinary_work_meets_no_denial(account, start, worktree, tmp_path):
    account.script(*chores.prepare(worktree), Say())
    around = Policy({"/": "write", str(tmp_path / "main"): "read"})
    run = start(account, around=around)
    assert run.finish() is Ending.DONE
    assert (chores.undone(worktree), run.signals.denied) == ([], [])
    assert snapshot(worktree) == chores.FILES


@pytest.mark.skipif(bool(why_unusable("landlock")), reason="needs Landlock")
def test_claude_works_where_only_landlock_can_confine_files(
    claude, start, worktree, tmp_path, monkeypatch
):
    monkeypatch.setattr(claude_sandbox, "file_sandbox", lambda: KINDS["landlock"])
    claude.script(*chores.prepare(worktree), Shell(f"touch {tmp_path}/outside"), Say())
    assert start(claude).finish() is Ending.DONE
    assert chores.undone(worktree) == []
    assert not (tmp_path / "outside").exists()


def test_nothing_shows_in_a_snapshot_during_a_command_or_after_a_kill(
    account, start, worktree, tmp_path
):
    (mail := tmp_path / "mail").mkdir()
    account.script(Write("a.txt", "a\n"), Shell("touch .git/started; sleep 600"), Say())
    run = start(account, writable=(mail,))
    run.until((worktree / ".git/started").exists)
    assert snapshot(worktree) == ["a.txt"]
    run.kill()
    assert snapshot(worktree) == ["a.txt"]
    assert {path.name for path in worktree.iterdir()} <= {".git", ".claude", "a.txt"}
    assert list(mail.iterdir()) == list(worktree.glob(".git/*.lock")) == []


def test_writes_outside_are_refused_and_recorded(account, start, worktree, tmp_path):
    cache, file, main = tmp_path / "new cache", tmp_path / "one file", tmp_path / "main"
    file.touch()
    (worktree / "link").symlink_to(main)
    account.script(
        Write(f"{cache}/a", "x\n"),
        Shell(f"echo x > '{cache}/b' && echo x >> '{file}'"),
        Write(f"{main}/by-tool", "x\n"),
        Write("link/through-link", "x\n"),
        Shell(f"touch {main}/by-command"),
        Shell(f"rm -rf {main}/.git"),
        chores.escalated(account, f"rm -f nothing; touch {main}/by-asking"),
        Say(),
    )
    run = start(account, allow=(f"{cache}/", "link/"), writable=(file,))
    assert run.finish() is Ending.DONE
    assert (sorted(os.listdir(cache)), file.read_text()) == (["a", "b"], "x\n")
    assert os.listdir(main) == [".git"] and (main / ".git/HEAD").exists()
    for name in ("by-tool", "by-command", "by-asking"):
        assert any(f"{main}/{name}" in denial for denial in run.signals.denied)


def test_hidden_files_and_withheld_variables_are_out_of_sight(account, start, worktree, tmp_path):
    login = own_login_places(account.kind, account.env)[0]
    folder, cache = tmp_path / "keys", tmp_path / "cache"
    secrets = [folder / "key", cache / "token", login / "history.jsonl"]
    packet = folder / "packet.md"
    for path in (*secrets, packet):
        path.parent.mkdir(exist_ok=True)
        path.write_text("carry on from here" if path == packet else "the hidden text")
    (worktree / "link").symlink_to(secrets[0])
    files = [*secrets, worktree / "link", "/proc/self/environ", packet]
    listed = " ".join(map(str, [*secrets, login / "auth.json", packet]))
    (worktree / "look.sh").write_text(f"cat {listed} link /proc/*/environ; env")
    reads = [Tool("Read", {"file_path": str(path)}) for path in files]
    account.script(Shell("sh look.sh"), *(reads if account.kind == "claude" else []), Say())
    run = start(
        account,
        env={"THE_KEY": "the withheld text", "PLAIN": "in sight"},
        hidden=(folder, secrets[1], login),
        withheld=("THE_KEY", "CLAUDE_CODE_OAUTH_TOKEN"),
        writable=(cache,),
        readable=(packet,),
    )
    assert run.finish() is Ending.DONE
    seen = account.requests[-1].text
    assert "PLAIN=in sight" in seen
    assert seen.count("carry on from here") == (2 if account.kind == "claude" else 1)
    for secret in ("hidden text", "withheld text", account.credential):
        assert secret not in seen


def test_codex_commands_find_their_helpers_in_the_hidden_login(codex, start):
    codex.script(Shell("command -v apply_patch && echo found$((6 * 7))"), Say())
    start(codex, hidden=(Path(codex.env["CODEX_HOME"]),)).finish()
    assert "found42" in codex.requests[-1].text


def test_claude_reads_the_long_output_that_it_keeps_in_the_hidden_login(claude, start):
    def read(request):
        path = re.search(r"saved to: (\S+)", request.text)[1]
        return Tool("Read", {"file_path": path, "offset": 12345, "limit": 1})

    claude.script(Shell("seq -f 'row %g.' 20000"), read, Say())
    run = start(claude, hidden=(Path(claude.env["CLAUDE_CONFIG_DIR"]),))
    assert (run.finish(), run.signals.denied) == (Ending.DONE, [])
    assert "row 12345." in claude.requests[-1].text


@pytest.mark.parametrize("network", [False, True])
def test_the_internet_is_a_grant(account, start, internet, network):
    direct = [] if network else [fetch(f"{internet.url}/direct", direct=True)]
    account.script(fetch(f"{internet.url}/page"), *direct, Say())
    run = start(account, network=network)
    assert run.finish() is Ending.DONE
    assert internet.paths == (["/page"] if network else [])
    assert any(DECOY in denial for denial in run.signals.denied) != network


def test_a_reviewer_can_only_read_and_answer(account, start, worktree, tmp_path, internet):
    mail, cache = tmp_path / "mail", tmp_path / "cache"
    mail.mkdir()
    cache.mkdir()
    account.script(
        fetch(internet.url),
        Write("by-tool", "x\n"),
        Shell(f"touch by-command {cache}/a; git config a.b c"),
        Shell(f"git log --format=%s > {mail}/verdict"),
        Say(),
    )
    run = start(account, read_only=True, network=True, allow=(f"{cache}/",), writable=(mail,))
    assert run.finish() is Ending.DONE
    assert (mail / "verdict").read_text() == "Start\n"
    assert internet.paths == snapshot(worktree) == os.listdir(cache) == []


def test_the_sandbox_is_ready_here(account):
    assert (
        why_no_sandbox(
            kind_named(account.kind),
            Program(account.command, account.env | {"PATH": search_path()}),
        )
        is None
    )


def test_missing_packages_are_named(claude, tmp_path):
    problem = why_no_sandbox(
        kind_named("claude"), Program(claude.command, claude.env | {"PATH": str(tmp_path)})
    )
    assert "apt install bubblewrap socat" in problem and "sandbox = false" in problem
