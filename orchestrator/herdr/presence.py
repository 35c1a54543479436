"""Shows a term in Herdr: the sidebar, notifications, a deputy's pane and herdr-peers' record."""

import math
import os
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import anyio

from orchestrator.core import facts
from orchestrator.core.state import Delivery, State
from orchestrator.herdr import hint, panes
from orchestrator.herdr.client import Herdr, HerdrError
from orchestrator.herdr.own_pane import OwnPane
from orchestrator.herdr.panes import close_pane, locate, open_pane, run_in
from orchestrator.herdr.peers_lead import PeersLead
from orchestrator.lead import roster
from orchestrator.lead.fence import Fence
from orchestrator.lead.roster import BEAT
from orchestrator.lead.terminal import Presence
from orchestrator.mail.mailbox import Mailbox
from orchestrator.model import wire
from orchestrator.model.attempts import Pane
from orchestrator.plan.live_plan import LivePlan
from orchestrator.system.waiting import every, in_thread
from orchestrator.text import one_line

_ENDINGS = {
    "done": "is done",
    "parked": "cannot go on without you or a reset",
    "halted": "has stopped",
}
_START_SECONDS = 20
# Herdr shows one notification at a time, for up to 8 s, and drops those that come meanwhile.
_TOO_SOON = ("busy", "rate_limited")
_LAST_NOTIFICATION_SECONDS = 12
_FIRST_UPDATE_SECONDS, _LAST_UPDATE_SECONDS = 5, 10


class PlanSummary(NamedTuple):
    """What the threads here need of the state, which only the event loop may read."""

    state: str
    progress: str
    # These are the panes on this machine. A lane on another host hears only from its keeper.
    lanes: tuple[str, ...]
    escalations: tuple[facts.Blocked, ...]

    @classmethod
    def of(cls, state: State) -> "PlanSummary":
        done = sum(task.phase == "done" for task in state.tasks.values())
        needed = state.escalations() or any(t.needs_developer for t in state.tasks.values())
        addresses = (lane.pane.address for _, lane in state.lanes() if lane.pane)
        return cls(
            "needs you" if needed else "parked" if state.parked else "leading",
            f"{done}/{len(state.tasks)}",
            tuple(filter(wire.pane_of, addresses)),
            tuple(each for each in state.escalations() if each.epoch == state.epoch),
        )


class HerdrPresence(Presence):
    """Shows a term as far as Herdr allows. No failure here may stop the plan."""

    def __init__(
        self,
        herdr: Herdr,
        own: OwnPane | None,
        plan: LivePlan,
        fence: Fence,
        state: State,
        no_wait: bool,
    ) -> None:
        self._herdr, self._own, self._fence, self._warn = herdr, own, fence, plan.warn
        self._layout, self._state, self._no_wait = fence.layout, state, no_wait
        self._peers = PeersLead(herdr, own, fence, plan.warn)
        self._opened_at = -math.inf
        self._notified: set[facts.Blocked] = set()
        self._is_shown = False
        self._deputy_pane: Pane | None = None
        self._deputy_delay = 0.0
        self._updating, self._released = threading.Lock(), False

    async def keep_up(self, task_status: anyio.abc.TaskStatus[str | None]) -> None:
        """Claim the lead in herdr-peers before any lane starts, but wait for nothing that hangs."""
        reason, shown = self._state.lead.reason if self._state.lead else None, anyio.Event()

        async def update() -> None:
            summary = PlanSummary.of(self._state)
            await in_thread(self._update_unless_released, summary, reason)
            shown.set()

        async with anyio.create_task_group() as group:
            group.start_soon(every, BEAT, update)
            with anyio.move_on_after(_FIRST_UPDATE_SECONDS):
                await shown.wait()
            task_status.started(self._peers.notice(PlanSummary.of(self._state).lanes))

    def deliver(self, delivery: Delivery) -> None:
        address, message = delivery.mailbox, delivery.message
        mailbox = Mailbox(self._layout.mail, address)
        if message.stamped and message.id not in mailbox.flagged("read"):
            if wire.pane_of(address):
                why = panes.deliver(self._herdr, address, message.stamped, 600, self._fence.check)
            else:
                self._fence.check()
                why = self._peers.reply_elsewhere(address, message.stamped)
            if why:
                self._warn(f"the reply {message.id} did not reach {address}: {why}")
            self._fence.write(mailbox.flag, message.id, "read")

    def _update_unless_released(self, summary: PlanSummary, reason: str | None) -> None:
        with self._updating:
            if self._released:
                return
            with suppress(HerdrError, OSError):
                self._keep_deputy()
            with suppress(HerdrError):
                self._announce(summary)
                if self._own:
                    if not self._own.shows(summary.state, summary.progress):
                        self._fence.check()
                        self._own.show(summary.state, summary.progress)
                    if self._peers.can_sync:
                        self._peers.sync(summary.lanes, self._succession(), reason)

    def notifies(self) -> bool:
        """Herdr says only in its answer whether it shows one, so the next update comes first."""
        if not self._released:
            time.sleep(2 * BEAT)
        return self._is_shown

    def objection(self) -> facts.Unpublished | None:
        return self._peers.objection()

    def hand_over(self, to: str) -> None:
        self._peers.hand_over(to)

    def release(self, why: facts.ReleaseReason, dismissed: Collection[roster.Waiter]) -> None:
        summary, deputies = PlanSummary.of(self._state), [d.pane for d in dismissed if d.pane]
        # An update on its way would claim the record again, or open a pane that nobody closes.
        self._released = True
        if self._updating.acquire(timeout=_LAST_UPDATE_SECONDS):
            self._updating.release()
        self._peers.release()
        with suppress(HerdrError):
            if self._deputy_pane and self._deputy_pane not in self._waiting_panes():
                deputies = [*deputies, self._deputy_pane]
            for pane in deputies:
                close_pane(self._herdr, pane)
        deadline = time.monotonic() + _LAST_NOTIFICATION_SECONDS
        with suppress(HerdrError):
            while self._announce_end(why, summary) in _TOO_SOON and time.monotonic() < deadline:
                time.sleep(0.5)

    def _announce(self, summary: PlanSummary) -> str | None:
        """Notify the developer of new escalations. Return Herdr's reason if one has to wait."""
        for each in summary.escalations:
            if each not in self._notified:
                body = f"{each.account or each.task or 'The plan'}: {each.needs}"
                if (answer := self._notify(f"needs you ({each.escalation})", body)) in _TOO_SOON:
                    return answer
                self._notified.add(each)
        return None

    def _announce_end(self, why: facts.ReleaseReason, summary: PlanSummary) -> str | None:
        if (answer := self._announce(summary)) or why not in _ENDINGS:
            return answer
        return self._notify(_ENDINGS[why], f"{summary.progress} on {self._layout.branch}", "done")

    def _notify(self, news: str, body: str, sound: str = "request") -> str | None:
        words = {"title": one_line(f"{self._layout.name} {news}", 80), "body": one_line(body, 240)}
        try:
            answer = self._herdr.call("notification.show", **words, sound=sound)
        except HerdrError:
            self._is_shown = False
            raise
        self._is_shown = bool(answer.get("shown")) or answer.get("reason") in _TOO_SOON
        return answer.get("reason")

    def _succession(self) -> list[str]:
        found = (locate(self._herdr, pane) for pane in self._waiting_panes())
        return [wire.address_of(pane) for pane in found if pane]

    def _waiting_panes(self) -> list[Pane]:
        return [each.pane for each in roster.able_waiters(self._layout) if each.pane]

    def _keep_deputy(self) -> None:
        """Keep a deputy in a pane, in addition to the one in the background."""
        lasted = time.monotonic() - self._opened_at
        if self._own is None or self._waiting_panes():
            self._deputy_delay = min(self._deputy_delay, lasted)
            return
        if lasted < self._deputy_delay:
            return
        self._fence.check()
        self._opened_at = time.monotonic()
        self._deputy_delay = min(max(self._deputy_delay * 2, _START_SECONDS), 600)
        if self._deputy_pane:
            close_pane(self._herdr, self._deputy_pane)
        layout = self._layout
        ticket = layout.tickets / os.urandom(6).hex()
        near, label = self._own.find(), f"{layout.name} deputy"
        pane = self._deputy_pane = open_pane(self._herdr, near, layout.repo, label, ticket)
        command, env = roster.member_command(layout, roster.MemberOptions(no_wait=self._no_wait))
        run_in(self._herdr, pane, command, env | hint.variables(env), ticket)
