"""Keeps each lane to its own account's credentials."""

from collections.abc import Collection, Mapping

_VENDOR_PREFIXES = ("ANTHROPIC_", "CLAUDE", "OPENAI_", "CODEX_")


def without_credentials(env: Mapping[str, str], declared: Collection[str]) -> dict[str, str]:
    """Drop what could choose a payer: vendors' variables, and any that an account declares."""
    return {
        name: value
        for name, value in env.items()
        if name not in declared and not name.startswith(_VENDOR_PREFIXES)
    }
