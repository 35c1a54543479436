"""The commands that the core gives the shell. Each can be repeated, or recognised as done."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, dataclass_transform

from capacity import Account
from orchestrator.core.facts import Fact, Intent, Launch, ReleaseReason, Requested, StopReason
from orchestrator.core.state import Delivery
from orchestrator.core.tasks import Handoff, Task


@dataclass_transform(frozen_default=True)
class Command:
    """Each subclass is a frozen dataclass."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)


class Write(Command):
    """It is done in order, before the next event."""


class Effect(Command):
    """It runs beside others, and may answer with an event."""


class TaskEffect(Effect):
    """It keeps its task busy until it has answered."""

    task: str


class Departure(Command):
    """It ends the term."""


class Record(Write):
    fact: Fact


class Deliver(Write):
    delivery: Delivery


class StopLane(Write):
    launch: Launch
    reason: StopReason
    # The agent has said that it is finished, so it is about to exit.
    leaving: bool
    notice: str | None
    interactive: bool


class CloseDelegation(Write):
    launch: Launch
    state: Literal["completed", "failed", "cancelled"]


class Sample(Write):
    """Record the whole plan's running totals, which this lane was the last to change."""

    launch: Launch
    tokens: int | None
    cost_usd: float | None


class WakeAt(Command):
    moment: float


class Probe(Effect):
    account: Account
    fresh: bool


class Prepare(TaskEffect):
    """Get the lease and the worktree for a launch that is not yet on record."""

    launch: Launch
    # These earlier lanes used the same account, and their leases may be released.
    spent: tuple[Launch, ...]


class RunLane(Effect):
    """Start or adopt the lane, and see it to its end. `task` is a copy."""

    launch: Launch
    task: Task


class Retire(Effect):
    """Release the lane's lease, and close its pane."""

    launch: Launch


class WritePacket(TaskEffect):
    handoff: Handoff


class Land(TaskEffect):
    """Do the part of a landing that needs no place in the queue. `subject` is a copy."""

    subject: Task
    # Its intent is on the branch, but the passes of that intent no longer count.
    again: bool = False


class Check(TaskEffect):
    """Merge the task's work onto `base` and check it. None stands for the head of the branch."""

    base: str | None
    # It checks the commit of the last check once more, so that those behind it keep their base.
    same: bool = False


class StopCheck(Effect):
    """Start no further check in the task's current job, which still answers with its event."""

    task: str
    end_gates: bool


class CancelLanding(Effect):
    """As `StopCheck`, and end every command that is running for this landing."""

    task: str


class Conclude(TaskEffect):
    """If the branch is at `base`, record the result of the check, and move the branch on a pass."""

    base: str


class Close(TaskEffect):
    """Record the passes of a commit that is on the branch, and complete the task."""


class EndLanding(Effect):
    """Free the workspace in which the task was checked."""

    task: str


class Recheck(TaskEffect):
    """See whether the developer has given what the task waits for."""

    landing: bool
    intent: Intent | None


class Follow(TaskEffect):
    """Start the task's child plan if it is due, and see it to its end."""


class Work(NamedTuple):
    """The commits that a task has landed. `LandingState` explains the fields."""

    task: str
    landed: tuple[str, ...]
    intended: tuple[str, ...] = ()
    found_in: str | None = None


class Survey(Effect):
    """Find which tasks' work is on the branch, and what others have added since `checked`."""

    works: tuple[Work, ...]
    checked: str | None
    # The plan ends or is published if nothing is found.
    is_last: bool


class LookAtBase(Effect):
    """Find what the plan's branch lacks of its base."""

    # The plan has once been finished at this commit, which may have been merged since.
    finished: str | None
    # Others may have added to the branch of its pull request.
    is_proposed: bool
    # This is the last commit of the base that was brought in.
    synced: str | None


class Publish(Effect):
    commit: str
    # It is only a further round of this pull request, or that is green and only the tag is left.
    pull_request: str | None = None
    is_green: bool = False


class LookAtPullRequest(Effect):
    address: str
    commit: str
    # The comments with these ids have become tasks.
    answered: frozenset[str]


class HandOver(Departure):
    to: str
    reason: str


class Amend(Command):
    """Change the plan, record the outcome, and replay the journal under the new rules."""

    request: Requested


class Release(Departure):
    why: ReleaseReason
