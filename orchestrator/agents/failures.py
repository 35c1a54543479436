"""Says what a provider's error means. It is never given what a model wrote or a tool printed."""

import re
from typing import NamedTuple

from orchestrator.model.attempts import Ending


class Outcome(NamedTuple):
    ending: Ending
    detail: str = ""
    capped: bool = False


class CannotStart(Exception):
    """A driver raises this from `launch` if the account must not be used as it is."""

    def __init__(self, ending: Ending, detail: str) -> None:
        super().__init__(detail)
        self.ending = ending


# Providers give several of these the same status, most often 400, so the words come first.
_SPENDING_CAP = re.compile(
    r"specified \w* ?API usage limits|spend(ing)?[ _](cap|limit)|budget (has been )?exceeded"
    r"|billing[ _]hard[ _]limit",
    re.IGNORECASE,
)
_BEFORE_STATUS = {
    Ending.BILLING: r"credit balance|insufficient[ _](quota|credits|balance|funds)"
    r"|credits are depleted|billing[ _](is )?not[ _](configured|enabled|active)",
    Ending.LOGIN: r"(organi[sz]ation|account|workspace|consumer).{0,40}"
    r"(disabled|deactivated|suspended)|API[ _]key.{0,20}(not valid|invalid|expired)",
    Ending.CONTEXT_FULL: r"prompt is too long|context[ _]?(length|window|limit|overflow)"
    r"|input token count.{0,30}exceeds",
    Ending.MODEL: r"model[ _]?not[ _]?found|model identifier is invalid|(unknown|invalid) model"
    r"|\bmodel\b.{0,80}(is not (supported|available) (for|when|on|in)|does not exist)"
    r"|models/\S+ is not found",
}
_WITHOUT_STATUS = {
    Ending.USAGE_LIMIT: r"(usage|rate|weekly|daily)[ _-]?limit|\bquota|too many requests|\b429\b"
    r"|(hit|reached) your.{0,30} limit|resource.{0,10}exhausted",
    Ending.LOGIN: r"unauthori[sz]ed|authenticat|not logged in|\b40[13]\b",
    Ending.OVERLOAD: r"overloaded|unavailable|timed? ?out|fetch failed|\bE(CONN|NOTFOUND|AI_AGAIN)"
    r"|(cannot|could not|unable to|failed to) connect|connection (error|refused|reset|closed)"
    r"|socket|\b5(0[0234]|29)\b",
}


def read_failure(status: float | None, message: str) -> Outcome:
    """Judge a request that has failed for good. A plain 429 counts as an overload."""
    words = message[:4000]
    if _SPENDING_CAP.search(words):
        return Outcome(Ending.BILLING, message, capped=True)
    ending = _first_match(_BEFORE_STATUS, words) or ending_for_status(status)
    if ending is None and status is None:
        ending = _first_match(_WITHOUT_STATUS, words)
    return Outcome(ending or Ending.CRASH, message)


def ending_for_status(status: float | None) -> Ending | None:
    """Return the ending that a failed request's HTTP status implies, if it implies one."""
    if status is None:
        return None
    if status in (408, 429) or status >= 500:
        return Ending.OVERLOAD
    endings = {401: Ending.LOGIN, 402: Ending.BILLING, 403: Ending.LOGIN, 404: Ending.MODEL}
    return endings.get(int(status))


def _first_match(patterns: dict[Ending, str], words: str) -> Ending | None:
    found = (ending for ending, each in patterns.items() if re.search(each, words, re.IGNORECASE))
    return next(found, None)
