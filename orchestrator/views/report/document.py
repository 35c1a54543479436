"""What a report says, with the helpers that word its times and build its HTML."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from markupsafe import Markup, escape

Tone = Literal["good", "bad", "neutral"]
_VOID = ("input", "meta")


@dataclass(frozen=True)
class Quote:
    """Text that swarmlead did not write. `Sources` makes these, with no secret left in them."""

    text: str
    style: Literal["prose", "code"]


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
    # The page shows its details on a click.
    folded: bool = False


@dataclass(frozen=True)
class ReportSection:
    title: str
    items: tuple[Item, ...]
    # Too long, or too private, for the body of a pull request.
    page_only: bool = False


def item(*parts: Part, details: Iterable[Item] = (), anchor: str | None = None) -> Item:
    return Item(parts, tuple(details), anchor)


def clock(moment: float) -> str:
    return time.strftime("%d %b %H:%M:%S", time.localtime(moment))


def zone(moment: float) -> str:
    return time.strftime("%Z", time.localtime(moment))


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{max(seconds, 0):.1f} s"
    if seconds < 119.5:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return " ".join(f"{count} {unit}" for count, unit in ((hours, "h"), (minutes, "min")) if count)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def tag(name: str, /, *content: str, **attributes: str | None) -> Markup:
    """`class_` is `class` and `aria_label` is `aria-label`. An attribute of None is left out."""
    given = {key.rstrip("_").replace("_", "-"): value for key, value in attributes.items()}
    pairs = "".join(f' {key}="{escape(each)}"' for key, each in given.items() if each is not None)
    inner = "".join(map(escape, content))
    return Markup(f"<{name}{pairs}>" if name in _VOID else f"<{name}{pairs}>{inner}</{name}>")
