"""The logins that this machine has, from what the CLIs and `ak` say locally.

No credential is opened and no vendor is asked.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from capacity import Account, CapacityError, profile_name
from capacity.ak import Ak, knows
from capacity.ak.answers import Doctor
from orchestrator.agents.kinds import BUILT_IN
from orchestrator.agents.login import check_login
from orchestrator.plan.logins import Logins, NoLogin
from orchestrator.settings.model import AccountSettings, Settings

_HOME_VARIABLES = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME"}
_LOGIN_FILES = {"claude": (".claude.json", ".credentials.json"), "codex": ("auth.json",)}
_KEY_VARIABLES = {
    "CLAUDE_CODE_OAUTH_TOKEN": ("claude", "token"),
    "ANTHROPIC_API_KEY": ("claude", "api"),
    "CODEX_API_KEY": ("codex", "api"),
}
_PAYMENT = {
    "subscription": "logged in with a subscription",
    "key": "pays by API key, so set [limits] before a long run",
    None: "logged in",
}


@dataclass(frozen=True)
class FoundAccount:
    account: Account
    remark: str
    env: dict[str, str] = field(default_factory=dict)
    # Otherwise it is only offered, as a comment.
    declared: bool = False
    # What the developer must do before it can work.
    fix: str | None = None


@dataclass(frozen=True)
class FoundAccounts:
    accounts: list[FoundAccount]
    # How to install each built-in agent that is missing.
    missing: dict[str, str]

    @property
    def built_in(self) -> list[str]:
        """The built-in agents that have a declared account."""
        declared = {each.account.agent for each in self.accounts if each.declared}
        return [kind for kind in BUILT_IN if kind in declared]


def find_pool(ak: Ak) -> FoundAccounts:
    report = ak.doctor() if ak.present else None
    profiles = _ak_profiles(report)
    entries = [AccountSettings(agent=kind, env=_shell_home(kind)) for kind in BUILT_IN]
    entries += [
        AccountSettings(agent=each.agent, profile=each.profile)
        for each in profiles
        if each.agent in BUILT_IN
    ]
    logins = Logins(Settings(accounts=entries), ak)
    missing: dict[str, str] = {}

    def examine(entry: AccountSettings) -> FoundAccount | None:
        try:
            login = check_login(entry.agent, (), logins.env(entry.account))
        except NoLogin as error:
            return FoundAccount(entry.account, error.problem, fix=error.fix)
        if not login.installed:
            missing[entry.agent] = login.fix or ""
            return None
        remark = login.problem or _PAYMENT[login.pays]
        return FoundAccount(entry.account, remark, entry.env, bool(login.logged_in), login.fix)

    with ThreadPoolExecutor(4) as threads:
        found = list(filter(None, threads.map(examine, entries)))
    found += [
        FoundAccount(each, "starts through `ak run`", declared=True)
        for each in profiles
        if each.agent not in BUILT_IN
    ]
    if found and not any(each.declared for each in found):
        # Then logging in is all that is left to do.
        found[0] = replace(found[0], declared=True)
    for offer in _offers([kind for kind in BUILT_IN if kind not in missing]):
        if all(offer.account != each.account and offer.env != each.env for each in found):
            found.append(offer)
    return FoundAccounts(found, dict(sorted(missing.items())))


def _shell_home(kind: str) -> dict[str, str]:
    """Lanes do not inherit a login folder that the shell exports, so the account must name it."""
    variable = _HOME_VARIABLES[kind]
    # In a profile of `ak` the variable is that profile's, which is found under its own name.
    if not os.environ.get(variable) or os.environ.get("AGENTKIT_ACTIVE_PROFILE"):
        return {}
    return {variable: _from_home(Path(os.environ[variable]).expanduser().absolute())}


def _ak_profiles(report: Doctor | None) -> list[Account]:
    """The built-in agents' own logins are left out: their CLIs know those better."""
    if report is None:
        return []
    found = []
    for kind, health in report.kinds.items():
        if health.installed and knows(kind):
            names = [name for name in map(_profile, report.profiles.get(kind, ())) if name]
            own = kind not in BUILT_IN and health.logged_in
            found += [Account(kind, name) for name in (["default"] if own else []) + names]
    return list(dict.fromkeys(found))


def _offers(installed: list[str]) -> Iterator[FoundAccount]:
    """A folder may be a copy of another login, and a key may cost money: the developer decides."""
    for kind in installed:
        for folder in sorted(Path.home().glob(f".{kind}[-_]*")):
            profile = _profile(folder.name[len(kind) + 2 :])
            if profile and any(os.path.exists(folder / name) for name in _LOGIN_FILES[kind]):
                env = {_HOME_VARIABLES[kind]: _from_home(folder)}
                yield FoundAccount(Account(kind, profile), "this folder may hold a login", env)
    for variable, (kind, profile) in _KEY_VARIABLES.items():
        if kind in installed and variable in os.environ:
            env = {variable: f"${{{variable}}}"}
            yield FoundAccount(Account(kind, profile), f"this shell exports {variable}", env)


def _profile(text: str) -> str | None:
    try:
        name = profile_name(text)
    except CapacityError:
        return None
    return None if name == "default" else name


def _from_home(folder: Path) -> str:
    home = Path.home()
    return f"~/{folder.relative_to(home)}" if folder.is_relative_to(home) else str(folder)
