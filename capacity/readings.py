"""What was measured about an account, and the rule that turns quota windows into headroom."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from capacity.errors import CapacityError
from capacity.thresholds import Thresholds, Verdict

CACHE_SECONDS = 300

_WEEK_SECONDS = 7 * 24 * 3600
_WEEKLY_RESERVE_PCT = 10
_DEFAULT_THRESHOLDS = Thresholds()


@dataclass(frozen=True, slots=True)
class Window:
    """One quota period, such as `5h`, `7d`, or `7d-opus` for a single model."""

    id: str
    used_pct: float | None
    resets_at: float | None = None
    seconds: float | None = None


@dataclass(frozen=True, slots=True)
class Reading:
    """Percent of quota free, or None with a `reason`. It holds until `resets_at`.

    The last three fields say how `ak` judged it. Readings with equal figures are equal.
    """

    headroom: float | None
    resets_at: float | None = None
    rate_limited: bool = False
    reason: str | None = None
    verdict: Verdict | None = field(default=None, compare=False)
    thresholds: Thresholds | None = field(default=None, compare=False)
    capped: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if self.headroom is not None and not 0 <= self.headroom <= 100:
            raise CapacityError(f"headroom is a percentage from 0 to 100, not {self.headroom}")

    @classmethod
    def from_windows(
        cls,
        windows: Iterable[Window],
        now: float,
        model: str | None = None,
        *,
        thresholds: Thresholds = _DEFAULT_THRESHOLDS,
    ) -> Self:
        """The least free share among the windows that apply to `model`."""
        shares: list[tuple[float, Window]] = []
        for window in windows:
            if not _applies(window, model):
                continue
            free = _free_pct(window, now)
            if free is None:
                return cls(None, reason=f"the use of the {window.id} window is not known")
            shares.append((free, window))
        if not shares:
            return cls(None, reason="no quota window applies")

        headroom, binding = min(shares, key=lambda share: (share[0], share[1].id))
        # The account is usable again only when the last of its spent windows has reset.
        spent = [window for free, window in shares if free <= thresholds.critical]
        resets = (window.resets_at for window in spent or [binding])
        return cls(headroom, max((at for at in resets if at and at > now), default=None))


def _applies(window: Window, model: str | None) -> bool:
    period, _, scope = window.id.partition("-")
    if period not in ("5h", "7d") or not scope:
        return True
    model_words = set(re.findall(r"[a-z0-9]+", (model or "").lower()))
    scope_words = set(scope.split("-"))
    return bool(model_words) and (scope_words <= model_words or model_words <= scope_words)


def _free_pct(window: Window, now: float) -> float | None:
    used = 0 if window.resets_at and window.resets_at <= now else window.used_pct
    if used is None or math.isnan(used) or used < 0:
        return None
    seconds = window.seconds
    weekly = window.id.startswith("7d") if seconds is None else seconds >= _WEEK_SECONDS
    usable = 100.0 - (_WEEKLY_RESERVE_PCT if weekly else 0)
    return round(max(0.0, usable - used), 1)
