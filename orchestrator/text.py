"""Formats text and times for display, and makes untrusted text safe for a terminal."""

import re
import sys
import time
from collections.abc import Iterable

from ledger.text import printable as printable


def one_line(text: str, limit: int = 200) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def listed(names: Iterable[str]) -> str:
    return one_line(", ".join(filter(None, names)), 600)


def fenced(text: str) -> str:
    """Wrap text in a Markdown code block that the text itself cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.strip()}\n{fence}"


def utc(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))


def span(seconds: float) -> str:
    minutes, seconds = divmod(max(int(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 24:
        return f"{hours // 24}d {hours % 24}h"
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m" if minutes else f"{seconds}s"


def say(text: str) -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(f"swarmlead: {printable(text)}", file=sys.stderr, flush=True)


def document(heading: str | None, sections: dict[str, str]) -> str:
    """Return Markdown with a heading for each section that has a text."""
    parts = [f"# {heading}"] if heading else []
    parts += [f"## {title}\n\n{text}" for title, text in sections.items() if text]
    return ("\n\n".join(parts) + "\n").encode(errors="replace").decode()


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
