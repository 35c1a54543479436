"""The variables, secrets and sandbox policies that the processes of a plan get."""

import os
import shlex
from collections.abc import Collection, Iterable
from functools import cache, partial

from capacity import Account, Reading
from capacity.ak import Ak
from handoff.secrets import redact
from orchestrator.core import facts
from orchestrator.core.rules import account_named
from orchestrator.lead.fence import Fence
from orchestrator.plan.live_plan import LivePlan
from orchestrator.plan.logins import Logins
from orchestrator.settings.model import Settings
from orchestrator.system.files import read_json, write_file
from orchestrator.system.git import Git
from orchestrator.system.masking import known_secrets
from orchestrator.system.processes import own_command
from orchestrator.system.store_login import without_login
from orchestrator.workspace.access import WorkspaceAccess
from orchestrator.workspace.source import Source


class Environment:
    def __init__(self, plan: LivePlan, fence: Fence, withheld: Collection[str]) -> None:
        """`withheld` names the variables of this process's own terminal, which no child gets."""
        self.plan, self.fence, self._layout = plan, fence, plan.layout
        self._withheld = (plan.layout.mark(""), *withheld)
        self.ak = Ak(without_login(os.environ), warn=plan.warn)
        self._bin = plan.layout.home / "bin"
        # Lanes get this very installation, whatever their PATH and PYTHONPATH have.
        search_path = f"PYTHONPATH={shlex.quote(os.environ.get('PYTHONPATH', ''))}"
        shim = f'#!/bin/sh\n{search_path} exec {shlex.join(own_command("orchestrator"))} "$@"\n'
        fence.write(write_file, self._bin / "swarmlead", shim, mode=0o700)
        self.reload()

    def reload(self) -> None:
        layout, settings = self._layout, self.plan.settings
        self.logins = Logins(settings, self.ak, read_json(layout.variables_file) or {})
        self.secrets = self.logins.secrets()
        self._known_secrets = known_secrets(self.secrets)
        self._access = cache(partial(self._new_access, settings, self.logins))

    @property
    def access(self) -> WorkspaceAccess:
        return self._access()

    def _new_access(self, settings: Settings, logins: Logins) -> WorkspaceAccess:
        # Its git has no fence, because it only reads and the last teardowns of a term need it.
        source = Source(Git(self._layout.repo), self._layout.submodules, self._layout.base)
        env, places = logins.neutral_env(), logins.places()
        return WorkspaceAccess(source, settings, env, places, self._layout.home)

    def redact(self, text: str) -> str:
        return redact(text, self._known_secrets)

    def reading(self, account: Account, *, fresh: bool = False) -> Reading:
        model, stored = self.plan.settings.agent(account.agent).model, self.plan.stored
        read = partial(self.ak.reading, account, model=model, thresholds=stored.thresholds())
        return read(max_age=0) if fresh else read()

    def askable(self, accounts: Iterable[Account | None]) -> frozenset[Account]:
        return frozenset(filter(self.logins.known_to_ak, filter(None, accounts)))

    def bypasses(self, launch: facts.Launch) -> bool:
        """Return whether the developer has turned this lane's own permission checks off."""
        agent = self.plan.settings.agent(account_named(launch.account).agent)
        return agent.permissions == "bypass" and not launch.review

    def for_task(self, env: dict[str, str], task: str, slot: int) -> dict[str, str]:
        env = self.for_plan(env) | {"SWARMLEAD_TASK": task, "SWARMLEAD_SLOT": str(slot)}
        for child, pin in self.plan.pins().items():
            name = child.removeprefix("T-").replace("-", "_").upper()
            env |= {f"SWARMLEAD_PIN_{name}": pin.version, f"SWARMLEAD_REPO_{name}": pin.repo}
        return env

    def for_plan(self, env: dict[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in env.items() if not name.startswith(self._withheld)}
        return kept | {
            "PATH": f"{self._bin}:{env.get('PATH', '/usr/bin:/bin')}",
            "SWARMLEAD_PLAN": str(self._layout.folder),
        }
