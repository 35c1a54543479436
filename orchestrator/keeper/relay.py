"""Passes notices to a keeper's agent, and reports the agent's messages and signals to the lead."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from handoff.secrets import redact
from orchestrator.agents.driver import AgentSignals, Driver
from orchestrator.keeper.folder import Orders
from orchestrator.mail.mailbox import Mailbox
from orchestrator.mail.spool import VARIABLE, Outbox, Spool


class Relay:
    def __init__(self, mail: Path, orders: Orders) -> None:
        self.mailbox = Mailbox(mail, orders.task)
        self._spool, self._outbox = Spool(mail), Outbox(mail, os.environ[VARIABLE])
        self._orders = orders
        self._forwarded: set[str] = set()
        self._confirmed = 0
        self._reported = self._summary(AgentSignals())

    def forward(self, driver: Driver) -> None:
        if not self._orders.agent.hears_notices or self._orders.review:
            return
        for mail in self.mailbox.unread(self._orders.attempt):
            if mail.id not in self._forwarded:
                self._forwarded.add(mail.id)
                driver.deliver(mail.id, mail.as_data())

    def forward_again(self) -> None:
        """Give the unread notices to the next driver too."""
        self._forwarded.clear()

    def pass_on_letters(self) -> None:
        # If the disk is full, the agent's messages stay in its outbox until the next call.
        with suppress(OSError):
            self._outbox.pass_on(self._orders.address)

    def was_read(self, mail_id: str | None) -> bool:
        return mail_id in self.mailbox.flagged("read")

    def report(self, signals: AgentSignals) -> None:
        # If the disk is full, the next call reports these signals again.
        with suppress(OSError):
            for mail_id in signals.delivered[self._confirmed :]:
                self.mailbox.flag(mail_id, "read")
                self._confirmed += 1
            summary = self._summary(signals)
            if summary != self._reported:
                self.signal(summary)
                self._reported = summary

    def signal(self, summary: Mapping[str, object]) -> None:
        self._spool.post("signal", sender=self._orders.address, signal=summary)

    def _summary(self, signals: AgentSignals) -> dict[str, object]:
        summary: dict[str, object] = {
            "limit_warning": signals.limit_warning,
            "denied": [redact(denial, os.environ) for denial in signals.denied[:20]],
            "tokens": signals.tokens,
            "cost_usd": signals.cost_usd,
        }
        if signals.context_pct is not None:
            summary["context_pct"] = int(signals.context_pct)
        if signals.windows:
            model = signals.model or self._orders.model
            from capacity import Reading

            reading = Reading.from_windows(signals.windows, time.time(), model)
            summary |= {"headroom": reading.headroom, "resets_at": reading.resets_at}
        return summary
