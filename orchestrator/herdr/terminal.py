"""A member's terminal, which may be a pane of Herdr, near one, or outside Herdr."""

import os
from collections.abc import Collection
from contextlib import suppress

from orchestrator.core.state import State
from orchestrator.core.succession import Bid
from orchestrator.herdr.agent_lead import AgentLead
from orchestrator.herdr.client import Herdr, HerdrError
from orchestrator.herdr.enter import PANE_VARIABLES
from orchestrator.herdr.own_pane import OwnPane
from orchestrator.herdr.pane_runner import PaneRunner
from orchestrator.herdr.presence import HerdrPresence
from orchestrator.lead.attempts.runner import AttemptRunner
from orchestrator.lead.fence import Fence
from orchestrator.lead.terminal import Presence
from orchestrator.mail.spool import Spool
from orchestrator.model.wire import Classified
from orchestrator.plan.live_plan import LivePlan
from orchestrator.plan.records import LeadStatus, PlanRecords
from orchestrator.plan.stored_settings import StoredSettings


class HerdrTerminal:
    # With the lead's pane in its variables, an agent would report its own state there.
    variables: Collection[str] = tuple(name for name in PANE_VARIABLES if "HERDR" in name)

    def __init__(
        self, records: PlanRecords, own: OwnPane | None, *, no_wait: bool, follows_agent: bool
    ) -> None:
        """With `follows_agent`, it stands by for an agent that leads through herdr-peers."""
        self._records, self._own, self._no_wait = records, own, no_wait
        self._herdr, self.pane = Herdr.from_env(os.environ), own.pane if own else None
        self._agent: AgentLead | None = None
        if own and follows_agent:
            patience = StoredSettings.load(records.layout).settings.lead.patience
            self._agent = AgentLead(records.layout, own, patience)

    async def listen(self) -> None:
        if self._own:
            await self._own.listen(Spool(self._records.layout.mail), self._intercept)

    def bid_after_agent(self, status: LeadStatus) -> Bid | None:
        if self._agent and (reason := self._agent.has_left(status)):
            return Bid("claim", reason, self._agent.packet())
        return None

    def show_following(self) -> None:
        with suppress(HerdrError):
            if self._own:
                self._own.show("following")

    def presence(self, plan: LivePlan, fence: Fence, state: State) -> Presence:
        self._agent = None
        if self._herdr is None:
            return Presence()
        return HerdrPresence(self._herdr, self._own, plan, fence, state, self._no_wait)

    def interactive_runner(self, fence: Fence) -> AttemptRunner:
        return PaneRunner(fence, self._herdr, self._own)

    def _intercept(self, message: Classified) -> bool:
        """Take the replies to our asks for a sign of life, which come while an agent leads."""
        if self._agent is None or self._records.lead_status().occupied:
            return False
        self._agent.receive(message)
        return message.kind == "reply"
