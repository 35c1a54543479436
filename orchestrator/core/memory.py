"""Holds the working data of one step, and what a term knows beyond its recorded facts."""

import math
from dataclasses import dataclass, field
from typing import Literal

from capacity import Account
from orchestrator.core.commands import Command, Deliver, Record
from orchestrator.core.events import Pick, WaitingLead
from orchestrator.core.facts import Fact, Launch
from orchestrator.core.letters import LeadRequest, Signals
from orchestrator.core.state import State

Stage = Literal[
    "preparing", "queued", "checking", "stopping", "checked", "concluding", "on_branch", "closing"
]


@dataclass
class QueueEntry:
    """One landing. A job of the shell is running for it in each stage that ends in "ing"."""

    # This is the setting from when it began. The slot numbers of its checks lie above it.
    max_lanes: int
    stage: Stage = "preparing"
    # Its check is built on `base`, and the next entry builds on `next_base`.
    base: str | None = None
    next_base: str | None = None
    tested_as: str | None = None
    cancelled: bool = False
    # Its commit is on the branch, and is checked a second time.
    again: bool = False


@dataclass
class BaseMemory:
    looking: bool = False
    look_at: float = 0
    # The base was looked at since the plan was last opened, and since the last task landed.
    is_known: bool = False
    is_current: bool = False


@dataclass
class ForgeMemory:
    looking: bool = False
    look_at: float = 0
    failures: int = 0


@dataclass
class TermMemory:
    """What a lead knows beyond the journal. A new lead starts without it, and loses nothing."""

    started: bool = False
    over: bool = False
    no_wait: bool = False
    publishing: bool = False
    amending: bool = False
    # The landings are in the order of the queue, which last saw the branch at `queue_head`.
    landings: dict[str, QueueEntry] = field(default_factory=dict)
    queue_head: str | None = None
    # The last survey found the branch at `head`. A failed survey is retried at `survey_at`.
    head: str | None = None
    survey_due: bool = True
    surveying: bool = False
    survey_at: float = 0
    base: BaseMemory = field(default_factory=BaseMemory)
    forge: ForgeMemory = field(default_factory=ForgeMemory)
    request: LeadRequest | None = None
    succession: tuple[WaitingLead, ...] = ()
    askable: frozenset[Account] = frozenset()
    probing: set[Account] = field(default_factory=set)
    probed_at: dict[Account, float] = field(default_factory=dict)
    picks: dict[Account, Pick] = field(default_factory=dict)
    taken_until: dict[Account, float] = field(default_factory=dict)
    # These are keyed by task.
    busy: set[str] = field(default_factory=set)
    following: set[str] = field(default_factory=set)
    preparing: dict[str, Launch] = field(default_factory=dict)
    retry_at: dict[str, float] = field(default_factory=dict)
    # These are keyed by lane address.
    watched: set[str] = field(default_factory=set)
    stops_sent: set[tuple[str, str]] = field(default_factory=set)
    signals: dict[str, Signals] = field(default_factory=dict)
    last_number: int = 0
    delivered: int = 0


@dataclass
class Step:
    state: State
    memory: TermMemory
    now: float
    commands: list[Command] = field(default_factory=list)
    wake_at: float = math.inf

    def do(self, command: Command) -> None:
        self.commands.append(command)

    def record(self, fact: Fact) -> None:
        self.state.apply(stamped := fact.dated(self.state.epoch, self.now))
        self.do(Record(stamped))
        self.deliver()

    def deliver(self) -> None:
        for delivery in self.state.deliveries[self.memory.delivered :]:
            recipient = self.state.tasks.get(delivery.mailbox)
            if recipient is None or recipient.phase != "done":
                self.do(Deliver(delivery))
        self.memory.delivered = len(self.state.deliveries)

    def is_due(self, moment: float) -> bool:
        """Return whether `moment` has come. If it has not, have the lead wake then."""
        if moment > self.now:
            self.wake_at = min(self.wake_at, moment)
        return moment <= self.now
