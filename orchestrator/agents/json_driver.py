"""The base class for drivers that exchange JSON lines with an agent over stdin and stdout."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable

from capacity import Window
from orchestrator.agents.driver import AgentSetup, Driver
from orchestrator.agents.failures import Outcome
from orchestrator.agents.fields import Json, table
from orchestrator.model.attempts import Ending
from orchestrator.model.usage import Usage

REFUSAL = "Not granted, and nobody is here to approve it. Go on without it, or say what you need."
# A command in the background may be a server, which never ends. These are the seconds of silence
# before the agent is reminded of it, and before its work is taken all the same.
BACKGROUND_PATIENCE, LONGEST_WAIT = 60, 900
HAS_ENDED = "Your commands in the background have ended. Go on, or end your turn if you are done."
STILL_RUNNING = (
    "Your work is not taken while a command of yours runs in the background. Stop those that you "
    "are not waiting for. If you are waiting for one, just end your turn again."
)

_FILE_DENIAL = re.compile(r"Read-only file system|Operation not permitted|\bEROFS\b", re.IGNORECASE)
_NETWORK_DENIAL = re.compile(
    r"Network is unreachable|ENETUNREACH|failure in name resolution|Could not resolve host"
    r"|Network access to .{1,300} was blocked|deny network-outbound|tunnel (connection )?failed",
    re.IGNORECASE,
)
# A failure says why at its end, and a line may be of any length.
_TAIL_CHARS = 20_000
_DETAIL_CHARS = 4000
_DENIAL_CHARS = 200
_MOST_DENIALS = 50


def refused_line(setup: AgentSetup, output: str) -> str | None:
    """Find, in the output of a command that failed, the line where a sandbox stopped it."""
    hidden = [str(path) for path in setup.hidden]
    for line in output[-_TAIL_CHARS:].splitlines():
        if (
            _FILE_DENIAL.search(line)
            or (not setup.has_network and _NETWORK_DENIAL.search(line))
            or ("Permission denied" in line and any(path in line for path in hidden))
        ):
            return line.strip()
    return None


class JsonDriver(Driver, ABC):
    def __init__(self, setup: AgentSetup) -> None:
        super().__init__(setup)
        self.close_stdin = False
        # The CLI's own verdict on its last turn. Exit codes do not tell failures apart.
        self._outcome: Ending | None = None
        self._retry_cause: Ending | None = None
        # Maps the CLI's message id to our notice id, for notices that the model has not seen yet.
        self._pending: dict[str, str] = {}

    def read_line(self, line: bytes) -> None:
        try:
            event = json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            return
        self._read_event(table(event))

    def ending(self, exit_code: int | None) -> Ending:
        return self._outcome or self._retry_cause or Ending.CRASH

    @abstractmethod
    def _read_event(self, event: Json) -> None:
        """Update the signals from one event that the agent printed."""

    def _send(self, message: Json) -> None:
        if not self.close_stdin:
            self.stdin += json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"

    def _finish(self) -> None:
        self.signals.finished = True
        self.close_stdin = True

    def _set_retry(self, cause: Ending | None) -> None:
        self._retry_cause = cause
        self.signals.retrying = cause is not None

    def _set_detail(self, detail: str) -> None:
        if detail:
            self.signals.detail = detail[:_DETAIL_CHARS]

    def _end_with(self, outcome: Outcome) -> None:
        self._outcome, self.signals.capped = outcome.ending, outcome.capped
        self._set_detail(outcome.detail)

    def _note_usage(self, usage: Usage) -> None:
        """Take the totals of the whole attempt."""
        if usage.tokens:
            self.signals.tokens = usage.tokens
            if self.setup.price:
                self.signals.cost_usd = self.setup.price.of(usage)

    def _note_cost(self, cost: float | None) -> None:
        """Take the agent's own estimate, unless the developer has given a price."""
        if cost is not None and self.setup.price is None:
            self.signals.cost_usd = max(cost, self.signals.cost_usd or 0)

    def _note_delivery(self, message_id: str) -> None:
        if message_id in self._pending:
            self.signals.delivered.append(self._pending.pop(message_id))

    def _note_denial(self, tool: str, target: str) -> None:
        denial = (f"{tool}: {target}" if target else tool)[:_DENIAL_CHARS]
        if denial not in self.signals.denied and len(self.signals.denied) < _MOST_DENIALS:
            self.signals.denied.append(denial)

    def _note_windows(self, windows: Iterable[Window]) -> None:
        # An event may name only some windows; the others still hold.
        latest = {window.id: window for window in (*self.signals.windows, *windows)}
        self.signals.windows = tuple(latest.values())
