"""The closed catalogue of journal events."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from ledger import model
from ledger.encoding import Json
from ledger.errors import LedgerError
from ledger.generations import Generation
from ledger.model import Amount, Closed, CriterionId, Digest, Position, TaskId, Text

ENVELOPE = frozenset({"schema", "type", "seq", "ts", "plan", "contract_id", "actor", "note"})
MAX_NOTE_CHARS = 500
BLOCKER_FIELDS = ("reason", "needs", "class", "resolver")

Label = Annotated[str, Field(min_length=1, max_length=200)]
NamedDigest = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
LegOutcome = Literal["PASS", "FAIL"]
Escalation = Literal["C1", "C2", "C3", "C4", "C5", "C6", "C7"]
Resolver = Literal["lead", "human"]
# Ambiguity, a quality conflict and spent capacity. The rest are authority, consent, damage, terms.
_LEAD_MAY_RESOLVE = ("C3", "C4", "C7")


class Actor(Closed):
    kind: Literal["helper", "agent", "host_adapter", "human"]
    identity: Text = Field(max_length=100)


class Event(Closed):
    schema_url: str = Field(alias="schema")
    type: str
    seq: Position
    ts: model.Time
    plan: model.PlanName
    contract_id: Digest
    actor: Actor
    note: Annotated[str, Field(max_length=MAX_NOTE_CHARS)] | None = None


class Evidence(Event):
    trust: model.Trust
    evidence_path: Text | None = None

    @model_validator(mode="after")
    def _supported(self) -> Self:
        if self.trust != "asserted" and self.evidence_path is None:
            raise ValueError(f"{self.trust} evidence needs an evidence_path")
        if self.trust == "observed" and self.actor.kind not in ("helper", "host_adapter"):
            raise ValueError("only a helper or a host adapter can record observed evidence")
        return self


class Fingerprint(Closed):
    revision: Text
    dirty: str


class TaskStart(Event):
    task: TaskId
    fingerprint: Fingerprint | None = None


class Approval(Event):
    authority: Text
    mechanism: model.Mechanism
    plan_digest: Digest


class GateResult(Evidence):
    task: TaskId
    criterion: CriterionId
    command: Text
    cwd: Text
    env: dict[str, str] | None = None
    timeout_seconds: float = Field(gt=0, allow_inf_nan=False)
    exit_code: int


class Observation(Evidence):
    statement: Text


class Impact(Closed):
    declared: Amount
    unit: Text


class Adaptation(Event):
    kind: Literal["split", "reorder", "insert", "change_strategy", "retry"]
    trigger_observation: Position
    evidence_artifact: Text
    hypothesis: Text
    action: Text
    rationale: Text
    affected_tasks: list[TaskId]
    affected_criteria: list[CriterionId]
    authority: Text
    evidence_invalidated: list[Text]
    evidence_preserved: list[Text]
    resource_impact: Impact | None = None
    decision: Literal["authorized", "refused"]
    reason: Text | None = None

    @model_validator(mode="after")
    def _explained(self) -> Self:
        if self.decision == "refused" and self.reason is None:
            raise ValueError("a refused adaptation needs a reason")
        return self


class Amendment(Event):
    original_criterion: Text
    observed_finding: Text
    disposition: Text
    revised_criterion: Text
    reason: Text
    authority: Text
    affected_tasks: list[TaskId]
    evidence_invalidated: list[Text]
    evidence_preserved: list[Text]


class Intervention(Event):
    category: Literal["missing_intent", "new_authority", "environment_repair", "engineering_rescue"]
    description: Text
    question: Text
    resolution: Text | None = None


class ResourceSample(Evidence):
    source: Text
    limit_id: model.LimitId | None = None
    value: Amount
    unit: Text


class OldLeg(Closed):
    available: bool
    outcome: LegOutcome | None = None
    log: Text | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.available != (self.outcome is not None):
            raise ValueError("a leg has an outcome exactly when it is available")
        return self


class NewLeg(Closed):
    outcome: LegOutcome
    log: Text


class ControlPair(Evidence):
    criterion: CriterionId
    check_artifacts: list[Text] = Field(min_length=1)
    starting_fingerprint: Fingerprint
    old_leg: OldLeg
    new_leg: NewLeg
    verdict: Literal["discriminating", "non_discriminating", "control_unavailable"]

    @model_validator(mode="after")
    def _earned(self) -> Self:
        old = None if self.starting_fingerprint.dirty else self.old_leg.outcome
        if self.verdict != (earned := verdict_of(old, self.new_leg.outcome)):
            raise ValueError(f"these legs give the verdict {earned}")
        return self


class Aging(Closed):
    waiting_since_seq: Position
    threshold: Text


class Selection(Event):
    task: TaskId
    priority_boost: bool
    aging: Aging | None = None

    @model_validator(mode="after")
    def _explained(self) -> Self:
        if self.priority_boost and self.aging is None:
            raise ValueError("a boosted selection needs aging")
        return self


class Refusal(Event):
    subject: Text
    stage: Literal["task_start", "authorize", "dispatch", "gate"]
    reason: Text
    proposal: Position | None = None


class ViewRender(Event):
    view: Text
    snapshot_digest: Digest
    digests: Annotated[dict[Text, Digest], Field(min_length=1)] | None = None


class Reconciliation(Event):
    trigger: Text
    editor: Text
    authority: Text


class JournalRepair(Event):
    byte_offset: model.Count
    cause: Text


class Delegation(Event):
    nullable: ClassVar[frozenset[str]] = frozenset({"worktree"})

    task: TaskId
    delegation_id: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")
    transport: model.Transport
    via: model.AddonKey
    state: Literal["launched", "completed", "failed", "cancelled"]
    kind: Label | None = None
    profile: Label | None = None
    target: Label | None = None
    worktree: Annotated[str, Field(min_length=1, max_length=300)] | None = None
    prompt_digest: NamedDigest | None = None
    result_path: Annotated[str, Field(pattern=r"^[^/\r\n][^\r\n]*$")] | None = None
    result_digest: NamedDigest | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.state == "launched" and self.prompt_digest is None:
            raise ValueError("a launch needs a prompt_digest")
        if self.result_path and self.state not in ("completed", "failed"):
            raise ValueError("only a completed or failed delegation has a result_path")
        if self.result_path and ".." in self.result_path.split("/"):
            raise ValueError("result_path must not contain '..'")
        return self


class BlockerChange(Event):
    task: TaskId
    action: Literal["raised", "resolved"]
    reason: Annotated[Text, Field(max_length=1000)] | None = None
    needs: Annotated[Text, Field(max_length=500)] | None = None
    escalation: Escalation | None = Field(default=None, alias="class")
    resolver: Resolver | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        required = (self.reason, self.needs, self.escalation)
        if self.action == "resolved" and any((*required, self.resolver)):
            raise ValueError("a resolution names only its task")
        if self.action == "raised" and not all(required):
            raise ValueError("a blocker must have the fields reason, needs and class")
        if self.needs and ("\n" in self.needs or "\r" in self.needs):
            raise ValueError("needs must be one line")
        if self.resolver == "lead" and self.escalation not in _LEAD_MAY_RESOLVE:
            raise ValueError(f"only a person resolves a blocker of class {self.escalation}")
        return self


CATALOGUE: dict[str, type[Event]] = {
    "adaptation": Adaptation,
    "amendment": Amendment,
    "approval": Approval,
    "blocker": BlockerChange,
    "control_pair": ControlPair,
    "delegation": Delegation,
    "gate_run": GateResult,
    "intervention": Intervention,
    "journal_repair": JournalRepair,
    "observation": Observation,
    "reconciliation": Reconciliation,
    "refusal": Refusal,
    "resource_sample": ResourceSample,
    "selection": Selection,
    "task_start": TaskStart,
    "view_render": ViewRender,
}


def verdict_of(old: str | None, new: str) -> str:
    if old is None:
        return "control_unavailable"
    return "discriminating" if (old, new) == ("FAIL", "PASS") else "non_discriminating"


def check_event(event: Json, plan: str, generation: Generation) -> None:
    kind = event.get("type")
    if not isinstance(kind, str) or kind not in CATALOGUE:
        raise LedgerError(f"the event type {str(kind)[:80]!r} is not one of {', '.join(CATALOGUE)}")
    CATALOGUE[kind].checked(event, f"the {kind} event")
    if event["schema"] != generation.url("journal-event"):
        raise LedgerError(f"the {kind} event is not of the plan's generation, {generation}")
    if event["plan"] != plan:
        raise LedgerError(f"the {kind} event belongs to {event['plan']}, not to {plan}")
    if problem := generation.lacks(kind):
        raise LedgerError(problem)


def check_writable(event: Json, plan: str, generation: Generation) -> None:
    """Refuse what we can read but DWP's schema or its tools would not take."""
    check_event(event, plan, generation)
    if len(event.get("command", "")) > model.MAX_COMMAND_CHARS:
        raise LedgerError(f"a gate command is limited to {model.MAX_COMMAND_CHARS} characters")
    if event["type"] == "resource_sample" and "limit_id" not in event:
        raise LedgerError(
            "a resource_sample needs a limit_id, declared or not: "
            "DWP cannot project a journal that has samples with and without one"
        )
