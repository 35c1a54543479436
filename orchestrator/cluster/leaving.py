"""Stops this host's agents when no lead can ask them to."""

import time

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
    deadline = time.monotonic() + 3 * _GRACE
    while any(keeper.alive() for keeper in keepers) and time.monotonic() < deadline:
        time.sleep(0.1)
    return bool(keepers)
