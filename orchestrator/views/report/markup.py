"""Builds HTML elements. Every string that is not already `Markup` is escaped."""

from markupsafe import Markup, escape

_VOID = ("input", "meta")


def tag(name: str, /, *content: str, **attributes: str | None) -> Markup:
    """`class_` is `class` and `aria_label` is `aria-label`. An attribute of None is left out."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    inner = "".join(map(escape, content))
    return Markup(f"<{name}{pairs}>" if name in _VOID else f"<{name}{pairs}>{inner}</{name}>")
