"""Holds a plan's records for one view, and removes secrets from all text that it quotes."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from handoff import HandoffError, Packet, read_packet
from handoff.secrets import redact
from ledger.encoding import Json
from orchestrator.core import facts
from orchestrator.text import printable
from orchestrator.views.followed import FollowedPlan
from orchestrator.views.report.document import Quote

Kind = TypeVar("Kind", bound=facts.Fact)

# A gate log's name spells its command, in a form in which no secret would be recognised.
_GATE_LOG = re.compile(r"(gates/T-[a-z0-9-]+/\d+-)[\w.-]{1,40}(-[0-9a-f]{8}\.log)")


class Sources:
    def __init__(self, plan: FollowedPlan, *, for_sharing: bool = True) -> None:
        """What is `for_sharing` does not name the developer's folders."""
        self.plan, self.records, self.layout = plan, plan.records, plan.records.layout
        self.led, self.history, self.state = plan.led, plan.history, plan.state
        self.declared = (contract := plan.contract.live).tasks
        places = {self.layout.home: "<state>", self.layout.repo: ".", Path.home(): "~"}
        self._places = [
            (re.compile(rf"(?<!\w){re.escape(str(place))}(?![\w-])"), name)
            for place, name in places.items()
            if for_sharing
        ]
        self.title = self.prose(self.layout.name)
        self.goal = self.prose(contract.contract["outcome"]["statement"])

    @cached_property
    def events(self) -> list[Json]:
        return self.records.ledger.events()

    def all(self, kind: type[Kind]) -> Iterator[Kind]:
        return (fact for fact in self.history if isinstance(fact, kind))

    def packet(self, path: str) -> Packet | None:
        try:
            return read_packet(self.layout.folder / path)
        except HandoffError:
            return None

    def scrub(self, text: str) -> str:
        """Remove secrets, the developer's folders and control characters from the text."""
        text = redact(_GATE_LOG.sub(r"\1*\2", text), self.plan.secrets)
        return printable(self.without_places(text).replace("\r\n", "\n"))

    def without_places(self, text: str) -> str:
        for place, name in self._places:
            text = place.sub(name, text)
        return text

    def prose(self, text: str) -> Quote:
        return Quote(self.scrub(text), "prose")

    def code(self, text: str) -> Quote:
        return Quote(self.scrub(text), "code")
