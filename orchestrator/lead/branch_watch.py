"""Surveys the plan's branch for the core, and reports when its ref changes."""

import anyio

from orchestrator.core import commands, events
from orchestrator.core.events import Emit
from orchestrator.lead.lane_services import LaneServices
from orchestrator.lead.log import EXPECTED_ERRORS
from orchestrator.lead.roster import BEAT
from orchestrator.plan.survey import Surveyor
from orchestrator.system.files import file_stamp
from orchestrator.system.git import files_of


class BranchWatch:
    def __init__(self, local: LaneServices) -> None:
        self._plan, self._environment = local.plan, local.environment
        self._workspaces = local.workspaces
        self._surveyor = Surveyor(local.plan.records, local.fence.git)
        self._files = files_of(local.fence.git, local.plan.layout.branch)
        self._surveyed: object = None

    def survey(self, asked: commands.Survey) -> events.Surveyed | events.Unsurveyed:
        try:
            if asked.is_last:
                self._workspaces.fetch_branch()
            self._surveyed = self._signs()
            return self._surveyor.survey(asked)
        except EXPECTED_ERRORS as error:
            reason = self._environment.redact(str(error))[:500]
            return events.Unsurveyed(f"{self._plan.layout.branch} cannot be read: {reason}")

    async def keep_watch(self, emit: Emit) -> None:
        while True:
            await anyio.sleep(BEAT)
            if (signs := self._signs()) != self._surveyed:
                self._surveyed = signs
                await emit(events.BranchTouched())

    def _signs(self) -> object:
        return list(map(file_stamp, self._files))
