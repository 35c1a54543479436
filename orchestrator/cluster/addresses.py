"""Translates pane addresses: a host's own are `local:PANE`, and others are `HOST:PANE`."""

from collections.abc import Iterator

from orchestrator.core import facts
from orchestrator.core.letters import FromHost, Letter, Say, Signal
from orchestrator.core.state import State


def as_from(host: str, letter: Letter) -> Letter:
    match letter:
        case Say(sender=str(sender), pasted_at=str(pane)):
            letter.sender = _on(host, sender) if sender.startswith("local:") else sender
            letter.pasted_at = _on(host, pane)
        case Signal() if view := letter.signal.pane:
            view.address = _on(host, view.address)
        case FromHost(opened=facts.Opened() as opened):
            places = {"address": _on(host, opened.address), "briefer": _on(host, opened.briefer)}
            letter.opened = opened.model_copy(update=places)
    return letter


def panes_renamed(state: State) -> Iterator[facts.Shown]:
    """Yield the new addresses of panes after the lead has moved to another host."""
    for _, lane in state.lanes():
        if lane.pane and state.lead and (host := lane.launch.host):
            address = _on("local" if host == state.lead.host else host, lane.pane.address)
            if address != lane.pane.address:
                yield lane.pane.model_copy(update={"address": address})


def _on(machine: str, address: str) -> str:
    return f"{machine}:{address.partition(':')[2]}"
