"""The part of a lane that needs its machine: starting its keeper, and clearing up after it."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import anyio

from orchestrator.agents.kinds import BUILT_IN
from orchestrator.core import facts
from orchestrator.core.lanes import change_notices
from orchestrator.core.rules import account_named
from orchestrator.core.tasks import Task
from orchestrator.errors import CommandError
from orchestrator.herdr.lane_panes import LanePanes, pane_of
from orchestrator.keeper.folder import LaneFolder, Orders
from orchestrator.lead.attempts import brief
from orchestrator.lead.attempts.confinement import confinement, setup_policy
from orchestrator.lead.checkouts.task_commands import TaskCommands
from orchestrator.lead.desk import EXPECTED_ERRORS, Desk
from orchestrator.lead.landing.review import alteration
from orchestrator.mail.mailbox import Mailbox
from orchestrator.mail.outbox import VARIABLE as OUTBOX
from orchestrator.mail.outbox import Outbox, outbox_name
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.plan.logins import NoLogin
from orchestrator.system import trees
from orchestrator.system.files import tail
from orchestrator.system.git import GitError
from orchestrator.system.processes import Process, end_marked, own_command, start_detached
from orchestrator.system.waiting import in_thread, wait_gone

# A keeper is given up after this many looks in a row without a beat.
_LOOK_EVERY, _SILENT_LOOKS = 10, 6


class NotDelegable(CommandError):
    pass


class Keepers:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._workspaces = desk, desk.workspaces
        self._layout, self._fence = desk.layout, desk.fence

    def folder(self, launch: facts.Launch) -> LaneFolder:
        return LaneFolder(self._layout.lane_folder(launch.number, launch.task))

    def environment(self, launch: facts.Launch, task: Task, packet: str | None) -> dict[str, str]:
        worktree = self._layout.worktree(task.id, review=launch.review)
        env = self._env(launch, self._desk.logins.env(account_named(launch.account)))
        env |= {"PWD": str(worktree), self._marker(launch): "1"}
        env[OUTBOX] = outbox_name(launch.task, launch.number)
        if packet:
            env["SWARMLEAD_PACKET"] = str(self._layout.folder / packet)
        if task.proposal:
            diff = self.folder(launch).diff
            env |= {"SWARMLEAD_BASE": task.proposal.base, "SWARMLEAD_DIFF": str(diff)}
        return env

    def check_out(self, launch: facts.Launch, task: Task, catch_up: bool) -> None:
        """With `catch_up`, the agent finds its work on the tree that its landing failed on."""
        if task.proposal:
            self._workspaces.discard(workspace := self._workspaces.for_review(task.id))
            workspace.hold(task.proposal.intent.commit)
            return
        conflicts: list[str] = []
        # What git cannot add is the agent's to mend, where it is.
        with suppress(GitError):
            conflicts = self._workspaces.catch_up(task.id) if catch_up else []
        self._workspaces.ensure(task.id)
        lane, for_another_host = self.folder(launch), self.folder(launch).ticket.exists()
        if text := brief.from_its_host(self._desk, launch, conflicts, grants=for_another_host):
            self._fence.write(lambda: lane.add_to_brief(text))

    def give_orders(
        self, launch: facts.Launch, opened: facts.Opened | None, env: Mapping[str, str]
    ) -> None:
        orders = self._orders(launch, env)
        if orders.setup:
            self._workspaces.lane(launch.task).disown_changes()
            orders = orders._replace(has_work=self._workspaces.has_work(launch.task))
        if opened:
            orders = orders._replace(pane=pane_of(opened), ask=opened.ask, briefer=opened.briefer)
        with self._fence.held():
            self.folder(launch).write_orders(orders)

    def start(
        self, launch: facts.Launch, opened: facts.Opened | None, env: dict[str, str]
    ) -> Process:
        lane = self.folder(launch)
        arguments = (str(self._layout.folder), str(lane.path), str(self._fence.epoch))
        keeper = own_command("orchestrator.keeper.main", *arguments)
        if opened:
            return LanePanes(self._desk).start_keeper(launch, opened, lane, keeper, env)
        with self._fence.held():
            return start_detached(keeper, lane.keeper_log, env)

    async def watch(self, launch: facts.Launch, keeper: Process) -> None:
        """Until the keeper is gone, or has stopped working."""
        async with anyio.create_task_group() as group:
            if not launch.review:
                group.start_soon(self._keep_saving, launch.task)
            await self._watch(launch, keeper)
            group.cancel_scope.cancel()

    async def _keep_saving(self, task: str) -> None:
        while True:
            await anyio.sleep(self._desk.settings.checkpoint_interval)
            await in_thread(partial(self._save_work, task))

    def _save_work(self, task: str) -> None:
        # Files change under it, or cannot be read. The landing says so if that lasts.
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
        """Its keeper may not have lived to do it."""
        outbox = Outbox(self._layout.mail, outbox_name(launch.task, launch.number))
        if outbox.folder.exists():
            self._fence.write(partial(outbox.pass_on, launch.address))
            trees.remove(outbox.folder)

    def conclude(
        self, launch: facts.Launch, task: Task, failure: AttemptResult | None
    ) -> AttemptResult:
        lane = self.folder(launch)
        result = lane.result()
        if result is None:
            self.end(launch)
            last_words = tail(lane.keeper_log, 1000).strip()
            lost = failure or AttemptResult(
                Ending.LOST, f"its keeper was lost. {last_words}".strip()
            )
            self._fence.write(lambda: lane.write_result(lost))
            result = lane.result() or lost
        self._empty_outbox(launch)
        with suppress(OSError):
            trees.remove(self._layout.scratch(launch.number, launch.task))
        if task.proposal and lane.output.exists():
            tree = self._workspaces.for_review(task.id)
            result = result._replace(altered=alteration(tree, task.proposal.intent.commit))
        elif not launch.review:
            self.clear_up(launch)
        self._desk.ak.forget_readings()
        denied = tuple(map(self._desk.redact, result.denied))
        result = result._replace(detail=self._desk.redact(result.detail), denied=denied)
        unread = Mailbox(self._layout.mail, task.id).unread(launch.attempt)
        if any(mail.id.startswith(change_notices(launch)) for mail in unread):
            result = result._replace(missed_change=True)
        return self._explain_crash(launch, result)

    def clear_up(self, launch: facts.Launch) -> None:
        with suppress(*EXPECTED_ERRORS):
            # Its keeper may have been lost during `setup`.
            self._workspaces.lane(launch.task).own_changes()
        self._save_work(launch.task)
        try:
            self._tear_down(launch, self.folder(launch))
        except EXPECTED_ERRORS as error:
            self._desk.warn(f"teardown could not run for {launch.task}: {error}")

    def _marker(self, launch: facts.Launch) -> str:
        return self._layout.mark(f"lane{launch.number}")

    def _env(self, launch: facts.Launch, login: dict[str, str]) -> dict[str, str]:
        account = account_named(launch.account)
        return self._desk.for_task(login, launch.task, launch.slot) | {
            "SWARMLEAD_ATTEMPT": str(launch.attempt),
            "SWARMLEAD_LANE": launch.address,
            "SWARMLEAD_PROFILE": account.profile,
            "SWARMLEAD_ROLE": "review" if launch.review else "work",
        }

    def _tear_down(self, launch: facts.Launch, lane: LaneFolder) -> None:
        """The lead does it, because a keeper that is killed would not."""
        if self._desk.settings.teardown and lane.output.exists() and not lane.torn_down.exists():
            worktree, logins = self._layout.worktree(launch.task), self._desk.logins
            try:
                login = logins.env(account_named(launch.account))
            except NoLogin:
                # The account may have been removed since.
                login = logins.neutral_env()
            env = self._env(launch, login)
            policy = setup_policy(self._desk, launch, env)
            with self._workspaces.not_work(launch.task):
                TaskCommands(self._desk, launch.task, worktree, env=env, policy=policy).tear_down()
            self._fence.write(lane.torn_down.touch)

    def _orders(self, launch: facts.Launch, env: Mapping[str, str]) -> Orders:
        settings, account = self._desk.settings, account_named(launch.account)
        agent, through_ak = settings.agent(account.agent), self._desk.logins.through_ak(account)
        command, bypass = agent.command, self._desk.bypasses(launch)
        if through_ak:
            if not self._desk.ak.present:
                raise CommandError(f"{account} needs `ak`, which is not on this lead's PATH")
            worktree = self._layout.worktree(launch.task, review=launch.review)
            command = self._desk.ak.run_command(account, worktree, bypass=bypass)
        orders = Orders(
            task=launch.task,
            attempt=launch.attempt,
            address=launch.address,
            marker=self._marker(launch),
            kind=account.agent,
            command=command,
            through_ak=through_ak,
            model=agent.model,
            allow=agent.allow,
            network=agent.network,
            bypass=bypass,
            setup=settings.setup,
            workdir=settings.workdir,
            copied=self._workspaces.copied,
            confinement=confinement(self._desk, launch, env),
            stall_seconds=settings.stall_timeout,
        )
        if launch.review:
            return orders._replace(review=True, allow=[], setup=None)
        return orders

    def _explain_crash(self, launch: facts.Launch, result: AttemptResult) -> AttemptResult:
        """An agent without a driver has no typed events, so only a reading can show a limit."""
        account = account_named(launch.account)
        readable = account.agent not in BUILT_IN and self._desk.logins.known_to_ak(account)
        if result.ending is Ending.CRASH and readable and not result.interrupted:
            reading = self._desk.ak.reading(account, max_age=0)
            if reading.rate_limited or reading.headroom == 0:
                return result._replace(ending=Ending.USAGE_LIMIT, resets_at=reading.resets_at)
        return result


def must_catch_up(task: Task) -> bool:
    return task.rejection is not None and task.handoff is None


def why_not_start(task: Task) -> AttemptResult | None:
    """For a lane that is on record and has no keeper."""
    if task.lane and task.lane.stop and task.lane.stop.reason == "amended":
        return AttemptResult(Ending.STOPPED, interrupted=True)
    if task.lane and task.lane.opened:
        return AttemptResult(Ending.LOST, "its lead was lost before anything ran in its pane")
    return None


def failed_start(error: Exception) -> AttemptResult:
    if isinstance(error, NotDelegable):
        return AttemptResult(Ending.REFUSED, str(error))
    if isinstance(error, NoLogin):
        return AttemptResult(Ending.LOGIN, str(error))
    return AttemptResult(Ending.LOST, f"the lane could not start: {error}")
