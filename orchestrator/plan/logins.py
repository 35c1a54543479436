"""Works out which login each declared account uses, and the environment that selects it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from capacity import Account
from capacity.ak import Ak, Doctor, knows
from capacity.ak.kinds import cli_of, edits_without_approval
from orchestrator.agents.credentials import (
    chooses_login,
    login_places,
    own_login_places,
    vendors_keys,
    without_credentials,
)
from orchestrator.agents.kind import Credentials
from orchestrator.agents.registry import BUILT_IN, kind_named
from orchestrator.errors import BadInput, CommandError
from orchestrator.plan.layout import Layout
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.model import Settings
from orchestrator.system.git import without_git_location
from orchestrator.system.store_login import as_secrets, without_login

Variables = Mapping[str, Mapping[str, str]]

_REFERENCE = re.compile(r"\$\{(\w+)\}")
_OFF = ("", "0", "false", "no", "off")
ONE_KEY_ADVICE = "a limit on one would stop both, so remove one, or give each a key of its own"


class NoLogin(CommandError):
    """An account's login cannot be selected, so its agent might spend another account's quota."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(f"{problem}; {fix}")
        self.problem, self.fix = problem, fix


class Logins:
    def __init__(self, settings: Settings, ak: Ak, variables: Variables | None = None) -> None:
        self._settings, self._ak = settings, ak
        declared = {str(entry.account): entry.env for entry in settings.accounts}
        self._variables = declared if variables is None else variables
        self._profiles: dict[Account, dict[str, str]] = {}
        self._folders: dict[Account, Path] = {}
        self._reports: dict[frozenset[tuple[str, str]], Doctor | None] = {}

    def known_to_ak(self, account: Account) -> bool:
        # If its `env` selects a login, a `default` account is not the one that ak calls default.
        moved = account.profile == "default" and self._has_own_login(account)
        return self._ak.present and knows(account.agent) and not moved

    def through_ak(self, account: Account) -> bool:
        """Return whether only `ak run` knows how to start this kind of agent."""
        return account.agent not in BUILT_IN and not self._settings.agent(account.agent).argv

    def neutral_env(self) -> dict[str, str]:
        """Return this process's environment, without any credentials or any lane's identity."""
        declared = {name for variables in self._variables.values() for name in variables}
        # A variable that an account reads with ${NAME} belongs to that account too.
        read = _references(self._variables.values())
        declared |= {name for name in read if not name.startswith("XDG_")}
        env = without_credentials(without_git_location(without_login(os.environ)), declared)
        return {k: v for k, v in env.items() if not re.match(r"SWARMLEAD_(?!MARK_)", k)}

    def env(self, account: Account) -> dict[str, str]:
        own, credentials = self._own_env(account), self._settings.kind(account.agent).credentials
        neutral = {k: v for k, v in self.neutral_env().items() if k not in credentials.shared_keys}
        env = {**neutral, **self._profile_env(account), **own}
        # An empty value says that the account does without the provider that the shell selects.
        return {k: v for k, v in env.items() if v or not _may_be_unset(credentials, k)}

    def endpoint(self, account: Account) -> str | None:
        kind, agent = self._settings.kind(account.agent), self._settings.agent(account.agent)
        return kind.endpoint(self.env(account), agent.model)

    def check_provider(self, account: Account) -> None:
        """Raise if the account would not use what it declares, or what this shell selects."""
        self._check_declared(account)
        kind, own = self._settings.kind(account.agent), self._own_env(account)
        selects, folder = kind.credentials.selects_provider, kind.credentials.folder_variable
        unsaid = {k: v for k, v in os.environ.items() if v and k not in own}
        unsaid = {k: v for k, v in unsaid.items() if selects(k) or k == folder}
        if not unsaid:
            return
        env, model = self.env(account), self._settings.agent(account.agent).model
        used, meant = kind.endpoint(env, model), kind.endpoint(unsaid | env, model)
        by_default = kind.endpoint({k: v for k, v in env.items() if not selects(k)}, model)
        has_its_own = any(selects(k) and v and v != os.environ.get(k) for k, v in own.items())
        gateways = {k: v for k, v in unsaid.items() if re.fullmatch(kind.credentials.gateways, k)}
        is_redirected = kind.endpoint(gateways | env, model) != used
        if used == meant or (has_its_own and used != by_default and not is_redirected):
            return
        missing = [name for name in unsaid if name not in env]
        whole = dict.fromkeys([*missing, *kind.provider_env(os.environ)])
        theirs = ", ".join(f'{name} = "${{{name}}}"' for name in whole if name not in own)
        without = ", ".join(f'{name} = ""' for name in missing)
        raise NoLogin(
            f"this shell sends {kind.title} to {meant}, but {account} would use {used}",
            f"say which is meant in its `env`: {{ {theirs} }} for the first, or {{ {without} }} "
            "for the second",
        )

    def ak_report(self, account: Account) -> Doctor | None:
        """Return what `ak doctor` finds with the variables of the account's lanes."""
        key = frozenset((env := self.env(account)).items())
        if key not in self._reports:
            self._reports[key] = self._ak.doctor(env)
        return self._reports[key]

    def check_may_write(self, account: Account) -> None:
        """Raise if `ak run` would start an agent that can change no file."""
        if not (self.through_ak(account) and self._ak.present) or edits_without_approval(account):
            return
        if (report := self.ak_report(account)) and report.permissions == "ask":
            raise NoLogin(
                f"{account} could change no file, as AGENTKIT_PERMISSIONS makes it ask and nobody "
                "is there to approve",
                "unset that in this shell and in ak's env file, or name another env file with "
                "AGENTKIT_ENV in its `env`, or remove the account",
            )
        if problem := kind_named(cli_of(account)).bypass_problem(self.env(account)):
            raise NoLogin(f"{account} could not start: {problem}", "run as another user")

    def _check_declared(self, account: Account) -> None:
        kind, own = self._settings.kind(account.agent), self._own_env(account)
        if not (own and kind.is_driven):
            return
        if names := [name for name in kind.ignored_variables(self.env(account)) if name in own]:
            variable = kind.credentials.folder_variable
            raise NoLogin(
                f"{account} declares {', '.join(names)}, which {kind.title} ignores with the "
                "sign-in that its settings select, so that sign-in would pay",
                "remove that from its `env`, or give it settings of its own with "
                f'{variable} = "~/.{account.agent}-{account.profile}"',
            )

    def paying_keys(self, account: Account) -> set[str]:
        kind, agent = self._settings.kind(account.agent), self._settings.agent(account.agent)
        with suppress(NoLogin):
            if self._is_understood(account):
                return kind.paying_keys(self.env(account), agent.model)
            return vendors_keys(self._own_env(account))
        return set()

    def secrets(self) -> dict[str, str]:
        """Return the values to keep out of briefs and records. Each key ends in its variable."""
        found = {**os.environ, **as_secrets()}
        for account, variables in self._variables.items():
            for name, value in variables.items():
                filled = _REFERENCE.sub(lambda read: os.environ.get(read[1], ""), value)
                found[f"{account}'s {name}"] = filled
        return found

    def declared(self, account: Account) -> list[str]:
        """Return the names of the variables in the account's `env`."""
        return list(self._variables.get(str(account), ()))

    def places(self) -> list[Path]:
        """Return where this user's agents keep logins, whether or not the plan declares them."""
        found = [*login_places(os.environ), *login_places(self.neutral_env())]
        declared = (path for each in self._settings.accounts for path in self._places(each.account))
        return [*found, *declared]

    def places_apart(self, account: Account) -> tuple[list[Path], list[Path]]:
        """Return the places of this account's login, and those of the plan's other accounts."""
        own = self._places(account)
        every = (path for each in self._settings.accounts for path in self._places(each.account))
        return own, [path for path in every if path not in own]

    def _places(self, account: Account) -> list[Path]:
        with suppress(NoLogin):
            env, usual = self.env(account), login_places(self.neutral_env())
            moved = [path for path in login_places(env) if path not in usual]
            return [*own_login_places(account.agent, env, self._profile_folder(account)), *moved]
        return []

    def _profile_folder(self, account: Account) -> Path | None:
        """Return the folder of the named profile in which `ak run` starts the account."""
        if account.profile == "default" or not self.through_ak(account):
            return None
        found = self._folders.get(account) or self._ak.profile_folder(account, self.env(account))
        if found is None:
            raise NoLogin(f"ak cannot say where {account} is", "see `ak profiles`")
        self._folders[account] = found
        return found

    def identity(self, account: Account) -> str:
        """Return a name for an exclusive login that is the same in every plan that uses it."""
        return _login_folder(account, self.env(account))

    def check(self) -> None:
        """Refuse a pool that could not work, or in which two accounts are really one."""
        for account in (entry.account for entry in self._settings.pool()):
            if self.through_ak(account) and not self._ak.present:
                raise BadInput(
                    f"swarm.toml: {account} needs `ak`, which is not on PATH; install it, or give "
                    f"[agents.{account.agent}] a command"
                )
            try:
                self.check_provider(account)
                self.check_may_write(account)
            except NoLogin as error:
                raise BadInput(f"swarm.toml: {error}") from None
        for first, second in self.shared():
            advice = self.advice(second)
            raise BadInput(f"swarm.toml: {first} and {second} would use one login; {advice}")
        for first, second in self.sharing_a_key():
            problem = f"{first} and {second} would pay with one key"
            raise BadInput(f"swarm.toml: {problem}; {ONE_KEY_ADVICE}")

    def shared(self) -> Iterator[tuple[Account, Account]]:
        """Yield the pairs of built-in accounts whose `env` would select the same login."""
        seen: dict[object, Account] = {}
        for account in (entry.account for entry in self._settings.pool()):
            if not self._is_understood(account):
                continue
            try:
                login = self._login(account)
            except NoLogin:
                continue
            if (first := seen.setdefault(login, account)) != account:
                yield first, account

    def sharing_a_key(self) -> Iterator[tuple[Account, Account]]:
        """Yield the pairs of accounts, of any agents, for which one key would pay."""
        seen: dict[str, Account] = {}
        for account in (entry.account for entry in self._settings.pool()):
            owners = [seen.setdefault(key, account) for key in sorted(self.paying_keys(account))]
            if first := next((owner for owner in owners if owner != account), None):
                yield first, account

    def advice(self, account: Account) -> str:
        variable = kind_named(account.agent).credentials.folder_variable or "HOME"
        example = f'env = {{ {variable} = "~/.{account.agent}-{account.profile}" }}'
        return f"give each its own, such as {example}"

    def _login(self, account: Account) -> object:
        """Return what the account's variables come to, as different ones may select one login."""
        env = self.env(account)
        if account.exclusive:
            return _login_folder(account, env)
        credentials = self._settings.kind(account.agent).credentials
        own = {name: value for name, value in self._own_env(account).items() if value}
        selected = [name for name in own if credentials.selects_provider(name)]
        # At another provider any variable may choose who pays, as AWS_PROFILE does.
        is_elsewhere = any(own[name].lower() not in _OFF for name in selected)
        others = frozenset((k, v) for k, v in own.items() if is_elsewhere and k not in selected)
        keys = frozenset(self.paying_keys(account))
        return _login_folder(account, env), self.endpoint(account), keys, others

    def _is_understood(self, account: Account) -> bool:
        """Return whether its kind can tell from the account's `env` who pays."""
        kind = self._settings.kind(account.agent)
        return kind.name in BUILT_IN and kind.is_driven and not self._is_aks_profile(account)

    def _has_own_login(self, account: Account) -> bool:
        # An empty value only turns the shell's provider off.
        given = [name for name, value in self._variables.get(str(account), {}).items() if value]
        return chooses_login(account.agent, given)

    def _is_aks_profile(self, account: Account) -> bool:
        """Return whether only `ak` knows where this login is. `default` is the CLI's own home."""
        named = account.profile != "default"
        return named and self.known_to_ak(account) and not self._has_own_login(account)

    def _own_env(self, account: Account) -> dict[str, str]:
        if str(account) not in self._variables:
            raise NoLogin(f"the variables of {account} are lost", "`swarmlead run` restores them")
        variables = self._variables[str(account)]
        return {name: _expanded(account, name, value) for name, value in variables.items()}

    def _profile_env(self, account: Account) -> dict[str, str]:
        if not self._is_aks_profile(account) or self.through_ak(account):
            return {}
        found = self._profiles.get(account)
        if found is None and (found := self._ak.profile_env(account)) is None:
            fix = f"see what `ak env {account.agent} @{account.profile}` says"
            raise NoLogin(f"ak cannot say where {account} is", f"{fix}, or set its login in `env`")
        self._profiles[account] = found
        return found


def variables_read_by(settings: Settings) -> set[str]:
    return _references(entry.env for entry in settings.accounts) | set(settings.review.env)


def secrets_of(layout: Layout) -> dict[str, str]:
    """Return the secret values that no view of this plan may show."""
    return Logins(StoredSettings.load(layout).settings, Ak()).secrets()


def _may_be_unset(credentials: Credentials, name: str) -> bool:
    return credentials.selects_provider(name) or name == credentials.folder_variable


def _references(tables: Iterable[Mapping[str, str]]) -> set[str]:
    values = (value for variables in tables for value in variables.values())
    return {name for value in values for name in _REFERENCE.findall(value)}


def _login_folder(account: Account, env: Mapping[str, str]) -> str:
    places = kind_named(account.agent).credentials.places(env)
    return f"{account.agent}:{places[0].resolve() if places else ''}"


def _expanded(account: Account, name: str, value: str) -> str:
    def lookup(found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            problem = f"{name} of {account} needs ${{{found[1]}}}, which is not set"
            raise NoLogin(problem, "export it")
        return os.environ[found[1]]

    return os.path.expanduser(_REFERENCE.sub(lookup, value))
