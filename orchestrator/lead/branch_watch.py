"""Looks at the plan's branch and at its base for the core, and reports when its ref changes."""

import anyio

from orchestrator.core import commands, events
from orchestrator.core.events import Emit
from orchestrator.lead.lane_services import LaneServices
from orchestrator.lead.log import EXPECTED_ERRORS
from orchestrator.lead.roster import BEAT
from orchestrator.plan.survey import Surveyor
from orchestrator.system.files import file_stamp
from orchestrator.system.git import files_of, without_login_in
from orchestrator.text import one_line
from orchestrator.workspace.base_branch import BaseBranch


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

    def look_at_base(self, asked: commands.LookAtBase) -> events.BaseSeen:
        plan, redact = self._plan, self._environment.redact
        try:
            head = self._workspaces.head()
            base = BaseBranch(plan.layout, self._workspaces.git, plan.settings)
            sync = base.sync_for(head, asked)
        except EXPECTED_ERRORS as error:
            reason = one_line(redact(without_login_in(str(error))), 500)
            return events.BaseSeen(problem=f"the base could not be brought in: {reason}")
        return events.BaseSeen(sync and sync.model_copy(update={"brief": redact(sync.brief)}))

    async def keep_watch(self, emit: Emit) -> None:
        while True:
            await anyio.sleep(BEAT)
            if (signs := self._signs()) != self._surveyed:
                self._surveyed = signs
                await emit(events.BranchTouched())

    def _signs(self) -> object:
        return list(map(file_stamp, self._files))
