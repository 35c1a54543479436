"""Interprets Codex's quota, error and tool output fields."""

import re

from capacity import Window
from orchestrator.agents.fields import Json, number, table, tables, text
from orchestrator.agents.json_driver import ending_for_status
from orchestrator.model.attempts import Ending

_ERRORS = {
    "usageLimitExceeded": Ending.USAGE_LIMIT,
    "contextWindowExceeded": Ending.CONTEXT_FULL,
    "unauthorized": Ending.LOGIN,
    "apiKeySpendLimitExceeded": Ending.BILLING,
    "projectSpendLimitExceeded": Ending.BILLING,
    "organizationSpendLimitExceeded": Ending.BILLING,
    "rateLimitExceeded": Ending.OVERLOAD,
    "serverOverloaded": Ending.OVERLOAD,
    "internalServerError": Ending.OVERLOAD,
    "flexUnavailable": Ending.OVERLOAD,
    "policyCapacityUnavailable": Ending.OVERLOAD,
}
_TRANSPORT_ERRORS = (
    "httpConnectionFailed",
    "responseStreamConnectionFailed",
    "responseStreamDisconnected",
    "responseTooManyFailedAttempts",
)
_SUCCESS = re.compile(r'(exited with code|Exit code:|"exit_code":) ?0\b')
_PATCHED = re.compile(r"\*\*\* (?:Add File|Update File|Delete File|Move to): (.+?)(?:\\n|\n)")


def quota_windows(limits: Json) -> list[Window]:
    suffix = ""
    if (limit_id := text(limits.get("limitId"))) not in ("", "codex"):
        model = text(limits.get("normalModelSlug")) or text(limits.get("limitName")) or limit_id
        suffix = f"-{model.lower()}"
    windows = []
    for slot in ("primary", "secondary"):
        fields = table(limits.get(slot))
        used, minutes = number(fields.get("usedPercent")), number(fields.get("windowDurationMins"))
        if used is not None:
            # Some plans have the weekly window first, so its length names it.
            name = _period_name(int(minutes)) if minutes else slot
            seconds = minutes * 60 if minutes else None
            windows.append(Window(name + suffix, used, number(fields.get("resetsAt")), seconds))
    return windows


def _period_name(minutes: int) -> str:
    for unit, length in (("d", 1440), ("h", 60)):
        if minutes % length == 0:
            return f"{minutes // length}{unit}"
    return f"{minutes}m"


def error_ending(error: Json) -> Ending | None:
    info = error.get("codexErrorInfo")
    for name in _TRANSPORT_ERRORS:
        if name in table(info):
            status = number(table(table(info)[name]).get("httpStatusCode"))
            return Ending.OVERLOAD if status is None else ending_for_status(status)
    return _ERRORS.get(text(info))


def failed_output(item: Json) -> str:
    """Return the output of a tool call, or nothing if the output says that it succeeded."""
    parts = (text(part.get("text")) for part in tables(item.get("output")))
    output = text(item.get("output")) or "\n".join(parts)
    return "" if _SUCCESS.search(output) else output


def refusal(call: str, output: str) -> tuple[str, str] | None:
    """Return the tool and its target if Codex itself refused to start this call."""
    if "patch rejected: " in output:
        return "edit", ", ".join(_PATCHED.findall(call))
    if "you cannot ask for escalated permissions" in output:
        return "leaving the sandbox", call
    return None
