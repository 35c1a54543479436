"""Lists all that waits for the developer, for the board and for the summary of a run."""

from collections.abc import Iterator

from orchestrator.core.reports import without_capacity_line
from orchestrator.core.state import State
from orchestrator.model.mail import LEAD
from orchestrator.text import one_line
from orchestrator.views.watch import standing


def all_needs(state: State, led: bool) -> Iterator[standing.DeveloperNeed]:
    yield from standing.needs(state)
    if not led and (note := standing.unchecked_note(state)):
        yield standing.DeveloperNeed(note, "swarmlead run")
    for ask in (ask for ask in state.open_asks.values() if LEAD in ask.to):
        question = one_line(without_capacity_line(ask.text), 300)
        asked = f"{ask.sender_task or ask.sender} asks: {question}"
        yield standing.DeveloperNeed(asked, f'swarmlead reply {ask.id} "..."')
