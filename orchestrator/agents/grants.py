"""Forwards to the registry."""

from typing import Any

from orchestrator.agents.registry import kind_named


def describe(kind: str, **grants: Any) -> list[str]:
    return kind_named(kind).describe_grants(**grants)
