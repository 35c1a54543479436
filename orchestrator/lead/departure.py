"""Takes the last steps of a term, when its lead hands over or releases the plan."""

import shutil
from contextlib import suppress

from orchestrator.core import commands, facts
from orchestrator.errors import Deposed
from orchestrator.lead.lanes.packets import lead_fields
from orchestrator.lead.log import EXPECTED_ERRORS, log
from orchestrator.lead.term_services import TermServices


def hand_over(services: TermServices, command: commands.HandOver) -> None:
    fence, packet = services.local.fence, None
    try:
        packet = services.packets.write_for_lead(lead_fields(services.state))
    except EXPECTED_ERRORS as error:
        log("handing over without a packet", error=str(error))
    fence.close()
    services.presence.hand_over(command.to)
    handover = facts.Handover(to=command.to, reason=command.reason, packet=packet)
    fence.reopened().write(services.local.plan.records.record, handover, fence.epoch)


def release(services: TermServices, why: facts.ReleaseReason, warnings: list[str]) -> None:
    """Clean up, and record that nobody leads. `warnings` still grows while this runs."""
    local, state, records = services.local, services.state, services.local.plan.records
    local.fence.close()
    last = local.fence.reopened()
    if why in ("paused", "halted"):
        services.children.pause(state.tasks.values(), last)
    services.leases.release_all_but([lane.launch.address for _, lane in state.lanes()], last)
    local.attempts.interactive.close(services.spent_panes())
    # A ticket that no pane has used still holds an environment, with its secrets.
    shutil.rmtree(last.layout.tickets, ignore_errors=True)
    local.sweep_checks(last, and_pool=True)
    services.hooks.finish(state, last, done=why == "done")
    # This also comes before the release, as `stop` returns with that and a `git clean` may follow.
    services.checkpoints.save(last, prune=True)
    for text in dict.fromkeys(warnings):
        last.write(records.record, facts.Warned(text=text), last.epoch)
    last.write(records.record, facts.Released(why=why), last.epoch)
    with suppress(Deposed, *EXPECTED_ERRORS):
        with last.held():
            records.ledger.project()
        last.lease.replicate()
    with suppress(Deposed):
        services.checkpoints.save(last)
