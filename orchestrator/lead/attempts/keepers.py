"""Prepares the workspace and the orders of a keeper, watches it, and clears up after it."""

from collections.abc import Mapping
from contextlib import suppress

import anyio

from orchestrator.core import commands, facts
from orchestrator.core.lanes import change_notices
from orchestrator.core.rules import account_named
from orchestrator.core.tasks import Task
from orchestrator.errors import CommandError
from orchestrator.keeper.folder import LaneFolder, Orders, StopRequest
from orchestrator.lead.attempts import brief
from orchestrator.lead.attempts.confinement import confinement, setup_policy
from orchestrator.lead.attempts.runner import lane_folder
from orchestrator.lead.checks.review import alteration, keep_settings_out
from orchestrator.lead.checks.task_commands import TaskCommands
from orchestrator.lead.environment import Environment
from orchestrator.lead.log import EXPECTED_ERRORS
from orchestrator.mail.mailbox import Mailbox
from orchestrator.mail.spool import VARIABLE as OUTBOX
from orchestrator.mail.spool import Outbox, outbox_name
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.plan.logins import NoLogin
from orchestrator.system import trees
from orchestrator.system.files import tail, write_file
from orchestrator.system.git import GitError
from orchestrator.system.processes import Process, end_marked
from orchestrator.system.waiting import in_thread, wait_gone
from orchestrator.system.wakeup import wake
from orchestrator.workspace.workspaces import Workspaces

# A keeper is killed after this many looks in a row without a heartbeat.
_LOOK_EVERY, _SILENT_LOOKS = 10, 6


class Keepers:
    def __init__(self, environment: Environment, workspaces: Workspaces) -> None:
        self._plan, self._fence = environment.plan, environment.fence
        self._layout = environment.plan.layout
        self._environment, self._workspaces = environment, workspaces

    def folder(self, launch: facts.Launch) -> LaneFolder:
        return lane_folder(self._layout, launch)

    def environment(self, launch: facts.Launch, task: Task, packet: str | None) -> dict[str, str]:
        worktree = self._layout.worktree(task.id, review=launch.review)
        env = self._env(launch, self._environment.logins.env(account_named(launch.account)))
        env |= {"PWD": str(worktree), self._marker(launch): "1"}
        env[OUTBOX] = outbox_name(launch.task, launch.number)
        if packet:
            env["SWARMLEAD_PACKET"] = str(self._layout.folder / packet)
        if task.review.proposal:
            diff = self.folder(launch).diff
            env |= {"SWARMLEAD_BASE": task.review.proposal.base, "SWARMLEAD_DIFF": str(diff)}
        return env

    def check_out(self, launch: facts.Launch, task: Task, catch_up: bool) -> None:
        """Prepare the workspace. With `catch_up`, move the work onto the branch's head first."""
        if proposal := task.review.proposal:
            self._workspaces.discard(workspace := self._workspaces.for_review(task.id))
            workspace.hold(proposal.intent.commit)
            keep_settings_out(workspace, self._workspaces, self._plan.settings, proposal)
            return
        conflicts: list[str] = []
        # If git cannot add some file, the work stays on its old base for the agent to mend.
        with suppress(GitError):
            conflicts = self._workspaces.catch_up(task.id) if catch_up else []
        self._workspaces.ensure(task.id)
        if self._plan.settings.plan:
            with suppress(GitError):
                self._workspaces.show_plan(task.id)
        if text := brief.addendum(self._environment, launch, conflicts):
            self._fence.write(lambda: self.folder(launch).add_to_brief(text))
        if self._conversation(launch):
            message = brief.follow_up(self._environment, launch, task, conflicts)
            self._fence.write(write_file, self.folder(launch).follow_up, message)

    def _conversation(self, launch: facts.Launch) -> str | None:
        if launch.resumes is None:
            return None
        earlier = LaneFolder(self._layout.lane_folder(launch.resumes, launch.task)).result()
        return earlier.conversation if earlier and earlier.has_room else None

    def write_orders(
        self, launch: facts.Launch, opened: facts.Opened | None, env: Mapping[str, str]
    ) -> None:
        orders = self._orders(launch, env)
        if not launch.review and self._plan.settings.prepares:
            work = self._workspaces.last_checkpoint(launch.task)
            is_due = self._workspaces.needs_install(launch.task)
            orders = orders._replace(install_is_due=is_due, tree=work.tree if work else None)
        if orders.steps:
            self._workspaces.lane(launch.task).disown_changes()
        if orders.steps or (launch.attempt > 1 and not launch.review):
            orders = orders._replace(has_work=self._workspaces.has_work(launch.task))
        if opened:
            orders = orders._replace(pane=opened.pane, ask=opened.ask, briefer=opened.briefer)
        with self._fence.held():
            self.folder(launch).write_orders(orders)

    def stop(self, command: commands.StopLane) -> None:
        """Ask a lane's keeper to stop its agent. The caller holds the fence."""
        launch = command.launch
        kind = self._plan.settings.kind(account_named(launch.account).agent)
        hears = kind.hears_notices or command.interactive
        is_urgent = command.reason in ("pause", "limit", "amended")
        if is_urgent or (launch.review and not command.leaving):
            request = StopRequest(linger=0, grace=5)
        elif command.leaving:
            request = StopRequest(linger=30 if hears else 3, grace=5)
        elif hears:
            request = StopRequest(self._plan.settings.handoff_grace, 5, command.notice)
        else:
            # Any other program learns of it from SIGTERM, and has the grace to leave its notes.
            request = StopRequest(0, min(self._plan.settings.handoff_grace, 10), command.notice)
        self.folder(launch).request_stop(request)
        wake(Mailbox(self._layout.mail, launch.task).wakeups)

    async def watch(self, launch: facts.Launch, keeper: Process) -> None:
        """Wait until the keeper is gone, or has stopped working."""
        async with anyio.create_task_group() as group:
            if not launch.review:
                group.start_soon(self._keep_saving, launch.task)
            await self._watch(launch, keeper)
            group.cancel_scope.cancel()

    async def _keep_saving(self, task: str) -> None:
        while True:
            await anyio.sleep(self._plan.settings.checkpoint_interval)
            await in_thread(self._save_work, task)

    def _save_work(self, task: str) -> None:
        # Files may change meanwhile or be unreadable. The landing reports it if that lasts.
        with suppress(*EXPECTED_ERRORS):
            self._workspaces.checkpoint(task)

    async def _watch(self, launch: facts.Launch, keeper: Process) -> None:
        beat, silent_looks = None, 0
        while silent_looks < _SILENT_LOOKS:
            with anyio.move_on_after(_LOOK_EVERY):
                await wait_gone(keeper)
                return
            last, beat = beat, self.folder(launch).last_beat()
            silent_looks = silent_looks + 1 if beat == last else 0
        keeper.kill()
        await wait_gone(keeper)

    def end(self, launch: facts.Launch) -> None:
        self._fence.write(self.folder(launch).forbid_claim)
        end_marked(self._marker(launch))
        self._empty_outbox(launch)

    def _empty_outbox(self, launch: facts.Launch) -> None:
        """Pass on the agent's last messages, in case its keeper died before it could."""
        outbox = Outbox(self._layout.mail, outbox_name(launch.task, launch.number))
        if outbox.folder.exists():
            self._fence.write(outbox.pass_on, launch.address)
            trees.remove(outbox.folder)

    def conclude(
        self, launch: facts.Launch, task: Task, failure: AttemptResult | None
    ) -> AttemptResult:
        lane = self.folder(launch)
        result = lane.result()
        if result is None:
            self.end(launch)
            detail = f"its keeper was lost. {tail(lane.keeper_log, 1000).strip()}"
            lost = failure or AttemptResult(Ending.LOST, detail.strip())
            self._fence.write(lane.write_result, lost)
            result = lane.result() or lost
        self._empty_outbox(launch)
        with suppress(OSError):
            trees.remove(self._layout.scratch(launch.number, launch.task))
        if task.review.proposal and lane.output.exists():
            tree = self._workspaces.for_review(task.id)
            result = result._replace(altered=alteration(tree, task.review.proposal.intent.commit))
        elif not launch.review:
            self.clear_up(launch)
        self._environment.ak.forget_readings()
        denied = tuple(map(self._environment.redact, result.denied))
        result = result._replace(detail=self._environment.redact(result.detail), denied=denied)
        read = Mailbox(self._layout.mail, task.id).flagged("read")
        changes_read = sum(name.startswith(change_notices(launch)) for name in read)
        return self._explain_crash(launch, result._replace(changes_read=changes_read))

    def clear_up(self, launch: facts.Launch) -> None:
        with suppress(*EXPECTED_ERRORS):
            # Its keeper may have been lost during `setup`.
            self._workspaces.lane(launch.task).own_changes()
        with suppress(*EXPECTED_ERRORS):
            self._workspaces.hand_in(launch.task)
        try:
            self._tear_down(launch, self.folder(launch))
        except EXPECTED_ERRORS as error:
            self._plan.warn(f"teardown could not run for {launch.task}: {error}")

    def _marker(self, launch: facts.Launch) -> str:
        return self._layout.mark(f"lane{launch.number}")

    def _env(self, launch: facts.Launch, login: dict[str, str]) -> dict[str, str]:
        account = account_named(launch.account)
        return self._environment.for_task(login, launch.task, launch.slot) | {
            "SWARMLEAD_ATTEMPT": str(launch.attempt),
            "SWARMLEAD_LANE": launch.address,
            "SWARMLEAD_PROFILE": account.profile,
            "SWARMLEAD_ROLE": "review" if launch.review else "work",
        }

    def _tear_down(self, launch: facts.Launch, lane: LaneFolder) -> None:
        """Run `teardown` for a lane. The lead does this, because a killed keeper could not."""
        if self._plan.settings.teardown and lane.output.exists() and not lane.torn_down.exists():
            worktree, logins = self._layout.worktree(launch.task), self._environment.logins
            try:
                login = logins.env(account_named(launch.account))
            except NoLogin:
                # The account may have been removed since.
                login = logins.neutral_env()
            env = self._env(launch, login)
            policy = setup_policy(self._environment, launch, env)
            with self._workspaces.not_work(launch.task):
                TaskCommands(self._environment, launch.task, worktree, env, policy).tear_down()
            self._fence.write(lane.torn_down.touch)

    def _orders(self, launch: facts.Launch, env: Mapping[str, str]) -> Orders:
        settings, account = self._plan.settings, account_named(launch.account)
        agent = settings.agent(account.agent)
        through_ak = self._environment.logins.through_ak(account)
        command, bypass = agent.argv, self._environment.bypasses(launch)
        if through_ak:
            if not self._environment.ak.present:
                raise CommandError(f"{account} needs `ak`, which is not on this lead's PATH")
            worktree = self._layout.worktree(launch.task, review=launch.review)
            run, writes = self._environment.ak.run_command, not launch.review
            command = run(account, worktree, bypass=bypass, writes=writes)
        orders = Orders(
            task=launch.task,
            attempt=launch.attempt,
            address=launch.address,
            marker=self._marker(launch),
            kind=account.agent,
            command=command,
            through_ak=through_ak,
            model=launch.model or agent.model,
            allow=agent.allow,
            network=agent.network,
            bypass=bypass,
            install=settings.install,
            setup=settings.setup,
            workdir=settings.workdir,
            copied=self._workspaces.copied,
            confinement=confinement(self._environment, launch, env),
            stall_seconds=settings.stall_timeout,
            resume=self._conversation(launch),
            declared=agent.declared,
            price=list(price) if (price := settings.price(account.agent, launch.model)) else None,
        )
        return orders._replace(review=True, allow=[], setup=None) if launch.review else orders

    def _explain_crash(self, launch: facts.Launch, result: AttemptResult) -> AttemptResult:
        """Turn a crash into a usage limit if `ak` shows one, for agents that report none."""
        account = account_named(launch.account)
        kind, logins = self._plan.settings.kind(account.agent), self._environment.logins
        readable = not kind.reports_limits and logins.known_to_ak(account)
        if result.ending is Ending.CRASH and readable and not result.interrupted:
            reading = self._environment.reading(account, fresh=True)
            if reading.rate_limited or reading.headroom == 0:
                return result._replace(ending=Ending.USAGE_LIMIT, resets_at=reading.resets_at)
        return result
