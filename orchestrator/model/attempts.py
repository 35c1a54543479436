"""Where an attempt runs, and how it ended."""

from enum import StrEnum
from typing import Literal, NamedTuple

VERDICT_SCHEMA = {
    "type": "object",
    "properties": {
        "findings": {"type": "string", "description": "Each finding, or nothing."},
        "brief_met": {"type": "boolean", "description": "The change does all of its task."},
        "verdict": {"type": "string", "enum": ["clean", "critical"]},
    },
    "required": ["findings", "brief_met", "verdict"],
    "additionalProperties": False,
}


class Ending(StrEnum):
    """Why an attempt ended. Drivers take it from typed events, never from an agent's prose."""

    DONE = "done"
    CRASH = "crash"
    USAGE_LIMIT = "usage_limit"
    OVERLOAD = "overload"
    LOGIN = "login"
    BILLING = "billing"
    MODEL = "model"
    PROGRAM = "program"
    CONTEXT_FULL = "context_full"
    # The keeper and the lead add these.
    STALLED = "stalled"
    STOPPED = "stopped"
    SETUP_FAILED = "setup_failed"
    LOST = "lost"
    REFUSED = "refused"


# Only the developer can mend these, and they are no failure of the task.
ACCOUNT_PROBLEMS = (Ending.LOGIN, Ending.BILLING, Ending.MODEL, Ending.PROGRAM)


class AttemptResult(NamedTuple):
    ending: Ending
    detail: str = ""
    # The agent had been asked to stop, so a clean exit claims nothing.
    interrupted: bool = False
    resets_at: float | None = None
    # Its billing problem is a spending cap, which is a limit that no task may get around.
    capped: bool = False
    denied: tuple[str, ...] = ()
    tokens: int | None = None
    cost_usd: float | None = None
    # This is a reviewer's verdict as JSON, if its kind of agent can give one.
    answer: str | None = None
    # The agent's conversation can be resumed by this. A retry does that only if it has room.
    conversation: str | None = None
    has_room: bool = True
    # The lead adds what a reviewer did to its checkout, and how many notices of changes were read.
    altered: str | None = None
    changes_read: int = 0
    # In a shared plan, it also adds what became of the work; see `facts.End`.
    work: str | None = None
    withheld: Literal["stranded", "superseded"] | None = None


class Pane(NamedTuple):
    """Identifies a pane by its terminal, since its id changes in a move and is reused later."""

    id: str
    terminal: str
