"""Reads a plan's records once for a report, and removes secrets from all text that it quotes."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from handoff import HandoffError, Packet, read_packet
from handoff.secrets import redact
from ledger.encoding import Json
from orchestrator.core import facts
from orchestrator.core.state import State
from orchestrator.lead.roster import is_led
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.survey import with_branch_news
from orchestrator.text import printable
from orchestrator.views.report.document import Quote

Kind = TypeVar("Kind", bound=facts.Fact)

# A gate log's name spells its command, in a form in which no secret would be recognised.
_GATE_LOG = re.compile(r"(gates/T-[a-z0-9-]+/\d+-)[\w.-]{1,40}(-[0-9a-f]{8}\.log)")


class Sources:
    def __init__(self, records: PlanRecords, secrets: Mapping[str, str]) -> None:
        self.records, self.layout, self._secrets = records, records.layout, secrets
        self.led = is_led(records)
        rules = records.state().rules
        # A lead may be writing, so the state is replayed from just these facts.
        self.history = records.history()
        self.state = with_branch_news(records, State(rules, self.history))
        self.events: list[Json] = records.ledger.events()
        contract = records.ledger.contract
        self.declared: dict[str, Json] = {task["id"]: task for task in contract["tasks"]}
        places = {self.layout.home: "<state>", self.layout.repo: ".", Path.home(): "~"}
        self._places = [
            (re.compile(rf"(?<!\w){re.escape(str(place))}(?![\w-])"), name)
            for place, name in places.items()
        ]
        self.title = self.prose(self.layout.name)
        self.goal = self.prose(contract["outcome"]["statement"])

    def all(self, kind: type[Kind]) -> Iterator[Kind]:
        return (fact for fact in self.history if isinstance(fact, kind))

    def packet(self, path: str) -> Packet | None:
        try:
            return read_packet(self.layout.folder / path)
        except HandoffError:
            return None

    def scrub(self, text: str) -> str:
        """Remove secrets, the developer's folders and control characters from the text."""
        text = redact(_GATE_LOG.sub(r"\1*\2", text), self._secrets)
        for place, name in self._places:
            text = place.sub(name, text)
        return printable(text.replace("\r\n", "\n"))

    def prose(self, text: str) -> Quote:
        return Quote(self.scrub(text), "prose")

    def code(self, text: str) -> Quote:
        return Quote(self.scrub(text), "code")

    def block(self, text: str) -> Quote:
        return Quote(self.scrub(text).strip(), "block")
