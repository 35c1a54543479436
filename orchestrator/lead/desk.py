"""What every effect of one term works with."""

import os
import shlex
from collections.abc import Awaitable, Callable
from functools import cached_property

from capacity.ak import Ak
from handoff import HandoffError
from handoff.secrets import redact
from ledger import LedgerError
from orchestrator.core.events import Event
from orchestrator.core.facts import Launch, Pin
from orchestrator.core.rules import account_named
from orchestrator.errors import CommandError
from orchestrator.herdr.client import Herdr
from orchestrator.herdr.enter import PANE_VARIABLES
from orchestrator.herdr.own_pane import OwnPane
from orchestrator.lead.succession.fence import Fence
from orchestrator.plan.logins import Logins
from orchestrator.plan.records import PlanRecords, abilities
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.store.choice import open_store
from orchestrator.system.files import read_json, write_file
from orchestrator.system.git import Git
from orchestrator.system.masking import known_secrets
from orchestrator.system.processes import own_command
from orchestrator.system.store_login import without_login
from orchestrator.workspace.access import Access
from orchestrator.workspace.source import Source
from orchestrator.workspace.workspaces import Workspaces

Emit = Callable[[Event], Awaitable[None]]
# What the world may do to an effect. Anything else is a fault of ours, and ends the lead.
EXPECTED_ERRORS = (CommandError, HandoffError, LedgerError, OSError)


class Desk:
    def __init__(
        self,
        records: PlanRecords,
        fence: Fence,
        own_pane: OwnPane | None,
        warn: Callable[[str], None],
    ) -> None:
        self.records, self.fence, self.warn = records, fence, warn
        self.layout, self.ledger = records.layout, records.ledger
        self.herdr, self.own_pane = Herdr.from_env(os.environ), own_pane
        self.snapshot = StoredSettings.load(self.layout)
        self.settings = self.snapshot.settings
        self.ak = Ak(without_login(os.environ), warn=warn)
        self.store = open_store(self.layout.token)
        self.logins = Logins(self.settings, self.ak, read_json(self.layout.variables_file) or {})
        self.abilities = abilities(self.ledger, self.settings)
        self.secrets = self.logins.secrets()
        self._known_secrets = known_secrets(self.secrets)
        self.workspaces = self.workspaces_under(fence)
        self._bin = self.layout.home / "bin"
        # Lanes get this very installation, whatever their PATH and PYTHONPATH have.
        search_path = f"PYTHONPATH={shlex.quote(os.environ.get('PYTHONPATH', ''))}"
        shim = f'#!/bin/sh\n{search_path} exec {shlex.join(own_command("orchestrator"))} "$@"\n'
        fence.write(lambda: write_file(self._bin / "swarmlead", shim, mode=0o700))

    def redact(self, text: str) -> str:
        return redact(text, self._known_secrets)

    def workspaces_under(self, fence: Fence) -> Workspaces:
        return Workspaces(self.layout, fence.git, self.settings.copied, fence.move_refs, self.warn)

    @cached_property
    def access(self) -> Access:
        # It only reads, and is still needed for the last teardowns of a term that is closed.
        source = Source(Git(self.layout.repo), self.layout.submodules, self.layout.base)
        env, logins = self.logins.neutral_env(), self.logins.places()
        return Access(source, self.settings, env, logins, self.layout.home)

    def bypasses(self, launch: Launch) -> bool:
        """Whether the developer has turned this lane's own permission checks off."""
        agent = self.settings.agent(account_named(launch.account).agent)
        return agent.permissions == "bypass" and not launch.review

    def for_task(self, env: dict[str, str], task: str, slot: int) -> dict[str, str]:
        env = self.for_plan(env) | {"SWARMLEAD_TASK": task, "SWARMLEAD_SLOT": str(slot)}
        for child, pin in self.pins().items():
            name = child.removeprefix("T-").replace("-", "_").upper()
            env |= {f"SWARMLEAD_PIN_{name}": pin.version, f"SWARMLEAD_REPO_{name}": pin.repo}
        return env

    def pins(self) -> dict[str, Pin]:
        self.records.lead_status()  # Reads on.
        return self.records.pins

    @property
    def workspace(self) -> str | None:
        """What a parent and its children have in common."""
        self.records.lead_status()
        return self.layout.token if self.settings.children else self.records.workspace

    def for_plan(self, env: dict[str, str]) -> dict[str, str]:
        # With the lead's pane in its variables, an agent would report its own state there.
        ours = (self.layout.mark(""), *(name for name in PANE_VARIABLES if "HERDR" in name))
        return {name: value for name, value in env.items() if not name.startswith(ours)} | {
            "PATH": f"{self._bin}:{env.get('PATH', '/usr/bin:/bin')}",
            "SWARMLEAD_PLAN": str(self.layout.folder),
        }
