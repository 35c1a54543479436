"""The records, the contract and the settings by which a lead or a host works right now."""

from collections.abc import Callable

from ledger import Need
from orchestrator.core.facts import Pin
from orchestrator.core.state import State
from orchestrator.plan.live_contract import LiveContract
from orchestrator.plan.records import PlanRecords, abilities
from orchestrator.plan.stored_settings import StoredSettings


class LivePlan:
    def __init__(self, records: PlanRecords, warn: Callable[[str], None]) -> None:
        """`warn` records a text as a warning of the plan."""
        self.records, self.layout, self.ledger = records, records.layout, records.ledger
        self.contract, self.warn = LiveContract(records.ledger), warn
        self.reload()

    def reload(self) -> None:
        self.stored = StoredSettings.load(self.layout)
        self.settings = self.stored.settings
        self.abilities = abilities(self.ledger, self.settings)

    def state(self) -> State:
        return self.records.state(self.stored)

    def holds(self) -> list[Need]:
        return self.records.holds(self.abilities)

    def pins(self) -> dict[str, Pin]:
        self.records.read_on()
        return self.records.pins

    def family(self) -> str | None:
        """Return the token that a parent plan shares with its children, if this is one of them."""
        self.records.read_on()
        return self.layout.token if self.settings.children else self.records.workspace
