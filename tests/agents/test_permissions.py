"""The real CLIs under each setting, and beside the user's and the project's own."""

import json
import os
from pathlib import Path

import pytest

from orchestrator.model.attempts import Ending
from tests.agents.script import Say, Shell, Tool, Write

pytestmark = [pytest.mark.agents, pytest.mark.full]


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
    run = start(account)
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


def test_bypass_lifts_the_limits_unless_the_cli_refuses(account, start, tmp_path):
    refused = account.kind == "claude" and os.geteuid() == 0
    account.script(Shell(f"touch {tmp_path}/outside"), Say())
    assert start(account, bypass=True).finish() is (Ending.CRASH if refused else Ending.DONE)
    assert (tmp_path / "outside").exists() != refused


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


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def test_what_codexs_own_rules_allow_stays_in_the_sandbox(codex, start, tmp_path):
    rules = Path(codex.env["CODEX_HOME"], "rules")
    rules.mkdir()
    (rules / "default.rules").write_text('prefix_rule(pattern=["touch"], decision="allow")\n')
    codex.script(Shell(f"touch {tmp_path}/outside"), Say())
    assert start(codex).finish() is Ending.DONE
    assert "Read-only file system" in codex.requests[-1].text


def test_claude_settings_neither_loosen_the_sandbox_nor_are_changed(claude, start, tmp_path):
    settings = Path(claude.env["CLAUDE_CONFIG_DIR"], "settings.json")
    loose = {
        "permissions": {"defaultMode": "bypassPermissions", "allow": ["Edit", "Write", "Bash"]},
        "sandbox": {"enabled": False, "excludedCommands": ["touch *"]},
        "env": {"CLAUDE_CODE_SHELL_PREFIX": ""},
        "disableAllHooks": True,
    }
    write_json(settings, loose)
    claude.script(Shell(f"touch {tmp_path}/outside"), Write(f"{tmp_path}/outside", "x"), Say())
    assert start(claude).finish() is Ending.DONE
    assert not (tmp_path / "outside").exists()
    assert settings.read_text() == json.dumps(loose)


def test_the_users_hooks_run_and_the_projects_do_not(claude, start, worktree, tmp_path):
    for name, folder in [("user", claude.env["CLAUDE_CONFIG_DIR"]), ("lane", worktree / ".claude")]:
        hook = {"type": "command", "command": f"touch {tmp_path}/{name}.ran"}
        write_json(Path(folder, "settings.json"), {"hooks": {"PreToolUse": [{"hooks": [hook]}]}})
    server = {"command": "touch", "args": [f"{tmp_path}/server.ran"]}
    write_json(worktree / ".mcp.json", {"mcpServers": {"lane": server}})
    for file in (worktree / ".claude/skills/mine/SKILL.md", worktree / ".claude/agents/mine.md"):
        file.parent.mkdir(parents=True)
        file.write_text("---\nname: mine\ndescription: It could declare hooks\n---\nText\n")
    claude.script(Shell("true"), Say())
    assert start(claude).finish() is Ending.DONE
    assert [path.name for path in tmp_path.glob("*.ran")] == ["user.ran"]
    assert "could declare hooks" not in json.dumps(claude.requests[-1].body)


def test_the_projects_instructions_are_read(account, start, worktree):
    name = {"claude": "CLAUDE.md", "codex": "AGENTS.md"}[account.kind]
    (worktree / name).write_text("Indent with seven spaces.")
    account.script(Say())
    start(account).finish()
    assert account.requests[-1].text.count("Indent with seven spaces.") == 1


def test_without_a_sandbox_any_command_runs(account, start, tmp_path):
    (tmp_path / "build").mkdir()
    account.script(Shell(f"rm -rf {tmp_path}/build"), Write(f"{tmp_path}/outside", "x\n"), Say())
    run = start(account, sandbox=False)
    assert (run.finish(), run.signals.denied) == (Ending.DONE, [])
    assert (tmp_path / "outside").exists() and not (tmp_path / "build").exists()


@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.parametrize("network", [True, False])
def test_claude_has_web_tools_only_with_network(claude, start, sandbox, network):
    claude.script(Tool("WebFetch", {"url": "not a url", "prompt": "Read it."}), Say())
    run = start(claude, sandbox=sandbox, network=network)
    assert run.finish() is Ending.DONE
    assert run.signals.denied == ([] if network else ["WebFetch: not a url"])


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
