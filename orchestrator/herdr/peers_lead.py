"""Leads the plan in herdr-peers for one term: keeps its record, and checks it before a delivery."""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from orchestrator.core import facts
from orchestrator.herdr import panes
from orchestrator.herdr.agent_lead import peers_plan, peers_record
from orchestrator.herdr.client import Herdr, HerdrError
from orchestrator.herdr.own_pane import OwnPane
from orchestrator.herdr.peers.leadership import MAX_LISTED, LeadRecord, lead_notice
from orchestrator.herdr.peers.program import PeersError, PeersRefusal
from orchestrator.lead.fence import Fence
from orchestrator.model import wire

_RETRY_SECONDS = 30
_TYPING_PATIENCE = 5


class PeersLead:
    """A lead without a pane can only read the record."""

    def __init__(
        self, herdr: Herdr, own: OwnPane | None, fence: Fence, warn: Callable[[str], None]
    ) -> None:
        self._herdr, self._own, self._fence, self._warn = herdr, own, fence, warn
        self._plan = peers_plan(fence.layout)
        self._peers = peers_record(fence.layout, self._plan)
        self._record: LeadRecord | None = None
        self._synced: object = None
        self._failed_at = -math.inf

    @property
    def can_sync(self) -> bool:
        return self._peers.present and time.monotonic() - self._failed_at >= _RETRY_SECONDS

    def sync(self, lanes: Sequence[str], succession: Sequence[str], reason: str | None) -> None:
        assert self._own is not None
        me = self._own.address
        if (me, lanes, succession) == self._synced:
            return
        self._fence.check()
        try:
            before = self._record or self._peers.show()
            if former := self._own.addresses - {me}:
                self._peers.follow_move(me, former, reason)
            self._record = self._peers.sync(me, lanes, succession, reason)
        except PeersError as error:
            self._failed_at = time.monotonic()
            self._warn(f"`lead` may not resolve for herdr-peers: {error}")
            return
        self._synced = me, lanes, succession
        if before and before.lead and before.lead not in self._own.addresses:
            self._tell_deposed(before.lead)

    def notice(self, lanes: Sequence[str]) -> str | None:
        """Return the notice that tells the lanes on this machine of this lead."""
        if self._own is None:
            return None
        me, listed = self._own.address, tuple(lanes[:MAX_LISTED])
        with suppress(ValueError):
            record = self._record or LeadRecord(self._plan, me, self._fence.epoch, (), listed)
            return lead_notice(record, me, wire.new_id())
        return None

    def hand_over(self, to: str) -> None:
        """If this fails, the successor takes the record over itself."""
        with suppress(PeersError):
            if self._own and self._record and wire.pane_of(to):
                self._peers.handover(self._own.address, to)

    def release(self) -> None:
        with suppress(PeersError):
            if self._own and self._record:
                self._peers.release(self._own.address)

    def reply_elsewhere(self, asker: str, stamped: str) -> str | None:
        """Send a reply to another machine, or return why that failed."""
        if self._own is None:
            return "it is on another machine, and this lead has no pane"
        reply = wire.classify(stamped, me=self._own.address, scope=None, env={}, seen=())
        try:
            self._peers.reply(self._own.address, asker, reply.reply_to or "", reply.body)
        except (PeersError, wire.Unsendable) as error:
            return str(error)
        return None

    def objection(self) -> facts.Unpublished | None:
        """Return why nothing may be pushed or tagged, if another pane may lead the plan."""
        try:
            record = self._peers.show() if self._peers.present else None
        except PeersError as error:
            # The plan's own epoch has fenced this lead, and a broken tool names no other.
            self._warn(f"herdr-peers could not confirm the lead: {error}")
            return None
        if record is None or record.lead is None:
            return None
        if self._own and record.lead in wire.own_addresses(self._own.address, os.environ):
            return self._verify(self._own.address, record)
        try:
            if not panes.may_hold_another_agent(self._herdr, record.lead):
                return None
        except HerdrError as error:
            return facts.Unpublished(reason=f"{record.lead} may still lead the plan: {error}")
        reason = (
            f"herdr-peers has {record.lead} as the lead of {self._plan}; in that pane, run "
            f"`herdr-peers lead release --plan {self._plan}`"
        )
        return facts.Unpublished(reason=reason, escalation="C5")

    def _verify(self, me: str, record: LeadRecord) -> facts.Unpublished | None:
        try:
            self._peers.verify(me, record)
        except PeersError as error:
            reason = f"{error}; to deliver all the same, `swarmlead stop` and run again"
            escalation = "C5" if isinstance(error, PeersRefusal) else None
            return facts.Unpublished(reason=reason, escalation=escalation)
        return None

    def _tell_deposed(self, address: str) -> None:
        """An agent that only seemed gone would go on leading."""
        with suppress(HerdrError):
            is_there = wire.pane_of(address) and panes.may_hold_another_agent(self._herdr, address)
            if is_there and (notice := self.notice(())):
                panes.deliver(self._herdr, address, notice, _TYPING_PATIENCE, self._fence.check)
