"""Reads the settings that the developer has given an agent's program."""

from pathlib import Path

from orchestrator.agents.fields import Json, table


def read_settings_file(path: Path) -> Json:
    """Return a JSON file that may have comments. The program itself reports one that is broken."""
    try:
        return parse_settings(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return {}


def parse_settings(text: str) -> Json:
    # Most commands load this module and read no such file.
    import json5

    try:
        return table(json5.loads(text))
    except (ValueError, RecursionError):
        return {}
