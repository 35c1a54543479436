"""Records orders and a moved branch: through the lead, or directly if there is no lead."""

import os
from contextlib import suppress

from ledger import LedgerError
from orchestrator.app.plans import wait_until
from orchestrator.core import facts
from orchestrator.core.letters import LETTERS, Go, Steer
from orchestrator.core.state import State
from orchestrator.errors import CommandError, WrongState
from orchestrator.lead.fence import exclusive
from orchestrator.lead.roster import is_led
from orchestrator.mail.spool import Spool, spool_of_caller
from orchestrator.plan import amending, checkpoint
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.survey import branch_news
from orchestrator.system.git import Git

QUEUED = "queued for the next lead; `swarmlead run` starts one"
_MAY_BE_OVERTAKEN = {"signal", "cap", "pause", "handover", "release"}


def order(records: PlanRecords, kind: str, **fields: object) -> bool:
    """Return whether the order was recorded. Otherwise it waits for the next lead."""
    letter = {"id": os.urandom(8).hex(), **fields}
    spool = Spool(records.layout.mail)
    if not is_led(records) and not records.lead_status().elsewhere:
        with exclusive(records.layout, ()):
            # What was said earlier comes first, and only a lead can act on that.
            earlier = spool.kinds((state := records.state()).seen_ids) - _MAY_BE_OVERTAKEN
            if not is_led(records) and not earlier:
                steer = LETTERS.validate_python({"kind": kind, **letter})
                assert isinstance(steer, Steer | Go)
                _record(records, steer.fact(state) if isinstance(steer, Steer) else steer.fact())
                return True
    spool.post(kind, **letter)

    def on_record() -> bool:
        return any(fact.letter == letter["id"] for fact in reversed(records.history()))

    wait_until(records, lambda: on_record() or not is_led(records), 15)
    return on_record()


def amend(
    records: PlanRecords, kind: str, request: str, task: str = "", **fields: object
) -> facts.Amended | None:
    """Change the plan and return the record of that, or None if it waits for the next lead."""
    restore_branch(records)

    def outcome() -> facts.Amended | facts.Declined | None:
        outcomes = (f for f in records.history() if isinstance(f, facts.Amended | facts.Declined))
        return next((fact for fact in outcomes if fact.request == request), None)

    if order(records, kind, id=request, task=task, **fields):
        wait_until(records, lambda: outcome() or not is_led(records), 60)
        if outcome() is None and not is_led(records) and not records.lead_status().elsewhere:
            with exclusive(records.layout, ()):
                for waiting in [] if is_led(records) else list(records.state().requests.values()):
                    _record(records, amending.carry_out(records, waiting))
                    amending.forget(records.layout, waiting)
    if isinstance(result := outcome(), facts.Declined):
        raise WrongState(f"nothing was changed: {result.reason}")
    return result


def restore_branch(records: PlanRecords) -> None:
    """Bring back the branch of a finished plan, which is commonly deleted after its merge."""
    git, ref = Git(records.layout.repo), f"refs/heads/{records.layout.branch}"
    if git.commit_of(ref) is None and (state := records.state()).done and state.proven:
        git.move_refs(f"create {ref} {state.proven.commit}")


def _record(records: PlanRecords, *news: facts.Fact) -> None:
    """Write facts as a lead would. The caller holds the fence exclusively."""
    for fact in news:
        records.record(fact, records.layout.epoch())
    checkpoint.save_for_command(records.layout)


def tell_lead(records: PlanRecords, kind: str, **fields: object) -> bool:
    """Send a letter. Return whether a lead has acted on it; otherwise the next one will."""
    spool = spool_of_caller(records.layout.mail)
    letter = spool.post(kind, **fields)
    wait_until(records, lambda: not spool.holds(letter) or not is_led(records), 15)
    return any(fact.letter == letter for fact in records.history())


def noticed_state(records: PlanRecords) -> State:
    """Return the plan's state, after any change of its branch has been recorded."""
    state, seen = records.state_and_length()
    if records.lead_status().elsewhere or not branch_news(records, state):
        return state

    def is_recorded() -> bool:
        return any(isinstance(fact, facts.Moved) for fact in records.history(seen))

    if is_led(records):
        # A lead looks at the branch every second.
        wait_until(records, lambda: is_recorded() or not is_led(records), 10)
    if not is_led(records):
        with exclusive(records.layout, ()):
            if not is_led(records):
                _record(records, *branch_news(records, records.state()))
    return records.state()


def save_records(layout: Layout) -> None:
    """Save a checkpoint of the records, unless there is a lead, which does that itself."""
    with suppress(CommandError, LedgerError):
        if not is_led(records := PlanRecords(layout)):
            with exclusive(layout, ()):
                if not is_led(records):
                    checkpoint.save_for_command(layout)
