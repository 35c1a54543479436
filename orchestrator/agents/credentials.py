"""Keeps each lane to its own account's credentials."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.agents.kinds import BUILT_IN

_PAYER_PREFIXES = (
    # Claude Code: keys, tokens, endpoints, its folder, and the switches to cloud providers.
    "ANTHROPIC_",
    "CLAUDE",
    "AWS_BEARER_TOKEN_BEDROCK",
    "VERTEX_REGION_",
    "CLOUD_ML_REGION",
    # Codex.
    "OPENAI_",
    "CODEX_",
    "CHATGPT_",
    # The keys of other providers, which `ak` also reads with a profile's name appended.
    "AZURE_OPENAI_",
    "AZURE_API_KEY",
    "ZAI_",
    "XAI_",
    "CURSOR_API_KEY",
    "GEMINI_API_KEY",
    "OPENROUTER_API_KEY",
    # The homes of the other CLIs that `ak` knows.
    "GROK_",
    "PI_CODING_AGENT_DIR",
    "CLINE_DIR",
    "OPENCODE_CONFIG",
    # The account that `ak` is in, or would launch.
    "AGENTKIT_ACTIVE_",
    "AGENTKIT_DEFAULT_PROFILE_",
)
_PAYER_NAMES = frozenset({"AGENTKIT_PROFILE", "AGENTKIT_REAL_HOME"})
# One account may set these for itself, but the others still need the ordinary values.
_ESSENTIAL = frozenset({"HOME", "PATH", "TMPDIR", "LANG", "LC_ALL", "SHELL", "USER", "LOGNAME"})
# Inside an opencode profile, `ak` points these at that profile's login.
_OPENCODE_HOMES = frozenset({"XDG_CONFIG_HOME", "XDG_DATA_HOME"})
_LOGIN_NAME = re.compile(
    r"HOME|XDG_DATA_HOME|(CODEX|GROK)_HOME|(CLAUDE_CONFIG|PI_CODING_AGENT|CLINE)_DIR"
    r"|CLAUDE_CODE_(OAUTH_TOKEN|USE_\w+)|ANTHROPIC_(API_KEY|AUTH_TOKEN)|CODEX_API_KEY"
)

# For each CLI: the variable that moves its login, and where below HOME it is otherwise.
_LOGINS = {
    "claude": ("CLAUDE_CONFIG_DIR", (".claude", ".claude.json", ".claude.json.backup")),
    "codex": ("CODEX_HOME", (".codex",)),
    "cursor": ("", (".cursor", ".config/cursor")),
    "opencode": ("OPENCODE_CONFIG_DIR", ()),
    "pi": ("PI_CODING_AGENT_DIR", (".pi",)),
    "cline": ("CLINE_DIR", (".cline",)),
    "grok": ("GROK_HOME", (".grok",)),
    "antigravity": ("", (".gemini",)),
}
# Further logins are commonly kept beside the default one, as in ~/.claude-work.
_SIBLING = re.compile(rf"\.({'|'.join(_LOGINS)})([-_.].+|\d+)")


def chooses_login(names: Iterable[str]) -> bool:
    """Whether an account with these variables says by itself which login it is."""
    return any(map(_LOGIN_NAME.fullmatch, names))


def without_credentials(env: Mapping[str, str], declared: Collection[str]) -> dict[str, str]:
    """Drop what could choose a payer: vendors' variables, and any that an account declares."""
    dropped = _PAYER_NAMES | (set(declared) - _ESSENTIAL)
    if env.get("AGENTKIT_ACTIVE_PROFILE", "").startswith("opencode/"):
        dropped |= _OPENCODE_HOMES
    clean = {
        name: value
        for name, value in env.items()
        if name not in dropped and not name.startswith(_PAYER_PREFIXES)
    }
    # `ak` enters some profiles by moving HOME.
    if real_home := env.get("AGENTKIT_REAL_HOME"):
        clean["HOME"] = real_home
    return clean


def login_places(env: Mapping[str, str]) -> list[Path]:
    """Where agent CLIs and `ak` keep logins for a process with this environment. Few will exist."""
    places = []
    for home in dict.fromkeys((_home(env), _real_home(env))):
        for cli in _LOGINS:
            places += _places(cli, env) + _places(cli, {"HOME": str(home)})
        with suppress(OSError):
            places += sorted(path for path in home.iterdir() if _SIBLING.fullmatch(path.name))
    return list(dict.fromkeys([*places, _ak_profiles(env), _ak_keys(env)]))


def own_login_places(kind: str, env: Mapping[str, str]) -> list[Path]:
    """Those that an agent of this kind needs. A variant such as `codex-glm` uses its CLI's."""
    cli = kind.partition("-")[0]
    if cli not in _LOGINS:
        return []
    if kind in BUILT_IN:
        return _places(cli, env)
    # `ak run` starts it, and reads its keys and the profile itself.
    return [*_places(cli, env), _ak_profiles(env) / cli, _ak_keys(env)]


def _places(cli: str, env: Mapping[str, str]) -> list[Path]:
    variable, defaults = _LOGINS[cli]
    home = _home(env)
    places = [Path(env[variable])] if env.get(variable) else [home / name for name in defaults]
    if cli == "opencode":
        places.append(Path(env.get("XDG_DATA_HOME") or home / ".local/share", cli))
        places.append(Path(env.get("XDG_CONFIG_HOME") or home / ".config", cli))
    return places


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def _real_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("AGENTKIT_REAL_HOME") or _home(env))


def _ak_profiles(env: Mapping[str, str]) -> Path:
    default = _real_home(env) / ".local/share/agentkit/profiles"
    return Path(env.get("AGENTKIT_PROFILES_DIR") or default)


def _ak_keys(env: Mapping[str, str]) -> Path:
    return Path(env.get("AGENTKIT_ENV") or _real_home(env) / ".config/agentkit/env")
