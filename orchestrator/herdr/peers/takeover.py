"""Decides when to take over from a lead that is an agent."""

from collections.abc import Callable

from orchestrator.herdr.peers.leadership import KnownLead, LeadRecord, apply_notice, is_lead_notice
from orchestrator.herdr.screens import ScreenState
from orchestrator.model import wire

_ASKS_TO_MISS = 2


class TakeoverWatch:
    """Give it pasted messages and herdr-peers' record, and ask `reason_to_lead` now and then.

    `look(address)` gives "unknown" when it cannot tell. `deliver(address, message)` says whether
    the message was submitted. The lead is asked for a sign of life once it has been idle for
    `patience` seconds, and misses that ask by staying idle for `timeout` more.
    """

    def __init__(
        self,
        plan: str,
        me: str,
        env: wire.Env,
        *,
        look: Callable[[str], ScreenState],
        deliver: Callable[[str, str], bool],
        patience: float,
        timeout: float,
    ) -> None:
        self._plan, self._me, self._env = plan, me, env
        self._look, self._deliver = look, deliver
        self._patience, self._timeout = patience, timeout
        self._mine = wire.own_addresses(me, env)
        self._briefers = env.get("HERDR_PEERS_BRIEFER", "").split()
        self._scope = wire.scope_of(env)
        self._may_ask = wire.may_ask(env) and wire.fanout(env) > 0
        self._known: KnownLead | None = None
        self._idle_since: float | None = None
        self._asks: set[str] = set()
        self._asked_at = 0.0

    @property
    def record(self) -> LeadRecord | None:
        return self._known.record if self._known else None

    def receive(self, message: wire.Classified) -> None:
        """Take any message that was pasted into our pane."""
        lead = self.record and self.record.lead
        if message.decision in ("answer", "notice") and message.sender == lead:
            self._forget_silence()
        # Only the lead was told these ids, whichever of its addresses it signs with.
        if message.kind == "reply" and message.reply_to in self._asks:
            self._forget_silence()
        if is_lead_notice(message):
            plan, briefers, gone = self._plan, self._briefers, self._is_gone
            known = apply_notice(self._known, message, plan=plan, briefers=briefers, is_gone=gone)
            self._keep(known)

    def observe(self, record: LeadRecord | None) -> None:
        """Take herdr-peers' own record, which makes up for any notices that were lost."""
        known = self._known
        if record is None or record.plan != self._plan:
            return
        if known is None:
            self._keep(KnownLead(record))
        elif record.epoch >= known.record.epoch and record != known.record:
            self._keep(known.moved_to(record))

    def reason_to_lead(self, now: float) -> str | None:
        """Return why we should lead, if we should. `now` is awake time: sleep is not silence."""
        record = self.record
        if record is None or record.lead is None:
            return None
        if record.lead in self._mine:
            return f"the lead was handed over at epoch {record.epoch}"
        me = self._first_reachable(record)
        if me is None:
            self._forget_silence()
            return None
        match self._look(record.lead):
            case ScreenState.GONE:
                return f"{record.lead} is gone"
            case ScreenState.USAGE_LIMIT:
                return f"{record.lead} shows a usage limit"
            case ScreenState.IDLE:
                if self._stays_silent(record.lead, me, now):
                    return f"{record.lead} let two asks time out"
            case _:
                self._idle_since = None
        return None

    def _first_reachable(self, record: LeadRecord) -> str | None:
        """Return our address in the succession, if no one before it could lead."""
        if self._mine.isdisjoint(record.succession):
            return None
        line, unable = record.succession, ("gone", "usage_limit")
        first = next(one for one in line if one in self._mine or self._look(one) not in unable)
        return first if first in self._mine else None

    def _stays_silent(self, lead: str, me: str, now: float) -> bool:
        if self._idle_since is None:
            self._idle_since = now
        # An ask expires only in unbroken idleness, because a busy agent has not read it yet.
        if self._asks and now - max(self._idle_since, self._asked_at) < self._timeout:
            return False
        if len(self._asks) >= _ASKS_TO_MISS:
            return True
        allowed = self._may_ask and wire.in_scope(lead, self._scope)
        if allowed and now - self._idle_since >= self._patience:
            id = wire.new_id()
            question = (
                f"Do you still lead {self._plan}? Any reply will do. "
                "After two asks without one, I take over as your successor."
            )
            if self._deliver(lead, wire.ask(question, me, id, self._env)):
                self._asks.add(id)
                self._asked_at = now
        return False

    def _keep(self, known: KnownLead | None) -> None:
        before, self._known = self.record, known
        after = self.record
        if before and after and (before.lead, before.epoch) != (after.lead, after.epoch):
            self._forget_silence()

    def _forget_silence(self) -> None:
        self._idle_since = None
        self._asks.clear()

    def _is_gone(self, address: str) -> bool:
        # Echoed text can pass for a usage limit, so it does not bear out someone else's takeover.
        return address not in self._mine and self._look(address) == "gone"
