"""HTML in which every string is escaped, unless it was made here."""

from dataclasses import dataclass
from html import escape

_VOID = ("input", "meta")


@dataclass(frozen=True)
class Html:
    source: str


def tag(name: str, /, *content: str | Html, **attributes: str | None) -> Html:
    """`class_` is `class` and `aria_label` is `aria-label`. An attribute of None is left out."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    inner = "".join(each.source if isinstance(each, Html) else escape(each) for each in content)
    return Html(f"<{name}{pairs}>" if name in _VOID else f"<{name}{pairs}>{inner}</{name}>")
