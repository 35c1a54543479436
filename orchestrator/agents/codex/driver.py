"""Drives Codex through `codex app-server`.

Unlike `codex exec`, it reports quota, context and typed errors as they happen, and takes a
message in mid-turn.
"""

import re
from collections.abc import Callable, Iterator
from itertools import count

from capacity import Window
from orchestrator.agents.codex import permissions
from orchestrator.agents.driver import AgentCommand, AgentSetup
from orchestrator.agents.failures import Outcome, ending_for_status, read_failure
from orchestrator.agents.fields import Json, number, table, tables, text, total
from orchestrator.agents.json_driver import (
    BACKGROUND_PATIENCE,
    HAS_ENDED,
    LONGEST_WAIT,
    STILL_RUNNING,
    JsonDriver,
    refused_line,
)
from orchestrator.model.attempts import Ending
from orchestrator.model.usage import Usage

_PROTOCOL_CLIENT = {"name": "swarmlead", "version": "1"}
# Codex reports 95% of the model's window, and compacts at 90% of it.
_COMPACTING_SHARE = 90 / 95
_METHOD_NOT_FOUND = -32601

_OnReply = Callable[[Json], None]
_ERRORS = {
    "usageLimitExceeded": Ending.USAGE_LIMIT,
    "contextWindowExceeded": Ending.CONTEXT_FULL,
    "unauthorized": Ending.LOGIN,
    "modelNotFound": Ending.MODEL,
    "rateLimitExceeded": Ending.OVERLOAD,
    "serverOverloaded": Ending.OVERLOAD,
    "internalServerError": Ending.OVERLOAD,
    "flexUnavailable": Ending.OVERLOAD,
    "policyCapacityUnavailable": Ending.OVERLOAD,
}
_SPENDING_CAPS = (
    "apiKeySpendLimitExceeded",
    "projectSpendLimitExceeded",
    "organizationSpendLimitExceeded",
)
_TRANSPORT_ERRORS = (
    "httpConnectionFailed",
    "responseStreamConnectionFailed",
    "responseStreamDisconnected",
    "responseTooManyFailedAttempts",
)
_SUCCESS = re.compile(r'(exited with code|Exit code:|"exit_code":) ?0\b')
_PATCHED = re.compile(r"\*\*\* (?:Add File|Update File|Delete File|Move to): (.+?)(?:\\n|\n)")


class CodexDriver(JsonDriver):
    def __init__(self, setup: AgentSetup) -> None:
        super().__init__(setup)
        self._ids = count(1)
        # For each open request: the callback for its result, and whether an error ends the attempt.
        self._requests: dict[int, tuple[_OnReply | None, bool]] = {}
        self._brief = ""
        self._key = setup.env.get("CODEX_API_KEY")
        self._pays_by_key = False
        self._out_of_credit = self._is_capped = False
        self._thread = ""
        self._turn = ""
        self._early_notices: list[tuple[str, str]] = []
        self._configured_limit: float | None = None
        self._open_calls: dict[str, str] = {}
        self._thread_usage: dict[str, Usage] = {}
        self._earlier_usage: Usage | None = None if setup.resume else Usage()
        # Codex ends its turn while these commands still run, and nothing would wake it.
        self._commands: set[str] = set()
        self._is_waiting = self._was_reminded = False

    def launch(self, brief: str) -> AgentCommand:
        self._brief = brief
        argv = list(self.setup.command or ("codex",))
        if self._key:
            # The key is handed over by a login, which must not replace the stored one.
            argv += ["-c", 'cli_auth_credentials_store="ephemeral"']
        hello = {"clientInfo": _PROTOCOL_CLIENT, "capabilities": {"experimentalApi": True}}
        self._request("initialize", hello, self._log_in, required=True)
        env = {name: value for name, value in self.setup.env.items() if name != "CODEX_API_KEY"}
        return AgentCommand([*argv, "app-server"], env)

    def deliver(self, notice_id: str, text: str) -> None:
        if not self._turn:
            self._early_notices.append((notice_id, text))
            self._go_on("A notice has arrived.")
        elif not self.close_stdin:
            message_id = f"notice-{next(self._ids)}"
            self._pending[message_id] = notice_id
            # Codex refuses this if the turn has just ended. The notice then stays undelivered.
            steer = {"expectedTurnId": self._turn, "clientUserMessageId": message_id}
            self._request("turn/steer", self._input(text) | steer)

    def quiet_for(self, seconds: float) -> None:
        if self._is_waiting and not self._was_reminded and seconds >= BACKGROUND_PATIENCE:
            self._was_reminded = True
            self._go_on(STILL_RUNNING)
        elif self._is_waiting and seconds >= LONGEST_WAIT:
            self._finish()

    def _go_on(self, message: str) -> None:
        if self._is_waiting and not self.close_stdin:
            self._is_waiting, self._outcome = False, None
            self._request("turn/start", self._input(message), required=True)

    def interrupt(self) -> bool:
        if not self._turn or self.close_stdin:
            return False
        self._request("turn/interrupt", {"threadId": self._thread, "turnId": self._turn})
        return True

    def _request(
        self, method: str, params: Json, then: _OnReply | None = None, *, required: bool = False
    ) -> None:
        request_id = next(self._ids)
        self._requests[request_id] = (then, required)
        self._send({"id": request_id, "method": method, "params": params})

    def _input(self, content: str) -> Json:
        return {"threadId": self._thread, "input": [{"type": "text", "text": content}]}

    def _log_in(self, _: Json) -> None:
        self._send({"method": "initialized"})
        if self._key:
            # app-server ignores the variable, and would charge the stored login instead.
            login = {"type": "apiKey", "apiKey": self._key}
            self._request("account/login/start", login, self._start_thread, required=True)
        else:
            self._start_thread({})

    def _start_thread(self, _: Json) -> None:
        self._request("getAuthStatus", {"refreshToken": False}, self._read_payer)
        self._request("config/read", {"cwd": str(self.setup.worktree)}, self._read_config)
        # `cwd` is left out, because Codex would mark it as trusted in the user's config.toml.
        settings = {
            "config": permissions.configuration(self.setup),
            "model": self.setup.model,
            # No other event tells of a command that the sandbox stopped at once.
            "experimentalRawEvents": self.setup.is_confined,
        }
        if self.setup.resume:
            self.signals.cannot_resume = True
            settings |= {"threadId": self.setup.resume, "excludeTurns": True}
        method = "thread/resume" if self.setup.resume else "thread/start"
        self._request(method, settings, self._start_turn, required=True)

    def _read_payer(self, status: Json) -> None:
        self._pays_by_key = status.get("authMethod") == "apikey"

    def _read_config(self, reply: Json) -> None:
        config = table(reply.get("config"))
        self._configured_limit = number(config.get("model_auto_compact_token_limit"))

    def _start_turn(self, reply: Json) -> None:
        self._thread = text(table(reply.get("thread")).get("id"))
        self.signals.conversation, self.signals.cannot_resume = self._thread or None, False
        self.signals.model = text(reply.get("model")) or None
        answering = {"outputSchema": schema} if (schema := self.setup.answer_schema) else {}
        self._request("turn/start", self._input(self._brief) | answering, required=True)

    def _read_event(self, event: Json) -> None:
        method, params = text(event.get("method")), table(event.get("params"))
        if not method:
            self._read_reply(event)
        elif "id" in event:
            self._refuse(event["id"], method, params)
        elif method == "account/rateLimits/updated":
            self._read_quota(table(params.get("rateLimits")))
        elif method == "thread/tokenUsage/updated":
            self._read_usage(text(params.get("threadId")), table(params.get("tokenUsage")))
        elif method == "rawResponseItem/completed":
            self._read_denial(table(params.get("item")))
        # Subagents have threads of their own.
        if self._thread and params.get("threadId") == self._thread:
            self._read_progress(method, params)

    def _read_reply(self, reply: Json) -> None:
        request_id = reply.get("id")
        if not isinstance(request_id, int) or request_id not in self._requests:
            return
        then, required = self._requests.pop(request_id)
        if "error" not in reply:
            if then:
                then(table(reply.get("result")))
        elif required:
            self._set_detail(text(table(reply["error"]).get("message")))
            self._outcome = Ending.CRASH
            self._finish()

    def _refuse(self, request_id: object, method: str, params: Json) -> None:
        if refusal := permissions.REFUSALS.get(method):
            self._send({"id": request_id, "result": refusal})
        else:
            error = {"code": _METHOD_NOT_FOUND, "message": "nobody is here to answer"}
            self._send({"id": request_id, "error": error})
        if method == "item/permissions/requestApproval":
            self._note_denial("permissions", text(params.get("reason")))
        elif method == "mcpServer/elicitation/request":
            self._note_denial("mcp", text(params.get("serverName")))

    def _read_denial(self, item: Json) -> None:
        call_id = text(item.get("call_id"))
        if "output" not in item:
            self._open_calls[call_id] = text(item.get("arguments")) or text(item.get("input"))
            return
        call = self._open_calls.pop(call_id, "")
        parts = (text(part.get("text")) for part in tables(item.get("output")))
        output = text(item.get("output")) or "\n".join(parts)
        if _SUCCESS.search(output):
            return
        if "patch rejected: " in output:
            self._note_denial("edit", ", ".join(_PATCHED.findall(call)))
        elif "you cannot ask for escalated permissions" in output:
            self._note_denial("leaving the sandbox", call)
        elif line := refused_line(self.setup, output):
            self._note_denial("sandbox", line)

    def _read_quota(self, limits: Json) -> None:
        self._note_windows(_quota_windows(limits))
        reached = text(limits.get("rateLimitReachedType"))
        self._out_of_credit = reached.endswith("credits_depleted")
        self._is_capped = limits.get("spendControlReached") is True
        spent = [window for window in self.signals.windows if (window.used_pct or 0) >= 100]
        self.signals.limit_warning = bool(reached or spent)
        self.signals.resets_at = max((w.resets_at for w in spent if w.resets_at), default=None)

    def _read_usage(self, thread: str, usage: Json) -> None:
        # After an overflow Codex zeroes the parts and puts the window's size in the total.
        so_far = _usage(table(usage.get("total")))
        if thread == self._thread:
            # A thread that is resumed goes on from its earlier totals, and reports those first.
            if self._earlier_usage is None and not self._turn:
                return
            last = _usage(table(usage.get("last")))
            self._earlier_usage = self._earlier_usage or so_far.minus(last)
            so_far = so_far.minus(self._earlier_usage)
        if so_far.tokens > self._thread_usage.get(thread, Usage()).tokens:
            self._thread_usage[thread] = so_far
            self._note_usage(Usage.sum(self._thread_usage.values()))
        window = number(usage.get("modelContextWindow")) or 0
        limit = min(filter(None, (window * _COMPACTING_SHARE, self._configured_limit)), default=0)
        in_use = total(table(usage.get("last")), "totalTokens")
        if thread == self._thread and limit and in_use:
            self.signals.context_pct = round(100 * in_use / limit, 1)

    def _read_progress(self, method: str, params: Json) -> None:
        if method == "turn/started":
            self._turn = text(table(params.get("turn")).get("id"))
            early, self._early_notices = self._early_notices, []
            for notice in early:
                self.deliver(*notice)
        elif method == "turn/completed":
            self._end_turn(table(params.get("turn")))
        elif method == "error" and params.get("willRetry"):
            error = table(params.get("error"))
            self._set_retry(_error_ending(error) or Ending.OVERLOAD)
            self._set_detail(text(error.get("additionalDetails")) or text(error.get("message")))
        elif method.startswith("item/"):
            self._read_item(table(params.get("item")))

    def _read_item(self, item: Json) -> None:
        if item.get("type") == "userMessage":
            self._note_delivery(text(item.get("clientId")))
        elif item.get("type") == "commandExecution":
            self._set_retry(None)
            is_running = item.get("status") == "inProgress"
            (self._commands.add if is_running else self._commands.discard)(text(item.get("id")))
            if not self._commands:
                self._go_on(HAS_ENDED)
        elif item:
            self._set_retry(None)
            if item.get("type") == "agentMessage":
                self._set_detail(last_words := text(item.get("text")))
                self.signals.answer = last_words if self.setup.answer_schema else None

    def _end_turn(self, turn: Json) -> None:
        error = table(turn.get("error"))
        match turn.get("status"):
            case "completed":
                self._outcome = Ending.DONE
            case "interrupted":
                self._outcome = self._retry_cause or Ending.STOPPED
            case _:
                self._end_with(self._failure(error))
        self._set_retry(None)
        if self._outcome is Ending.DONE and self._commands and not self.setup.answer_schema:
            self._is_waiting, self._turn = True, ""
        else:
            self._finish()

    def _failure(self, error: Json) -> Outcome:
        words, ending = text(error.get("message")), _error_ending(error)
        # A spending cap and an empty balance may have the code of a spent window, but no reset.
        lasts = ending is Ending.USAGE_LIMIT and self.signals.resets_at is None
        if error.get("codexErrorInfo") in _SPENDING_CAPS or (lasts and self._is_capped):
            return Outcome(Ending.BILLING, words, capped=True)
        if lasts and (self._pays_by_key or self._out_of_credit):
            return Outcome(Ending.BILLING, words)
        # When its retries run out Codex may say only "other"; the retries said why.
        ending = ending or self._retry_cause
        # Of a request that was refused with 400, it gives only the provider's words.
        return Outcome(ending, words) if ending else read_failure(400, words)


def _usage(counts: Json) -> Usage:
    return Usage.including(
        input=total(counts, "inputTokens"),
        cached=total(counts, "cachedInputTokens"),
        output=total(counts, "outputTokens"),
    )


def _quota_windows(limits: Json) -> Iterator[Window]:
    suffix = ""
    if (limit_id := text(limits.get("limitId"))) not in ("", "codex"):
        model = text(limits.get("normalModelSlug")) or text(limits.get("limitName")) or limit_id
        suffix = f"-{model.lower()}"
    for slot in ("primary", "secondary"):
        fields = table(limits.get(slot))
        used, minutes = number(fields.get("usedPercent")), number(fields.get("windowDurationMins"))
        if used is not None:
            # Some plans have the weekly window first, so its length names it.
            name = _period_name(int(minutes)) if minutes else slot
            seconds = minutes * 60 if minutes else None
            yield Window(name + suffix, used, number(fields.get("resetsAt")), seconds)


def _period_name(minutes: int) -> str:
    for unit, length in (("d", 1440), ("h", 60)):
        if minutes % length == 0:
            return f"{minutes // length}{unit}"
    return f"{minutes}m"


def _error_ending(error: Json) -> Ending | None:
    info = error.get("codexErrorInfo")
    for name in _TRANSPORT_ERRORS:
        if name in table(info):
            status = number(table(table(info)[name]).get("httpStatusCode"))
            return Ending.OVERLOAD if status is None else ending_for_status(status)
    return _ERRORS.get(text(info))
