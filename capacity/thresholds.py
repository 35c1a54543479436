"""Where headroom turns low, and where it turns critical."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from capacity.errors import CapacityError


class Verdict(StrEnum):
    OK = "ok"
    LOW = "low"
    CRITICAL = "critical"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Thresholds:
    """Percentages of headroom; a figure equal to a threshold gets the worse verdict."""

    low: int = 25
    critical: int = 10

    def __post_init__(self) -> None:
        if not 0 <= self.critical <= self.low <= 100:
            raise CapacityError(
                f"thresholds need 0 <= critical <= low <= 100, but critical is {self.critical} "
                f"(AGENTKIT_CAPACITY_CRITICAL) and low is {self.low} (AGENTKIT_CAPACITY_LOW)"
            )

    @classmethod
    def from_env(cls, env: Mapping[str, str]) -> Self:
        """Read AGENTKIT_CAPACITY_LOW and _CRITICAL; an unset or empty one keeps its default."""
        given = {}
        for field in ("low", "critical"):
            variable = f"AGENTKIT_CAPACITY_{field.upper()}"
            if not (text := env.get(variable)):
                continue
            if not re.fullmatch(r"0{0,9}(100|[0-9]{1,2})", text):
                raise CapacityError(
                    f"{variable} is {text[:60]!r}; set it to a whole number from 0 to 100, "
                    "in digits only"
                )
            given[field] = int(text)
        return cls(**given)

    def to_env(self) -> dict[str, str]:
        return {
            "AGENTKIT_CAPACITY_LOW": str(self.low),
            "AGENTKIT_CAPACITY_CRITICAL": str(self.critical),
        }

    def verdict(self, headroom: float) -> Verdict:
        if headroom <= self.critical:
            return Verdict.CRITICAL
        return Verdict.LOW if headroom <= self.low else Verdict.OK
