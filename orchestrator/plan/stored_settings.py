"""The settings as of the last claim or `apply`, so that every successor runs by the same ones."""

import os
from dataclasses import dataclass
from typing import Any

from capacity import Account, Cap, CapacityError, Thresholds, parse_caps
from orchestrator.errors import BadInput
from orchestrator.plan.layout import Layout, creation_lock
from orchestrator.settings.model import Settings
from orchestrator.system.files import locked, read_json, write_json

_CAPACITY_VARIABLES = [f"AGENTKIT_CAPACITY_{name}" for name in ("LOW", "CRITICAL", "CAP")]
_OF_A_HOST = ("accounts", "agents", "lead", "keep_awake", "notify")


@dataclass(frozen=True)
class StoredSettings:
    settings: Settings
    capacity_variables: dict[str, str]

    @classmethod
    def take(cls, settings: Settings) -> "StoredSettings":
        snapshot = cls(settings, {name: os.environ.get(name, "") for name in _CAPACITY_VARIABLES})
        try:
            snapshot.thresholds()
            snapshot.caps()
        except CapacityError as error:
            raise BadInput(f"the AGENTKIT_CAPACITY_* variables are wrong: {error}") from None
        return snapshot

    @classmethod
    def load(cls, layout: Layout) -> "StoredSettings":
        stored = read_json(layout.settings_file)
        if stored is None:
            with locked(creation_lock(layout.repo)):
                stored = read_json(layout.settings_file)
        if stored is None:
            raise BadInput(f"{layout.settings_file} is missing; `swarmlead run` writes it again")
        if own := read_json(layout.own_settings_file):
            # One host's container must not take the sandbox from another's laptop.
            sandbox = stored["settings"].get("sandbox", {}) | own.get("sandbox", {"enabled": True})
            stored["settings"] |= own | {"sandbox": sandbox}
        # They are out of a lane's sight.
        in_lane = os.environ.get("SWARMLEAD_LANE")
        variables = {} if in_lane else read_json(layout.variables_file) or {}
        for entry in stored["settings"]["accounts"]:
            entry["env"] = variables.get(str(Account(entry["agent"], entry["profile"])), {})
        return cls(Settings.model_validate(stored["settings"]), stored["capacity_variables"])

    def save(self, layout: Layout) -> None:
        self.save_own(layout)
        stored = {"settings": self._dumped(), "capacity_variables": self.capacity_variables}
        write_json(layout.settings_file, stored)

    def save_own(self, layout: Layout) -> None:
        """Save what stays on this machine: the accounts' variables, and a host's own settings."""
        accounts, pool = self.settings.accounts, self.settings.pool()
        write_json(layout.variables_file, {str(each.account): each.env for each in accounts})
        if layout.host:
            dumped = self._dumped()
            own = {key: dumped[key] for key in _OF_A_HOST}
            own["sandbox"] = {"enabled": self.settings.sandbox.enabled}
            write_json(layout.own_settings_file, own)
            offer = {
                "accounts": {str(each.account): each.lanes for each in pool},
                "in_panes": [str(each.account) for each in pool if each.transport == "interactive"],
            }
            places = {"folder": str(layout.folder), "home": str(layout.home)}
            write_json(layout.offer_file, offer | places)

    def _dumped(self) -> dict[str, Any]:
        secret = {"accounts": {"__all__": {"env"}}}
        return self.settings.model_dump(by_alias=True, exclude_none=True, exclude=secret)

    def thresholds(self) -> Thresholds:
        return Thresholds.from_env(self.capacity_variables)

    def safe_point(self) -> float | None:
        """Return the time that headroom must cover, or None if the developer set a threshold."""
        names = ("AGENTKIT_CAPACITY_LOW", "AGENTKIT_CAPACITY_CRITICAL")
        return None if any(map(self.capacity_variables.get, names)) else self.settings.handoff_grace

    def caps(self) -> tuple[Cap, ...]:
        text = self.capacity_variables["AGENTKIT_CAPACITY_CAP"]
        return parse_caps(text, extra_prefixes=self.settings.agents)
