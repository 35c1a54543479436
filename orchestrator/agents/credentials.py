"""Keeps each lane to its own account's credentials."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.agents.kind import Credentials, is_key_name
from orchestrator.agents.registry import built_in_kinds
from orchestrator.system.sandbox.places import expanded, is_named_as_file

_PAYER_PREFIXES = (
    *(prefix for kind in built_in_kinds() for prefix in kind.credentials.prefixes),
    # The keys of other providers, which `ak` also reads with a profile's name appended.
    "AZURE_API_KEY",
    "ZAI_",
    "XAI_",
    "CURSOR_API_KEY",
    "OPENROUTER_API_KEY",
    # The homes of the other CLIs that `ak` knows.
    "GROK_",
    "PI_CODING_AGENT_DIR",
    "CLINE_DIR",
    # The account that `ak` is in, or would launch.
    "AGENTKIT_ACTIVE_",
    "AGENTKIT_DEFAULT_PROFILE_",
)
_PAYER_NAMES = frozenset({"AGENTKIT_PROFILE", "AGENTKIT_REAL_HOME"})
# One account may set these for itself, but the others still need the ordinary values.
_ESSENTIAL = frozenset({"HOME", "PATH", "TMPDIR", "LANG", "LC_ALL", "SHELL", "USER", "LOGNAME"})
# The other CLIs that `ak` can start.
_AK_LOGINS = {
    "cursor": Credentials("", (".cursor", ".config/cursor")),
    "pi": Credentials("PI_CODING_AGENT_DIR", (".pi",)),
    "cline": Credentials("CLINE_DIR", (".cline",)),
    "grok": Credentials("GROK_HOME", (".grok",)),
    "antigravity": Credentials("", (".gemini",)),
}
_BUILT_IN_LOGINS = {kind.name: kind.credentials for kind in built_in_kinds()}
_LOGINS = _AK_LOGINS | _BUILT_IN_LOGINS
# Further logins are commonly kept beside the default one, in a folder with a suffix like `-work`.
_SIBLING = re.compile(rf"\.({'|'.join(_LOGINS)})([-_.].+|\d+)")


def chooses_login(agent: str, names: Collection[str]) -> bool:
    """Return whether one of these variables selects a login."""
    known = {"HOME", "GROK_HOME", "PI_CODING_AGENT_DIR", "CLINE_DIR"}
    for each in _BUILT_IN_LOGINS.values():
        known |= {each.folder_variable, *each.keys, *each.selectors}
    own = _LOGINS.get(agent.partition("-")[0], Credentials())
    # A kind with many providers has a wide pattern, which an application's variables may match.
    vendors = (name for name in names if name.startswith(_PAYER_PREFIXES))
    return not known.isdisjoint(names) or any(map(own.selects_provider, vendors))


def vendors_keys(env: Mapping[str, str]) -> set[str]:
    """Return the keys and tokens of the model vendors that are known here."""
    names = (name for name in env if name.startswith(_PAYER_PREFIXES) and is_key_name(name))
    return {env[name] for name in names if env[name]}


def without_credentials(env: Mapping[str, str], declared: Collection[str]) -> dict[str, str]:
    """Drop what could choose a payer: vendors' variables, and any that an account declares."""
    dropped = _PAYER_NAMES | (set(declared) - _ESSENTIAL)
    active = _LOGINS.get(cli := env.get("AGENTKIT_ACTIVE_PROFILE", "").partition("/")[0])
    if cli == "cursor":
        dropped |= {"CURSOR_CONFIG_DIR", "AGENT_CLI_CREDENTIAL_STORE"}
    if active and active.folder_variable.startswith("XDG_"):
        # `ak` has pointed these at the profile that this shell is in.
        dropped |= {"XDG_CONFIG_HOME", "XDG_DATA_HOME"}
    kept = (name for name in env if name not in dropped and not name.startswith(_PAYER_PREFIXES))
    clean = {name: env[name] for name in kept}
    # `ak` enters some profiles by moving HOME.
    if real_home := env.get("AGENTKIT_REAL_HOME"):
        clean["HOME"] = real_home
    return clean


def login_places(env: Mapping[str, str]) -> list[Path]:
    """Return every place where an agent or `ak` might keep a login in this environment."""
    places = []
    for home in dict.fromkeys((_home(env), _real_home(env))):
        for login in _LOGINS.values():
            places += login.places(env) + login.places({"HOME": str(home)})
        with suppress(OSError):
            places += sorted(path for path in home.iterdir() if _SIBLING.fullmatch(path.name))
    return list(dict.fromkeys([*places, _ak_profiles(env), ak_env_file(env)]))


def own_login_places(kind: str, env: Mapping[str, str], profile: Path | None = None) -> list[Path]:
    """Return the places that this kind needs. A variant such as `pi-glm` uses those of `pi`.

    `profile` is the folder of its profile in `ak`, which takes the place of the usual ones.
    """
    if kind in _BUILT_IN_LOGINS:
        return _LOGINS[kind].places(env)
    cli = kind.partition("-")[0]
    if cli not in _LOGINS:
        return []
    usual = _LOGINS[cli].places(env)
    if _LOGINS[cli].folder_variable.startswith("XDG_"):
        usual += map(Path, expanded([f"$XDG_STATE_HOME/{cli}", f"$XDG_CACHE_HOME/{cli}"], env))
    # `ak run` starts it, and reads its keys itself.
    return [*([profile] if profile else usual), ak_env_file(env)]


def make_login_folders(places: Iterable[Path], env: Mapping[str, str]) -> None:
    """Make those that a CLI would make at its first start, which it could not in a sandbox."""
    for place in places:
        if place != ak_env_file(env) and not is_named_as_file(str(place)):
            with suppress(OSError):
                place.mkdir(mode=0o700, parents=True, exist_ok=True)


def ak_env_file(env: Mapping[str, str]) -> Path:
    return Path(env.get("AGENTKIT_ENV") or _real_home(env) / ".config/agentkit/env")


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def _real_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("AGENTKIT_REAL_HOME") or _home(env))


def _ak_profiles(env: Mapping[str, str]) -> Path:
    installed = Path(env.get("AGENTKIT_HOME") or _real_home(env) / ".local/share/agentkit")
    return Path(env.get("AGENTKIT_PROFILES_DIR") or installed / "profiles")
