"""Writes the parts of docs/commands.md and docs/settings.md that come from the code."""

import re
from pathlib import Path

from tests.reference import commands, settings

DOCS = Path(__file__).resolve().parents[2] / "docs"
PAGES = {"commands.md": commands.parts, "settings.md": settings.parts}
_PART = re.compile(r"(?s)(<!--generated:(\w+)-->\n).*?(<!--end-->)")


def regenerated(page):
    """The page, with what is between each pair of markers written anew."""
    text, parts = (DOCS / page).read_text(encoding="utf-8"), PAGES[page]()
    marked = [name for _, name, _ in _PART.findall(text)]
    if sorted(marked) != sorted(parts):
        raise ValueError(f"{page} needs one pair of markers for each of: {', '.join(parts)}")
    return _PART.sub(lambda found: "\n".join([found[1], *parts[found[2]], "", found[3]]), text)
