"""What the live contract and its markdown say about each task, read once per revision."""

import threading
from typing import Any, NamedTuple

from ledger import Ledger
from orchestrator.system.files import read_json

Json = dict[str, Any]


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
        """Return each criterion that a command can prove, with that command."""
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
        return earlier is not None and _checks(earlier, task) == _checks(live, task)

    def accepts_signoff(self, criterion: str) -> bool:
        return "asserted" in self.live.criteria[criterion]["accepted_evidence"]


def _checks(contract: Json, name: str) -> object:
    task: Json = next((each for each in contract["tasks"] if each["id"] == name), {})
    gates = task.get("gate_intent", [])
    named = {gate["criterion"] for gate in gates}
    criteria = [each for each in contract["acceptance"]["criteria"] if each["id"] in named]
    return task.get("touched_surface"), gates, criteria, contract.get("invariants")
