"""The keeper of an interactive attempt, which runs inside the attempt's pane.

It is started as `python -m orchestrator.herdr.pane_keeper PLAN LANE_FOLDER EPOCH`.
"""

from orchestrator.agents.driver import AgentSetup
from orchestrator.agents.registry import kind_named
from orchestrator.herdr.pane_watch import PaneWatch
from orchestrator.keeper.folder import LaneFolder, Orders
from orchestrator.keeper.main import confined, main
from orchestrator.keeper.relay import Relay
from orchestrator.model.attempts import AttemptResult
from orchestrator.system.output import BoundedLog


def _interactive(
    lane: LaneFolder, orders: Orders, relay: Relay, log: BoundedLog, setup: AgentSetup
) -> AttemptResult:
    command = kind_named(setup.kind).interactive_command(setup)
    return PaneWatch(lane, orders, relay, log).run(confined(command, orders))


if __name__ == "__main__":
    main(_interactive)
