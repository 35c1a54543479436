"""The facts that the lead records. Each is one line, `SWARM: <kind> <JSON>`, in the journal."""

import json
from typing import ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict

from capacity import Reading, Thresholds, Verdict
from orchestrator.core.additions import Addition
from orchestrator.core.evidence import ChangedCheck, Evidence, WholeChange
from orchestrator.model.attempts import Ending, Pane
from orchestrator.model.mail import LEAD

PREFIX = "SWARM: "
BY_COMMAND = "command"
# `retry` takes this name in place of a task, to publish the work again.
FINISH = "finish"

HandoffReason = Literal["capacity_critical", "capacity_low", "context_pressure", "usage_limit"]
StopReason = HandoffReason | Literal["done", "blocked", "pause", "limit", "amended"]
# Work is stranded if its host could not send it, and superseded if the host fell silent.
Withheld = Literal["stranded", "superseded"]
# The developer may accept work that was refused for one of these.
Waivable = Literal["strays", "changed_checks", "no_proof", "review"]
ReleaseReason = Literal["done", "paused", "parked", "halted", "asked"]


class Fact(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    epoch: int = 0
    at: float = 0
    # This is the id of the letter that caused it, which is then never applied again.
    letter: str | None = None

    kinds: ClassVar[dict[str, type["Fact"]]] = {}

    def __init_subclass__(cls) -> None:
        Fact.kinds[cls.__name__.lower()] = cls

    def dated(self, epoch: int, now: float) -> "Fact":
        return self.model_copy(update={"epoch": epoch, "at": round(now, 3)})

    def statement(self) -> str:
        fields = json.dumps(self.model_dump(exclude_none=True), ensure_ascii=False)
        return f"{PREFIX}{type(self).__name__.lower()} {fields}"

    @staticmethod
    def parse(statement: str) -> "Fact":
        kind, _, fields = statement.removeprefix(PREFIX).partition(" ")
        fact = Fact.kinds[kind].model_validate(json.loads(fields))
        # Nothing asks which fields were given, and that set is larger than the fields themselves.
        fact.model_fields_set.clear()
        return fact


class TaskFact(Fact):
    task: str


class Lead(Fact):
    # "amendment" is found only in the journals of version 0.1.
    how: Literal["claim", "handover", "takeover", "amendment"]
    address: str
    pid: int
    started: str
    account: str | None = None
    reason: str | None = None
    packet: str | None = None
    # A takeover that the developer asked for is no sign of trouble.
    asked: bool = False
    # In a shared plan, these say where it runs and whether it had to wait for the store.
    host: str | None = None
    outage: bool | None = None
    # Until the next claim no agent is started, and the plan pauses when it would need one.
    without_agents: bool | None = None


class Host(Fact):
    """A machine of a shared plan, with the lanes that it offers on each account."""

    name: str
    present: bool
    accounts: dict[str, int] = {}


class Successor(Fact):
    address: str


class Handover(Fact):
    to: str
    reason: str
    packet: str | None = None


class Paused(Fact):
    halted: bool = False


class Parked(Fact):
    reason: str
    until: float | None = None


class Released(Fact):
    why: ReleaseReason


class Pool(Fact):
    """The accounts that lanes may use from now on."""

    accounts: tuple[str, ...]


class Capacity(Fact):
    """An account's verdict, with the reading that it is based on, before any cap is applied."""

    account: str
    verdict: Verdict
    headroom: float | None = None
    resets_at: float | None = None
    rate_limited: bool = False
    source: Literal["ak", "agent"] | None = None
    # These are from `ak`. Its thresholds also hold for the figures that agents reveal later.
    thresholds: Thresholds | None = None
    ak_verdict: Verdict | None = None
    ak_capped: bool | None = None

    @classmethod
    def of(
        cls, account: str, verdict: Verdict, read: Reading, source: Literal["ak", "agent"] | None
    ) -> Self:
        return cls(
            account=account,
            verdict=verdict,
            headroom=read.headroom,
            resets_at=read.resets_at,
            rate_limited=read.rate_limited,
            source=source,
            thresholds=read.thresholds,
            ak_verdict=read.verdict,
            ak_capped=read.capped or None,
        )

    @property
    def reading(self) -> Reading:
        return Reading(
            self.headroom,
            self.resets_at,
            self.rate_limited,
            verdict=self.ak_verdict,
            thresholds=self.thresholds,
            capped=bool(self.ak_capped),
        )


class Capped(Fact):
    """The developer has capped an account, or has lifted the cap if `percent` is None."""

    profile: str
    prefix: str | None = None
    percent: int | None = None


class Warned(Fact):
    text: str


class Launch(TaskFact):
    attempt: int
    number: int
    address: str
    account: str
    slot: int
    delegated: bool
    # A review judges the work of attempt number `attempt`, and does not count as an attempt.
    review: bool = False
    host: str | None = None
    # This is set if the model is not its agent's usual one.
    model: str | None = None
    # It goes on with the conversation of the lane with this number, if its agent can.
    resumes: int | None = None


class Adopted(TaskFact):
    attempt: int
    keeper: int


class Opened(TaskFact):
    """A pane was opened for `lane`. Its brief is the question with the id `ask` from `briefer`."""

    lane: str
    address: str
    terminal: str
    briefer: str
    ask: str

    @property
    def pane(self) -> Pane:
        return Pane(self.address.partition(":")[2], self.terminal)


class Shown(TaskFact):
    """The running attempt's pane has moved, shows a dialog, or cannot take a message."""

    address: str
    dialog: str | None = None
    undelivered: str | None = None


class Seen(TaskFact):
    """What the running attempt's agent has been denied and has spent so far."""

    denied: tuple[str, ...] = ()
    tokens: int | None = None
    cost_usd: float | None = None


class Stop(TaskFact):
    attempt: int
    reason: StopReason


class End(TaskFact):
    attempt: int
    ending: Ending
    next: Literal["land", "handoff", "retry"]
    reason: StopReason | None = None
    # This marks a failure of the task itself, which counts against `max_attempts`.
    charged: bool = False
    detail: str = ""
    resets_at: float | None = None
    # Its billing problem is a spending cap.
    capped: bool | None = None
    denied: tuple[str, ...] = ()
    tokens: int | None = None
    cost_usd: float | None = None
    # In a shared plan, these are the commit that its host handed in, or why there is none.
    work: str | None = None
    withheld: Withheld | None = None


class Packet(TaskFact):
    path: str
    # This is the worktree's content, which shows whether a chain of handoffs makes progress.
    tree: str


class Mismatch(Fact):
    path: str
    differences: tuple[str, ...]


class Accepted(TaskFact):
    path: str
    by: str


class Baseline(TaskFact):
    """The gates that passed on `commit`, before the task, and the stray paths that `setup` made."""

    commit: str
    passed: tuple[str, ...] = ()
    # These failed there in a way that their pass can prove the change.
    failed: tuple[str, ...] = ()
    made: tuple[str, ...] = ()


class Measured(TaskFact):
    name: str
    before: float
    after: float


class Flaky(TaskFact):
    """The command has both failed and passed on one tree: in these tests, if they are known."""

    command: str
    tests: tuple[str, ...] = ()


class Rejected(TaskFact):
    reason: str
    log: str | None = None
    waivable: Waivable | None = None
    # This command has failed with the work now and then.
    unsteady: str | None = None
    # These are the first of the tests that it breaks.
    tests: tuple[str, ...] = ()


class Staged(TaskFact):
    """A merge that could not land is now the task's checkpoint, for someone to mend."""

    work: str


class Waived(TaskFact):
    """The developer has accepted the task's work, despite what it was last refused for."""


class Intent(TaskFact):
    """These runs passed on `commit`, and the plan's branch is about to move there."""

    commit: str
    contract: str
    gates: tuple[str, ...]
    # Each control pair has its criterion, its verdict and its log here.
    controls: tuple[tuple[str, str, str], ...] = ()
    evidence: Evidence | None = None
    whole: WholeChange | None = None
    # The task has written these files of the plan's folder. Each has its mode and its blob.
    results: dict[str, tuple[str, str]] | None = None
    # These invariants hold. Each has the agent that has evaluated it.
    invariants: dict[str, str] | None = None
    # For a task without any criterion, this says what shows that it is done.
    verified: str | None = None


class Proposed(TaskFact):
    """The task's `work` has passed on top of `base`. A reviewer lane decides about the intent."""

    base: str
    work: str
    intent: Intent
    # In a merge, the lane's own change starts from this commit.
    merged: str | None = None


class Reviewed(TaskFact):
    state: Literal["clean", "critical", "missing", "error", "incomplete"]
    # This is `command`, or the reviewer's account.
    by: str | None = None
    work: str | None = None
    findings: str = ""
    # The reviewer was shown these, and has found them right.
    approved: tuple[ChangedCheck, ...] = ()
    # The command has only exited with 0, as one may do that has looked at nothing.
    is_silent: bool | None = None
    log: str | None = None


class Landed(TaskFact):
    commit: str
    # This says why the task's worktree was not removed.
    kept: str | None = None


class Moved(Fact):
    """Someone else has changed the plan's branch, which is now at `head`."""

    head: str
    # The landed work of `lost` tasks is gone. That of `found` ones is back, or in other commits.
    lost: tuple[str, ...] = ()
    found: tuple[str, ...] = ()
    # The gates have not all run on these newest commits, nor on `more` older ones.
    unchecked: tuple[str, ...] = ()
    more: int = 0
    # These tasks were done, and their gates must pass again on the branch as it is.
    recheck: tuple[str, ...] = ()


class Restored(Fact):
    """The records are those of a checkpoint. `landed` has the commits that came after it."""

    landed: dict[str, str] = {}


class Published(Fact):
    commit: str
    remote: str | None = None
    tag: str | None = None
    pull_request: str | None = None
    # The plan is not done until the pull request has been followed. A tag waits for that too.
    is_followed: bool | None = None


class Followed(Fact):
    """The pull request needs nothing more from the plan."""

    outcome: Literal["green", "unchecked", "merged", "closed"]
    # These checks fail on the branch that it is for, too.
    red: tuple[str, ...] = ()


class Unpublished(Fact):
    """Publishing has failed. If `escalation` is set, another try would change nothing."""

    reason: str
    escalation: str | None = None


class Pin(BaseModel):
    """What a child plan has released: its tag or else its commit, and where to get that."""

    model_config = ConfigDict(frozen=True)

    version: str
    commit: str
    repo: str


class GoAhead(Fact):
    """A parent plan has started this one. `pins` has the earlier children's versions, by task."""

    parent: str
    workspace: str
    pins: dict[str, Pin] = {}


class Child(TaskFact):
    folder: str


class Milestone(TaskFact):
    text: str


class ChildDone(TaskFact):
    pin: Pin


class Waiting(TaskFact):
    """The task waits for `reason`, or has stopped waiting if that is None."""

    reason: str | None = None
    for_developer: bool = False


class Setback(TaskFact):
    """swarmlead itself failed to move the task on. This does not count as the task's failure."""

    reason: str


class Blocked(Fact):
    """The developer is needed: for `account` if set, else for `task`, else for the plan."""

    escalation: str
    needs: str
    task: str | None = None
    account: str | None = None


class Retry(TaskFact):
    pass


class Answer(TaskFact):
    text: str
    relayed_by: str | None = None


class Requested(Fact):
    """Someone has asked for the plan to be amended."""

    kind: Literal["apply", "skip", "restore", "reopen", "land", "add", "widen"]
    task: str | None = None
    # This is `lead` or a lane's address. With None, it was the developer.
    by: str | None = None
    text: str | None = None
    paths: tuple[str, ...] | None = None
    addition: Addition | None = None


class Amended(Fact):
    request: str
    contract: str
    # This says what was edited in each task that had begun. `reworded` ones have a new text.
    changed: dict[str, str] = {}
    reworded: tuple[str, ...] = ()
    # These tasks were done, and their gates must pass again.
    reopened: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    restored: tuple[str, ...] = ()
    # For each task, these are the prerequisites that it has lost because they were skipped.
    goes_without: dict[str, tuple[str, ...]] = {}
    # False if the settings that all checks share, such as `setup` or `review`, are unchanged.
    affects_all: bool = True
    # The lead has made it, within what `swarm.toml` allows.
    by_lead: bool = False
    # These tasks wait for the one that was added.
    added: Addition | None = None
    waiting: tuple[str, ...] = ()
    # These paths were added to each task's `touches`.
    granted: dict[str, tuple[str, ...]] = {}
    # Each of these tasks goes back to a lane, with the developer's words.
    sent_back: dict[str, str] = {}
    # The developer has done the work of these tasks.
    by_hand: tuple[str, ...] = ()

    def affects(self, task: str) -> bool:
        """Return whether the results of the task's earlier checks no longer count."""
        named = (*self.changed, *self.reopened, *self.skipped, *self.restored, *self.by_hand)
        return self.affects_all or task in named


class Declined(Fact):
    request: str
    reason: str


class Message(Fact):
    id: str
    kind: Literal["notice", "ask", "reply", "instruction"]
    sender: str
    to: tuple[str, ...]
    text: str
    sender_task: str | None = None
    reply_to: str | None = None
    # It concerns the recipients' current attempts, and not their successors.
    this_attempt: bool = False
    stale: bool = False
    refused: str | None = None
    # A message from herdr-peers has its id there, and the pane that it was pasted into.
    peer_id: str | None = None
    pasted_at: str | None = None
    stamped: str | None = None

    @property
    def origin(self) -> str:
        """Return the mailbox for an answer: a task's, another agent's pane, or the developer's."""
        return self.sender_task or (self.sender if self.pasted_at else LEAD)
