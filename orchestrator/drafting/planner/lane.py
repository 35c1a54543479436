"""Runs a planner's attempts as a reviewer's are run: under a keeper, in its own checkout."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from capacity import Account
from capacity.ak import Ak
from handoff.secrets import redact
from orchestrator.core.facts import Launch
from orchestrator.drafting.planner.answer import ANSWER_LIMIT, SCHEMA
from orchestrator.drafting.planner.brief import ANSWER_VARIABLE
from orchestrator.herdr.terminal import HerdrTerminal
from orchestrator.keeper.folder import Confinement, LaneFolder, Orders
from orchestrator.lead.attempts.confinement import Surroundings, confine
from orchestrator.lead.attempts.runner import lane_folder
from orchestrator.mail.spool import VARIABLE as OUTBOX
from orchestrator.mail.spool import outbox_name
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.plan.layout import Layout, make_home, new_token
from orchestrator.plan.logins import Logins
from orchestrator.settings.model import Settings
from orchestrator.system import trees
from orchestrator.system.files import open_log, tail, write_file
from orchestrator.system.git import Git
from orchestrator.system.interrupts import uninterrupted
from orchestrator.system.masking import known_secrets
from orchestrator.system.processes import end_marked, own_command, spawn
from orchestrator.system.store_login import without_login
from orchestrator.text import warn
from orchestrator.workspace.access import WorkspaceAccess
from orchestrator.workspace.checks import CheckWorkspace
from orchestrator.workspace.source import Source

_NAME, _TASK = "planning", "T-plan"
# A keeper is killed after this many seconds without a heartbeat.
_SILENCE = 60


class PlannerLane:
    def __init__(self, repo: Path, settings: Settings, commit: str, start: str) -> None:
        """It reads `commit`, with the submodules that the developer's commit `start` declares."""
        self._settings, self._commit = settings, commit
        self.ak = Ak(without_login(os.environ), warn=warn)
        logins = self.logins = Logins(settings, self.ak)
        # A keeper needs a plan's folders. These are in the state folder, and hold no plan.
        self.home = make_home(_NAME, token := new_token(), None)
        about = {"name": _NAME, "token": token, "base": start, "base_name": None}
        layout = self._layout = Layout.create(self.home / "records", about)
        self.address, self.marker = f"local:{token}:planner", layout.mark("planner")
        self.last_draft = self.home / "tasks.toml"
        self.secrets = known_secrets(logins.secrets())
        source = Source(Git(repo), layout.submodules, start)
        self._workspace = CheckWorkspace(source, layout.worktree(_TASK, review=True))
        access = WorkspaceAccess(source, settings, logins.neutral_env(), logins.places(), self.home)
        self._around, self._attempts = Surroundings(layout, settings, logins, access), 0

    @property
    def has_run(self) -> bool:
        return self._attempts > 0

    @property
    def logs(self) -> Path:
        return self._layout.lanes

    def check_out(self) -> Path:
        self._workspace.hold(self._commit)
        return self._workspace.path

    def ask(
        self, account: Account, brief: str, follow_up: str, conversation: str | None
    ) -> AttemptResult:
        """Return once the agent's whole tree is gone. One that resumes gets only `follow_up`."""
        number = self._attempts = self._attempts + 1
        launch = Launch(
            task=_TASK,
            attempt=number,
            number=number,
            address=self.address,
            account=str(account),
            slot=0,
            delegated=False,
            review=True,
        )
        lane = lane_folder(self._layout, launch)
        answer = self._layout.scratch(number, _TASK) / "answer.json"
        env = self._env(account, number)
        by_file = not self._settings.kind(account.agent).answers_in_json
        env |= {ANSWER_VARIABLE: str(answer)} if by_file else {}
        write_file(lane.brief, redact(brief, self.secrets))
        write_file(lane.follow_up, redact(follow_up, self.secrets))
        lane.write_orders(self._orders(account, launch, env)._replace(resume=conversation))
        self._keep(lane, env)
        lost = f"its keeper was lost. {tail(lane.keeper_log, 1000)}".strip()
        result = lane.result() or AttemptResult(Ending.LOST, lost)
        result = result._replace(detail=redact(result.detail, self.secrets))
        return result._replace(answer=result.answer or _read(answer)) if by_file else result

    def clear_up(self, *, keep_records: bool) -> None:
        for path in list(self.home.iterdir()) if keep_records else [self.home]:
            if path not in (self._layout.folder, self.last_draft):
                trees.remove(path)

    def _env(self, account: Account, number: int) -> dict[str, str]:
        own = self.logins.env(account).items()
        return {name: value for name, value in own if name not in HerdrTerminal.variables} | {
            "PWD": str(self._workspace.path),
            "SWARMLEAD_ATTEMPT": str(number),
            "SWARMLEAD_LANE": self.address,
            "SWARMLEAD_PROFILE": account.profile,
            "SWARMLEAD_ROLE": "plan",
            "SWARMLEAD_TASK": _TASK,
            OUTBOX: outbox_name(_TASK, number),
            self.marker: "1",
        }

    def _orders(self, account: Account, launch: Launch, env: Mapping[str, str]) -> Orders:
        settings, through_ak = self._settings, self.logins.through_ak(account)
        agent, price = settings.agent(account.agent), settings.price(account.agent)
        command = agent.argv
        if through_ak:
            command = self.ak.run_command(account, self._workspace.path, bypass=False)
        return Orders(
            task=_TASK,
            attempt=launch.attempt,
            address=self.address,
            marker=self.marker,
            kind=account.agent,
            command=command,
            through_ak=through_ak,
            model=agent.model,
            allow=[],
            network=False,
            bypass=False,
            setup=None,
            workdir=settings.workdir,
            copied=[],
            confinement=self._confinement(account, launch, env),
            stall_seconds=settings.stall_timeout,
            review=True,
            declared=agent.declared,
            price=list(price) if price else None,
            answer_schema=SCHEMA,
        )

    def _confinement(self, account: Account, launch: Launch, env: Mapping[str, str]) -> Confinement:
        limits = confine(self._around, launch, env, bypass=False)
        if self._settings.kind(account.agent).has_own_sandbox:
            return limits
        # No driver keeps such an agent from writing there.
        paths = {**limits.agent["paths"], str(self._workspace.path): "read"}
        return limits._replace(agent=limits.agent | {"paths": paths})

    def _keep(self, lane: LaneFolder, env: Mapping[str, str]) -> None:
        places = str(self._layout.folder), str(lane.path), str(self._layout.epoch())
        command = own_command("orchestrator.keeper.main", *places)
        try:
            with open_log(lane.keeper_log) as log:
                keeper = spawn(command, "/", env, stdout=log, stderr=log)
            while keeper.poll() is None:
                beat = lane.last_beat()
                with suppress(subprocess.TimeoutExpired):
                    keeper.wait(_SILENCE)
                if lane.last_beat() == beat:
                    break
        finally:
            with uninterrupted():
                lane.forbid_claim()
                end_marked(self.marker)
        keeper.wait()


def _read(answer: Path) -> str | None:
    """Return a command agent's answer, cut just past the limit. A link or a pipe is none."""
    if answer.is_symlink() or not answer.is_file():
        return None
    with answer.open("rb") as file:
        return file.read(ANSWER_LIMIT + 4).decode("utf-8-sig", errors="replace")
