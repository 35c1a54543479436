"""Drives Claude Code through its stream-json protocol."""

import json
import re
from collections.abc import Iterator
from uuid import uuid4

from capacity import Window
from orchestrator.agents.claude import permissions
from orchestrator.agents.claude.permissions import launch_command
from orchestrator.agents.driver import AgentCommand, AgentSetup
from orchestrator.agents.failures import Outcome, ending_for_status, read_failure
from orchestrator.agents.fields import Json, number, table, tables, text, total
from orchestrator.agents.json_driver import (
    BACKGROUND_PATIENCE,
    LONGEST_WAIT,
    REFUSAL,
    STILL_RUNNING,
    JsonDriver,
    refused_line,
)
from orchestrator.model.attempts import Ending
from orchestrator.model.usage import Usage

_HEADLESS = (
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--replay-user-messages",
    "--permission-prompt-tool=stdio",
)
_TARGETS = ("command", "file_path", "notebook_path", "url", "query", "path")
# The end of such a background task starts another turn.
_AWAITED_TASKS = ("local_agent", "local_workflow", "local_bash")
# When a deny rule stops a tool, the text of its result may be the only sign.
_REFUSALS = ("denied by your permission settings", "No such tool available: Web")
_PERIODS = {"five_hour": ("5h", 5 * 3600), "seven_day": ("7d", 7 * 86400)}
_FULL_CONTEXT = ("prompt_too_long", "blocking_limit", "rapid_refill_breaker")
_ERRORS = {
    "authentication_failed": Ending.LOGIN,
    "oauth_org_not_allowed": Ending.LOGIN,
    "cloud_credential_error": Ending.LOGIN,
    "verification_required": Ending.LOGIN,
    "org_disabled_credential": Ending.LOGIN,
    "provider_credentials": Ending.LOGIN,
    "invalid_credential_header": Ending.LOGIN,
    "gateway_signin_required": Ending.LOGIN,
    "gateway_session_expired": Ending.LOGIN,
    "model_not_found": Ending.MODEL,
    "account_on_hold": Ending.BILLING,
    "billing_error": Ending.BILLING,
    "rate_limit": Ending.OVERLOAD,
    "overloaded": Ending.OVERLOAD,
    "server_error": Ending.OVERLOAD,
    "connection_failed": Ending.OVERLOAD,
}


class ClaudeDriver(JsonDriver):
    def __init__(self, setup: AgentSetup) -> None:
        super().__init__(setup)
        self._context_tokens: int | None = None
        self._compacts_at: float | None = None
        # A result's totals cover the whole process; replies since then are counted one by one.
        self._result_usage = Usage()
        self._reply_usage: dict[str, Usage] = {}
        self._open_calls: dict[str, Json] = {}
        self._last_error = ""
        self._awaits_background = self._was_reminded = False
        self._late_notices: set[str] = set()
        self._interrupted = False
        # A resumed session may go on from its earlier totals, so those are kept with its id.
        self._session, counts, self._earlier_cost = json.loads(setup.resume or '["", [], 0]')
        self._earlier_usage = Usage(*counts)

    def launch(self, brief: str) -> AgentCommand:
        self._send_message(brief)
        schema = self.setup.answer_schema
        answering = [f"--json-schema={json.dumps(schema)}"] if schema else []
        resuming = [f"--resume={self._session}"] if self._session else []
        self.signals.cannot_resume = bool(resuming)
        return launch_command(self.setup, "acceptEdits", [*_HEADLESS, *answering, *resuming])

    def quiet_for(self, seconds: float) -> None:
        is_waiting = self._outcome is Ending.DONE and self._awaits_background
        if is_waiting and seconds >= BACKGROUND_PATIENCE and not self._was_reminded:
            self._was_reminded = True
            self._send_message(STILL_RUNNING)
            self._outcome = None
        elif is_waiting and seconds >= LONGEST_WAIT:
            self._finish()

    def deliver(self, notice_id: str, text: str) -> None:
        if not self.close_stdin and not self._interrupted:
            self._pending[self._send_message(text)] = notice_id

    def interrupt(self) -> bool:
        if self.close_stdin:
            return False
        self._interrupted = True
        self._control("interrupt", cancel_queued=True)
        self.close_stdin = True
        return True

    def _send_message(self, content: str) -> str:
        message_id = str(uuid4())
        message = {"role": "user", "content": content}
        # Without `client_composed`, a leading slash runs a command and `@path` attaches a file.
        event = {"type": "user", "uuid": message_id, "message": message, "client_composed": True}
        self._send(event)
        return message_id

    def _control(self, subtype: str, **fields: object) -> None:
        request = {"subtype": subtype, **fields}
        self._send({"type": "control_request", "request_id": str(uuid4()), "request": request})

    def _read_event(self, event: Json) -> None:
        match event.get("type"):
            case "assistant":
                self._read_reply(event)
            case "user":
                self._read_input(event)
            case "system":
                self._read_system(event)
            case "rate_limit_event":
                self._read_quota(table(event.get("rate_limit_info")))
            case "control_request":
                self._answer(text(event.get("request_id")), table(event.get("request")))
            case "control_response":
                answer = table(table(event.get("response")).get("response"))
                self._read_threshold(answer)
                self._note_session_cost(_cost_so_far(text(answer.get("text"))))
            case "result":
                self._read_result(event)

    def _read_reply(self, event: Json) -> None:
        message = table(event.get("message"))
        blocks = tables(message.get("content"))
        usage = _reply_usage(table(message.get("usage")))
        tokens = usage.tokens
        for block in blocks:
            if block.get("type") == "tool_use":
                self._open_calls[text(block.get("id"))] = block
        if tokens:
            self._set_retry(None)
            # Each block of one reply is an event of its own, with the same id and usage.
            self._reply_usage[text(message.get("id"))] = usage
            self._note_usage(Usage.sum([self._result_usage, *self._reply_usage.values()]))
        if event.get("parent_tool_use_id"):
            return
        self._last_error = text(event.get("error"))
        self._set_detail("".join(text(block.get("text")) for block in blocks))
        if tokens:
            self._context_tokens = tokens
            self._measure_context()
            if (model := text(message.get("model"))) != self.signals.model:
                self.signals.model = model
                # The threshold settles only after the first request. A summary is computed locally.
                self._control("get_context_usage", detail="summary")

    def _read_input(self, event: Json) -> None:
        self._note_delivery(text(event.get("uuid")))
        for block in tables(table(event.get("message")).get("content")):
            if call := self._open_calls.pop(text(block.get("tool_use_id")), None):
                if block.get("is_error"):
                    self._read_failure(call, text(block.get("content")))
                # A turn may last hours, and a spend limit cannot wait for its result. This is
                # answered locally; `get_usage` would also ask the vendor for the quota.
                self._control("get_session_cost")

    def _read_failure(self, call: Json, output: str) -> None:
        if call.get("name") != "Bash":
            if any(words in output for words in _REFUSALS):
                self._deny(call.get("name"), call.get("input"))
        elif self.setup.is_confined and (line := refused_line(self.setup, output)):
            self._note_denial("sandbox", line)

    def _read_system(self, event: Json) -> None:
        match event.get("subtype"):
            case "init":
                self._outcome = None
                self.signals.finished = self.signals.cannot_resume = False
                self._session = text(event.get("session_id"))
            case "api_retry":
                error, status = text(event.get("error")), event.get("error_status")
                self._set_retry(_error_ending(error, status) or Ending.OVERLOAD)
                self._set_detail(f"Claude Code is retrying a failed request ({error})")
            case "permission_denied":
                call = self._open_calls.get(text(event.get("tool_use_id")), {})
                self._deny(event.get("tool_name"), call.get("input"))
            case "compact_boundary":
                self._context_tokens = total(table(event.get("compact_metadata")), "post_tokens")
                self._measure_context()
            case "background_tasks_changed":
                kinds = [task.get("task_type") for task in tables(event.get("tasks"))]
                self._awaits_background = any(kind in _AWAITED_TASKS for kind in kinds)

    def _read_quota(self, info: Json) -> None:
        self._note_windows(_quota_windows(info))
        # A plain 429 is reported as rejected too, but has no reset.
        reset = number(info.get("resetsAt")) if info.get("status") == "rejected" else None
        self.signals.resets_at = reset
        self.signals.limit_warning = info.get("status") == "allowed_warning" or reset is not None

    def _read_threshold(self, usage: Json) -> None:
        # With compaction switched off there is no threshold, and the window is the limit.
        if limit := number(usage.get("autoCompactThreshold")) or number(usage.get("maxTokens")):
            self._compacts_at = limit
            self._measure_context()

    def _measure_context(self) -> None:
        if self._compacts_at and self._context_tokens is not None:
            self.signals.context_pct = round(100 * self._context_tokens / self._compacts_at, 1)

    def _answer(self, request_id: str, request: Json) -> None:
        if request.get("subtype") == "can_use_tool":
            answer: Json = {"subtype": "success", "response": self._decide(request)}
        else:
            answer = {"subtype": "error", "error": "nobody is here to answer"}
        self._send({"type": "control_response", "response": answer | {"request_id": request_id}})

    def _decide(self, request: Json) -> Json:
        tool, arguments = text(request.get("tool_name")), table(request.get("input"))
        if permissions.is_granted(self.setup, tool, arguments):
            return {"behavior": "allow", "updatedInput": arguments}
        self._deny(tool, arguments)
        return {"behavior": "deny", "message": REFUSAL}

    def _deny(self, tool: object, arguments: object) -> None:
        targets = (text(table(arguments).get(name)) for name in _TARGETS)
        self._note_denial(text(tool) or "a tool", next(filter(None, targets), ""))

    def _read_result(self, result: Json) -> None:
        if not isinstance(result.get("is_error"), bool):
            return
        self._read_totals(result)
        for denial in tables(result.get("permission_denials")):
            self._deny(denial.get("tool_name"), denial.get("tool_input"))
        errors = result.get("errors")
        listed = "; ".join(map(text, errors)) if isinstance(errors, list) else ""
        self._end_with(self._result_ending(result, text(result.get("result")) or listed))
        self._set_retry(None)
        # A notice that came too late for this turn starts another, which we wait for only once.
        late = self._pending.keys() - self._late_notices
        self._late_notices |= late
        goes_on = self._outcome is Ending.DONE and (late or self._awaits_background)
        if answer := table(result.get("structured_output")):
            self.signals.answer = json.dumps(answer)
        if self._interrupted or answer or not goes_on:
            self._finish()

    def _read_totals(self, result: Json) -> None:
        models = table(result.get("modelUsage")).values()
        usage = Usage.sum(_model_usage(table(each)) for each in models)
        cost = number(result.get("total_cost_usd"))
        if usage.tokens:
            least = Usage.sum(
                [self._earlier_usage, self._result_usage, *self._reply_usage.values()]
            )
            if usage.input + usage.cached < least.input + least.cached:
                self._earlier_usage, self._earlier_cost = Usage(), 0
            self._result_usage = usage.minus(self._earlier_usage)
            self._reply_usage.clear()
            self._note_usage(self._result_usage)
            self.signals.conversation = json.dumps([self._session, usage, cost or 0])
        self._note_session_cost(cost)

    def _note_session_cost(self, cost: float | None) -> None:
        if cost is not None:
            self._note_cost(round(max(cost - self._earlier_cost, 0), 10))

    def _result_ending(self, result: Json, words: str) -> Outcome:
        if text(result.get("terminal_reason")).startswith("aborted"):
            return (
                Outcome(self._retry_cause, words) if self._retry_cause else Outcome(Ending.STOPPED)
            )
        if not result["is_error"]:
            return Outcome(Ending.DONE, words)
        error, api_error = self._last_error, text(result.get("api_error"))
        if api_error in _FULL_CONTEXT or result.get("terminal_reason") in _FULL_CONTEXT:
            return Outcome(Ending.CONTEXT_FULL, words)
        limit_rejected = self.signals.resets_at is not None
        if api_error == "usage_limit_reached" or (limit_rejected and error == "rate_limit"):
            return Outcome(Ending.USAGE_LIMIT, words)
        # Only the result of a refused request has the provider's words, and not the model's.
        status = number(result.get("api_error_status"))
        refusal = read_failure(status, words) if status else Outcome(Ending.CRASH, words)
        typed = _ERRORS.get(error) or _ERRORS.get(api_error)
        return Outcome(typed, words) if typed and not refusal.capped else refusal


def _reply_usage(usage: Json) -> Usage:
    fresh = total(usage, "input_tokens", "cache_creation_input_tokens")
    return Usage(fresh, total(usage, "cache_read_input_tokens"), total(usage, "output_tokens"))


def _model_usage(usage: Json) -> Usage:
    fresh = total(usage, "inputTokens", "cacheCreationInputTokens")
    return Usage(fresh, total(usage, "cacheReadInputTokens"), total(usage, "outputTokens"))


def _quota_windows(info: Json) -> Iterator[Window]:
    # The window that binds is described at the top level, and may be missing from the list.
    named = {text(info.get("rateLimitType")): info} | table(info.get("unifiedWindows"))
    for name, value in named.items():
        fields = table(value)
        used = 1.0 if fields.get("status") == "rejected" else number(fields.get("utilization"))
        for period, (short, seconds) in _PERIODS.items():
            if used is not None and name.startswith(period):
                label = short + name.removeprefix(period).replace("_", "-")
                yield Window(label, round(used * 100, 1), number(fields.get("resetsAt")), seconds)


def _cost_so_far(summary: str) -> float | None:
    """Return the lowest cost that could have been rounded to the figure in `summary`."""
    found = re.match(r"[^$\n]{0,80}cost: +\$(\d{1,9}\.(\d{1,9}))\b", summary)
    return round(max(float(found[1]) - 0.5 / 10 ** len(found[2]), 0), 10) if found else None


def _error_ending(error: str, status: object) -> Ending | None:
    return _ERRORS.get(error) or ending_for_status(number(status))
