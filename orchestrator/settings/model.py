"""What `swarm.toml` may say."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from capacity import Account, CapacityError, profile_name
from orchestrator.agents.kind import AgentKind
from orchestrator.agents.registry import BUILT_IN, Declared, kind_named
from orchestrator.model.preparation import Preparation
from orchestrator.model.surface import RECORDS_ONLY
from orchestrator.model.usage import Price
from orchestrator.settings import values
from orchestrator.settings.values import (
    AgentName,
    Amount,
    Count,
    Dollars,
    Paths,
    PlanName,
    Revision,
    Seconds,
    TaskId,
    Text,
    Texts,
    Transport,
    Variable,
    WithoutNul,
)
from orchestrator.system.machine import suites_that_fit
from orchestrator.system.processes import HOST_NAME

FINAL_TASK = "T-final"
# Starts each value that `init` leaves to the developer.
PLACEHOLDER = "EDIT-ME"
_LANDINGS_PER_SUITE = 8


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


class AgentSettings(Table):
    command: Annotated[list[WithoutNul], BeforeValidator(values.words)] = []
    acp: Annotated[list[WithoutNul], BeforeValidator(values.words)] = []
    model: Text | None = None
    retry_models: Texts = []
    allow: Texts = []
    network: bool = False
    permissions: Literal["safe", "bypass"] = "safe"

    @property
    def declared(self) -> Declared:
        return "acp" if self.acp else "command" if self.command else None

    @property
    def argv(self) -> list[str]:
        return self.acp or self.command


class PriceSettings(Table):
    input: Dollars
    cached: Dollars | None = None
    output: Dollars

    @property
    def price(self) -> Price:
        return Price(self.input, self.input if self.cached is None else self.cached, self.output)


class AccountSettings(Table):
    agent: AgentName
    profile: Annotated[str, AfterValidator(values.profile)] = "default"
    lanes: Count = 1
    transport: Transport = "headless"
    host: Annotated[str, values.matching(HOST_NAME, "letters, digits, . _ and -")] | None = None
    env: dict[Variable, WithoutNul] = {}

    @property
    def account(self) -> Account:
        return Account(self.agent, self.profile)


class Comparison(Table):
    command: Text
    name: Text | None = None
    better: Literal["lower", "higher"] = "lower"
    tolerance: Annotated[int | float | str, PlainValidator(values.tolerance)] = 0

    @property
    def label(self) -> str:
        return self.name or f"`{self.command}`"

    @property
    def rule(self) -> str:
        way = "rise" if self.better == "lower" else "fall"
        amount = self.tolerance if isinstance(self.tolerance, str) else f"{self.tolerance:.10g}"
        return f"it may {way} by {amount} at most" if self.tolerance else f"it may not {way}"


class TaskSettings(Table):
    id: TaskId
    title: Text | None = None
    brief: str = ""
    needs: Annotated[list[TaskId], values.one_or_many] = []
    touches: Paths = []
    gates: Annotated[list[Annotated[Text, AfterValidator(values.gate)]], values.one_or_many] = []
    agent: AgentName | None = None
    model: Annotated[str | dict[str, str] | None, PlainValidator(values.models)] = None
    transport: Transport | None = None
    must_fail_first: Annotated[bool | list[str], PlainValidator(values.which_gates)] = False
    may_change_nothing: bool = False
    edge_cases: Texts = []
    compare: Annotated[list[Comparison], BeforeValidator(values.listed_table)] = []
    locks: Texts = []
    protocol_change: bool = False

    def model_for(self, agent: str) -> str | None:
        if self.agent not in (None, agent):
            return None
        return self.model.get(agent) if isinstance(self.model, dict) else self.model

    def must_fail(self, gate: str) -> bool:
        return self.must_fail_first is True or gate in (self.must_fail_first or ())


class LeadSettings(Table):
    account: Text | None = None
    patience: Annotated[Seconds, Field(gt=0)] = 10 * 60


class ReviewSettings(Table):
    enabled: bool = True
    command: Text | None = None
    env: Annotated[list[Variable], values.one_or_many] = []
    lane: bool | None = None
    agent: AgentName | None = None

    @property
    def by_lane(self) -> bool:
        """Whether a lane is asked for by name, so that any agent of the pool may review."""
        return self.enabled and (self.lane or self.agent is not None)

    @property
    def by_command(self) -> str | None:
        return self.command if self.enabled else None

    @property
    def is_default(self) -> bool:
        """Whether a lane reviews if the pool has an agent that can."""
        return self.enabled and (self.command, self.lane, self.agent) == (None, None, None)


class SandboxSettings(Table):
    enabled: bool = True
    allow: Texts = []
    env: Annotated[list[Variable], values.one_or_many] = []
    network: bool = True


class FinishSettings(Table):
    push: bool = False
    tag: Revision | None = None
    pull_request: bool = False
    remote: Revision = "origin"
    into: Revision | None = None
    rounds: Annotated[int, Field(ge=0)] = 3
    poll: Annotated[Seconds, Field(gt=0)] = 30
    patience: Annotated[Seconds, Field(gt=0)] = 2 * 3600

    @property
    def pushes(self) -> bool:
        return self.push or self.pull_request

    @property
    def delivers(self) -> bool:
        return self.pushes or self.tag is not None


class ChildSettings(Table):
    task: TaskId
    repo: Text


class HostSettings(Table):
    remote: Revision = "origin"
    lease: Annotated[Seconds, Field(ge=6)] = 60


class LimitSettings(Table):
    spend_usd: Amount | None = None
    tokens: Count | None = None


class Settings(Table):
    name: PlanName | None = None
    goal: Text | None = None
    plan: Text | None = None
    max_lanes: Count = 4
    max_gates: Count | None = None
    max_attempts: Count = 3
    base: Revision | None = None
    workdir: Annotated[Text, AfterValidator(values.inside_repository)] = "."
    test: Annotated[str | Literal[False] | None, PlainValidator(values.test_command)] = None
    exempt: Paths = []
    shared: Paths | None = None
    scope: Paths = []
    keep_out: Paths = []
    install: Text | None = None
    setup: Text | None = None
    teardown: Text | None = None
    on_event: Text | None = None
    copied: Paths = Field(default=[], alias="copy")
    keep: Paths = []
    min_free_gb: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1
    retry_delay: Seconds = 2
    handoff_grace: Seconds = 120
    stall_timeout: Annotated[Seconds, Field(gt=0)] = 30 * 60
    gate_timeout: Annotated[Seconds, Field(gt=0)] = 10 * 60
    checkpoint_interval: Annotated[Seconds, Field(gt=0)] = 60
    sync_interval: Annotated[Seconds, Field(gt=0)] = 30 * 60
    horizon: Seconds = 24 * 3600
    keep_awake: bool = True
    notify: bool = True
    lead: LeadSettings = LeadSettings()
    limits: LimitSettings = LimitSettings()
    review: Annotated[ReviewSettings, BeforeValidator(values.review_table)] = ReviewSettings()
    sandbox: Annotated[SandboxSettings, BeforeValidator(values.sandbox_table)] = SandboxSettings()
    finish: FinishSettings = FinishSettings()
    hosts: HostSettings = HostSettings()
    children: list[ChildSettings] = Field(default=[], max_length=100)
    agents: dict[AgentName, AgentSettings] = {}
    prices: dict[Text, Annotated[PriceSettings, BeforeValidator(values.price_table)]] = {}
    accounts: list[AccountSettings] = Field(default=[], max_length=1000)
    tasks: list[TaskSettings] = Field(default=[], max_length=5000)

    @property
    def gates_at_once(self) -> int:
        return self.max_gates or min(self.max_lanes, _LANDINGS_PER_SUITE * suites_that_fit())

    @property
    def suites_at_once(self) -> int:
        return self.max_gates or suites_that_fit()

    @property
    def preparation(self) -> Preparation:
        return Preparation(
            self.install, self.setup, self.workdir, self.copied, self.keep, self.shared
        )

    @property
    def prepares(self) -> bool:
        """Whether a command runs in a workspace before its agent or its checks."""
        return bool(self.install or self.setup)

    def having(self, **changed: Any) -> "Settings":
        """Return a copy with other values, and without what has been cached about this one."""
        fields = {name: getattr(self, name) for name in Settings.model_fields}
        return Settings.model_construct(**fields | changed)

    def agent(self, name: str) -> AgentSettings:
        return self.agents.get(name) or AgentSettings()

    def kind(self, name: str) -> AgentKind:
        return kind_named(name, self.agent(name).declared)

    def answering(self) -> frozenset[str]:
        """Return the agents that can review with no setting, as they give a structured answer."""
        return frozenset(n for n in (*BUILT_IN, *self.agents) if self.kind(n).answers_in_json)

    def price(self, agent: str, model: str | None = None) -> Price | None:
        """Return a model's price. That of its agent holds only for the agent's usual model."""
        usual = self.agent(agent).model
        names = (usual, agent) if model in (None, usual) else (model,)
        return next(
            (self.prices[n].price for n in names if n is not None and n in self.prices), None
        )

    def task(self, name: str) -> TaskSettings:
        """Return a task's settings, or the defaults if `swarm.toml` does not describe it."""
        return self._tasks_by_id.get(name) or TaskSettings.model_construct(id=name)

    @cached_property
    def _tasks_by_id(self) -> dict[str, TaskSettings]:
        return {task.id: task for task in self.tasks}

    def planned_tasks(self) -> list[TaskSettings]:
        """Return the tasks. One that a child plan does changes nothing here, by default."""
        elsewhere = {child.task for child in self.children}
        return [
            task.model_copy(update={"touches": [RECORDS_ONLY]})
            if task.id in elsewhere and not task.touches
            else task
            for task in self.tasks
        ]

    def lead_account(self) -> Account | None:
        """Return the account that `[lead]` names. For `self` it is None, as only `ak` knows."""
        if self.lead.account in (None, "self"):
            return None
        agent, _, profile = self.lead.account.rpartition("@")
        same_profile = [each for each in self.accounts if each.profile == profile_name(profile)]
        if not agent and len(same_profile) > 1:
            raise CapacityError(f"several agents have @{profile}; write agent@{profile}")
        return Account(agent or (same_profile[0].agent if same_profile else "lead"), profile)

    def is_interactive(self, task: str, account: Account) -> bool:
        """Whether the task runs in a pane. Its own `transport` overrides its account's."""
        of_task = (each.transport for each in self.tasks if each.id == task and each.transport)
        of_account = (each.transport for each in self.accounts if each.account == account)
        return next(of_task, next(of_account, "headless")) == "interactive"

    def uses_panes(self) -> bool:
        of_tasks = [task.transport for task in self.tasks]
        return "interactive" in [*of_tasks, *(entry.transport for entry in self.pool())]

    @property
    def only_joins(self) -> bool:
        return not (self.tasks or self.plan)

    def pool(self) -> list[AccountSettings]:
        reserved = self.lead_account()
        return [each for each in self.accounts if each.account != reserved]
