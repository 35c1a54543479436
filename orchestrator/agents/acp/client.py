"""The client's side of the protocol: it takes an agent's news, and answers its requests."""

from collections import defaultdict
from typing import Any

from acp import schema

from orchestrator.agents.acp import tool_calls
from orchestrator.agents.acp.sandbox import AcpSandbox
from orchestrator.agents.acp.tool_calls import ToolCall
from orchestrator.agents.driver import AgentSetup
from orchestrator.agents.fields import Json, total
from orchestrator.agents.json_driver import JsonDriver, refused_line
from orchestrator.model.usage import Usage

_LONGEST_MESSAGE = 200_000
# The exit code of a command is not sent, so only the end of its output is taken for its error.
_ERROR_LINES = 5
_CANCELLED = schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))


class _Share:
    """This attempt's share of a total that the agent keeps for the whole session."""

    def __init__(self, is_resumed: bool) -> None:
        self._earlier: float | None = None if is_resumed else 0

    def of(self, total: float, *, is_replayed: bool) -> float:
        # If no total is replayed, the first one cannot be told from what earlier attempts used.
        if is_replayed or self._earlier is None:
            self._earlier = total
        elif total < self._earlier:
            # The agent has started to count from zero again.
            self._earlier = 0
        return total - self._earlier


class Turn:
    """What has happened since the last prompt."""

    def __init__(self, notices: list[str]) -> None:
        self.notices = notices
        self.calls: dict[str, ToolCall] = defaultdict(ToolCall)
        # These are the agent's words since its last tool call, and the last piece of them.
        self.message = self.last_piece = ""
        self.was_denied = self.is_cancelled = self.is_over = False

    @property
    def is_between_calls(self) -> bool:
        return all(call.is_over for call in self.calls.values())


class AcpClient(JsonDriver):
    # The agent compacts its conversation when this share of the context is in use.
    compacts_at = 1.0
    # With these words a tool fails that the agent has refused without asking us.
    refusals: tuple[str, ...] = ()
    _sandbox: AcpSandbox

    def __init__(self, setup: AgentSetup) -> None:
        super().__init__(setup)
        self._turn = Turn([])
        self._turn.is_over = True
        # Until the first prompt, all that a resumed session sends is about earlier attempts.
        self._is_replaying = setup.resume is not None
        self._shares: dict[str, _Share] = defaultdict(lambda: _Share(setup.resume is not None))

    async def session_update(self, session_id: str, update: Any, **_: object) -> None:
        turn = self._turn
        match update:
            case schema.UsageUpdate():
                self._take_usage(update)
            case _ if self._is_replaying:
                pass
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=piece)):
                turn.message, turn.last_piece = (turn.message + piece)[-_LONGEST_MESSAGE:], piece
                self._set_retry(None)
            case schema.AgentThoughtChunk():
                self._set_retry(None)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._take_call(update)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: object,
    ) -> schema.RequestPermissionResponse:
        if self._is_replaying:
            return _CANCELLED
        turn, call = self._turn, self._turn.calls[tool_call.tool_call_id]
        call.update(tool_call)
        is_granted = tool_calls.is_granted(call, self.setup, self._sandbox.for_tools)
        if not is_granted:
            turn.was_denied = True
            self._note_denial(call.kind, call.target)
        # An answer for good would be saved in the developer's own settings.
        wanted = "allow_once" if is_granted else "reject_once"
        chosen = next((each.option_id for each in options if each.kind == wanted), None)
        if chosen is None or turn.is_cancelled:
            return _CANCELLED
        outcome = schema.AllowedOutcome(outcome="selected", option_id=chosen)
        return schema.RequestPermissionResponse(outcome=outcome)

    def _take_call(self, update: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        turn = self._turn
        if update.tool_call_id not in turn.calls:
            turn.message, turn.last_piece, turn.was_denied = "", "", False
            self._set_retry(None)
            self._confirm_notices()
            self._read_record()
        call = turn.calls[update.tool_call_id]
        call.update(update)
        if not call.is_over:
            return
        if call.kind == "execute" and self.setup.is_confined:
            last_lines = "\n".join(call.output.splitlines()[-_ERROR_LINES:])
            if line := refused_line(self.setup, last_lines):
                self._note_denial("sandbox", line)
        elif call.status == "failed" and any(words in call.output for words in self.refusals):
            self._note_denial(call.kind, call.target or call.output)
        turn.message = turn.last_piece = call.output = ""
        self._read_record()

    def _confirm_notices(self) -> None:
        self.signals.delivered += self._turn.notices
        self._turn.notices = []

    def _take_usage(self, update: schema.UsageUpdate) -> None:
        self._note_context(update.used, update.size)
        if update.cumulative_usage:
            self._take_totals(update.cumulative_usage.model_dump(by_alias=True))
        if update.cost and update.cost.currency == "USD":
            self._note_cost(self._own_share("cost", update.cost.amount) or None)
        self._read_record()

    def _take_totals(self, counts: Json) -> None:
        """Take what the session has used so far."""
        output = total(counts, "outputTokens")
        fresh = total(counts, "inputTokens") or max(total(counts, "totalTokens") - output, 0)
        usage = Usage.including(
            input=fresh, cached=total(counts, "cachedReadTokens"), output=output
        )
        usage = Usage(*(int(self._own_share(*each)) for each in usage._asdict().items()))
        if usage.tokens > (self.signals.tokens or 0):
            self._note_usage(usage)

    def _own_share(self, name: str, of_session: float) -> float:
        return round(self._shares[name].of(of_session, is_replayed=self._is_replaying), 8)

    def _note_context(self, used: int, size: float | None) -> None:
        if used and size:
            self.signals.context_pct = round(100 * used / (size * self.compacts_at), 1)

    def _read_record(self) -> None:
        """Read what the agent has stored about its session, where the protocol tells too little."""
