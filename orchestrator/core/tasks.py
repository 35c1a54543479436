"""The tasks and their lanes, as the facts describe them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from capacity import Account
from orchestrator.core import facts
from orchestrator.core.additions import Addition
from orchestrator.core.evidence import ChangedCheck, Evidence
from orchestrator.core.reports import Report
from orchestrator.core.rules import TaskRule, account_named

Phase = Literal["pending", "running", "landing", "done", "skipped"]
ClosedBy = Literal["accepted", "proved", "reviewed", "gates"]


@dataclass(slots=True)
class Lane:
    launch: facts.Launch
    stop: facts.Stop | None = None
    report: Report | None = None
    seen: facts.Seen | None = None
    opened: facts.Opened | None = None
    pane: facts.Shown | None = None
    # The agent has answered its brief, which takes only one reply.
    replied: bool = False
    # The developer has changed these things since its brief was written.
    changes: list[str] = field(default_factory=list)
    reworded: bool = False
    # The changes with these numbers are the developer's own words.
    instructions: set[int] = field(default_factory=set)
    # These say what became of its requests, by their ids.
    outcomes: dict[str, str] = field(default_factory=dict)

    @property
    def dialog(self) -> str | None:
        return self.pane.dialog if self.pane else None

    @property
    def account(self) -> Account:
        return account_named(self.launch.account)


@dataclass(slots=True)
class Handoff:
    author: facts.Launch
    reason: facts.HandoffReason
    packet: str | None = None


@dataclass(slots=True)
class Retries:
    """What has gone wrong since the task's last fresh start, and when it may be tried again."""

    # Failures are the task's own, setbacks are swarmlead's, and outages are a vendor's.
    failures: int = 0
    setbacks: int = 0
    outages: int = 0
    failed_reviews: int = 0
    trouble: str | None = None
    not_before: float = 0
    afresh_at: float = 0
    # These accounts cannot use the task's model, each with its error.
    without_model: dict[Account, str] = field(default_factory=dict)


@dataclass(slots=True)
class PastAttempts:
    """What the next attempt needs to know of the earlier ones. A review is no attempt."""

    accounts: list[str] = field(default_factory=list)
    vendors: list[str] = field(default_factory=list)
    denied: tuple[str, ...] = ()
    # The last attempt's agent said that it was done, and no amendment has come since.
    finished: facts.Launch | None = None
    # These are the last packet that a successor accepted, and the tree of the last one written.
    packet: str | None = None
    packet_tree: str | None = None
    # This is a vendor whose hard limit the task has met, with the time at which that lifts.
    limited: tuple[str, float] | None = None
    # The task has met this account's spending cap.
    capped: Account | None = None
    # This counts the failures that a stronger model might have avoided.
    failures: int = 0
    delegation_refused: bool = False
    # These are the last question that named no class, and what agents decided by themselves.
    own_question: str | None = None
    decisions: list[str] = field(default_factory=list)
    # An agent has offered this, for a `commit-msg` hook that refuses the developer's words.
    commit_message: str | None = None
    # An agent has left this for the tasks that need this one.
    note: str | None = None
    # The last attempt's agent has found that these invariants hold.
    invariants: frozenset[str] = frozenset()


@dataclass(slots=True)
class SharedWork:
    """Where the task's work is, in a plan that hosts share."""

    # These are the last commit that was handed in, and the host of the last lane.
    commit: str | None = None
    host: str | None = None
    # That host has newer work, which it could not hand in.
    stranded: bool = False


@dataclass(slots=True)
class LandingState:
    """How far the task's work has come on its way to the plan's branch."""

    # Its last lane says that the work is done, and no check has decided about that yet.
    claimed: bool = False
    baseline: facts.Baseline | None = None
    rejection: facts.Rejected | None = None
    intent: facts.Intent | None = None
    # An amendment has changed its checks since its last intent or proposal.
    outdated: bool = False
    # These are the commits of all its intents, and of the landings that still count.
    intended: list[str] = field(default_factory=list)
    landed: tuple[str, ...] = ()
    # This is a head that had the landed work in other commits, as after a rebase.
    found_in: str | None = None
    # This is its phase when that work left the branch, until the developer has decided about it.
    lost_while: Phase | None = None
    # Its work is on the branch, so landing it runs its gates there and merges nothing.
    only_gates: bool = False
    # These tests and commands have both failed and passed in its landings, through no fault of its.
    flaky: tuple[str, ...] = ()
    # Its work has made these commands fail now and then, so one pass of them is not enough.
    unsteady: tuple[str, ...] = ()
    # The developer has accepted its present work despite these.
    waived: frozenset[facts.Waivable] = frozenset()
    # These say what has closed it, and what was found out about the last change that it landed.
    closed_by: ClosedBy | None = None
    evidence: Evidence | None = None
    # It has landed a change with no clean review, which the developer did not waive.
    unreviewed: bool = False
    # The developer has sent it back with these words, and it has not landed since.
    sent_back: str | None = None
    # The developer has done its present work, so a failure goes back to them.
    by_hand: bool = False
    # Its work starts from the merge that it is to land.
    is_staged: bool = False


@dataclass(slots=True)
class ReviewState:
    proposal: facts.Proposed | None = None
    verdict: facts.Reviewed | None = None
    # These are the commits of its work that the review command and a reviewer last found clean.
    cleared_by_command: str | None = None
    cleared_by_lane: str | None = None
    approved: tuple[ChangedCheck, ...] = ()


@dataclass(slots=True)
class Steering:
    """What the developer has said about the task, or has changed in it."""

    answers: list[facts.Answer] = field(default_factory=list)
    # Its escalation is its agent's question, and not a count of failures.
    asked: bool = False
    changes: list[str] = field(default_factory=list)
    # These are the skipped tasks that it would need.
    goes_without: tuple[str, ...] = ()


@dataclass(slots=True)
class Adjustments:
    """How the task differs from `swarm.toml`, because a lane has asked for that."""

    granted: tuple[str, ...] = ()
    # These parts were split off from it.
    parts: tuple[Addition, ...] = ()
    # It also waits for these parts of the tasks that it needs.
    needs: tuple[str, ...] = ()


@dataclass(slots=True)
class ChildPlan:
    started: facts.Child | None = None
    milestones: set[str] = field(default_factory=set)
    pin: facts.Pin | None = None


@dataclass(slots=True)
class Task:
    rule: TaskRule
    phase: Phase = "pending"
    # It is set once a fact is about the task, or if the task does not start with a lane.
    begun: bool = False
    # A skipped task gets the phase "skipped" only once its lane has stopped.
    skipped: bool = False
    # It was skipped after it had landed, and this task reverts it.
    dropped_by: str | None = None
    attempts: int = 0
    lane: Lane | None = None
    handoff: Handoff | None = None
    waiting: facts.Waiting | None = None
    escalation: facts.Blocked | None = None
    retries: Retries = field(default_factory=Retries)
    past: PastAttempts = field(default_factory=PastAttempts)
    work: SharedWork = field(default_factory=SharedWork)
    landing: LandingState = field(default_factory=LandingState)
    review: ReviewState = field(default_factory=ReviewState)
    steering: Steering = field(default_factory=Steering)
    adjustments: Adjustments = field(default_factory=Adjustments)
    child: ChildPlan = field(default_factory=ChildPlan)

    @property
    def awaits_child(self) -> bool:
        return self.rule.has_child and self.child.pin is None and not self.closed

    @property
    def closed(self) -> bool:
        return self.phase in ("done", "skipped")

    @property
    def is_worked(self) -> bool:
        return bool(self.attempts or self.landing.by_hand)

    @property
    def lacks_merge(self) -> bool:
        """Whether any work on it would start without what it merges in, and so would undo that."""
        return bool(self.rule.merges) and not self.landing.is_staged

    @property
    def is_new_work(self) -> bool:
        """Whether its next lane would start from the head of the plan's branch, with no work."""
        is_sent_back = self.landing.sent_back is not None and self.landing.baseline is None
        return not self.rule.merges and (not self.attempts or is_sent_back)

    @property
    def has_handed_in(self) -> bool:
        """Whether its agent's work is on its way to the branch, or there, so none would follow."""
        is_finished = self.phase in ("landing", "done") or self.review.proposal
        is_plain = not (self.rule.laneless or self.rule.merges or self.rule.checks_all)
        return bool(is_finished and self.attempts and is_plain and not self.needs_developer)

    @property
    def lost(self) -> bool:
        return self.landing.lost_while is not None

    @property
    def id(self) -> str:
        return self.rule.id

    @property
    def delegable(self) -> bool:
        return self.rule.delegable and not self.past.delegation_refused

    @property
    def is_unproved(self) -> bool:
        """Return whether it has landed a change that nothing has shown to do its job."""
        has_change = self.phase == "done" and self.review.verdict and not self.rule.needs_no_proof
        return bool(has_change) and self.landing.closed_by in ("reviewed", "gates")

    @property
    def waivable(self) -> facts.Waivable | None:
        """Return what `accept` would set aside, if the task is held by such a thing."""
        if self.closed or self.skipped or self.lane:
            return None
        if self.review.proposal or self.retries.failed_reviews:
            return "review"
        return self.landing.rejection.waivable if self.landing.rejection else None

    @property
    def needs_developer(self) -> bool:
        return bool(self.escalation or self.lost or (self.waiting and self.waiting.for_developer))


class Frontier(NamedTuple):
    """The open tasks that could move. It stays valid until a task begins or closes."""

    # These tasks have begun and are still open.
    begun: list[Task]
    # These have begun, and all their prerequisites are closed.
    free: list[Task]
    # These are ready for their first lane. The most urgent comes first.
    fresh: list[Task]
    all_closed: bool

    @classmethod
    def of(cls, tasks: Mapping[str, Task], rank: Mapping[str, int]) -> "Frontier":
        closed = {name for name, task in tasks.items() if task.closed}
        still_open = [task for name, task in tasks.items() if name not in closed]
        free = [task for task in still_open if closed.issuperset(task.rule.needs)]
        return cls(
            begun=[task for task in still_open if task.begun],
            free=[task for task in free if task.begun],
            fresh=sorted((task for task in free if not task.begun), key=lambda t: rank[t.id]),
            all_closed=not still_open,
        )
