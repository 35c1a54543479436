"""What `check` says about an account's provider, an agent's program, models and prices."""

import json
from pathlib import Path

import pytest

from capacity import Account
from capacity.ak import Ak
from orchestrator.agents.kind import Login
from orchestrator.drafting import accounts, doctor
from orchestrator.errors import BadInput
from orchestrator.plan.logins import Logins
from orchestrator.settings.model import Settings
from orchestrator.settings.validation import read_settings
from tests.support.swarm import account, task

BEDROCK, URL = "CLAUDE_CODE_USE_BEDROCK", "ANTHROPIC_BASE_URL"
GATEWAY = "https://user:password@gateway.example/v1?key=secret"
ANTHROPIC = "https://api.anthropic.com"
KEY, CONFIG = "ANTHROPIC_API_KEY", "OPENCODE_CONFIG_CONTENT"
USES_ANTHROPIC = {CONFIG: '{"model": "anthropic/a"}'}


@pytest.mark.parametrize(
    ("agent", "shell", "env", "endpoint"),
    [
        ("claude", {}, {}, ANTHROPIC),
        ("claude", {BEDROCK: "1"}, {}, None),
        ("claude", {BEDROCK: "0", URL: f"{ANTHROPIC}/"}, {}, ANTHROPIC),
        ("claude", {BEDROCK: "1"}, {BEDROCK: ""}, ANTHROPIC),
        ("claude", {BEDROCK: "1", "AWS_REGION": "eu"}, {BEDROCK: "1"}, "Amazon Bedrock (eu)"),
        ("claude", {BEDROCK: "1", "ANTHROPIC_BEDROCK_BASE_URL": GATEWAY}, {BEDROCK: "1"}, None),
        ("claude", {BEDROCK: "1"}, {"CLAUDE_CONFIG_DIR": "~/.claude-other"}, None),
        ("claude", {BEDROCK: "1"}, {URL: GATEWAY}, "https://gateway.example/v1"),
        ("claude", {"CLAUDE_CODE_USE_VERTEX": "1"}, {"ANTHROPIC_VERTEX_PROJECT_ID": "p"}, None),
        ("claude", {URL: GATEWAY}, {"ANTHROPIC_API_KEY": "key"}, None),
        ("claude", {"CLAUDE_CONFIG_DIR": "~/.claude-cloud"}, {}, None),
        ("claude", {}, {"CLAUDE_CONFIG_DIR": "~/.claude-cloud"}, "Google Vertex AI"),
        ("codex", {"CODEX_HOME": "~/.codex-local"}, {}, None),
        ("codex", {BEDROCK: "1"}, {"CODEX_HOME": "~/.codex-local"}, "http://localhost:11434/v1"),
        ("gemini", {"GOOGLE_GENAI_USE_VERTEXAI": "true"}, {}, None),
        ("gemini", {"GOOGLE_GEMINI_BASE_URL": GATEWAY}, {}, None),
        ("opencode", {"OPENCODE_CONFIG_CONTENT": '{"model": "a/b", /* c */}'}, {}, None),
        ("opencode", {URL: GATEWAY}, USES_ANTHROPIC, None),
        ("opencode", {"OPENAI_BASE_URL": GATEWAY}, {CONFIG: '{"model": "openai/a"}'}, None),
        ("opencode", {"OPENAI_BASE_URL": GATEWAY}, USES_ANTHROPIC, "the provider anthropic"),
        ("opencode", {URL: GATEWAY}, USES_ANTHROPIC | {URL: ""}, "the provider anthropic"),
        ("opencode", {}, USES_ANTHROPIC | {URL: GATEWAY}, "anthropic (https://gateway.example/v1)"),
        ("copilot", {"COPILOT_PROVIDER_BASE_URL": GATEWAY}, {}, None),
        ("copilot", {"GH_HOST": "a.ghe.com"}, {}, "GitHub Copilot at a.ghe.com"),
    ],
)
def test_an_account_uses_the_shells_provider_or_says_which(
    project, monkeypatch, agent, shell, env, endpoint
):
    files = {
        ".claude-cloud/settings.json": json.dumps({"env": {"CLAUDE_CODE_USE_VERTEX": 1}}),
        ".codex-local/config.toml": 'model_provider = "ollama"',
    }
    for name, text in files.items():
        (Path.home() / name).parent.mkdir()
        (Path.home() / name).write_text(text)
    for name, value in shell.items():
        monkeypatch.setenv(name, value.replace("~", str(Path.home())))
    logins = Logins(Settings(accounts=[{"agent": agent, "env": env}]), Ak())
    if endpoint:
        logins.check()
        assert logins.endpoint(Account(agent, "default")) == endpoint
        return
    with pytest.raises(BadInput, match="say which is meant") as refusal:
        logins.check()
    assert "password" not in str(refusal.value) and "secret" not in str(refusal.value)


def pool(*entries):
    declared = [account(f"w{n}", agent, env=env) for n, (agent, env) in enumerate(entries)]
    return Settings(accounts=declared, agents={"other": {"acp": ["/bin/sh"]}})


def save(name, content):
    (Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
    (Path.home() / name).write_text(json.dumps(content))


@pytest.fixture
def logged_in(project, monkeypatch):
    """Every CLI seems to be installed and logged in."""
    for module in (accounts, doctor):
        monkeypatch.setattr(module, "check_login", lambda *_: Login(logged_in=True))


def findings(project, settings):
    checks = doctor.AccountChecks(project.repo, settings, Ak())
    return "\n".join(f"{each.state}: {each.detail}; {each.fix}" for each in checks.of_pool())


@pytest.mark.parametrize(
    ("first", "second", "problem"),
    [
        (("claude", {}), ("claude", {BEDROCK: ""}), "one login"),
        (("claude", {}), ("claude", {BEDROCK: "0", "A": "b"}), "one login"),
        (("claude", {URL: ""}), ("claude", {URL: "", KEY: ""}), "one login"),
        (("claude", {}), ("claude", {"CLAUDE_CONFIG_DIR": "~/.claude"}), "one login"),
        (("claude", {}), ("claude", {"GEMINI_API_KEY": "k"}), "one login"),
        (("copilot", {}), ("copilot", {"GH_TOKEN": ""}), "one login"),
        (("claude", {BEDROCK: "1"}), ("claude", {BEDROCK: ""}), None),
        (("claude", {BEDROCK: "1"}), ("claude", {BEDROCK: "1", "AWS_PROFILE": "b"}), None),
        (("claude", {KEY: "k"}), ("claude", {KEY: "k", "CLAUDE_CONFIG_DIR": "~/b"}), "one key"),
        (("claude", {KEY: "k"}), ("opencode", USES_ANTHROPIC | {KEY: "k"}), "one key"),
        (("claude", {KEY: "k"}), ("opencode", USES_ANTHROPIC | {KEY: "l"}), None),
        (("codex", {"CODEX_API_KEY": "k"}), ("other", {"OPENAI_API_KEY": "k"}), "one key"),
        (("claude", {"GH_TOKEN": "k"}), ("copilot", {"GH_TOKEN": "k"}), None),
    ],
)
def test_one_payer_does_not_pass_as_two_accounts(project, logged_in, first, second, problem):
    settings = pool(first, second)
    assert findings(project, settings).count("problem: ") == bool(problem)
    if problem is None:
        Logins(settings, Ak()).check()
        return
    with pytest.raises(BadInput, match=problem):
        Logins(settings, Ak()).check()


def test_init_keeps_the_gateway_and_declares_its_key_once(logged_in, monkeypatch):
    save(".config/opencode/opencode.json", {"model": "anthropic/a"})
    for name, value in {URL: GATEWAY, KEY: "k", "OPENAI_BASE_URL": "http://unused"}.items():
        monkeypatch.setenv(name, value)
    found = {str(each.account): each for each in accounts.find_pool(Ak()).accounts}
    assert found["opencode@default"].env.keys() == {URL, KEY}
    assert found["claude@default"].declared and not found["opencode@default"].declared


@pytest.mark.parametrize("name", ["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL"])
def test_what_geminis_sign_in_ignores_is_refused(project, logged_in, monkeypatch, name):
    save(".gemini/settings.json", {"security": {"auth": {"selectedType": "oauth-personal"}}})
    monkeypatch.setenv(name, "k")
    with pytest.raises(BadInput, match=f"declares {name}.*GEMINI_CLI_HOME"):
        Logins(pool(("gemini", {name: "k"})), Ak()).check()
    Logins(pool(("gemini", {}), ("gemini", {name: "k", "GEMINI_CLI_HOME": "~/b"})), Ak()).check()
    assert name not in findings(project, pool(("gemini", {})))
    offered = [each.env for each in accounts.find_pool(Ak()).accounts if name in each.env]
    assert all("GEMINI_CLI_HOME" in env for env in offered)


def test_a_github_token_pays_for_copilot_only_if_its_account_names_it(project, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "of-the-shell")
    logins = Logins(Settings(accounts=[{"agent": "copilot"}, {"agent": "claude"}]), Ak())
    assert "GH_TOKEN" not in logins.env(Account("copilot", "default"))
    assert "GH_TOKEN" in logins.env(Account("claude", "default"))


@pytest.mark.parametrize("command", ["check", "run", "doctor"])
def test_a_script_without_its_first_line_is_one_clear_error(project, command):
    (project.repo / "agent.sh").write_text("touch a.txt\n")
    (project.repo / "agent.sh").chmod(0o755)
    project.write([task("a")], agents={"local": {"command": "./agent.sh"}})
    done = project.cli(command, code=1 if command == "doctor" else 2)
    assert (done.stdout + done.stderr).count("./agent.sh does not start with `#!`") == 1
    assert project.folder is None


def test_such_a_script_that_setup_makes_is_escalated_once(project):
    setup = "echo 'touch a.txt' > agent.sh && /bin/chmod +x agent.sh"
    project.write([task("a")], agents={"local": {"command": "./agent.sh"}}, setup=setup)
    project.cli("run", "--no-wait", code=3)
    [escalation] = project.status()["escalations"]
    assert "does not start with `#!`" in escalation["needs"]
    assert [(end["ending"], end["charged"]) for end in project.facts("end")] == [("program", False)]


SPEND = {"limits": {"spend_usd": 5}}
BOTH = {"accounts": [{"agent": "claude"}, {"agent": "codex"}]}
LADDER = {"agents": {"codex": {"model": "small", "retry_models": ["small", "large"]}}}


@pytest.mark.parametrize(
    ("settings", "fields", "problem"),
    [
        (SPEND | {"accounts": [{"agent": "claude"}]}, {"model": "any"}, None),
        (SPEND | BOTH, {}, "codex reports tokens and no cost"),
        (SPEND | BOTH | {"prices": {"codex": 3}}, {}, None),
        (SPEND | BOTH | {"prices": {"codex": 3}}, {"model": {"codex": "large"}}, '"large" = {'),
        (SPEND | BOTH | LADDER | {"prices": {"small": 1}}, {}, '"large" = {'),
        (SPEND | BOTH | LADDER | {"prices": {"small": 1, "large": 9}}, {}, None),
        (SPEND, {}, "local reports no usage; if it costs nothing, write local = 0"),
        (SPEND | {"prices": {"local": 1}}, {}, "local reports no usage"),
        (SPEND | {"prices": {"local": 0}}, {}, None),
        (SPEND | {"accounts": [account("a", "claude", transport="interactive")]}, {}, "in a pane"),
        ({"prices": {"local": {"input": 1, "outptu": 2}}}, {}, "did you mean `output`"),
        ({"prices": {"local": -1}}, {}, "greater than or equal to 0"),
        (BOTH, {"model": "opus"}, 'write { claude = "opus" }'),
        (BOTH, {"model": "opus", "agent": "claude"}, None),
        (BOTH, {"model": {"gemini": "pro"}}, "no account has 'gemini'"),
        (BOTH, {"model": 3}, "write a model's name"),
        (BOTH | LADDER, {"model": {"codex": "other"}}, "add 'other' to `retry_models`"),
        ({}, {"model": "opus"}, "no account has 'local' as a built-in or ACP agent"),
        ({"agents": {"local": {"acp": "x --acp", "model": "m", "network": True}}}, {}, None),
        ({"agents": {"local": {"acp": "x", "command": "x"}}}, {}, "a `command` too"),
        (BOTH | {"agents": {"claude": {"acp": "x"}}}, {}, "has its own protocol"),
        ({"accounts": [account("a", "gemini", transport="interactive")]}, {}, "is headless"),
    ],
)
def test_models_and_prices(project, settings, fields, problem):
    project.write([task("a", **fields)], **settings)
    if problem is None:
        assert read_settings(project.repo / "swarm.toml").tasks
        return
    with pytest.raises(BadInput) as refusal:
        read_settings(project.repo / "swarm.toml")
    assert problem in str(refusal.value)


def test_a_command_under_a_built_in_acp_name_stays_a_command(project):
    agents = {"gemini": {"command": project.script("finish")}}
    project.write(
        [task("a")], agents=agents, accounts=[account("a", "gemini"), account("b", "gemini")]
    )
    project.cli("run")
    assert project.landed("a.txt") == "a\n" and len(project.facts("launch")) == 1
