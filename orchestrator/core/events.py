"""The events that the shell reports to the core."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple, dataclass_transform

from capacity import Account, Reading
from orchestrator.core.additions import Addition
from orchestrator.core.commands import Work
from orchestrator.core.facts import Amended, Declined, Fact
from orchestrator.core.letters import Letter
from orchestrator.model.attempts import AttemptResult
from orchestrator.model.pull_request import PullRequest


class WaitingLead(NamedTuple):
    address: str
    account: Account | None = None


@dataclass_transform(frozen_default=True)
class Event:
    """Each subclass is a frozen dataclass."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)


class LandingEvent(Event):
    task: str


class TermStarted(Event):
    # `ak` can report the capacity of these accounts.
    askable: frozenset[Account] = frozenset()
    no_wait: bool = False
    # This tells interactive lanes of the new lead, in the format of herdr-peers.
    lead_notice: str | None = None


class SuccessionChanged(Event):
    candidates: tuple[WaitingLead, ...]


class Tick(Event):
    pass


class LetterArrived(Event):
    letter: Letter


class Pick(NamedTuple):
    """Whether `ak` would choose an account for this plan, and how many leases others have on it."""

    eligible: bool = True
    leases: int = 0


class Probed(Event):
    account: Account
    reading: Reading
    pick: Pick = Pick()


class LimitReached(Event):
    """The plan has passed a limit on money or tokens, so no more work may run."""


class Noted(Event):
    """An effect that is still running has a fact to record."""

    fact: Fact


class Finished(Event):
    """A task's effect is over, with this fact as its outcome."""

    task: str
    fact: Fact
    # It has first made this checkpoint of a merge.
    staged: str | None = None


class Prepared(Event):
    task: str


class Contended(Event):
    """Someone else holds a git lock, or the account. It is worth another try soon."""

    task: str
    reason: str
    account: Account | None = None
    retry_in: float = 1


class LaneEnded(Event):
    """The attempt's whole process tree is gone."""

    task: str
    result: AttemptResult


class Queued(LandingEvent):
    """The task's work is collected, and can be checked."""


class Merged(LandingEvent):
    """A check has begun. `commit` lands if it passes, and is None if a reviewer comes first."""

    base: str
    commit: str | None


class Checked(LandingEvent):
    """A check is over. `commit` is None unless it passed."""

    base: str
    commit: str | None
    # The tests ran on this commit, which is the last of a batch.
    tested_as: str | None = None


class Outdated(LandingEvent):
    """The branch or the task's contract has changed, so the task must be checked again."""


class OnBranch(LandingEvent):
    """The commit that passed the task's checks is on the plan's branch."""


class PlanAmended(Event):
    """The outcome is on record, and the state is the journal's replay under the new rules."""

    outcome: Amended | Declined
    askable: frozenset[Account] = frozenset()


class BranchTouched(Event):
    """The plan's branch may have moved."""


class Surveyed(Event):
    # This is None if the branch is gone.
    head: str | None
    # Work is present in its recorded commits, rewritten (by a rebase or a squash), or missing.
    present: tuple[Work, ...] = ()
    rewritten: tuple[Work, ...] = ()
    missing: tuple[Work, ...] = ()
    # These are the commits that no landing made, newest first.
    unchecked: tuple[str, ...] = ()


class Unsurveyed(Event):
    reason: str


class BaseSeen(Event):
    # This task would bring in what the plan's branch lacks.
    sync: Addition | None = None
    problem: str | None = None


class PullRequestSeen(Event):
    commit: str
    found: PullRequest | None = None
    problem: str | None = None
    needs_login: bool = False


# The shell's jobs report to the core through this.
Emit = Callable[[Event], Awaitable[None]]
