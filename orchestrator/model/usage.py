"""Counts of tokens, and what they cost."""

from collections.abc import Iterable
from typing import NamedTuple


class Usage(NamedTuple):
    # Input that was read from the provider's cache is not part of `input`.
    input: int = 0
    cached: int = 0
    output: int = 0

    @classmethod
    def sum(cls, parts: Iterable["Usage"]) -> "Usage":
        return cls(*map(sum, zip(*parts, strict=True)))

    def minus(self, other: "Usage") -> "Usage":
        return Usage(*(max(ours - theirs, 0) for ours, theirs in zip(self, other, strict=True)))

    @classmethod
    def including(cls, *, input: int, cached: int, output: int) -> "Usage":
        """Take the counts of a provider that includes cached tokens in its input."""
        return cls(max(input - cached, 0), min(cached, input), output)

    @property
    def tokens(self) -> int:
        return self.input + self.cached + self.output


class Price(NamedTuple):
    """US dollars for a million tokens of each sort."""

    input: float
    cached: float
    output: float

    def of(self, usage: Usage) -> float:
        return round(sum(price * count for price, count in zip(self, usage, strict=True)) / 1e6, 8)
