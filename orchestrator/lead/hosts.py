"""The interface through which a lead reaches the machines that run its lanes."""

import anyio

from orchestrator.core import facts
from orchestrator.core.tasks import Task
from orchestrator.lead.lanes.lanes import Lanes
from orchestrator.model.attempts import AttemptResult


class Hosts:
    """Runs every lane on this machine. The cluster's subclass also uses others."""

    def __init__(self, lanes: Lanes) -> None:
        self._lanes = lanes

    async def keep_watch(self, task_status: anyio.abc.TaskStatus[None]) -> None:
        """Report which hosts are there. It has started once the core knows them."""
        task_status.started()

    async def read_letters(self) -> None:
        """Pass on the letters that were posted on other machines."""

    def bring(self, task: Task) -> None:
        """Fetch the latest work of the task to this machine."""

    def share(self, proposal: facts.Proposed) -> None:
        """Make the commit of a proposal available to any machine that may review it."""

    def prepare(self, launch: facts.Launch) -> None:
        self._lanes.prepare(launch)

    async def run(self, launch: facts.Launch, task: Task) -> AttemptResult:
        return await self._lanes.run(launch, task)
