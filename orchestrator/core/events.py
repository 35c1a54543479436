"""The events that the shell reports to the core."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

from capacity import Account, Reading
from orchestrator.core.commands import Work
from orchestrator.core.facts import Amended, Declined, Fact
from orchestrator.core.letters import Letter
from orchestrator.model.attempts import AttemptResult


class WaitingLead(NamedTuple):
    address: str
    account: Account | None = None


@dataclass(frozen=True)
class TermStarted:
    # `ak` can report the capacity of these accounts.
    askable: frozenset[Account] = frozenset()
    no_wait: bool = False
    # This tells interactive lanes of the new lead, in the format of herdr-peers.
    lead_notice: str | None = None


@dataclass(frozen=True)
class SuccessionChanged:
    candidates: tuple[WaitingLead, ...]


@dataclass(frozen=True)
class Tick:
    pass


@dataclass(frozen=True)
class LetterArrived:
    letter: Letter


@dataclass(frozen=True)
class Probed:
    account: Account
    reading: Reading


@dataclass(frozen=True)
class LimitReached:
    """The plan has passed a limit on money or tokens, so no more work may run."""


@dataclass(frozen=True)
class Noted:
    """An effect that is still running has a fact to record."""

    fact: Fact


@dataclass(frozen=True)
class Finished:
    """A task's effect is over, with this fact as its outcome."""

    task: str
    fact: Fact


@dataclass(frozen=True)
class Prepared:
    task: str


@dataclass(frozen=True)
class Contended:
    """Someone else holds a git lock, or the account. It is worth another try soon."""

    task: str
    reason: str
    account: Account | None = None
    retry_in: float = 1


@dataclass(frozen=True)
class LaneEnded:
    """The attempt's whole process tree is gone."""

    task: str
    result: AttemptResult


@dataclass(frozen=True)
class Queued:
    """The task's work is collected, and can be checked."""

    task: str


@dataclass(frozen=True)
class Merged:
    """A check has begun. `commit` lands if it passes, and is None if a reviewer comes first."""

    task: str
    base: str
    commit: str | None


@dataclass(frozen=True)
class Checked:
    """A check is over. `commit` is None unless it passed."""

    task: str
    base: str
    commit: str | None


@dataclass(frozen=True)
class Outdated:
    """The branch or the task's contract has changed, so the task must be checked again."""

    task: str


@dataclass(frozen=True)
class OnBranch:
    """The commit that passed the task's checks is on the plan's branch."""

    task: str


@dataclass(frozen=True)
class PlanAmended:
    """The outcome is on record, and the state is the journal's replay under the new rules."""

    outcome: Amended | Declined
    askable: frozenset[Account] = frozenset()


@dataclass(frozen=True)
class BranchTouched:
    """The plan's branch may have moved."""


@dataclass(frozen=True)
class Surveyed:
    # This is None if the branch is gone.
    head: str | None
    # Work is present in its recorded commits, rewritten (by a rebase or a squash), or missing.
    present: tuple[Work, ...] = ()
    rewritten: tuple[Work, ...] = ()
    missing: tuple[Work, ...] = ()
    # These are the commits that no landing made, newest first.
    unchecked: tuple[str, ...] = ()


@dataclass(frozen=True)
class Unsurveyed:
    reason: str


LandingEvent = Queued | Merged | Checked | Outdated | OnBranch
Event = (
    TermStarted
    | LandingEvent
    | PlanAmended
    | SuccessionChanged
    | Tick
    | LetterArrived
    | Probed
    | LimitReached
    | Noted
    | Finished
    | Prepared
    | Contended
    | LaneEnded
    | BranchTouched
    | Surveyed
    | Unsurveyed
)


# The shell's jobs report to the core through this.
Emit = Callable[[Event], Awaitable[None]]
