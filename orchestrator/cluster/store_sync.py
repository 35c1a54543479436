"""Syncs one process with the store: it fetches another lead's records, and sends letters."""

import math
import os
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from orchestrator.cluster import bundles
from orchestrator.cluster.lease import uptime
from orchestrator.cluster.replica import Replica
from orchestrator.errors import BadInput, Deposed
from orchestrator.lead.fence import exclusive
from orchestrator.lead.leadership import raise_epoch_here
from orchestrator.lead.log import EXPECTED_ERRORS, log
from orchestrator.mail.spool import Spool
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.store.choice import database
from orchestrator.store.exchange import LETTERS, Exchange, LeadRow
from orchestrator.system.files import read_json
from orchestrator.system.processes import end_marked
from orchestrator.system.store_login import VARIABLE
from orchestrator.system.wakeup import Wakeup, journal_wakeups, wake

_ROUND, _GATHER, _FRESH = 1.0, 0.05, 3.0
# A lane's last letter carries its work.
_LETTER_LIMIT = 2 * bundles.LIMIT


class StoreView(NamedTuple):
    standing: LeadRow | None
    # This many hosts may take over before this one, once the lead's lease has ended.
    ahead: int
    at: float


def wrong_store(layout: Layout) -> BadInput:
    return BadInput(
        f"the store {database().name} does not know {layout.name}, which another host led last; "
        f"set {VARIABLE} to the one that it uses, or run `swarmlead run` on that host"
    )


class StoreSync:
    def __init__(self, records: PlanRecords) -> None:
        self._records, self._layout = records, records.layout
        assert self._layout.host is not None
        self.exchange = Exchange(database(), self._layout.token, self._layout.host)
        self._replica, self._spool = Replica(self._layout, self.exchange), Spool(self._layout.mail)
        self._withdrawn = False
        self.out_of_touch_at = -math.inf
        self._view: StoreView | None = None
        self._reconciled: object = None
        self._lock, self._offering = threading.Lock(), threading.Lock()

    @property
    def view(self) -> StoreView | None:
        """Return what the store last showed, or None while it is out of reach."""
        return view if (view := self._view) and uptime() - view.at < _FRESH else None

    def start(self, *, offers: bool) -> None:
        rounds = threading.Thread(target=self._keep_up, daemon=True)
        rounds.start()
        if offers:
            # It has its own thread, so that a long download is not taken for silence.
            threading.Thread(target=self._keep_offering, args=[rounds], daemon=True).start()

    def round(self) -> None:
        with self._lock:
            # This is read first, so that a letter is on record here by the time it is removed.
            sent = self.exchange.sent()
            began, standing = uptime(), self.exchange.standing()
            status = self._records.lead_status()
            # A plan that is done may have been deleted from the store.
            is_done = status.released and status.released.why == "done"
            if standing is None and status.elsewhere and not is_done:
                raise wrong_store(self._layout)
            elsewhere = standing and standing.host != self._layout.host
            if standing and (elsewhere or not self._records.lead_status().occupied):
                state = (standing.epoch, standing.version, self._layout.journal.stat().st_size)
                if state != self._reconciled:
                    with exclusive(self._layout, ()):
                        self.reconcile()
                    self._reconciled = state
            if standing and elsewhere:
                self._note_lease(standing, uptime() - began)
                self._forward(sent)
            self._view = StoreView(standing, self._ahead(standing), began)
            if standing and elsewhere and standing.lapsed >= 0:
                wake(journal_wakeups(self._layout.mail))

    def offer(self) -> None:
        with self._offering:
            offer = read_json(self._layout.offer_file) or {}
            self.exchange.offer({**offer, "accounts": {}} if self._withdrawn else offer)

    def withdraw(self) -> None:
        """Offer no account from now on."""
        self._withdrawn = True
        self.offer()

    def reconcile(self) -> LeadRow | None:
        """Make this host's records and the store's the same. The caller shuts out every writer."""
        layout, standing = self._layout, self.exchange.standing()
        if standing is None:
            return None
        is_ours, status = standing.host == layout.host, self._records.lead_status()
        if not is_ours and standing.epoch > layout.epoch():
            end_marked(layout.mark(f"term{layout.epoch()}"))
            raise_epoch_here(layout, standing.epoch)
        if self._replica.pull(standing.epoch, led_here=not status.elsewhere):
            wake(journal_wakeups(layout.mail))
        elif is_ours and not status.occupied:
            # Send what the developer's commands recorded while nobody led.
            with suppress(Deposed):
                self._replica.push(standing.epoch, knows_secrets=False)
        return standing

    def _keep_offering(self, rounds: threading.Thread) -> None:
        while rounds.is_alive():
            time.sleep(_ROUND)
            with suppress(*EXPECTED_ERRORS):
                self.offer()

    def _keep_up(self) -> None:
        last_trouble = ""
        while self._layout.settings_file.exists():
            try:
                with self.exchange.listening() as listener, Wakeup(self._spool.wakeups) as wakeup:
                    news = {LETTERS}
                    while True:
                        if LETTERS in news and not self._records.lead_status().elsewhere:
                            wake(self._spool.wakeups)
                        self.round()
                        last_trouble = ""
                        time.sleep(_GATHER)
                        news = listener.wait(wakeup, self._pause())
            except EXPECTED_ERRORS as error:
                self._view, self.out_of_touch_at = None, uptime()
                if str(error) != last_trouble:
                    log("out of touch with the other hosts", error=(last_trouble := str(error)))
                time.sleep(_ROUND / 2)

    def _pause(self) -> float:
        """Return the time until the next round, which is short while the lead's place is vacant."""
        standing = self._view and self._view.standing
        if standing is None or self._records.lead_status().released:
            return _ROUND
        return min(_ROUND, max(-standing.lapsed, _ROUND / 4))

    def _note_lease(self, standing: LeadRow, since: float) -> None:
        end = time.time() - standing.lapsed - since
        self._layout.beat_file.touch()
        os.utime(self._layout.beat_file, (end, end))

    def _ahead(self, standing: LeadRow | None) -> int:
        if standing is None or standing.lapsed < 0 or self._records.lead_status().released:
            return 0
        able = (row.name for row in self.exchange.hosts() if row.present)
        line = [name for name in able if name != standing.host]
        return line.index(self._layout.host) if self._layout.host in line else len(line)

    def _forward(self, sent: dict[str, bool]) -> None:
        """Send the spool's letters. Each stays there until a lead has dealt with it."""
        letters: dict[str, bytes] = {}
        waiting = self._spool.waiting()
        for path in waiting:
            with suppress(FileNotFoundError):
                if sent.get(path.name):
                    path.unlink()
                elif path.stat().st_size > _LETTER_LIMIT or not path.name.isprintable():
                    self._spool.set_aside(path)
                elif path.name not in sent:
                    letters[path.name] = path.read_bytes()
        gone = sent.keys() - {path.name for path in waiting if not sent.get(path.name)}
        if letters or gone:
            self.exchange.send(letters, gone)
