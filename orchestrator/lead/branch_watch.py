"""The lead's eye on the plan's branch."""

import anyio

from orchestrator.core import commands, events
from orchestrator.lead.desk import EXPECTED_ERRORS, Desk, Emit
from orchestrator.lead.succession.vacancy import BEAT
from orchestrator.plan.survey import Surveyor
from orchestrator.system.branches import files_of
from orchestrator.system.files import file_stamp


class BranchWatch:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._git = desk, desk.fence.git
        self._surveyor = Surveyor(desk.records, self._git)
        self._files = files_of(self._git, desk.layout.branch)
        self._surveyed: object = None

    def survey(self, asked: commands.Survey) -> events.Surveyed | events.Unsurveyed:
        try:
            if asked.is_last and (tenure := self._desk.fence.tenure):
                # Someone may have pushed to the branch of a shared plan.
                tenure.remote.fetch(self._git)
                tenure.remote.follow(self._git)
            self._surveyed = self._signs()
            return self._surveyor.survey(asked)
        except EXPECTED_ERRORS as error:
            reason = self._desk.redact(str(error))[:500]
            return events.Unsurveyed(f"{self._desk.layout.branch} cannot be read: {reason}")

    async def keep_watch(self, emit: Emit) -> None:
        while True:
            await anyio.sleep(BEAT)
            if (signs := self._signs()) != self._surveyed:
                self._surveyed = signs
                await emit(events.BranchTouched())

    def _signs(self) -> object:
        return list(map(file_stamp, self._files))
