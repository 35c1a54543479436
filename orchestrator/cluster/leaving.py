"""Stops this host's agents when no lead can ask them to."""

import tenacity

from orchestrator.keeper.folder import LaneFolder, StopRequest
from orchestrator.mail.mailbox import Mailbox
from orchestrator.plan.layout import Layout
from orchestrator.system.wakeup import wake

_GRACE = 5


def stop_own_lanes(layout: Layout) -> bool:
    """Stop the agents, and return whether any ran. Their work stays in their worktrees."""
    keepers = []
    for lane in map(LaneFolder, layout.lanes.glob("d*/")):
        if (keeper := lane.keeper()) and keeper.alive():
            lane.request_stop(StopRequest(linger=0, grace=_GRACE))
            wake(Mailbox(layout.mail, f"T-{lane.path.name.partition('-')[2]}").wakeups)
            keepers.append(keeper)
    tenacity.Retrying(
        retry=tenacity.retry_if_result(bool),
        wait=tenacity.wait_fixed(0.1),
        stop=tenacity.stop_after_delay(3 * _GRACE),
        retry_error_callback=lambda _: None,
    )(lambda: any(keeper.alive() for keeper in keepers))
    return bool(keepers)
