"""Showing text that a user or an agent wrote."""

import re
import shlex
from pathlib import Path

# Control characters but tab and line feed, text-direction overrides, and lone surrogates.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey rather than show."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def command(folder: Path, *words: str) -> str:
    return shlex.join(["swarmlead", "ledger", "--plan", str(folder), *words])
