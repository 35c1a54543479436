"""The interfaces through which a lead uses the terminal that it runs in."""

from collections.abc import Collection
from typing import Protocol

import anyio

from orchestrator.core.facts import ReleaseReason, Unpublished
from orchestrator.core.state import Delivery, State
from orchestrator.core.succession import Bid
from orchestrator.lead.attempts.runner import AttemptRunner
from orchestrator.lead.fence import Fence
from orchestrator.lead.roster import Waiter
from orchestrator.model.attempts import Pane
from orchestrator.plan.live_plan import LivePlan
from orchestrator.plan.records import LeadStatus


class Presence:
    """Shows one term to people and to other agents. The defaults show nothing."""

    async def keep_up(self, task_status: anyio.abc.TaskStatus[str | None]) -> None:
        """Start with the notice that tells interactive lanes of this lead, if they need one."""
        task_status.started(None)

    def deliver(self, delivery: Delivery) -> None:
        """Give a reply to an agent that has asked this plan and is no lane of it."""

    def notifies(self) -> bool:
        """Return whether the terminal itself shows escalations and the plan's end. It may wait."""
        return False

    def objection(self) -> Unpublished | None:
        """Return why the work must not be delivered, if other agents may know another lead."""
        return None

    def hand_over(self, to: str) -> None:
        pass

    def release(self, why: ReleaseReason, dismissed: Collection[Waiter]) -> None:
        pass


class Terminal(Protocol):
    pane: Pane | None
    # These variables describe the terminal. No process of the plan inherits them.
    variables: Collection[str]

    async def listen(self) -> None:
        """Pass what is pasted into the terminal on to whoever leads."""

    def bid_after_agent(self, status: LeadStatus) -> Bid | None:
        """Return a bid if an agent was leading the plan by itself, and has left."""

    def show_following(self) -> None: ...

    def presence(self, plan: LivePlan, fence: Fence, state: State) -> Presence: ...

    def interactive_runner(self, fence: Fence) -> AttemptRunner: ...
