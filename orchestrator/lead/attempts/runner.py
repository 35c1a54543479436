"""The interface that starts the keeper of an attempt."""

from collections.abc import Iterable

from orchestrator.core import facts
from orchestrator.keeper.folder import LaneFolder
from orchestrator.lead.fence import Fence
from orchestrator.plan.layout import Layout
from orchestrator.system.processes import Process, own_command, start_detached


class AttemptRunner:
    """Starts a headless keeper. The subclass for interactive lanes starts it in a pane."""

    def __init__(self, fence: Fence) -> None:
        self._fence, self._layout = fence, fence.layout

    def check(self) -> None:
        """Raise if no attempt could start now."""

    def open(self, launch: facts.Launch, ask: str | None) -> facts.Opened | None:
        """Make a place for the attempt, if it needs one. Its brief will be the ask `ask`."""
        return None

    def start(
        self, launch: facts.Launch, opened: facts.Opened | None, env: dict[str, str]
    ) -> Process:
        lane = lane_folder(self._layout, launch)
        with self._fence.held():
            command = self._command("orchestrator.keeper.main", lane)
            return start_detached(command, lane.keeper_log, env)

    def close(self, spent: Iterable[facts.Opened]) -> None:
        """Close those of these panes that are on this machine and still open."""

    def _command(self, module: str, lane: LaneFolder) -> list[str]:
        return own_command(module, str(self._layout.folder), str(lane.path), str(self._fence.epoch))


def lane_folder(layout: Layout, launch: facts.Launch) -> LaneFolder:
    return LaneFolder(layout.lane_folder(launch.number, launch.task))
