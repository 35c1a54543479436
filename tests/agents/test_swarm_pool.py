"""Pools of several real CLIs: who is sent the code, and who takes over from whom."""

import json
import re
import tomllib
from pathlib import Path

import pytest

from orchestrator.agents.registry import BUILT_IN
from tests.agents.script import Fail, Say, Shell, UsageLimit, Verdict, Write
from tests.agents.swarm import FINISH, by_attempt, works_until_told
from tests.support.swarm import assert_valid_records, task

pytestmark = pytest.mark.agents

full = pytest.mark.full


def test_a_task_passes_through_three_vendors_on_limits_and_a_fourth_reviews_it(swarm, new_account):
    claude, gemini, codex, opencode = map(new_account, ("claude", "gemini", "codex", "opencode"))
    claude.script(Write("half.txt", "claude\n"), UsageLimit())
    gemini.script(Shell("git status --short; echo gemini >> half.txt"), UsageLimit())
    codex.script(Shell("git status --short; cp half.txt a.txt"), Say())
    opencode.script(Shell("cat a.txt"), Verdict())
    swarm.plan(claude, gemini, codex, opencode, review=None, max_attempts=1)

    swarm.cli("run", "--no-wait")

    in_turn = (claude, gemini, codex, opencode, opencode)
    assert swarm.accounts_used() == [f"{each.kind}@work" for each in in_turn]
    assert swarm.ends("ending", "next", "charged")[:3] == [
        *[("usage_limit", "handoff", False)] * 2,
        ("done", "land", False),
    ]
    assert len(swarm.facts("accepted")) == 2
    for successor in (gemini, codex):
        assert "handed this task on with the packet" in successor.requests[0].text
        assert "?? half.txt" in successor.requests[1].text
    assert swarm.landed("a.txt") == "claude\ngemini\n"
    reviews = [(each["task"], each["state"], each["by"]) for each in swarm.facts("reviewed")]
    assert reviews == [(name, "clean", "opencode@work") for name in ("T-a", "T-final")]
    work = swarm.cli("logs", "a").stdout
    assert (
        re.search(r"\n> execute git status.*\n  \?\? half.txt\n", work) and '{"jsonrpc"' not in work
    )
    assert_valid_records(swarm)


@full
@pytest.mark.parametrize("account", ["gemini", "opencode", "copilot"], indirect=True)
def test_an_acp_agent_leaves_notes_when_told_to_hand_off(swarm, account):
    account.script(
        by_attempt([Shell("touch half.txt"), works_until_told()], [Shell("touch a.txt"), Say()])
    )
    swarm.plan(account)
    run = swarm.start()
    swarm.wait(lambda: swarm.folder and (swarm.worktree("a") / "half.txt").exists())
    swarm.cli("cap", "@work=5")
    swarm.wait_for("packet")
    swarm.cli("cap", "@work=off")
    assert swarm.exit_code(run) == 0
    assert swarm.ends("next", "reason") == [("handoff", "capacity_critical"), ("land", None)]
    assert "the first half" in account.requests[-1].text


@full
@pytest.mark.parametrize("reason", ["spending_cap", "disabled", "unknown_model"])
def test_an_accounts_problem_is_escalated_once_and_another_goes_on(swarm, new_account, reason):
    broken, twin = (new_account("claude", name, pays="key") for name in ("broken", "twin"))
    other = new_account("codex")
    broken.script(Fail(reason))
    for each in (twin, other):
        each.script(*FINISH)
    swarm.plan(broken, twin, other, max_attempts=1)

    swarm.cli("run", "--no-wait")

    # A spending cap is a limit, so the task may not move to its vendor's next account.
    successor = "codex@work" if reason == "spending_cap" else "claude@twin"
    assert swarm.accounts_used() == ["claude@broken", successor]
    assert swarm.ends("charged") == [(False,), (False,)]
    assert [each["account"] for each in swarm.facts("blocked")] == ["claude@broken"]


@pytest.mark.parametrize("provider", ["gateway", pytest.param("bedrock", marks=full)])
def test_the_provider_that_the_shell_selects_is_drafted_and_never_dropped(
    swarm, claude, model_server, provider
):
    home, token = Path(swarm.env["HOME"]), "dummy-of-the-company"
    (home / ".claude").mkdir()
    personal = {"accessToken": claude.credential, "expiresAt": 4e12, "scopes": ["user:inference"]}
    (home / ".claude/.credentials.json").write_text(json.dumps({"claudeAiOauth": personal}))
    shell = {"ANTHROPIC_BASE_URL": model_server.url, "ANTHROPIC_AUTH_TOKEN": token}
    if provider == "bedrock":
        shell = {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_BEDROCK_BASE_URL": model_server.url}
        shell |= {"AWS_BEARER_TOKEN_BEDROCK": token}
    (bin := swarm.root / "bin").mkdir()
    (bin / "claude").symlink_to(claude.command[0])
    swarm.env |= shell | {"PATH": re.sub(r"[^:]*node_modules/.bin", str(bin), swarm.env["PATH"])}
    swarm.write([task("a")], agents=None, accounts=[{"agent": "claude"}], review=False)

    refusal = swarm.cli("run", code=2).stderr
    assert model_server.url in refusal and "would use https://api.anthropic.com" in refusal
    assert "say which is meant" in swarm.cli("doctor", code=1).stdout

    accounts = tomllib.loads(swarm.cli("init", "--print").stdout)["accounts"]
    assert accounts == [{"agent": "claude", "env": {name: f"${{{name}}}" for name in shell}}]
    swarm.write([task("a")], agents=None, accounts=accounts, review=False)
    report = swarm.cli("doctor").stdout
    assert model_server.url in report and "_TOKEN" in report and token not in report
    if provider == "gateway":
        model_server.script(token, FINISH)
        swarm.cli("run")
    else:
        # The server does not speak Bedrock's protocol, and refuses its requests.
        swarm.cli("run", "--no-wait", code=3)
    assert {key for each in model_server.requests for key in each.credentials} == {token}


@full
def test_init_and_doctor_find_every_agent_and_say_where_its_requests_go(swarm, new_account):
    accounts = list(map(new_account, BUILT_IN))
    swarm.plan(*accounts)
    lines = swarm.cli("doctor").stdout.splitlines()
    for each in accounts:
        [line] = [line for line in lines if line.startswith("ok") and f"{each.kind}@work" in line]
        assert each.server.url in line and each.credential not in line
    for each in accounts[2:]:
        drafted = tomllib.loads(swarm.cli("init", "--print", env=each.env).stdout)["accounts"]
        assert [entry["agent"] for entry in drafted] == [each.kind]
    assert accounts[0].server.requests == []


@full
def test_a_codex_provider_that_needs_no_key_is_accepted(swarm, codex, model_server):
    home = Path(codex.env["CODEX_HOME"])
    (home / "auth.json").unlink()
    config = (home / "config.toml").read_text()
    (home / "config.toml").write_text(config.replace("requires_openai_auth = true", ""))
    swarm.plan(codex)
    assert f"uses no key, at {model_server.url}/v1" in swarm.cli("doctor").stdout


@full
@pytest.mark.parametrize("account", BUILT_IN[1:], indirect=True)
def test_a_spend_limit_counts_tokens_by_their_price(swarm, account):
    # Gemini ends a turn in which one call is repeated.
    account.script(lambda request: Shell(f"sleep 0.1 # {len(request.text)}", input_tokens=20_000))
    swarm.plan(account, limits={"spend_usd": 1})
    assert "reports tokens and no cost" in swarm.cli("run", code=2).stderr

    prices = {account.kind: {"input": 10, "output": 40}}
    swarm.plan(account, limits={"spend_usd": 1}, prices=prices)
    swarm.cli("run", "--no-wait", code=3)
    assert swarm.ends("reason", "charged") == [("limit", False)]
    assert swarm.status()["usage"]["cost_usd"] > 1


@full
def test_a_task_starts_on_its_own_model_and_fails_up_to_a_stronger_one(swarm, claude):
    claude.script(by_attempt([Say("I did nothing.")], FINISH))
    agents = {"claude": claude.settings | {"model": "usual", "retry_models": ["cheap", "strong"]}}
    swarm.plan(claude, agents=agents, tasks=[task("a", model="cheap")])
    swarm.cli("run")
    assert [each.model for each in claude.requests] == ["cheap", "strong", "strong"]
    assert "attempt 2 starts on claude@work, with strong" in swarm.cli("logs", "a").stdout
