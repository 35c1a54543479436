"""Gives the plan an id in herdr-peers, and follows an agent that leads it there."""

import math
import os
import queue
from contextlib import suppress

from handoff import HandoffError, pending_packets, read_packet
from orchestrator.herdr import panes
from orchestrator.herdr.own_pane import OwnPane
from orchestrator.herdr.peers.leadership import BadRecord, is_lead_notice
from orchestrator.herdr.peers.program import PeersError
from orchestrator.herdr.peers.record import PeersRecord
from orchestrator.herdr.peers.takeover import TakeoverWatch
from orchestrator.model import wire
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import LeadStatus
from orchestrator.system.clock import AwakeClock
from orchestrator.system.files import read_json, write_json
from orchestrator.system.git import Git

_LOOK_EVERY = 2
_TYPING_PATIENCE = 20


def peers_record(layout: Layout, plan: str) -> PeersRecord:
    return PeersRecord(plan, os.environ, cwd=layout.repo)


def peers_plan(layout: Layout) -> str:
    """Return the plan's id in herdr-peers, where all repositories of a server share names."""
    chosen = layout.home / "peers-plan.json"
    if not chosen.exists():
        plan = layout.folder.name
        if os.environ.get("DWP_PLAN", "").endswith(f"/{plan}") and os.environ["DWP_PLAN"][0] != "/":
            plan = os.environ["DWP_PLAN"]
        with suppress(PeersError):
            taken = peers_record(layout, plan).show()
            common = Git(layout.repo)("rev-parse", "--path-format=absolute", "--git-common-dir")
            if taken and taken.repo_root not in (None, common, os.path.dirname(common)):
                plan = f"{layout.token}/{layout.folder.name}"
        write_json(chosen, plan, replace=False)
    return str(read_json(chosen))


class AgentLead:
    """Follows the agent that leads through herdr-peers, while no swarmlead process leads."""

    def __init__(self, layout: Layout, own: OwnPane, patience: float) -> None:
        self._layout, self._own = layout, own
        plan = peers_plan(layout)
        self._record = peers_record(layout, plan)
        self._watch = TakeoverWatch(
            plan,
            own.address,
            os.environ,
            look=lambda address: panes.state_of(own.herdr, address),
            deliver=lambda address, message: (
                panes.deliver(own.herdr, address, message, _TYPING_PATIENCE, lambda: None) is None
            ),
            patience=patience,
            timeout=patience,
        )
        self._pasted: queue.SimpleQueue[wire.Classified] = queue.SimpleQueue()
        self._clock, self._looked_at = AwakeClock(_LOOK_EVERY), -math.inf

    def receive(self, message: wire.Classified) -> None:
        self._pasted.put(message)

    def has_left(self, status: LeadStatus) -> str | None:
        """Return why the agent no longer leads, if this process should take its place."""
        now = self._clock.now()
        if self._pasted.empty() and now - self._looked_at < _LOOK_EVERY:
            return None
        self._looked_at = now
        while not self._pasted.empty():
            self._watch.receive(message := self._pasted.get())
            # A pane on this server has written its change to the record itself.
            if is_lead_notice(message) and not wire.pane_of(message.sender or ""):
                with suppress(PeersError, BadRecord, wire.Unsendable):
                    self._record.submit(self._own.address, message)
        with suppress(PeersError):
            self._watch.observe(self._record.show())
        record = self._watch.record
        # A record that a lead of ours left behind is no reason to resume a paused plan.
        if record and status.lead and record.lead == status.lead.address:
            return None
        return self._watch.reason_to_lead(now)

    def packet(self) -> str | None:
        """Return the packet that the agent left for its successor, if any."""
        with suppress(HandoffError):
            for path in reversed(pending_packets(self._layout.folder)):
                if read_packet(path).reason == "lead_handover":
                    return str(path.relative_to(self._layout.folder))
        return None
