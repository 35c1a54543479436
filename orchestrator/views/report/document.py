"""What a report says, apart from how it is written down."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Tone = Literal["good", "bad", "neutral"]


@dataclass(frozen=True)
class Quote:
    """Text that swarmlead did not write. `Sources` makes these, with no secret left in them."""

    text: str
    style: Literal["prose", "code", "block"]


@dataclass(frozen=True)
class TaskOutcome:
    text: str
    tone: Tone


# A plain string is in our own words, or is a task's id or a commit's name.
Part = str | Quote | TaskOutcome
Line = tuple[Part, ...]


@dataclass(frozen=True)
class Item:
    line: Line
    details: tuple["Item", ...] = ()
    # What the timeline links to.
    anchor: str | None = None
    # Too long, or too private, for the body of a pull request.
    page_only: bool = False
    # The page shows its details on a click.
    folded: bool = False


@dataclass(frozen=True)
class ReportSection:
    title: str
    items: tuple[Item, ...]
    urgent: bool = False
    page_only: bool = False


def item(*parts: Part, details: Iterable[Item] = (), anchor: str | None = None) -> Item:
    return Item(parts, tuple(details), anchor)
