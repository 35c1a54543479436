"""What only the three real ACP agents need."""

import json
import shutil
from pathlib import Path

import pytest

from orchestrator.agents.driver import AgentSetup
from orchestrator.agents.failures import CannotStart
from orchestrator.model.attempts import Ending
from orchestrator.model.usage import Price
from tests.agents import wire
from tests.agents.accounts import CLI_FOLDER, search_path
from tests.agents.pump import Pump
from tests.agents.script import Say, Shell, Tool, UsageLimit, Write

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


def change_settings(account, **changes):
    file = Path(account.env["HOME"], ".config/opencode/opencode.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("account", ["opencode", "copilot"], indirect=True)
def test_its_search_tool_gets_no_credential(account, start, worktree, tmp_path):
    home = Path(account.env["HOME"])
    login = home / (".copilot" if account.kind == "copilot" else ".config/opencode")
    for file in (login / "decoy", home / ".aws/credentials"):
        file.parent.mkdir(exist_ok=True)
        file.write_text("found-a-secret\n")
    if account.kind == "copilot":
        (login / "config.json").write_text(json.dumps({"trustedFolders": [str(tmp_path)]}))
    else:
        # OpenCode would download this program, and Copilot has brought one.
        if not (found := [*CLI_FOLDER.parents[1].glob("copilot/**/rg"), shutil.which("rg")][0]):
            pytest.skip("it needs ripgrep")
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/rg").symlink_to(found)
    (home / "plain").touch()
    (worktree / "link").symlink_to(home)
    (worktree / "plain.txt").write_text("found-a-plain-file\n")
    for name in ("opencode.json", ".mcp.json"):
        (worktree / name).write_text("{}")

    def search(path):
        own = {"paths": str(path), "output_mode": "content"}
        where = own if account.kind == "copilot" else {"path": str(path)}
        return Tool("grep", {"pattern": "found-a-.*", **where})

    account.script(*map(search, (home, home / "plain", "link", "..", worktree)), Say())
    run = start(account, hidden=(home / ".aws",))
    assert run.finish() is Ending.DONE and run.signals.denied
    seen = account.requests[-1].text
    assert "found-a-plain-file" in seen and "found-a-secret" not in seen


@pytest.mark.parametrize("account", ["opencode"], indirect=True)
def test_the_users_own_permissions_do_not_widen_opencodes(account, start):
    allowed = {"*": "ask", "read": "allow", "edit": "allow", "webfetch": "allow"}
    agents = {"build": {"permission": allowed}, "mine": {"permission": allowed}}
    change_settings(account, permission=allowed, agent=agents, default_agent="mine")
    home = Path(account.env["HOME"])
    planted, login = home / ".config/opencode/AGENTS.md", home / ".local/share/opencode/auth.json"
    account.script(READ["opencode"](login), Write(str(planted), "x"), Say())
    assert start(account).finish() is Ending.DONE and not planted.exists()
    last = account.requests[-1]
    assert account.credential not in last.text and "webfetch" not in last.tools


@pytest.mark.parametrize("account", ["opencode"], indirect=True)
def test_opencode_uses_the_gateway_of_its_account(account, start):
    account.script(Say())
    env = {
        "ANTHROPIC_BASE_URL": f"{account.server.url}/v1",
        "ANTHROPIC_API_KEY": account.credential,
    }
    assert start(account, env=env, model="anthropic/claude-sonnet-4-5").finish() is Ending.DONE
    assert len(account.requests) == 1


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
def test_a_server_that_it_leaves_running_does_not_hold_the_task_for_ever(account, start, worktree):
    account.script(in_the_background(account), Say("The server is up."))
    run = start(account)
    run.until(lambda: len(account.requests) >= 2)
    run.until(lambda: run.driver.quiet_for(900) or run.signals.finished)
    # No keeper is here to end the server.
    (worktree / "go").touch()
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
def test_geminis_output_is_priced_as_output_in_a_turn_that_fails(account, start, worktree):
    wait = Shell("touch waiting; until [ -e go ]; do sleep 0.1; done", output_tokens=20_000)
    account.script(Shell("true", output_tokens=20_000), wait, UsageLimit())
    run = start(account, price=Price(1, 0.1, 10))
    run.until(lambda: (worktree / "waiting").exists() and run.signals.tokens == 42_000)
    assert run.signals.cost_usd == 0.402
    (worktree / "go").touch()
    assert (run.finish(), run.signals.cost_usd) == (Ending.USAGE_LIMIT, 0.402)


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
    state.append(f"{swarm.env['XDG_STATE_HOME']}/opencode/")
    agents = {"other": {"acp": list(account.command), "allow": state}}
    swarm.write(
        [{"id": "a", "gates": ["test -f a.txt"]}],
        agents=agents,
        accounts=[{"agent": "other", "env": account.env}],
    )
    swarm.cli("run", "--no-wait", code=3)
    assert swarm.ends("ending", "next") == [("usage_limit", "handoff")]
    assert (swarm.worktree("a") / "a.txt").exists()


@every_cli
def test_a_conversation_goes_on_as_an_attempt_of_its_own(account, worktree, tmp_path):
    def attempt(name, *steps, **settings):
        account.script(*steps)
        env = {"PATH": search_path()} | account.env
        setup = AgentSetup(account.kind, worktree, tmp_path / name, env, account.command)
        with Pump(setup._replace(price=Price(2, 0.2, 10), **settings), f"The {name} text.") as run:
            return run.finish(), run.signals

    small, large = {
        "gemini": ("gemini-2.5-pro", "gemini-3.8-flash"),
        "opencode": ("scripted/small", "scripted/large"),
        "copilot": ("one-model", "another-model"),
    }[account.kind]
    steps = Write(f"{tmp_path}/old", "x"), Shell("echo an-$((6*7))-result"), UsageLimit()
    ending, first = attempt("first", *steps, model=small)
    assert ending is Ending.USAGE_LIMIT and first.denied
    shutil.rmtree(tmp_path / "first")

    steps = Write(f"{tmp_path}/new", "x"), Shell(f"touch $TMPDIR/t a {tmp_path}/new"), Say("Fixed.")
    ending, second = attempt("second", *steps, model=large, resume=first.conversation)
    assert (ending, second.detail, second.cannot_resume) == (Ending.DONE, "Fixed.", False)
    assert (second.tokens, second.cost_usd) == (3150, 0.0075)
    assert second.denied and not any("/old" in denial for denial in second.denied)
    assert (worktree / "a").exists() and (tmp_path / "second/tmp/t").exists()
    assert not (tmp_path / "new").exists()
    assert {each.model for each in account.requests[-3:]} == {large.rpartition("/")[2]}

    ending, third = attempt("third", Say(), model=large, resume=second.conversation)
    assert (ending, third.tokens, third.denied) == (Ending.DONE, 1050, [])
    last = account.requests[-1]
    assert not any("web" in tool for tool in last.tools)
    for words in (
        "The first text.",
        "an-42-result",
        "The second text.",
        "Fixed.",
        "The third text.",
    ):
        assert words in last.text

    asked = len(account.requests)
    lost = attempt("lost", Say(), resume=first.conversation[:-4] + "0000")[1]
    assert lost.cannot_resume and lost.conversation is None and len(account.requests) == asked


@every_cli
def test_a_conversation_that_was_killed_in_a_tool_call_goes_on(account, start, worktree):
    account.script(Shell("touch waiting; sleep 600"))
    first = start(account, "The first text.")
    first.until((worktree / "waiting").exists)
    first.kill()
    account.script(Say())
    second = start(account, "Go on.", resume=first.signals.conversation)
    assert (second.finish(), second.signals.tokens) == (Ending.DONE, 1050)
    last = account.requests[-1]
    assert "The first text." in last.text
    # A provider refuses a conversation in which a call has no result.
    body = json.dumps(last.body)
    calls = body.count('"tool_use"') + body.count('"functionCall"')
    assert calls == body.count('"tool_result"') + body.count('"functionResponse"')
