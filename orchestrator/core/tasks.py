"""One task and its lane, as the facts describe them."""

from dataclasses import dataclass, field
from typing import Literal

from capacity import Account
from orchestrator.core import facts
from orchestrator.core.reports import Report
from orchestrator.core.rules import TaskRule, account_named

Phase = Literal["pending", "running", "landing", "done", "skipped"]


@dataclass
class Lane:
    launch: facts.Launch
    stop: facts.Stop | None = None
    report: Report | None = None
    seen: facts.Seen | None = None
    opened: facts.Opened | None = None
    pane: facts.Shown | None = None
    # The ask that was its brief has had its one reply.
    replied: bool = False
    # What the developer has changed since its brief was written.
    changes: list[str] = field(default_factory=list)
    reworded: bool = False

    @property
    def dialog(self) -> str | None:
        return self.pane.dialog if self.pane else None

    @property
    def account(self) -> Account:
        return account_named(self.launch.account)


@dataclass
class Handoff:
    author: facts.Launch
    reason: facts.HandoffReason
    packet: str | None = None


@dataclass
class Task:
    rule: TaskRule
    phase: Phase = "pending"
    # Some fact is about it, or it does not start with a lane.
    begun: bool = False
    # Its phase follows once its lane has stopped.
    skipped: bool = False
    attempts: int = 0
    failures: int = 0
    setbacks: int = 0
    outages: int = 0
    not_before: float = 0
    lane: Lane | None = None
    handoff: Handoff | None = None
    # In a shared plan: its last pushed commit, the host of its last lane, and whether that
    # host has newer work.
    work: str | None = None
    host: str | None = None
    stranded: bool = False
    # The last packet that a successor accepted, and the tree of the last one written.
    packet: str | None = None
    packet_tree: str | None = None
    # A vendor whose hard limit this task met, and when that lifts.
    limited: tuple[str, float] | None = None
    delegation_refused: bool = False
    # Its last lane says that the work is done, and no check has decided about that yet.
    claimed: bool = False
    rejection: facts.Rejected | None = None
    trouble: str | None = None
    denied: tuple[str, ...] = ()
    baseline: facts.Baseline | None = None
    intent: facts.Intent | None = None
    # The commit of each intent so far.
    intended: list[str] = field(default_factory=list)
    # The commit of each landing that counts, and a head that had their work in other commits.
    landed: tuple[str, ...] = ()
    found_in: str | None = None
    # Its phase when that work left the branch, until the developer has decided about it.
    lost_while: Phase | None = None
    # Its work is on the branch, so landing it runs its gates there and merges nothing.
    only_gates: bool = False
    # The account and the vendor of each attempt that worked on it; a review is none.
    accounts: list[str] = field(default_factory=list)
    vendors: list[str] = field(default_factory=list)
    proposal: facts.Proposed | None = None
    review: facts.Reviewed | None = None
    failed_reviews: int = 0
    # The commit of its work that the review command, and a reviewer lane, last found clean.
    cleared_by_command: str | None = None
    cleared_by_lane: str | None = None
    waiting: facts.Waiting | None = None
    escalation: facts.Blocked | None = None
    answers: list[facts.Answer] = field(default_factory=list)
    # Its escalation is its agent's question, and no count of failures.
    asked: bool = False
    # The last question that named no class, and what its agents decided by themselves.
    own_question: str | None = None
    decisions: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    # An amendment has changed its checks since its last intent or proposal.
    checks_outdated: bool = False
    # The skipped tasks that it would need.
    goes_without: tuple[str, ...] = ()
    # When the developer last gave it a fresh start.
    afresh_at: float = 0
    child: facts.Child | None = None
    milestones: set[str] = field(default_factory=set)
    pin: facts.Pin | None = None

    @property
    def awaits_child(self) -> bool:
        return self.rule.has_child and self.pin is None and not self.closed

    @property
    def closed(self) -> bool:
        return self.phase in ("done", "skipped")

    @property
    def lost(self) -> bool:
        return self.lost_while is not None

    @property
    def id(self) -> str:
        return self.rule.id

    @property
    def delegable(self) -> bool:
        return self.rule.delegable and not self.delegation_refused

    @property
    def needs_developer(self) -> bool:
        return bool(self.escalation or self.lost or (self.waiting and self.waiting.for_developer))
