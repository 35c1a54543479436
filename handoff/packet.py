"""The dwp-handoff/v1 document."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from handoff.errors import HandoffError
from handoff.secrets import redact

SCHEMA_URL = "https://deepworkplan.com/schema/dwp-handoff/v1.json"

Reason = Literal[
    "capacity_critical", "capacity_low", "context_pressure", "usage_limit", "lead_handover"
]

_CLOSED = ConfigDict(extra="forbid", frozen=True, strict=True)
_PROBLEMS_SHOWN = 5


class Author(BaseModel):
    """The packet's `from` object. `pane` is the address that may never resume the task."""

    model_config = _CLOSED

    pane: str = Field(pattern=r"\S")
    agent: str | None = None
    vendor: str | None = None
    profile: str | None = None
    capacity: str | None = None

    def is_at(self, pane: str) -> bool:
        """Whether `pane` is this author's. The machine part of an address does not count."""
        return self.pane.strip().split(":")[-2:] == pane.strip().split(":")[-2:]


class Packet(BaseModel):
    """Fields carry their wire names, except `schema_url` (`schema`) and `author` (`from`)."""

    model_config = _CLOSED

    schema_url: Literal["https://deepworkplan.com/schema/dwp-handoff/v1.json"] = Field(
        alias="schema"
    )
    written_at: str
    plan: str
    contract_id: str | None
    task: str = Field(min_length=1)
    step: str | None = None
    reason: Reason
    author: Author = Field(alias="from")
    lead: str | None = None
    epoch: int | None = None

    repo: str
    checkout: str
    branch: str
    head: str
    pushed: bool
    dirty: list[str]

    done: list[Any]
    verified: list[Any]
    not_verified: list[Any]
    next: list[Any] = Field(min_length=1)
    open_asks: list[Any]
    decisions: list[Any]
    lanes: list[Any]

    def as_dict(self) -> dict[str, Any]:
        """The packet in wire form."""
        document = self.model_dump(by_alias=True, exclude_unset=True)
        # The schema lets `step` and the author's details be absent, but not null.
        document["from"] = self.author.model_dump(exclude_none=True)
        if self.step is None:
            document.pop("step", None)
        return document


def parse_packet(document: object, subject: str) -> Packet:
    try:
        return Packet.model_validate(document)
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, problem['loc']))!r}: {problem['msg']}"
            for problem in error.errors()[:_PROBLEMS_SHOWN]
        )
        # Not chained: pydantic's own message quotes the input.
        raise HandoffError(redact(f"{subject} is not valid dwp-handoff/v1: {problems}")) from None


def read_packet(path: Path) -> Packet:
    return load_packet(path)[0]


def load_packet(path: Path) -> tuple[Packet, bytes]:
    """A packet and the very bytes it was parsed from."""
    subject = f"the packet {str(path)!r}"
    try:
        content = path.read_bytes()
        document = json.loads(content)
    except (OSError, ValueError, RecursionError) as error:
        raise HandoffError(f"cannot read {subject}: {error}") from error
    return parse_packet(document, subject), content
