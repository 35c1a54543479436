"""Reads the state of agents in panes that we did not open, and sends them messages."""

import time
from collections.abc import Callable
from contextlib import suppress

from orchestrator.herdr.client import Herdr, HerdrError
from orchestrator.herdr.panes import call_unless_gone
from orchestrator.herdr.screens import ScreenState, look
from orchestrator.herdr.typist import Typist
from orchestrator.model.wire import pane_of
from orchestrator.system.clock import AwakeClock

_TYPING_PAUSE = 0.2


def state_of(herdr: Herdr, address: str) -> ScreenState:
    """Return the state of an agent. One on another machine is unknown, and not gone."""
    with suppress(HerdrError):
        if (pane := pane_of(address)) is not None:
            kind = _agent_in(herdr, pane)
            return look(herdr, pane, kind).state if kind else ScreenState.GONE
    return ScreenState.UNKNOWN


def deliver(
    herdr: Herdr, address: str, message: str, patience: float, check: Callable[[], None]
) -> str | None:
    """Type `message` into a pane, or return why that failed. `check` raises to give up."""
    if (pane := pane_of(address)) is None:
        return "it is on another machine"
    clock, typist, trouble = AwakeClock(1), None, "Herdr does not answer"
    while clock.now() < patience:
        check()
        try:
            kind = _agent_in(herdr, pane)
        except HerdrError:
            time.sleep(1)
            continue
        # A shell would run the text as commands.
        if kind is None:
            return "its agent is gone"
        if typist is None:
            typist = Typist(herdr, kind)
            typist.queue("to it", message)
        typist.advance(pane, clock.now())
        if not typist.pending:
            return None
        trouble = typist.trouble or "its pane takes no input now"
        time.sleep(_TYPING_PAUSE)
    return trouble


def _agent_in(herdr: Herdr, pane: str) -> str | None:
    found = call_unless_gone(herdr, "pane.get", pane)
    return None if found is None else found["pane"].get("agent") or None
