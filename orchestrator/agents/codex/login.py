"""Says where Codex keeps its login, whom it sends requests to, and with what credential."""

import shlex
import tomllib
from collections.abc import Mapping
from pathlib import Path

from orchestrator.agents.fields import Json, table, text
from orchestrator.agents.kind import (
    Credentials,
    Login,
    Payment,
    logged_out,
    login_unknown,
    shown_url,
)
from orchestrator.agents.program import Program

CREDENTIALS = Credentials(
    folder_variable="CODEX_HOME",
    default_places=(".codex",),
    prefixes=("OPENAI_", "AZURE_OPENAI_", "CODEX_", "CHATGPT_"),
    keys={"CODEX_API_KEY": "api"},
    login_files=("auth.json",),
)
_PAYMENTS: dict[str, Payment] = {"using ChatGPT": "subscription", "API key": "key"}


# Codex has these built in, beside its maker's own.
_OTHER_PROVIDERS: dict[str, Json] = {
    "ollama": {"base_url": "http://localhost:11434/v1"},
    "lmstudio": {"base_url": "http://localhost:1234/v1"},
}


def endpoint(env: Mapping[str, str], model: str | None = None) -> str:
    config = _config(env)
    provider = _provider(config)
    url = provider.get("base_url") if provider is not None else config.get("openai_base_url")
    if provider is not None and not url and not provider.get("requires_openai_auth"):
        return f"the provider {config.get('model_provider')}"
    if text(url):
        return shown_url(text(url))
    return "OpenAI (chatgpt.com for a subscription, api.openai.com for a key)"


def provider_env(env: Mapping[str, str]) -> list[str]:
    """Return the variables that the provider in the user's `config.toml` reads."""
    provider = _provider(_config(env)) or {}
    names = [provider.get("env_key"), *table(provider.get("env_http_headers")).values()]
    local = [name for name in env if name.startswith("CODEX_OSS_")]
    return sorted(name for name in (*map(text, names), *local) if env.get(name))


def read_login(program: Program) -> Login:
    provider = _provider(_config(program.env))
    if provider and (variable := text(provider.get("env_key"))):
        if program.env.get(variable):
            return Login(logged_in=True, pays="key", credential=f"the API key from {variable}")
        problem = f"its model provider needs {variable}"
        fix = f"set {variable} in this account's `env`"
        return Login(logged_in=False, problem=problem, fix=fix)
    if provider is not None and not provider.get("requires_openai_auth"):
        keys = ("auth", "aws", "experimental_bearer_token", "http_headers", "env_http_headers")
        if provider.keys().isdisjoint(keys) and provider.get("base_url"):
            return Login(logged_in=True, credential="no key")
        return Login(logged_in=True, pays="key", credential="that provider's own credential")
    if program.env.get("CODEX_API_KEY"):
        return Login(logged_in=True, pays="key", credential="the API key from CODEX_API_KEY")
    answer = program.run("login", "status", cwd="/")
    # This text shows part of the key, so it is never passed on.
    said = answer.stdout + answer.stderr
    if answer.returncode == 0:
        pays = next((way for words, way in _PAYMENTS.items() if words in said), None)
        credential = "the API key of its login" if pays == "key" else None
        return Login(logged_in=True, pays=pays, credential=credential)
    log_in = program.shell_line("CODEX_HOME", "login")
    if "Not logged in" in said:
        return logged_out(log_in)
    if (home := program.env.get("CODEX_HOME")) and not Path(home).exists():
        return logged_out(f"mkdir -p {shlex.quote(home)} && {log_in}")
    return login_unknown(program.shell_line("CODEX_HOME", "login", "status"))


def _config(env: Mapping[str, str]) -> Json:
    [home] = CREDENTIALS.places(env)
    try:
        return tomllib.loads((home / "config.toml").read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return {}


def _provider(config: Json) -> Json | None:
    """Return the chosen provider's table, or None for Codex's default."""
    name = text(config.get("model_provider"))
    if name in ("", "openai"):
        return None
    return table(table(config.get("model_providers")).get(name)) or _OTHER_PROVIDERS.get(name, {})
