"""Says where Gemini CLI keeps its login, whom it sends requests to, and with what credential."""

import re
from collections.abc import Mapping
from contextlib import suppress

from orchestrator.agents.fields import table, text
from orchestrator.agents.kind import Credentials, Login, shown_url
from orchestrator.agents.program import Program
from orchestrator.agents.user_files import read_settings_file

_PREFIXES = (
    *("GEMINI_", "GOOGLE_API_KEY", "GOOGLE_GENAI_", "GOOGLE_GEMINI_", "GOOGLE_VERTEX_BASE_URL"),
    *("CODE_ASSIST_", "GOOGLE_CLOUD_ACCESS_TOKEN"),
)
CREDENTIALS = Credentials(
    folder_variable="GEMINI_CLI_HOME",
    templates=("$GEMINI_CLI_HOME/.gemini|$HOME/.gemini",),
    prefixes=_PREFIXES,
    keys={"GEMINI_API_KEY": "api"},
    selectors=("GOOGLE_API_KEY",),
    provider_variables=r"GOOGLE_(GENAI_USE_\w+|(GEMINI|VERTEX)_BASE_URL)|CODE_ASSIST_ENDPOINT",
    companions=r"(GEMINI|GOOGLE)_API_KEY\w*|GEMINI_(MODEL|CLI_CUSTOM_HEADERS)|GOOGLE_GENAI_\w+",
    login_files=(".gemini/settings.json",),
)
_GOOGLE_LOGIN, _KEY, _VERTEX = "oauth-personal", "gemini-api-key", "vertex-ai"
# These choose a payer or an endpoint, but each only for some ways of signing in.
_READ_BY = {
    "GEMINI_API_KEY": (_KEY, "gateway"),
    "GOOGLE_GEMINI_BASE_URL": (_KEY, "gateway"),
    "GOOGLE_API_KEY": (_VERTEX,),
    "GOOGLE_VERTEX_BASE_URL": (_VERTEX,),
    "GOOGLE_GENAI_USE_VERTEXAI": (_VERTEX,),
    "GOOGLE_GENAI_USE_GCA": (_GOOGLE_LOGIN,),
}


def with_own_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Add what the user keeps in `.env`, which Gemini CLI skips in a folder it does not trust."""
    from dotenv import dotenv_values

    [folder] = CREDENTIALS.places(env)
    saved: dict[str, str | None] = {}
    for file in (folder.parent / ".env", folder / ".env"):
        with suppress(OSError, ValueError):
            if file.is_file():
                saved = dotenv_values(file, interpolate=False, encoding="utf-8-sig")
    ours = (*_PREFIXES, "GOOGLE_CLOUD_", "GOOGLE_APPLICATION_CREDENTIALS")
    return {name: v for name, v in saved.items() if v and name.startswith(ours)} | dict(env)


def endpoint(env: Mapping[str, str], model: str | None = None) -> str:
    env = with_own_variables(env)
    way = _selected(env) or _implied(env)
    if way == _VERTEX:
        where = env.get("GOOGLE_VERTEX_BASE_URL") or env.get("GOOGLE_CLOUD_PROJECT")
        return f"Google Vertex AI ({shown_url(where)})" if where else "Google Vertex AI"
    if way in (_KEY, "gateway"):
        url = env.get("GOOGLE_GEMINI_BASE_URL") or "https://generativelanguage.googleapis.com"
        return shown_url(url)
    return shown_url(env.get("CODE_ASSIST_ENDPOINT") or "https://cloudcode-pa.googleapis.com")


def provider_env(env: Mapping[str, str]) -> list[str]:
    """Return the shell's variables for its way of signing in, unless that is a Google account."""
    by_account = (_selected(env) or _implied(env)) == _GOOGLE_LOGIN
    is_chosen = _selected(env) or any(map(CREDENTIALS.selects_provider, env))
    wanted = CREDENTIALS.provider_variables + ("" if by_account else f"|{CREDENTIALS.companions}")
    used = env.keys() - ignored_variables(env)
    return sorted(name for name in used if is_chosen and env[name] and re.fullmatch(wanted, name))


def paying_keys(env: Mapping[str, str], model: str | None = None) -> set[str]:
    env = with_own_variables(env)
    return {env[name] for name in _keys_for(_selected(env) or _implied(env)) if env.get(name)}


def ignored_variables(env: Mapping[str, str]) -> list[str]:
    way = _selected(env)
    unread = (name for name, ways in _READ_BY.items() if way and way not in ways)
    return [name for name in unread if env.get(name, "") not in ("", "false")]


def unsaved_choice(env: Mapping[str, str]) -> str | None:
    """Over the protocol only the settings choose a provider, and these variables would not."""
    if _selected(env) or _implied(env) in (_KEY, "gateway"):
        return None
    return f"its variables select {_implied(env)}, which its settings do not"


def read_login(program: Program) -> Login:
    env, sign_in = with_own_variables(program.env), program.shell_line("GEMINI_CLI_HOME")
    fix = f"run `{sign_in}` once, and choose how to sign in"
    way, [folder] = _selected(env) or _implied(env), CREDENTIALS.places(env)
    if problem := unsaved_choice(env):
        return Login(logged_in=False, problem=problem, fix=fix)
    if way == _GOOGLE_LOGIN:
        if any((folder / name).exists() for name in ("oauth_creds.json", "google_accounts.json")):
            return Login(logged_in=True, pays="subscription")
    elif key := next((n for n in _keys_for(way) if env.get(n)), None):
        return Login(logged_in=True, pays="key", credential=f"the API key from {key}")
    elif way == "gateway":
        return Login(logged_in=True, credential="no key")
    elif way != _KEY:
        return Login(logged_in=True, pays="key", credential="your cloud credentials")
    elif _selected(env):
        problem = "it has no GEMINI_API_KEY, so it works only if your keychain has a key"
        return Login(pays="key", problem=problem, fix="set that variable in this account's `env`")
    return Login(logged_in=False, problem="not logged in", fix=fix)


def _keys_for(way: str) -> tuple[str, ...]:
    return {
        _KEY: ("GEMINI_API_KEY",),
        "gateway": ("GEMINI_API_KEY",),
        _VERTEX: ("GOOGLE_API_KEY",),
    }.get(way, ())


def _selected(env: Mapping[str, str]) -> str:
    settings = read_settings_file(CREDENTIALS.places(env)[0] / "settings.json")
    return text(table(table(settings.get("security")).get("auth")).get("selectedType"))


def _implied(env: Mapping[str, str]) -> str:
    if env.get("GOOGLE_GENAI_USE_GCA") == "true":
        return _GOOGLE_LOGIN
    if env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        return _VERTEX
    return "gateway" if env.get("GOOGLE_GEMINI_BASE_URL") else _KEY
