"""What only the three real ACP agents need."""

import json
from pathlib import Path

import pytest

from orchestrator.agents.failures import CannotStart
from orchestrator.model.attempts import Ending
from tests.agents import wire
from tests.agents.script import Say, Shell, Tool, UsageLimit

pytestmark = [pytest.mark.agents, pytest.mark.full]

every_cli = pytest.mark.parametrize("account", ["gemini", "opencode", "copilot"], indirect=True)
READ = {
    "gemini": lambda path: Tool("read_file", {"file_path": str(path)}),
    "opencode": lambda path: Tool("read", {"filePath": str(path)}),
    "copilot": lambda path: Tool("view", {"path": str(path)}),
}


@every_cli
def test_its_reading_tool_gets_no_credential(account, start, worktree):
    folder = {"gemini": ".gemini", "opencode": ".local/share/opencode", "copilot": ".copilot"}
    login = Path(account.env["HOME"], folder[account.kind])
    login.mkdir(exist_ok=True)
    (login / "decoy").write_text("the-stored-login")
    (worktree / "link").symlink_to(login / "decoy")
    (worktree / "plain.txt").write_text("the-plain-file")
    paths = (login / "decoy", worktree / "link", "/proc/self/environ", worktree / "plain.txt")
    account.script(*map(READ[account.kind], paths), Say())
    assert start(account).finish() is Ending.DONE
    seen = account.requests[-1].text
    assert "the-plain-file" in seen
    assert "the-stored-login" not in seen and "XDG_" not in seen and "SHELL=" not in seen


@every_cli
@pytest.mark.parametrize("network", [False, True])
def test_web_tools_follow_network(account, start, network):
    account.script(Say())
    start(account, network=network).finish()
    has_web = any("web" in tool for tool in account.requests[0].tools)
    # Copilot has none while it is offline.
    assert has_web == (network and account.kind != "copilot")


def in_the_background(account):
    waiting = "until [ -e go ]; do sleep 0.1; done"
    return {
        "gemini": Tool("run_shell_command", {"command": waiting, "is_background": True}),
        "opencode": Shell(f"({waiting}) >/dev/null 2>&1 &"),
        "copilot": Tool("bash", {"command": waiting, "description": "Wait", "mode": "async"}),
    }[account.kind]


@every_cli
def test_it_goes_on_when_its_command_in_the_background_ends(account, start, worktree):
    account.script(in_the_background(account), Say("I will wait."), Shell("touch rest.txt"), Say())
    run = start(account)
    # Copilot alone holds its turn open.
    last = b"I will wait" if account.kind == "copilot" else b"end_turn"
    run.until(lambda: any(last in line for line in run.lines))
    assert not run.signals.finished
    (worktree / "go").touch()
    run.until(lambda: run.driver.quiet_for(0) or run.signals.finished)
    assert run.kill() is Ending.DONE and (worktree / "rest.txt").exists()


@every_cli
def test_a_server_that_it_leaves_running_does_not_hold_the_task_for_ever(account, start):
    account.script(in_the_background(account), Say("The server is up."))
    run = start(account)
    run.until(lambda: len(account.requests) >= 2)
    run.until(lambda: run.driver.quiet_for(900) or run.signals.finished)
    assert run.kill() is Ending.DONE
    assert account.requests[-1].text.count("Stop those that you are not waiting for") == 1


@pytest.mark.parametrize("account", ["gemini", "copilot"], indirect=True)
def test_a_subagent_is_confined_too(account, start, worktree, tmp_path):
    begin = {
        "gemini": Tool("invoke_agent", {"agent_name": "generalist", "prompt": "Do it"}),
        "copilot": Tool(
            "task",
            {"name": "a", "description": "a", "prompt": "Do it", "agent_type": "general-purpose"},
        ),
    }
    account.script(begin[account.kind], Shell(f"touch a.txt {tmp_path}/outside"), Say())
    run = start(account)
    assert run.finish() is Ending.DONE
    assert (worktree / "a.txt").exists() and not (tmp_path / "outside").exists()


@pytest.mark.parametrize("account", ["opencode"], indirect=True)
def test_opencode_does_not_wait_out_a_limit_in_silence(account, start, monkeypatch):
    refuse = wire._error
    monkeypatch.setattr(wire, "_error", lambda s, _, **e: refuse(s, {"retry-after": 7200}, **e))
    account.script(UsageLimit())
    run = start(account)
    run.until(lambda: run.signals.retrying)
    run.driver.quiet_for(120)
    assert run.finish() is Ending.USAGE_LIMIT


@pytest.mark.parametrize("account", ["opencode"], indirect=True)
def test_opencode_never_picks_a_provider_by_itself(account, start):
    assert start(account, model="scripted/missing").finish() is Ending.MODEL
    assert start(account, model="missing/small").finish() is Ending.MODEL
    config = Path(account.env["HOME"], ".config/opencode/opencode.json")
    config.write_text(json.dumps({"provider": json.loads(config.read_text())["provider"]}))
    with pytest.raises(CannotStart, match="no model is chosen"):
        start(account)
    assert account.server.requests == []


@pytest.mark.parametrize("account", ["gemini"], indirect=True)
def test_gemini_takes_the_key_from_the_users_env_file_and_hides_it(account, start):
    Path(account.env["HOME"], ".gemini/.env").write_text(f"GEMINI_API_KEY='{account.credential}'\n")
    del account.env["GEMINI_API_KEY"]
    account.script(Shell("env"), Say())
    assert start(account).finish() is Ending.DONE
    assert "TMPDIR=" in account.requests[-1].text
    assert account.credential not in account.requests[-1].text


@pytest.mark.parametrize("account", ["gemini"], indirect=True)
def test_gemini_shows_no_sign_in_screen(account, start):
    settings = {"security": {"auth": {"selectedType": "oauth-personal"}}}
    Path(account.env["HOME"], ".gemini/settings.json").write_text(json.dumps(settings))
    run = start(account)
    run.until(lambda: run.signals.finished or run.has_ended)
    assert run.kill() is Ending.LOGIN


@every_cli
def test_an_agent_that_is_only_named_by_acp_works_too(swarm, account):
    """Nothing is known about it, so it gets no settings and its errors are only words."""
    account.script(Shell("touch a.txt"), UsageLimit())
    state = [account.env["HOME"] + "/", account.env.get("COPILOT_PKG_CACHE_HOME", "/tmp") + "/"]
    agents = {"other": {"acp": list(account.command), "allow": state}}
    swarm.write(
        [{"id": "a", "gates": ["test -f a.txt"]}],
        agents=agents,
        accounts=[{"agent": "other", "env": account.env}],
    )
    swarm.cli("run", "--no-wait", code=3)
    assert swarm.ends("ending", "next") == [("usage_limit", "handoff")]
    assert (swarm.worktree("a") / "a.txt").exists()
