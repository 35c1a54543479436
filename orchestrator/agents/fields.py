"""Reads fields of a CLI's JSON, where any of them may be missing or of another type."""

from orchestrator.model import Json as Json

# This is far above any count or time, and safe to add and divide. NaN fails the test too.
_LARGEST = 1e15


def table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def tables(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value < _LARGEST else None


def total(source: Json, *names: str) -> int:
    return int(sum(number(source.get(name)) or 0 for name in names))
