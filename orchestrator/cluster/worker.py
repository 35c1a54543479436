"""Runs lanes for the lead on another host, during one epoch. It only reads the records."""

import base64
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial

import anyio

from capacity import Account, Verdict
from orchestrator.cluster import bundles
from orchestrator.cluster.remote import Remote
from orchestrator.cluster.replica import OUTPUT_SENT
from orchestrator.cluster.work_transfer import SharedWorkspaces, WorkTransfer, deliver
from orchestrator.core import facts
from orchestrator.core.rules import account_named
from orchestrator.core.tasks import Lane, Task
from orchestrator.errors import Deposed
from orchestrator.lead.attempts.attempt import Ticket
from orchestrator.lead.fence import Fence
from orchestrator.lead.lane_services import LaneServices
from orchestrator.lead.lanes.leases import AccountLeases
from orchestrator.lead.log import EXPECTED_ERRORS, log
from orchestrator.lead.terminal import Terminal
from orchestrator.mail.mailbox import Mailbox
from orchestrator.mail.spool import Spool
from orchestrator.model.attempts import AttemptResult
from orchestrator.plan.live_plan import LivePlan
from orchestrator.plan.records import PlanRecords
from orchestrator.system.files import tail
from orchestrator.system.processes import Process
from orchestrator.system.waiting import Awake, in_thread
from orchestrator.system.wakeup import Wakeup, journal_wakeups, wake


class HostWorker:
    def __init__(self, records: PlanRecords, remote: Remote, terminal: Terminal) -> None:
        layout = self._layout = records.layout
        self._records, self._spool = records, Spool(layout.mail)
        status = records.lead_status()
        if not (status.lead and status.elsewhere):
            raise Deposed
        self._plan, self._fence = LivePlan(records, self._warn), Fence(layout, status.lead.epoch)
        workspaces = partial(SharedWorkspaces, remote)
        local = self._local = LaneServices(self._plan, self._fence, terminal, workspaces)
        self._state, self._applied = records.state_and_length(self._plan.stored)
        self._environment, self._workspaces = local.environment, local.workspaces
        self._keepers, self._panes = local.attempts.keepers, local.attempts.interactive
        self._transfer = WorkTransfer(local, self._state, remote)
        running = (lane.launch for _, lane in self._lanes())
        self._leases = AccountLeases(local, running, None, self._runs_here)
        self._delivered = 0
        # These are the tasks that have a job, and the tasks and lanes that need no more.
        self._busy: set[str] = set()
        self._settled: set[str] = set()

    async def run(self, *, last: bool) -> None:
        """Run lanes until another epoch begins. With `last`, only clean up and return."""
        awake = Awake()
        try:
            async with anyio.create_task_group() as self._group:
                if last:
                    await self._finish()
                    return
                self._group.start_soon(in_thread, partial(self._local.sweep_checks, self._fence))
                self._group.start_soon(self._keep_account_leases)
                with Wakeup(journal_wakeups(self._layout.mail)) as wakeup:
                    while True:
                        await self._apply_new_facts()
                        self._start_jobs()
                        awake.hold(self._plan.settings.keep_awake and not self._state.released)
                        await wakeup.woken(1)
        finally:
            awake.hold(False)
            # A push to a silent remote would keep this process from exiting.
            with anyio.move_on_after(5, shield=True):
                await in_thread(self._fence.close)

    async def _finish(self) -> None:
        await self._apply_new_facts()
        with suppress(*EXPECTED_ERRORS):
            for launch in self._transfer.unsaved_superseded():
                await self._keep(launch)
            await in_thread(self._workspaces.fetch_branch)
            await in_thread(self._remove_workspaces, self._landed_here())
        await in_thread(self._panes.close, self._state.spent_panes(self._runs_here))

    async def _apply_new_facts(self) -> None:
        news = await in_thread(self._records.history, self._applied)
        # The check follows the reading, so that these facts belong to this epoch.
        await in_thread(self._fence.check)
        if any(isinstance(fact, facts.Amended) for fact in news):
            await in_thread(self._local.reload)
            replay = partial(self._records.state_and_length, self._plan.stored)
            state, self._applied = await in_thread(replay)
            await in_thread(self._fence.check)
            self._state.become(state)
            # A task that was reopened may leave a workspace here again.
            self._settled -= state.tasks.keys()
            news = []
        for fact in news:
            self._state.apply(fact)
        self._applied += len(news)
        due = self._state.deliveries[self._delivered :]
        self._delivered = len(self._state.deliveries)
        await in_thread(deliver, self._layout, due)

    def _start_jobs(self) -> None:
        for launch in self._transfer.unsaved_superseded():
            if launch.task not in self._busy:
                self._start_job(launch.task, partial(self._keep, launch))
            elif launch.address not in self._settled:
                self._settled.add(launch.address)
                self._group.start_soon(in_thread, partial(self._keepers.end, launch))
        for task, lane in self._lanes():
            folder = self._keepers.folder(lane.launch)
            if lane.stop:
                wake(Mailbox(self._layout.mail, task.id).wakeups)
            is_due = folder.ticket.exists() and not folder.outcome.exists()
            if task.id not in self._busy and is_due and not folder.handed_in.exists():
                self._start_job(task.id, partial(self._run_lane, lane.launch, deepcopy(task)))
        if landed := self._landed_here():
            self._group.start_soon(in_thread, partial(self._remove_workspaces, landed))
        spent = self._state.spent_panes(self._runs_here)
        if spent := [each for each in spent if each.terminal not in self._settled]:
            self._settled.update(each.terminal for each in spent)
            self._group.start_soon(in_thread, partial(self._panes.close, spent))

    def _start_job(self, task: str, job: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            await job()
            self._busy.discard(task)
            wake(journal_wakeups(self._layout.mail))

        self._busy.add(task)
        self._group.start_soon(run)

    async def _keep(self, launch: facts.Launch) -> None:
        await in_thread(self._transfer.keep_superseded, self._state.tasks[launch.task])

    async def _run_lane(self, launch: facts.Launch, task: Task) -> None:
        result = await self._local.attempts.run(launch, task, self)
        await in_thread(self._hand_in, launch, task, result)

    async def ticket(self, launch: facts.Launch, task: Task) -> Ticket:
        ticket = bundles.read_ticket(self._keepers.folder(launch))
        assert ticket is not None
        for step in (self._workspaces.fetch_branch, partial(self._transfer.bring, task)):
            await in_thread(self._transfer.retry_while_busy, launch, step, starts=True)
        await in_thread(self._leases.acquire, launch)
        bundles.set_flags(Mailbox(self._layout.mail, task.id), ticket.flags)
        return ticket

    async def starting(self, launch: facts.Launch, opened: facts.Opened | None) -> None:
        if opened:
            self._spool.post("host", opened=opened.model_dump())

    async def adopted(self, launch: facts.Launch, keeper: Process) -> None:
        pass

    def _hand_in(self, launch: facts.Launch, task: Task, result: AttemptResult) -> None:
        lane, mailbox = self._keepers.folder(launch), Mailbox(self._layout.mail, task.id)
        self._leases.release(launch, self._fence)
        if launch in self._state.superseded:
            return
        result, bundle = self._transfer.collect(launch, result)
        self._report_capacity(account_named(launch.account))
        with self._fence.held():
            notes = tail(mailbox.notes_file(launch.attempt), OUTPUT_SENT)
            self._spool.post(
                "hand_in",
                sender=launch.address,
                bundle=base64.b64encode(bundle).decode() if bundle else None,
                output=self._environment.redact(tail(lane.output, OUTPUT_SENT)),
                notes=self._environment.redact(notes),
                flags=bundles.flags_of(mailbox),
                **result._asdict(),
            )
            lane.handed_in.touch()

    async def _keep_account_leases(self) -> None:
        for entry in self._plan.settings.pool():
            await in_thread(self._report_capacity, entry.account)
        await self._leases.keep_up()

    def _report_capacity(self, account: Account) -> None:
        """Send the lead an account's capacity, as its `ak` does not know this host's logins."""
        if self._environment.logins.known_to_ak(account):
            read = self._environment.reading(account)
            reading = facts.Capacity.of(str(account), Verdict.UNKNOWN, read, None)
            self._spool.post("host", reading=reading.model_dump(mode="json"))

    def _landed_here(self) -> list[Task]:
        """Return the newly landed tasks that have a worktree here. Each is returned once."""
        done = (task for task in self._state.tasks.values() if task.phase == "done")
        unkept = {launch.task for launch in self._transfer.unsaved_superseded()}
        not_now = self._settled | self._busy | unkept
        fresh = [task for task in done if task.id not in not_now]
        self._settled.update(task.id for task in fresh)
        place = self._layout.worktree
        return [t for t in fresh if place(t.id).exists() or place(t.id, review=True).exists()]

    def _remove_workspaces(self, landed: list[Task]) -> None:
        with suppress(*EXPECTED_ERRORS):
            if landed:
                self._workspaces.fetch_branch()
            for task in landed:
                self._workspaces.discard(self._workspaces.for_review(task.id))
                if task.work.commit and task.landing.intent:
                    self._transfer.bring(task)
                    self._workspaces.note_merge(
                        task.id, task.work.commit, task.landing.intent.commit, landed=True
                    )
                made = task.landing.baseline.made if task.landing.baseline else ()
                if why := self._workspaces.remove_if_landed(task.id, made):
                    host = self._layout.host
                    self._warn(f"{task.id}: its worktree on {host} stays, because {why}")
            if self._state.frontier.all_closed or self._state.released:
                self._workspaces.discard_unused()

    def _lanes(self) -> list[tuple[Task, Lane]]:
        return [each for each in self._state.lanes() if self._runs_here(each[1].launch)]

    def _runs_here(self, launch: facts.Launch) -> bool:
        return launch.host == self._layout.host

    def _warn(self, text: str) -> None:
        log(text)
        self._spool.post("host", warning=text)
