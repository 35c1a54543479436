"""The records, the contract and the settings by which a lead or a host works right now."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from ledger import Ledger, Need
from orchestrator.core import account_named, facts
from orchestrator.core.state import State
from orchestrator.model import Json
from orchestrator.model.surface import is_records_only
from orchestrator.plan.contract import SUITE_CHECK, long_gates
from orchestrator.plan.records import PlanRecords, abilities
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.model import FINAL_TASK
from orchestrator.system.files import read_json

_LONGEST_GUIDELINES = 30_000


class ContractRevision(NamedTuple):
    contract: Json
    tasks: dict[str, Json]
    criteria: dict[str, Json]
    texts: dict[str, str]


class LiveContract:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._known: ContractRevision | None = None
        self._reading = threading.Lock()
        self.long_gates: dict[str, str] = {}

    @property
    def live(self) -> ContractRevision:
        with self._reading:
            known = self._known
            if known is None or known.contract["contract_id"] != self._ledger.contract_id:
                contract = self._ledger.contract
                known = self._known = ContractRevision(
                    contract,
                    {task["id"]: task for task in contract["tasks"]},
                    {each["id"]: each for each in contract["acceptance"]["criteria"]},
                    self._ledger.task_texts(),
                )
            return known

    def title(self, task: str) -> str:
        return str(self.live.tasks[task]["title"])

    def surface(self, task: str) -> list[str]:
        return list(self.live.tasks[task]["touched_surface"])

    def gates(self, task: str) -> list[tuple[str, str]]:
        """Return each criterion that a command of the developer's proves, with that command."""
        checks = (each for each in self._checks(task) if each[1] != SUITE_CHECK)
        return [(criterion, self.long_gates.get(check, check)) for criterion, check in checks]

    def suite_criteria(self, task: str) -> list[str]:
        """Return the criteria that hold if the repository's tests are no worse."""
        return [criterion for criterion, check in self._checks(task) if check == SUITE_CHECK]

    def _checks(self, task: str) -> list[tuple[str, str]]:
        live = self.live
        return [
            (intent["criterion"], intent["check"])
            for intent in live.tasks[task].get("gate_intent", ())
            if "observed" in live.criteria[intent["criterion"]]["accepted_evidence"]
        ]

    def checks_as_in(self, contract_id: str, task: str) -> bool:
        """Return whether the revision `contract_id` gave the task the checks that it has now."""
        live = self.live.contract
        if contract_id == live["contract_id"]:
            return True
        revisions = map(read_json, self._ledger.folder.glob("contracts/*.json"))
        earlier = next((each for each in revisions if each.get("contract_id") == contract_id), None)
        return earlier is not None and _demands(earlier, task) == _demands(live, task)

    def accepts_signoff(self, criterion: str) -> bool:
        return "asserted" in self.live.criteria[criterion]["accepted_evidence"]


def _demands(contract: Json, name: str) -> object:
    task: Json = next((each for each in contract["tasks"] if each["id"] == name), {})
    gates = task.get("gate_intent", [])
    named = {gate["criterion"] for gate in gates}
    criteria = [each for each in contract["acceptance"]["criteria"] if each["id"] in named]
    return task.get("touched_surface"), gates, criteria, contract.get("invariants")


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
        self.contract.long_gates = long_gates(self.settings, self.layout.folder.name)

    def may_change(self, task: str) -> list[str]:
        """Return the task's `touches`, and the files that any task may add to."""
        surface = self.contract.surface(task)
        if "." in surface or is_records_only(surface):
            return surface
        return list(dict.fromkeys([*surface, *(self.settings.shared or ())]))

    def named_by_developer(self, task: str) -> list[str]:
        """Return the part of the task's `touches` that no agent has had a say in."""
        self.records.read_on()
        if task == FINAL_TASK and not self.settings.plan:
            others = (each for each in self.contract.live.tasks if each != task)
            return [path for each in others for path in self.named_by_developer(each)]
        granted = self.records.granted.get(task, ())
        surface = [] if task in self.records.added else self.contract.surface(task)
        return [path for path in surface if path not in granted]

    def guidelines(self) -> str:
        """Return what the README of a plan that DWP wrote says to all of its tasks."""
        return self.ledger.guidelines()[:_LONGEST_GUIDELINES] if self.settings.plan else ""

    def has_review_lane(self) -> bool:
        """Return whether an agent reviews each task. By default one does, if the pool has one."""
        self.records.read_on()
        offered = (account_named(name) for each in self.records.offers.values() for name in each)
        agents = {each.agent for each in self.settings.pool()} | {each.agent for each in offered}
        review = self.settings.review
        return review.by_lane or (
            review.is_default and not agents.isdisjoint(self.settings.answering())
        )

    def state(self) -> State:
        return self.records.state(self.stored)

    def holds(self) -> list[Need]:
        return self.records.holds(self.abilities)

    def pins(self) -> dict[str, facts.Pin]:
        self.records.read_on()
        return self.records.pins

    def family(self) -> str | None:
        """Return the token that a parent plan shares with its children, if this is one of them."""
        self.records.read_on()
        return self.layout.token if self.settings.children else self.records.workspace
