"""Who pays, and what the login check says, with the real CLIs."""

import shutil
import tomllib
from pathlib import Path

import pytest

from orchestrator.agents.credentials import without_credentials
from orchestrator.agents.kind import Login
from orchestrator.agents.program import Program
from orchestrator.agents.readiness import check_login
from orchestrator.agents.registry import kind_named
from orchestrator.model.attempts import Ending
from tests.agents.accounts import search_path
from tests.agents.script import Say, Shell

pytestmark = pytest.mark.agents


def check(account, **changes):
    kind, env = kind_named(account.kind), {"PATH": search_path()} | account.env | changes
    return check_login(
        kind, Program(kind.program(account.command), {k: v for k, v in env.items() if v})
    )


def test_the_leads_own_keys_never_pay(account, start, model_server):
    names = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CODEX_API_KEY", "OPENAI_API_KEY")
    shell = dict.fromkeys(names, "dummy-of-the-lead")
    declared = tomllib.loads(account.toml())["accounts"][0]["env"]
    account.script(Say())
    run = start(account, env=without_credentials(shell, declared) | declared)
    assert run.finish() is Ending.DONE
    sent = {key for request in model_server.requests for key in request.credentials}
    assert sent == {account.credential}


def test_a_codex_key_pays_instead_of_the_stored_login(codex, start, model_server):
    auth = Path(codex.env["CODEX_HOME"], "auth.json")
    before = auth.read_bytes()
    model_server.script("dummy-key", [Shell('echo "key=[$CODEX_API_KEY]"'), Say()])
    assert start(codex, env={"CODEX_API_KEY": "dummy-key"}).finish() is Ending.DONE
    assert {key for request in model_server.requests for key in request.credentials} == {
        "dummy-key"
    }
    assert "key=[]" in model_server.requests[-1].text
    assert auth.read_bytes() == before
    assert check(codex, CODEX_API_KEY="dummy-key").pays == "key"


@pytest.mark.parametrize("pays", ["subscription", "key"])
@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_login_says_how_an_account_pays(new_account, model_server, kind, pays):
    login = check(new_account(kind, pays=pays))
    assert login._replace(credential=None) == Login(
        True, kind_named(kind).tested_version, logged_in=True, pays=pays
    )
    assert model_server.requests == []


def test_a_claude_key_wins_over_its_login(claude, start, model_server):
    model_server.script("dummy-key", [Say()])
    assert start(claude, env={"ANTHROPIC_API_KEY": "dummy-key"}).finish() is Ending.DONE
    assert check(claude, ANTHROPIC_API_KEY="dummy-key").pays == "key"


def test_claude_without_a_login(claude, start):
    login = check(claude, CLAUDE_CODE_OAUTH_TOKEN="")
    assert login.logged_in is False
    folder = claude.env["CLAUDE_CONFIG_DIR"]
    assert login.fix == f"CLAUDE_CONFIG_DIR={folder} {claude.command[0]} auth login"
    assert start(claude, env={"CLAUDE_CODE_OAUTH_TOKEN": ""}).finish() is Ending.LOGIN


def test_codex_without_a_login(codex, start):
    home = Path(codex.env["CODEX_HOME"])
    (home / "auth.json").unlink()
    login = check(codex)
    assert (login.logged_in, login.fix) == (False, f"CODEX_HOME={home} {codex.command[0]} login")
    assert start(codex).finish() is Ending.LOGIN
    shutil.rmtree(home)
    assert check(codex).fix == f"mkdir -p {home} && {login.fix}"


def test_a_codex_provider_needs_its_own_key(codex):
    config = Path(codex.env["CODEX_HOME"], "config.toml")
    config.write_text(config.read_text().replace("requires_openai_auth = true", 'env_key = "KEY"'))
    assert check(codex).fix == "set KEY in this account's `env`"
    assert check(codex, KEY="dummy").pays == "key"
