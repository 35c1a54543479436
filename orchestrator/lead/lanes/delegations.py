"""Puts a lane on the plan's record: its brief, its DWP delegation and what it has spent."""

import hashlib
from functools import partial

from ledger.errors import Refused
from orchestrator.core import commands, facts
from orchestrator.core.rules import account_named
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.lead.attempts import brief
from orchestrator.lead.attempts.attempt import NotDelegable
from orchestrator.lead.attempts.runner import lane_folder
from orchestrator.lead.checks import review_brief
from orchestrator.lead.landing.progress import TaskProgress
from orchestrator.lead.lane_services import LaneServices
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import VIA
from orchestrator.plan.task_files import Results
from orchestrator.system.files import write_file


class Delegations:
    def __init__(self, local: LaneServices, progress: TaskProgress, state: State) -> None:
        self._state, self._workspaces = state, local.workspaces
        self._plan, self._fence, self._progress = local.plan, local.fence, progress
        self._layout, self._ledger = local.plan.layout, local.plan.ledger
        self._environment, self._git = local.environment, local.workspaces.git

    def write_brief(
        self, launch: facts.Launch, task: Task, packet: str | None, ask: str | None, there: Layout
    ) -> None:
        """Write the brief of a lane or a reviewer. `there` has the paths on the lane's machine."""
        lane = lane_folder(self._layout, launch)
        if proposal := task.review.proposal:
            self._fence.write(lane.path.mkdir, parents=True, exist_ok=True)
            intent, agent = proposal.intent, account_named(launch.account).agent
            answers = agent in self._plan.settings.answering()
            review_brief.write_diff(self._git, proposal, lane.diff)
            ending = review_brief.BY_ANSWER if answers else review_brief.BY_NOTICE
            text = review_brief.compose(
                self._plan, self._workspaces, task, intent, lane.diff, there.folder, ending
            )
        else:
            self._progress.start(task.id, again=task.landing.sent_back is not None)
            if self._plan.settings.plan:
                self._fence.write(Results(self._layout, task.id).note_start)
            text = brief.compose(self._plan, launch, task, packet, ask, there)
            text += brief.notes(self._git, task, self._state)
        with self._fence.held():
            write_file(lane.brief, self._environment.redact(text), replace=False)

    def delegate(
        self, launch: facts.Launch, target: str, there: Layout, *, interactive: bool
    ) -> None:
        lane, account = lane_folder(self._layout, launch), account_named(launch.account)
        if not launch.delegated or self._ledger.delegation(lane.path.name):
            return
        transport = "interactive" if interactive else "headless"
        record = partial(
            self._ledger.launch,
            launch.task,
            delegation_id=lane.path.name,
            transport=transport,
            via=VIA[transport],
            kind=account.agent,
            profile=f"@{account.profile}",
            target=target,
            worktree=str(there.worktree(launch.task, review=launch.review)),
            prompt_digest=f"sha256:{hashlib.sha256(lane.brief.read_bytes()).hexdigest()}",
        )
        try:
            self._fence.write(record)
        except Refused as refusal:
            raise NotDelegable(refusal.reason) from None

    def close(self, command: commands.CloseDelegation) -> None:
        """Record how a lane's delegation has ended. The caller holds the fence."""
        lane = lane_folder(self._layout, command.launch)
        name, delegation = lane.path.name, self._ledger.delegation(lane.path.name)
        if delegation is None or delegation["state"] != "launched":
            return
        if command.state == "cancelled":
            self._ledger.cancel(name)
        else:
            result = lane.result_file.relative_to(self._layout.folder)
            self._ledger.collect(name, command.state, result_path=str(result))

    def sample(self, command: commands.Sample) -> bool:
        """Record the totals, and say whether a limit is now passed. The caller holds the fence."""
        lane, abilities = lane_folder(self._layout, command.launch), self._plan.abilities
        limits = self._ledger.limits(abilities)
        for meter, value, name, unit in (
            ("meter_tokens", command.tokens, "tokens", "tokens"),
            ("meter_spend", command.cost_usd, "spend_usd", "USD"),
        ):
            declared = [(limit.id, limit.unit) for limit in limits if limit.meter == meter]
            for limit_id, limit_unit in (declared or [(name, unit)]) if value is not None else ():
                before = self._plan.records.others.spent
                self._ledger.sample(
                    limit_id,
                    (value or 0) + before.get(limit_id, before.get(limit_unit, 0)),
                    limit_unit,
                    source="the totals that the agent CLIs report",
                    evidence_path=str(lane.output.relative_to(self._layout.folder)),
                )
        return any(limit.meter and limit.over_ceiling for limit in self._ledger.limits(abilities))
