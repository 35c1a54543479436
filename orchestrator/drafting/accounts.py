"""Finds the logins on this machine, from what the CLIs and `ak` say locally.

No vendor is asked.
"""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from capacity import Account, CapacityError, profile_name
from capacity.accounts import payer_of
from capacity.ak import Ak, knows
from capacity.ak.answers import Doctor
from orchestrator.agents.credentials import without_credentials
from orchestrator.agents.program import Program
from orchestrator.agents.readiness import check_login, describe_login
from orchestrator.agents.registry import BUILT_IN, kind_named
from orchestrator.plan.logins import Logins, NoLogin
from orchestrator.settings.model import AccountSettings, Settings

_SAME_KEY = "pays with the same key as {}, so declare only one of them"


@dataclass(frozen=True)
class FoundAccount:
    account: Account
    remark: str
    env: dict[str, str] = field(default_factory=dict)
    # An account that is not declared is written as a comment, for the developer to enable.
    declared: bool = False
    # What the developer must do before it can work.
    fix: str | None = None


class FoundAccounts(NamedTuple):
    accounts: list[FoundAccount]
    # How to install each built-in agent that is missing.
    missing: dict[str, str]


def find_pool(ak: Ak) -> FoundAccounts:
    # A key that only this shell has would not reach a lane.
    report = ak.doctor(without_credentials(os.environ, ())) if ak.present else None
    profiles = _ak_profiles(report) if report else []
    entries = [AccountSettings(agent=kind, env=_from_shell(kind)) for kind in BUILT_IN]
    built_in = (each for each in profiles if each.agent in BUILT_IN)
    entries += [AccountSettings(agent=each.agent, profile=each.profile) for each in built_in]
    logins = Logins(Settings(accounts=entries), ak)
    missing: dict[str, str] = {}

    def examine(entry: AccountSettings) -> FoundAccount | None:
        try:
            kind = kind_named(entry.agent)
            login = check_login(kind, Program(kind.program(()), logins.env(entry.account)))
        except NoLogin as error:
            return FoundAccount(entry.account, error.problem, fix=error.fix)
        if not login.installed:
            missing[entry.agent] = login.fix or ""
            return None
        remark = login.problem or describe_login(login, logins.endpoint(entry.account))
        remark += (
            ", so set [limits] before a long run"
            if login.pays == "key" and not login.problem
            else ""
        )
        return FoundAccount(entry.account, remark, entry.env, bool(login.logged_in), login.fix)

    with ThreadPoolExecutor(4) as threads:
        found = list(_once_for_each_key(filter(None, threads.map(examine, entries)), logins))
    found += _through_ak((each for each in profiles if each.agent not in BUILT_IN), ak)
    if found and not any(each.declared for each in found):
        # With one account declared, the developer only has to log in.
        found[0] = replace(found[0], declared=True)
    for offer in _offers([kind for kind in BUILT_IN if kind not in missing]):
        known = (each for each in found if each.account.agent == offer.account.agent)
        if not any(offer.account == e.account or offer.env.items() <= e.env.items() for e in known):
            found.append(offer)
    return FoundAccounts(found, dict(sorted(missing.items())))


def _once_for_each_key(found: Iterable[FoundAccount], logins: Logins) -> Iterator[FoundAccount]:
    payers: dict[str, Account] = {}
    for each in found:
        keys = logins.paying_keys(each.account) if each.declared else set()
        if first := next((payers[key] for key in sorted(keys) if key in payers), None):
            yield replace(each, declared=False, remark=_SAME_KEY.format(first))
        else:
            payers |= dict.fromkeys(keys, each.account)
            yield each


def _through_ak(accounts: Iterable[Account], ak: Ak) -> Iterator[FoundAccount]:
    entries = [AccountSettings(agent=each.agent, profile=each.profile) for each in accounts]
    logins = Logins(Settings(accounts=entries), ak)
    payers: dict[tuple[str, str], Account] = {}
    for account in (entry.account for entry in entries):
        try:
            logins.check_may_write(account)
        except NoLogin as error:
            yield FoundAccount(account, error.problem, fix=error.fix)
            continue
        first = payers.setdefault((payer_of(account.agent), account.profile), account)
        remark = "starts through `ak run`" if first == account else _SAME_KEY.format(first)
        yield FoundAccount(account, remark, declared=first == account)


def _from_shell(name: str) -> dict[str, str]:
    """Return the `env` for the login and the provider that the shell selects."""
    kind, inherited = kind_named(name), without_credentials(os.environ, ())
    needed = (each for each in kind.provider_env(os.environ) if each not in inherited)
    env, folder = {each: f"${{{each}}}" for each in needed}, kind.credentials.folder_variable
    # In a profile of `ak` the folder is that profile's, which is found under its own name.
    in_profile = os.environ.get("AGENTKIT_ACTIVE_PROFILE")
    if os.environ.get(folder) and folder not in inherited and not in_profile:
        env[folder] = _from_home(Path(os.environ[folder]).expanduser().absolute())
    return env


def _ak_profiles(report: Doctor) -> list[Account]:
    """Return ak's accounts, without the built-in agents' default logins, which we check."""
    found = []
    for kind, health in report.kinds.items():
        if health.installed and knows(kind):
            names = [name for name in map(_profile, report.profiles.get(kind, ())) if name]
            own = kind not in BUILT_IN and health.logged_in
            found += [Account(kind, name) for name in (["default"] if own else []) + names]
    return list(dict.fromkeys(found))


def _offers(installed: list[str]) -> Iterator[FoundAccount]:
    """Yield accounts to offer but not declare: a folder may be a copy, and a key may cost money."""
    for kind in installed:
        credentials = kind_named(kind).credentials
        for folder in sorted(Path.home().glob(f".{kind}[-_]*")):
            profile = _profile(folder.name[len(kind) + 2 :])
            if profile and any(os.path.exists(folder / name) for name in credentials.login_files):
                env = {credentials.folder_variable: _from_home(folder)}
                yield FoundAccount(Account(kind, profile), "this folder may hold a login", env)
    for kind in installed:
        credentials = kind_named(kind).credentials
        for variable, profile in credentials.keys.items():
            if variable in os.environ:
                env = {variable: f"${{{variable}}}"}
                if variable in kind_named(kind).ignored_variables(os.environ):
                    env[credentials.folder_variable] = f"~/.{kind}-{profile}"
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
