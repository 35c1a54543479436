"""Tells a lane from the developer, and checks what either may send."""

import os

from handoff.secrets import find_secret
from orchestrator.errors import BadInput, NotAllowed
from orchestrator.model.mail import TEXT_LIMIT


def lane_address() -> str | None:
    return os.environ.get("SWARMLEAD_LANE") or None


def lane_attempt() -> int | None:
    return int(os.environ["SWARMLEAD_ATTEMPT"]) if os.environ.get("SWARMLEAD_ATTEMPT") else None


def refuse_in_lane(command: str) -> None:
    if lane_address():
        raise NotAllowed(
            f"`{command}` is the developer's command, and a lane may not run it; tell the lead "
            "what you need with `swarmlead notify lead`"
        )


def fit_to_send(text: str) -> str:
    """Return the text of a message, or raise if it is empty, too long or holds a secret."""
    data = text.encode(errors="replace")
    if not text.strip():
        raise BadInput("the text is empty; say something")
    if len(data) > TEXT_LIMIT:
        raise BadInput(f"the text is over {TEXT_LIMIT} bytes; put it in a file and send its path")
    if kind := find_secret(text, os.environ):
        raise NotAllowed(f"the text holds {kind}, so it was not sent; say where that is kept")
    return data.decode()
