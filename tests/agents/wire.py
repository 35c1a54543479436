"""Turns a step into an answer of Anthropic's, OpenAI's or Google's API."""

import json
from dataclasses import dataclass

from tests.agents.script import Fail, Say, Shell, Tool, UsageLimit, Verdict, Write


@dataclass(frozen=True)
class Answer:
    status: int
    headers: dict
    body: str


def _stream(headers, events):
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Answer(200, headers | {"content-type": "text/event-stream"}, body)


def _error(status, headers, **error):
    body = json.dumps({"type": "error", "error": error})
    return Answer(status, headers | {"content-type": "application/json"}, body)


_ANTHROPIC_ERRORS = {
    "unauthorized": (401, "authentication_error", "The token is not valid"),
    "billing": (400, "invalid_request_error", "Your credit balance is too low"),
    "overloaded": (529, "overloaded_error", "Overloaded"),
    "throttled": (429, "rate_limit_error", "Slow down"),
    "too_long": (400, "invalid_request_error", "prompt is too long: 1200000 tokens > 1000000"),
    "bad_request": (400, "invalid_request_error", "The request makes no sense"),
    "spending_cap": (
        400,
        "invalid_request_error",
        "You have reached your specified API usage limits. You will regain access next month.",
    ),
    "disabled": (400, "invalid_request_error", "This organization has been disabled."),
    "unknown_model": (404, "not_found_error", "model: no-such-model"),
}


def _anthropic_status(used):
    return "rejected" if used >= 100 else "allowed_warning" if used >= 90 else "allowed"


def _anthropic_quota(quota):
    if quota is None:
        return {}
    windows = [
        ("5h", "five_hour", quota.five_hour, quota.resets_at),
        ("7d", "seven_day", quota.weekly, quota.weekly_resets_at),
    ]
    _, claim, used, reset = max(windows, key=lambda window: window[2])
    fields = {"status": _anthropic_status(used), "reset": reset, "representative-claim": claim}
    for name, _, used, reset in windows:
        fields[f"{name}-status"] = _anthropic_status(used)
        fields[f"{name}-utilization"] = used / 100
        fields[f"{name}-reset"] = reset
        if 90 <= used < 100:
            fields[f"{name}-surpassed-threshold"] = 0.9
    return {f"anthropic-ratelimit-unified-{name}": value for name, value in fields.items()}


def anthropic(step, number, request):
    headers, model = _anthropic_quota(step.quota), request.model
    if isinstance(step, Verdict) and "StructuredOutput" not in request.tools:
        step = Say(json.dumps(step.fields), **step.usage)
    if isinstance(step, UsageLimit | Fail) and "Bash" not in request.tools:
        # OpenCode and Copilot would take a minute to give up.
        headers |= {"retry-after-ms": 1, "retry-after": 0}
    match step:
        case UsageLimit():
            return _error(429, headers, type="rate_limit_error", message="Usage limit reached")
        case Fail(reason):
            status, kind, message = _ANTHROPIC_ERRORS[reason]
            return _error(status, headers, type=kind, message=message)
        case Say(text):
            block = {"type": "text", "text": ""}
            delta = {"type": "text_delta", "text": text}
        case _:
            name, arguments = _anthropic_call(step, request.tools)
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    message = {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "usage": {"input_tokens": step.input_tokens, "output_tokens": 1},
    }
    stop = {"stop_reason": "end_turn" if isinstance(step, Say) else "tool_use"}
    events = [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": step.output_tokens}},
        {"type": "message_stop"},
    ]
    return _stream(headers, events)


def _anthropic_call(step, tools):
    """Claude Code, OpenCode and Copilot all use this API, each with its own tools."""
    match step:
        case Shell(command) if "bash" in tools:
            return "bash", {"command": command, "description": "Run it"}
        case Write(path, content) if "write" in tools:
            return "write", {"filePath": path, "content": content}
        case Write(path, content) if "create" in tools:
            return "create", {"path": path, "file_text": content}
        case Shell(command):
            return "Bash", {"command": command}
        case Verdict():
            return "StructuredOutput", step.fields
        case Write(path, content):
            return "Write", {"file_path": path, "content": content}
        case Tool(name, arguments):
            return name, arguments


_OPENAI_ERRORS = {
    "unauthorized": (401, "invalid_api_key"),
    "billing": (429, "insufficient_quota"),
    "overloaded": (503, "server_is_overloaded"),
    "throttled": (429, "rate_limit_exceeded"),
    "too_long": (400, "context_length_exceeded"),
    "bad_request": (400, "invalid_value"),
    "spending_cap": (429, "project_spend_limit_exceeded"),
    "disabled": (401, "account_deactivated"),
    "unknown_model": (404, "model_not_found"),
}


def _openai_quota(quota):
    if quota is None:
        return {}
    headers = {}
    for name, used, minutes, reset in [
        ("primary", quota.five_hour, 300, quota.resets_at),
        ("secondary", quota.weekly, 10080, quota.weekly_resets_at),
    ]:
        headers[f"x-codex-{name}-used-percent"] = used
        headers[f"x-codex-{name}-window-minutes"] = minutes
        headers[f"x-codex-{name}-reset-at"] = reset
    return headers


def openai(step, number, request):
    headers = _openai_quota(step.quota)
    match step:
        case UsageLimit(quota):
            reset = quota.weekly_resets_at if quota.weekly >= 100 else quota.resets_at
            return _error(429, headers, type="usage_limit_reached", resets_at=reset)
        case Fail(reason):
            status, code = _OPENAI_ERRORS[reason]
            return _error(status, headers, type=code, code=code, message=code.replace("_", " "))
        case Say() | Verdict():
            text = step.text if isinstance(step, Say) else json.dumps(step.fields)
            content = [{"type": "output_text", "text": text}]
            item = {"type": "message", "role": "assistant", "content": content}
        case _:
            name, arguments = _openai_call(step)
            item = {
                "type": "function_call",
                "call_id": f"call_{number}",
                "name": name,
                "arguments": json.dumps(arguments),
            }
    usage = {
        "input_tokens": step.input_tokens,
        "output_tokens": step.output_tokens,
        "total_tokens": step.input_tokens + step.output_tokens,
    }
    response = {"id": f"resp_{number}", "model": request.model}
    events = [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]
    return _stream(headers, events)


def _openai_call(step):
    match step:
        case Shell(command):
            return "exec_command", {"cmd": command, "yield_time_ms": 30000}
        case Write(path, content):
            added = "".join(f"+{line}\n" for line in content.splitlines())
            patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch"
            return "exec_command", {"cmd": f"apply_patch <<'PATCH'\n{patch}\nPATCH"}
        case Tool(name, arguments):
            return name, arguments


_GOOGLE_ERRORS = {
    "unauthorized": (400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
    "billing": (429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."),
    "overloaded": (503, "UNAVAILABLE", "The model is overloaded."),
    "throttled": (429, "RESOURCE_EXHAUSTED", "Resource has been exhausted."),
    "too_long": (
        400,
        "INVALID_ARGUMENT",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
    ),
    "bad_request": (400, "INVALID_ARGUMENT", "The request makes no sense"),
    "spending_cap": (429, "RESOURCE_EXHAUSTED", "Your project has exceeded its spending cap."),
    "disabled": (403, "PERMISSION_DENIED", "Consumer has been suspended."),
    "unknown_model": (404, "NOT_FOUND", "models/no-such-model is not found for API version v1beta"),
}
_DAILY_QUOTA = {
    "@type": "type.googleapis.com/google.rpc.QuotaFailure",
    "violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}],
}


def google(step, number, request):
    match step:
        case UsageLimit():
            error = {"message": "You exceeded your current quota.", "details": [_DAILY_QUOTA]}
            return _error(429, {}, code=429, **error)
        case Fail(reason):
            code, _, message = _GOOGLE_ERRORS[reason]
            return _error(code, {}, code=code, message=message)
        case Say(text):
            part = {"text": text}
        case Verdict():
            part = {"text": f"My verdict:\n\n```json\n{json.dumps(step.fields)}\n```"}
        case Shell(command):
            part = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
        case Write(path, content):
            arguments = {"file_path": path, "content": content}
            part = {"functionCall": {"name": "write_file", "args": arguments}}
        case Tool(name, arguments):
            part = {"functionCall": {"name": name, "args": arguments}}
    usage = {"promptTokenCount": step.input_tokens, "candidatesTokenCount": step.output_tokens}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    body = json.dumps({"candidates": [candidate], "usageMetadata": usage})
    if "stream" not in request.path:
        return Answer(200, {"content-type": "application/json"}, body)
    return Answer(200, {"content-type": "text/event-stream"}, f"data: {body}\n\n")
