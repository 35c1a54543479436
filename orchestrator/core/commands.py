"""The commands that the core gives the shell. Each can be repeated, or recognised as done."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from capacity import Account
from orchestrator.core.facts import Fact, Intent, Launch, ReleaseReason, Requested, StopReason
from orchestrator.core.state import Delivery
from orchestrator.core.tasks import Handoff, Task


@dataclass(frozen=True)
class Record:
    fact: Fact


@dataclass(frozen=True)
class Deliver:
    delivery: Delivery


@dataclass(frozen=True)
class StopLane:
    launch: Launch
    reason: StopReason
    # The agent has said that it is finished, so it is about to exit.
    leaving: bool
    notice: str | None
    interactive: bool


@dataclass(frozen=True)
class CloseDelegation:
    launch: Launch
    state: Literal["completed", "failed", "cancelled"]


@dataclass(frozen=True)
class Sample:
    """Record the whole plan's running totals, which this lane was the last to change."""

    launch: Launch
    tokens: int | None
    cost_usd: float | None


@dataclass(frozen=True)
class WakeAt:
    moment: float


@dataclass(frozen=True)
class Probe:
    account: Account
    fresh: bool


@dataclass(frozen=True)
class Prepare:
    """Get the lease and the worktree for a launch that is not yet on record."""

    launch: Launch
    # These earlier lanes used the same account, and their leases may be released.
    spent: tuple[Launch, ...]

    @property
    def task(self) -> str:
        return self.launch.task


@dataclass(frozen=True)
class RunLane:
    """Start or adopt the lane, and see it to its end. `task` is a copy."""

    launch: Launch
    task: Task


@dataclass(frozen=True)
class Retire:
    """Release the lane's lease, and close its pane."""

    launch: Launch


@dataclass(frozen=True)
class WritePacket:
    handoff: Handoff

    @property
    def task(self) -> str:
        return self.handoff.author.task


@dataclass(frozen=True)
class Land:
    """Do the part of a landing that needs no place in the queue. `subject` is a copy."""

    subject: Task
    # Its intent is on the branch, but the passes of that intent no longer count.
    again: bool = False

    @property
    def task(self) -> str:
        return self.subject.id


@dataclass(frozen=True)
class Check:
    """Merge the task's work onto `base` and check it. None stands for the head of the branch."""

    task: str
    base: str | None


@dataclass(frozen=True)
class StopCheck:
    """Start no further check in the task's current job, which still answers with its event."""

    task: str
    end_gates: bool


@dataclass(frozen=True)
class CancelLanding:
    """As `StopCheck`, and end every command that is running for this landing."""

    task: str


@dataclass(frozen=True)
class Conclude:
    """If the branch is at `base`, record the result of the check, and move the branch on a pass."""

    task: str
    base: str


@dataclass(frozen=True)
class Close:
    """Record the passes of a commit that is on the branch, and complete the task."""

    task: str


@dataclass(frozen=True)
class EndLanding:
    """Free the workspace in which the task was checked."""

    task: str


@dataclass(frozen=True)
class Recheck:
    """See whether the developer has given what the task waits for."""

    task: str
    landing: bool
    intent: Intent | None


@dataclass(frozen=True)
class Follow:
    """Start the task's child plan if it is due, and see it to its end."""

    task: str


class Work(NamedTuple):
    """The commits that a task has landed. `LandingState` explains the fields."""

    task: str
    landed: tuple[str, ...]
    intended: tuple[str, ...] = ()
    found_in: str | None = None


@dataclass(frozen=True)
class Survey:
    """Find which tasks' work is on the branch, and what others have added since `checked`."""

    works: tuple[Work, ...]
    checked: str | None
    # The plan ends or is published if nothing is found.
    is_last: bool


@dataclass(frozen=True)
class Publish:
    commit: str


@dataclass(frozen=True)
class HandOver:
    to: str
    reason: str


@dataclass(frozen=True)
class Amend:
    """Change the plan, record the outcome, and replay the journal under the new rules."""

    request: Requested


@dataclass(frozen=True)
class Release:
    why: ReleaseReason


# These are done in order, before the next event.
Write = Record | Deliver | StopLane | CloseDelegation | Sample
# These run side by side, and each answers with an event.
TaskEffect = Prepare | WritePacket | Land | Check | Conclude | Close | Recheck | Follow
Effect = (
    TaskEffect
    | Probe
    | RunLane
    | Retire
    | StopCheck
    | CancelLanding
    | EndLanding
    | Survey
    | Publish
)
Departure = HandOver | Release
Command = Write | Effect | WakeAt | Amend | Departure
