"""The plan contract: its shape, its identity and the rules that a schema cannot state."""

import graphlib
import posixpath
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ledger import model
from ledger.encoding import MAX_DOCUMENT_BYTES, Json, canonical, digest, plain, pretty
from ledger.errors import LedgerError
from ledger.generations import Generation, generation_of
from ledger.model import Amount, Closed, CriterionId, Digest, Distinct, Position, TaskId, Text
from ledger.tolerance import readable_contract

# DWP's runtime accepts longer titles than its schema does: read them, never write one.
MAX_TITLE_CHARS = 200

PaneAddress = Annotated[
    str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}(:[A-Za-z0-9]{1,32}){2}$")
]


class Outcome(Closed):
    statement: Text
    success_definition: Text
    out_of_scope: list[Text]


class Control(Closed):
    kind: Literal["regression", "discrimination", "exempt"]
    rationale: Text


class Criterion(Closed):
    id: CriterionId
    statement: Text
    observable_check: Text
    accepted_evidence: Distinct[model.Trust] = Field(min_length=1)
    control: Control | None = None

    @property
    def controlled(self) -> bool:
        return self.control is not None and self.control.kind != "exempt"


class Acceptance(Closed):
    criteria: list[Criterion] = Field(min_length=1)


class Invariant(Closed):
    id: str = Field(pattern=r"^INV-[a-z0-9]+(-[a-z0-9]+)*$")
    statement: Text


class Scope(Closed):
    allowed_paths: list[Text] = Field(min_length=1)
    allowed_command_classes: Distinct[Text] = Field(min_length=1)
    forbidden_operations: list[Text] = Field(min_length=1)


class Authorization(Closed):
    mechanism: model.Mechanism
    authority: Text
    timestamp: model.Time
    boundaries: Text
    consent_checkpoints: list[Text]


class Permissions(Closed):
    granted: Distinct[model.Grant]
    not_granted: Distinct[model.Grant]

    @model_validator(mode="after")
    def _disjoint(self) -> Self:
        if both := model.repeated([*self.granted, *self.not_granted]):
            raise ValueError(f"{both[0]} is both granted and not granted")
        return self


class Dependency(Closed):
    name: Text
    kind: Literal["external_system", "credential", "pinned_input"]
    detail: Text


class Limit(Closed):
    id: model.LimitId
    limit: Amount
    unit: Text
    enforcement: Literal["enforced", "advisory"]
    metering_source: Text | None = None
    reserve: Amount = 0

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.enforcement == "enforced" and self.metering_source is None:
            raise ValueError(f"the enforced limit {self.id} needs a metering_source")
        if self.reserve > self.limit:
            raise ValueError(f"the reserve of {self.id} is larger than its limit")
        return self


class Envelope(Closed):
    limits: list[Limit] = Field(min_length=1)


class HandoffConditions(Closed):
    fresh_context: Text | None = None
    cross_host_resume: Text | None = None


class Scheduling(Closed):
    starvation_threshold_events: Position = 50
    max_adaptations_per_task: model.Count = 3
    max_retries_per_gate: model.Count = 2
    handoff: HandoffConditions | None = None


class Autonomy(Closed):
    """What a daemon that watches the plan may do. No `promptable` means the lead's pane only."""

    stall_budget: int = Field(default=3, ge=1, le=10)
    promptable: list[PaneAddress] = Field(default_factory=list, min_length=1)
    notify: list[Literal["dailybot"]] = Field(default_factory=list, min_length=1)
    brain: bool = False
    queue: Literal["prompt-lead", "launch", "none"] = "none"


class GateIntent(Closed):
    criterion: CriterionId
    check: Text


class ContractTask(Closed):
    id: TaskId
    title: Text
    prerequisites: Distinct[TaskId]
    touched_surface: list[Text] = Field(min_length=1)
    gate_intent: list[GateIntent]
    parallel_safe: bool = False

    @property
    def criteria(self) -> list[str]:
        return list(dict.fromkeys(intent.criterion for intent in self.gate_intent))

    def checks(self, criterion: str) -> list[str]:
        return [intent.check for intent in self.gate_intent if intent.criterion == criterion]

    def command(self, criterion: str) -> str:
        """The one shell command that passes only if every check of the criterion does."""
        checks = self.checks(criterion)
        if not checks:
            declared = ", ".join(self.criteria) or "none"
            raise LedgerError(f"{self.id} has no gate for {criterion!r}; it declares: {declared}")
        return checks[0] if len(checks) == 1 else " && ".join(f"( {check}\n)" for check in checks)


class Contract(Closed):
    schema_url: str = Field(alias="schema")
    spec_version: str = Field(pattern=r"^[0-9]+\.[0-9]+\.[0-9]+$")
    plan: model.PlanName
    revision: Position
    contract_id: Digest
    parent_contract_id: Digest | None = None
    created_at: model.Time
    title: str | None = None
    outcome: Outcome
    acceptance: Acceptance
    invariants: list[Invariant]
    scope: Scope
    authorization: Authorization
    permissions: Permissions
    dependencies: list[Dependency]
    resource_envelope: Envelope
    scheduling: Scheduling = Field(default_factory=Scheduling)
    autonomy: Autonomy = Field(default_factory=Autonomy)
    tasks: list[ContractTask] = Field(min_length=1)

    @cached_property
    def generation(self) -> Generation:
        return generation_of(self.schema_url, "plan-contract", "the contract")

    @cached_property
    def tasks_by_id(self) -> dict[str, ContractTask]:
        return {task.id: task for task in self.tasks}

    @cached_property
    def criteria(self) -> dict[str, Criterion]:
        return {criterion.id: criterion for criterion in self.acceptance.criteria}

    @cached_property
    def limits(self) -> dict[str, Limit]:
        return {limit.id: limit for limit in self.resource_envelope.limits}

    def task(self, task: str) -> ContractTask:
        if task not in self.tasks_by_id:
            raise LedgerError(f"the contract of {self.plan} has no task {task!r}")
        return self.tasks_by_id[task]

    def limit(self, limit: str) -> Limit:
        if limit not in self.limits:
            raise LedgerError(f"no limit {limit!r} is declared; there are {', '.join(self.limits)}")
        return self.limits[limit]

    def owners(self, criterion: str) -> list[ContractTask]:
        return [task for task in self.tasks if criterion in task.criteria]

    def unrunnable(self, task: ContractTask, criterion: str) -> str | None:
        """Why the ledger may not execute this gate, if it may not."""
        if len(task.command(criterion)) > model.MAX_COMMAND_CHARS:
            return f"the check of {criterion} is longer than {model.MAX_COMMAND_CHARS} characters"
        for check in task.checks(criterion):
            if re.search(r"[\x00\ud800-\udfff]", check):
                return f"the check of {criterion} holds a NUL or a lone surrogate"
            if command_class(check) not in self.scope.allowed_command_classes:
                return (
                    f"the check of {criterion} starts with {command_class(check)!r}, "
                    "which is not in scope.allowed_command_classes"
                )
        return None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if (self.revision > 1) != (self.parent_contract_id is not None):
            raise ValueError("parent_contract_id belongs in every revision but the first")
        limits = self.resource_envelope.limits
        for group in (self.acceptance.criteria, self.invariants, self.tasks, limits):
            if twice := model.repeated(item.id for item in group):
                raise ValueError(f"the id {twice[0]} is declared twice")
        for name in self.model_fields_set.union(*(task.model_fields_set for task in self.tasks)):
            if problem := self.generation.lacks(name):
                raise ValueError(problem)
        for task in self.tasks:
            if unknown := [name for name in task.prerequisites if name not in self.tasks_by_id]:
                raise ValueError(f"{task.id} needs the unknown task {unknown[0]}")
            if unknown := [name for name in task.criteria if name not in self.criteria]:
                raise ValueError(f"{task.id} has a gate for the unknown criterion {unknown[0]}")
        try:
            graphlib.TopologicalSorter({t.id: t.prerequisites for t in self.tasks}).prepare()
        except graphlib.CycleError as cycle:
            raise ValueError(f"prerequisites form a cycle: {' -> '.join(cycle.args[1])}") from None
        return self


def command_class(check: str) -> str:
    """The name under which `scope.allowed_command_classes` must list this check."""
    return posixpath.basename(next(iter(check.split()), ""))


def identify(document: Json) -> str:
    return digest(canonical({key: document[key] for key in document.keys() - {"contract_id"}}))


def check_stored(document: Json, what: str) -> Contract:
    actual = identify(document)
    contract = _checked({"contract_id": actual, **readable_contract(document)}, what)
    if contract.contract_id != actual:
        raise LedgerError(
            f"{what} does not match its id: it is stamped {contract.contract_id} but its content "
            f"gives {actual}. Restore the file, then change the contract with `amend`."
        )
    return contract


def stamp(draft: Mapping[str, Any]) -> tuple[Json, Contract]:
    """Give a new contract its id, after checking that each of its gates can ever pass."""
    document: Json = plain(draft, "the contract")
    document["contract_id"] = identify(document)
    if len(pretty(document)) > MAX_DOCUMENT_BYTES:
        raise LedgerError(f"the contract is larger than the limit of {MAX_DOCUMENT_BYTES} bytes")
    contract = _checked(document, "the contract")
    if len(contract.title or "") > MAX_TITLE_CHARS:
        raise LedgerError(f"the contract's title is longer than {MAX_TITLE_CHARS} characters")
    for task in contract.tasks:
        for name in task.criteria:
            criterion = contract.criteria[name]
            problem = None
            if "observed" in criterion.accepted_evidence:
                problem = contract.unrunnable(task, name)
            elif "asserted" not in criterion.accepted_evidence:
                problem = f"{name} accepts neither observed nor asserted evidence"
            if problem:
                raise LedgerError(f"the contract is invalid: {task.id}: {problem}")
    return document, contract


def _checked(document: Json, what: str) -> Contract:
    generation_of(document.get("schema"), "plan-contract", what)
    return Contract.checked(document, what)
