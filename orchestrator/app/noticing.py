"""Does two of the lead's jobs when there is none: recording a moved branch, and checkpoints."""

import time
from contextlib import suppress

from ledger import LedgerError
from orchestrator.app.plans import wait_until
from orchestrator.core.facts import Moved
from orchestrator.core.state import State
from orchestrator.errors import CommandError
from orchestrator.lead.fence import exclusive
from orchestrator.lead.roster import is_led
from orchestrator.plan import checkpoint
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.survey import branch_news

_PATIENCE = 10


def noticed_state(records: PlanRecords) -> State:
    """Return the plan's state, after any change of its branch has been recorded."""
    state, seen = records.state_and_length()
    if records.lead_status().elsewhere or not branch_news(records, state):
        return state
    if is_led(records):
        # A lead looks at the branch every second.
        wait_until(records, lambda: _has_moved(records, seen) or not is_led(records), _PATIENCE)
    if not is_led(records):
        with exclusive(records.layout, ()):
            if not is_led(records):
                stamp = {"epoch": records.layout.epoch(), "at": round(time.time(), 3)}
                for fact in branch_news(records, records.state()):
                    records.write(fact.model_copy(update=stamp))
                checkpoint.save_for_command(records.layout)
    return records.state()


def save_records(layout: Layout) -> None:
    """Save a checkpoint of the records, unless there is a lead, which does that itself."""
    with suppress(CommandError, LedgerError):
        if not is_led(records := PlanRecords(layout)):
            with exclusive(layout, ()):
                if not is_led(records):
                    checkpoint.save_for_command(layout)


def _has_moved(records: PlanRecords, seen: int) -> bool:
    return any(isinstance(fact, Moved) for fact in records.history(seen))
