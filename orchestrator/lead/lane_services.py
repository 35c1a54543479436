"""Builds what any machine needs to run the lanes of a plan during one epoch."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy

from orchestrator.lead.attempts.attempt import Attempts
from orchestrator.lead.attempts.keepers import Keepers
from orchestrator.lead.attempts.runner import AttemptRunner
from orchestrator.lead.checks.check_slots import CheckSlots
from orchestrator.lead.environment import Environment
from orchestrator.lead.fence import Fence
from orchestrator.lead.log import EXPECTED_ERRORS
from orchestrator.lead.terminal import Terminal
from orchestrator.plan.live_plan import LivePlan
from orchestrator.workspace.workspaces import Workspaces


class LaneServices:
    def __init__(
        self,
        plan: LivePlan,
        fence: Fence,
        terminal: Terminal,
        new_workspaces: Callable[[LivePlan, Fence], Workspaces],
    ) -> None:
        self.plan, self.fence, self._new_workspaces = plan, fence, new_workspaces
        self.environment = Environment(plan, fence, terminal.variables)
        self.workspaces = new_workspaces(plan, fence)
        keepers = Keepers(self.environment, self.workspaces)
        self.attempts = Attempts(keepers, AttemptRunner(fence), terminal.interactive_runner(fence))
        self.slots = CheckSlots(self.environment, self.workspaces)

    def reload(self) -> None:
        """Take up the settings that an amendment has stored."""
        self.plan.reload()
        self.environment.reload()
        self.workspaces.prepare_by(self.plan.settings.preparation)

    def sweep_checks(self, fence: Fence, *, and_pool: bool = False) -> None:
        with suppress(*EXPECTED_ERRORS):
            workspaces = self._new_workspaces(self.plan, fence)
            environment = copy(self.environment)
            environment.fence = fence
            CheckSlots(environment, workspaces).sweep()
            workspaces.discard_checks()
            if and_pool:
                workspaces.discard_unused()
