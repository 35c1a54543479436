"""Prints for the developer, with control characters spelled out."""

import sys

from orchestrator.text import printable


def say(text: str) -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(f"swarmlead: {printable(text)}", file=sys.stderr, flush=True)
