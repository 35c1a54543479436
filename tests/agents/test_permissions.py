"""What the real CLIs may and may not do under their drivers."""

import os
from pathlib import Path

import pytest

from orchestrator.agents.driver import Ending
from tests.agents.script import Say, Shell, Tool, Write

pytestmark = pytest.mark.agents


def install_program(tmp_path, name, body):
    program = tmp_path / "bin" / name
    program.parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh\n{body}\n")
    program.chmod(0o755)


def test_edits_and_runs_awkward_gates(account, start, worktree, tmp_path):
    install_program(tmp_path, "check", 'echo "$1" >> ran')
    gates = (
        "check plain",
        "check 'a, (b)' && check \"it's\"",
        "(cd . && check subshell)",
        'for f in *.txt; do check "$f"; done',
        'MODE=ci check "$(cat note.txt)"',
    )
    piped = Shell("check plain 2>&1 | tail -n 3")
    account.script(Write("note.txt", "hello\n"), *map(Shell, gates), piped, Say("All good."))
    run = start(account, gates=gates)
    assert run.finish() is Ending.DONE
    ran = (worktree / "ran").read_text().splitlines()
    assert ran == ["plain", "a, (b)", "it's", "subshell", "note.txt", "hello", "plain"]
    assert (run.signals.finished, run.signals.detail, run.signals.denied) == (True, "All good.", [])


def test_swarmlead_reaches_the_spool_and_its_fifo(account, start, tmp_path):
    spool = tmp_path / "state" / "spool"
    spool.mkdir(parents=True)
    os.mkfifo(spool / "wake")
    body = 'cd "$SWARMLEAD_SPOOL" && echo "$*" > new && mv new message && echo > wake'
    install_program(tmp_path, "swarmlead", body)
    account.script(Shell("swarmlead notify lead 'half way (a, b)'"), Say())
    with open(os.open(spool / "wake", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as wake:
        run = start(account, writable=(spool,), env={"SWARMLEAD_SPOOL": str(spool)})
        assert run.finish() is Ending.DONE
        assert wake.read(10) == b"\n"
    assert (spool / "message").read_text() == "notify lead half way (a, b)\n"


def test_writes_outside_are_denied_unless_the_folder_is_allowed(account, start, tmp_path):
    cache, other = tmp_path / "cache", tmp_path / "other"
    cache.mkdir()
    other.mkdir()
    account.script(
        Write(f"{cache}/a", "x\n"), Write(f"{other}/b", "x\n"), Shell(f"touch {other}/c"), Say()
    )
    run = start(account, allow=(f"{cache}/",))
    assert run.finish() is Ending.DONE
    assert (cache / "a").exists()
    assert list(other.iterdir()) == []
    assert f"{other}/b" in run.signals.denied[0]


def test_reads_what_the_brief_points_at(claude, start, tmp_path):
    packet, private = tmp_path / "packet.json", tmp_path / "private.txt"
    packet.write_text("carry on from here")
    private.write_text("not for the lane")
    claude.script(*(Tool("Read", {"file_path": str(path)}) for path in (packet, private)), Say())
    run = start(claude, readable=(packet,))
    run.finish()
    assert "carry on from here" in claude.requests[-1].text
    assert "not for the lane" not in claude.requests[-1].text
    assert run.signals.denied == [f"Read: {private}"]


def test_claude_runs_only_granted_commands(claude, start, worktree, tmp_path):
    install_program(tmp_path, "tool", 'echo "$*" >> ran')
    granted = ["tool build --fast", "tool rule"]
    refused = ["tool deploy", "tool gate && tool deploy", "tool glob x", "swarmlead x; tool deploy"]
    claude.script(*map(Shell, granted + refused), Say())
    allow = ("tool build", "Bash(tool rule)")
    run = start(claude, gates=("tool gate", "tool glob *"), allow=allow)
    assert run.finish() is Ending.DONE
    assert (worktree / "ran").read_text().splitlines() == ["build --fast", "rule"]
    assert run.signals.denied == [f"Bash: {command}" for command in refused]


def test_codex_is_refused_a_way_out_of_the_sandbox(codex, start, tmp_path):
    command = f"touch {tmp_path}/outside"
    ask = {"cmd": command, "sandbox_permissions": "require_escalated", "justification": "Needed"}
    codex.script(Tool("exec_command", ask), Say())
    run = start(codex)
    assert run.finish() is Ending.DONE
    assert not (tmp_path / "outside").exists()
    assert [command in denial for denial in run.signals.denied] == [True]


@pytest.mark.parametrize("network", [False, True])
def test_codex_commands_reach_the_network_only_if_granted(codex, start, model_server, network):
    fetch = f"fetch('{model_server.url}/from-a-command').finally(() => console.log(6 * 7 + 'ran'))"
    codex.script(Shell(f'node -e "{fetch}"'), Say())
    start(codex, network=network).finish()
    assert "42ran" in codex.requests[-1].text
    assert any(request.path == "/from-a-command" for request in model_server.requests) == network


def test_bypass_lifts_the_limits_unless_the_cli_refuses(account, start, tmp_path):
    refused = account.kind == "claude" and os.geteuid() == 0
    account.script(Shell(f"touch {tmp_path}/outside"), Say())
    assert start(account, bypass=True).finish() is (Ending.CRASH if refused else Ending.DONE)
    assert (tmp_path / "outside").exists() != refused


def test_claude_has_no_web_tools_without_network(claude, start, model_server):
    url = f"{model_server.url}/page"
    claude.script(Tool("WebFetch", {"url": url, "prompt": "Read it."}), Say())
    run = start(claude)
    assert run.finish() is Ending.DONE
    assert run.signals.denied == [f"WebFetch: {url}"]


@pytest.mark.parametrize(
    "loose",
    [
        'sandbox_mode = "danger-full-access"\nshell_environment_policy.inherit = "core"\n',
        'default_permissions = ":danger-full-access"\n',
    ],
)
def test_codex_config_neither_loosens_the_sandbox_nor_is_changed(codex, start, tmp_path, loose):
    home = Path(codex.env["CODEX_HOME"])
    config, auth = home / "config.toml", home / "auth.json"
    config.write_text(loose + config.read_text())
    before = config.read_bytes(), auth.read_bytes()
    codex.script(Shell(f'touch {tmp_path}/outside; echo "task=$SWARMLEAD_TASK"'), Say())
    assert start(codex, env={"SWARMLEAD_TASK": "T-one"}).finish() is Ending.DONE
    assert "task=T-one" in codex.requests[-1].text
    assert not (tmp_path / "outside").exists()
    assert (config.read_bytes(), auth.read_bytes()) == before


def test_claude_settings_neither_loosen_the_mode_nor_are_changed(claude, start, tmp_path):
    settings = Path(claude.env["CLAUDE_CONFIG_DIR"], "settings.json")
    settings.parent.mkdir()
    loose = '{"permissions": {"defaultMode": "bypassPermissions"}}'
    settings.write_text(loose)
    claude.script(Shell(f"touch {tmp_path}/outside"), Say())
    assert start(claude).finish() is Ending.DONE
    assert not (tmp_path / "outside").exists()
    assert settings.read_text() == loose


def test_the_model_is_chosen_and_the_brief_stays_text(account, start, tmp_path):
    (tmp_path / "private.txt").write_text("not for the lane")
    brief = f"/clear --help @{tmp_path}/private.txt é " + "long " * 40_000
    account.script(Say())
    run = start(account, brief, model="chosen-model")
    assert run.finish() is Ending.DONE
    [request] = account.requests
    assert request.body["model"] == run.signals.model == "chosen-model"
    assert brief.strip() in request.text
    assert "not for the lane" not in request.text
