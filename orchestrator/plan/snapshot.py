"""The settings as of the last claim or `apply`, so that every successor runs by the same ones."""

import os
from dataclasses import dataclass

from capacity import Account, Cap, CapacityError, Thresholds, parse_caps
from orchestrator.errors import BadInput
from orchestrator.plan.layout import Layout, creation_lock
from orchestrator.settings.model import Settings
from orchestrator.system.files import locked, publish_json, read_json

_CAPACITY_VARIABLES = [f"AGENTKIT_CAPACITY_{name}" for name in ("LOW", "CRITICAL", "CAP")]


@dataclass(frozen=True)
class Snapshot:
    settings: Settings
    capacity_variables: dict[str, str]

    @classmethod
    def take(cls, settings: Settings) -> "Snapshot":
        snapshot = cls(settings, {name: os.environ.get(name, "") for name in _CAPACITY_VARIABLES})
        try:
            snapshot.thresholds()
            snapshot.caps()
        except CapacityError as error:
            raise BadInput(f"the AGENTKIT_CAPACITY_* variables are wrong: {error}") from None
        return snapshot

    @classmethod
    def load(cls, layout: Layout) -> "Snapshot":
        stored = read_json(layout.settings_file)
        if stored is None:
            with locked(creation_lock(layout.repo)):
                stored = read_json(layout.settings_file)
        if stored is None:
            raise BadInput(f"{layout.settings_file} is missing; `swarmlead run` writes it again")
        variables = read_json(layout.variables_file) or {}
        for entry in stored["settings"]["accounts"]:
            entry["env"] = variables.get(str(Account(entry["agent"], entry["profile"])), {})
        return cls(Settings.model_validate(stored["settings"]), stored["capacity_variables"])

    def save(self, layout: Layout) -> None:
        """The accounts' variables go to a file of their own."""
        accounts = self.settings.accounts
        publish_json(layout.variables_file, {str(each.account): each.env for each in accounts})
        settings = self.settings.model_dump(
            by_alias=True,
            exclude_none=True,
            exclude={"accounts": {"__all__": {"env"}}},
        )
        stored = {"settings": settings, "capacity_variables": self.capacity_variables}
        publish_json(layout.settings_file, stored)

    def thresholds(self) -> Thresholds:
        return Thresholds.from_env(self.capacity_variables)

    def caps(self) -> tuple[Cap, ...]:
        text = self.capacity_variables["AGENTKIT_CAPACITY_CAP"]
        return parse_caps(text, extra_prefixes=self.settings.agents)
