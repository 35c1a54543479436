"""Which login each declared account stands for, and the environment that enters it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from capacity import Account
from capacity.ak import Ak, knows
from orchestrator.agents.credentials import without_credentials
from orchestrator.agents.kinds import BUILT_IN
from orchestrator.errors import BadInput, CommandError
from orchestrator.plan.settings import Settings
from orchestrator.system.git import without_git_location

Variables = Mapping[str, Mapping[str, str]]


class NoLogin(CommandError):
    """Starting the agent now might spend another account's quota."""


class Logins:
    def __init__(self, settings: Settings, ak: Ak, variables: Variables | None = None) -> None:
        self._settings, self._ak = settings, ak
        declared = {str(entry.account): entry.env for entry in settings.accounts}
        self._variables = declared if variables is None else variables
        self._profiles: dict[Account, dict[str, str]] = {}

    def known_to_ak(self, account: Account) -> bool:
        # With variables of its own, `default` is not the login that ak calls so.
        moved = account.profile == "default" and self._variables.get(str(account))
        return self._ak.present and knows(account.agent) and not moved

    def through_ak(self, account: Account) -> bool:
        """Whether only `ak run` knows how to start this kind of agent."""
        return account.agent not in BUILT_IN and not self._settings.agent(account.agent).command

    def neutral_env(self) -> dict[str, str]:
        """This process's environment, without any account's credentials or any lane's identity."""
        declared = {name for variables in self._variables.values() for name in variables}
        env = without_credentials(without_git_location(os.environ), declared)
        return {k: v for k, v in env.items() if not re.match(r"SWARMLEAD_(?!MARK_)", k)}

    def env(self, account: Account) -> dict[str, str]:
        if str(account) not in self._variables:
            raise NoLogin(f"the variables of {account} are lost; `swarmlead run` stores them again")
        own = {
            name: _expanded(account, name, value)
            for name, value in self._variables[str(account)].items()
        }
        return {**self.neutral_env(), **(own or self._profile_env(account))}

    def secrets(self) -> dict[str, str]:
        """Every value to keep out of briefs and records, under a name that ends as its own does."""
        found = dict(os.environ)
        for account, variables in self._variables.items():
            found |= {f"{account}'s {name}": value for name, value in variables.items()}
        return found

    def identity(self, account: Account) -> str:
        """The same for every plan that uses this Codex login, whatever it calls the account."""
        env = self.env(account)
        home = env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex")
        return f"{account.agent}:{Path(home).resolve()}"

    def check(self) -> None:
        """Refuse a pool that could not work, or in which two accounts are really one."""
        seen: dict[object, Account] = {}
        for account in (entry.account for entry in self._settings.pool()):
            if self.through_ak(account) and not self._ak.present:
                raise BadInput(
                    f"swarm.toml: {account} needs `ak`, which is not on PATH; install it, or give "
                    f"[agents.{account.agent}] a command"
                )
            if self.known_to_ak(account) and not self._variables[str(account)]:
                continue
            try:
                env = frozenset(self.env(account).items())
            except NoLogin as error:
                raise BadInput(f"swarm.toml: {error}") from None
            login = self.identity(account) if account.exclusive else (account.agent, env)
            if account.agent in BUILT_IN and seen.setdefault(login, account) != account:
                variable = "CODEX_HOME" if account.agent == "codex" else "CLAUDE_CONFIG_DIR"
                raise BadInput(
                    f"swarm.toml: {seen[login]} and {account} would use one login; give each its "
                    f'own, such as env = {{ {variable} = "~/.{account.agent}-{account.profile}" }}'
                )

    def _profile_env(self, account: Account) -> dict[str, str]:
        if not self.known_to_ak(account) or self.through_ak(account):
            return {}
        found = self._profiles.get(account)
        if found is None and (found := self._ak.profile_env(account)) is None:
            if account.profile != "default":
                raise NoLogin(f"ak cannot say where {account} is; see `swarmlead doctor`")
            found = {}
        self._profiles[account] = found
        return found


def _expanded(account: Account, name: str, value: str) -> str:
    def lookup(found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            raise NoLogin(f"{name} of {account} needs ${{{found[1]}}}, which is not set; export it")
        return os.environ[found[1]]

    return os.path.expanduser(re.sub(r"\$\{(\w+)\}", lookup, value))
