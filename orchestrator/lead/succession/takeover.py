"""Beginning a term. A claim, a handover and a takeover all come this way."""

import time
from contextlib import AbstractContextManager, suppress

from handoff import HandoffError, accept_packet
from orchestrator.core import facts
from orchestrator.lead.log import log
from orchestrator.lead.succession.fence import Fence, epoch_blob, exclusive
from orchestrator.lead.succession.roster import Deputies, waiters, withdraw
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import LeadStatus, PlanRecords
from orchestrator.store.choice import open_store
from orchestrator.store.contract import Store, StoreError
from orchestrator.system.files import write_json
from orchestrator.system.git import Git
from orchestrator.system.processes import Process, end_marked


def take(
    records: PlanRecords, seen: LeadStatus, lead: facts.Lead, deputies: Deputies
) -> Fence | None:
    """Become `lead`, unless the seat has changed since it was `seen`."""
    layout = records.layout
    with writers_shut_out(layout, seen):
        if records.lead_status() != seen:
            return None
        if seen.lead and not seen.released:
            end_marked(layout.mark(f"term{seen.lead.epoch}"))
        store = open_store(layout.token)
        fence = Fence(layout, max(highest_epoch_here(layout, seen), _epoch_in(store)) + 1)
        raise_epoch_here(layout, fence.epoch)
        record_lead(records, lead, fence.epoch, deputies)
        # Every later write to the store raises its epoch too, and under the fence.
        with suppress(StoreError):
            store.raise_epoch(fence.epoch)
    return fence


def writers_shut_out(layout: Layout, seen: LeadStatus) -> AbstractContextManager[None]:
    leads = [*filter(None, [seen.process]), *(waiter.process for waiter in waiters(layout))]
    return exclusive(layout, leads, seen.process)


def highest_epoch_here(layout: Layout, seen: LeadStatus) -> int:
    in_git = int(Git(layout.repo).ask("cat-file", "blob", layout.epoch_ref) or 0)
    return max(seen.lead.epoch if seen.lead else 0, in_git, layout.epoch())


def raise_epoch_here(layout: Layout, epoch: int) -> None:
    git = Git(layout.repo, {layout.mark(f"term{epoch}"): "1"})
    git("update-ref", layout.epoch_ref, epoch_blob(git, epoch))
    write_json(layout.epoch_file, epoch)


def record_lead(records: PlanRecords, lead: facts.Lead, epoch: int, deputies: Deputies) -> None:
    layout = records.layout
    layout.beat_file.touch()
    # Before the record, so that there is no moment at which a lead has no successor.
    withdraw(layout, Process(lead.pid, lead.started))
    deputies.ensure()
    if lead.how == "handover" and (problem := _accept(layout, records, lead)):
        lead = lead.model_copy(update={"how": "takeover", "reason": problem, "packet": None})
    elif lead.how == "claim" and lead.packet and (problem := _accept(layout, records, lead)):
        lead = lead.model_copy(update={"reason": f"{lead.reason}; {problem}", "packet": None})
    records.write(lead.model_copy(update={"epoch": epoch, "at": round(time.time(), 3)}))


def _epoch_in(store: Store) -> int:
    try:
        return store.epoch()
    except StoreError as error:
        log("taking the lead without the store", error=str(error))
        return 0


def _accept(layout: Layout, records: PlanRecords, lead: facts.Lead) -> str | None:
    if lead.packet is None:
        return "the handover came without a packet"
    try:
        accept_packet(
            layout.folder,
            layout.repo,
            pane=lead.address,
            packet=layout.folder / lead.packet,
            contract_id=records.ledger.contract_id,
        )
    except HandoffError as error:
        return str(error)
    return None
