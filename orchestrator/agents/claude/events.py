"""Interprets Claude Code's quota and error fields."""

import re

from capacity import Window
from orchestrator.agents.fields import Json, number, table, text
from orchestrator.agents.json_driver import ending_for_status
from orchestrator.model.attempts import Ending

_PERIODS = {"five_hour": ("5h", 5 * 3600), "seven_day": ("7d", 7 * 86400)}
_FULL_CONTEXT = ("prompt_too_long", "blocking_limit", "rapid_refill_breaker")
_ERRORS = {
    "authentication_failed": Ending.LOGIN,
    "oauth_org_not_allowed": Ending.LOGIN,
    "cloud_credential_error": Ending.LOGIN,
    "verification_required": Ending.LOGIN,
    "account_on_hold": Ending.BILLING,
    "billing_error": Ending.BILLING,
    "rate_limit": Ending.OVERLOAD,
    "overloaded": Ending.OVERLOAD,
    "server_error": Ending.OVERLOAD,
    "connection_failed": Ending.OVERLOAD,
}


def quota_windows(info: Json) -> list[Window]:
    # The window that binds is described at the top level, and may be missing from the list.
    named = {text(info.get("rateLimitType")): info} | table(info.get("unifiedWindows"))
    found = (_window(name, table(fields)) for name, fields in named.items())
    return [window for window in found if window]


def _window(name: str, fields: Json) -> Window | None:
    used = 1.0 if fields.get("status") == "rejected" else number(fields.get("utilization"))
    for period, (short, seconds) in _PERIODS.items():
        if used is not None and name.startswith(period):
            window_id = short + name.removeprefix(period).replace("_", "-")
            return Window(window_id, round(used * 100, 1), number(fields.get("resetsAt")), seconds)
    return None


def cost_so_far(summary: str) -> float | None:
    """Return the lowest cost that could have been rounded to the figure in `summary`."""
    found = re.match(r"[^$\n]{0,80}cost: +\$(\d{1,9}\.(\d{1,9}))\b", summary)
    return round(max(float(found[1]) - 0.5 / 10 ** len(found[2]), 0), 10) if found else None


def is_refusal(error: str) -> bool:
    """Return whether a deny rule stopped a tool. Some refusals show only in this text."""
    return "denied by your permission settings" in error or "No such tool available: Web" in error


def error_ending(error: str, status: object) -> Ending | None:
    return _ERRORS.get(error) or ending_for_status(number(status))


def failure_ending(result: Json, error: str, limit_rejected: bool) -> Ending:
    """Classify a failed result. `error` is the code on the assistant message before it."""
    api_error, status = text(result.get("api_error")), result.get("api_error_status")
    if api_error in _FULL_CONTEXT or result.get("terminal_reason") in _FULL_CONTEXT:
        return Ending.CONTEXT_FULL
    if api_error == "usage_limit_reached" or (limit_rejected and error == "rate_limit"):
        return Ending.USAGE_LIMIT
    return error_ending(error, status) or _ERRORS.get(api_error) or Ending.CRASH
