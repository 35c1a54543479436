"""Turns a line of help into Markdown."""

import re


def item(name, text, *, depth=0, see=None, note=""):
    """An entry of a list. Its name links to the page `see`."""
    label = f"[`{name}`]({see})" if see else f"`{name}`"
    return f"{'  ' * depth}- {label}{note}: {_escaped(text)}"


def _escaped(text):
    """Outside code, Markdown would swallow `<name>` and read `*` as emphasis."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = (re.sub(r"[<*]", r"\\\g<0>", part) for part in parts[::2])
    return "`".join(parts)
