"""A host at work for a lead elsewhere, during one epoch. It only reads the records."""

import base64
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial

import anyio

from capacity import Account, Verdict
from orchestrator.cluster import papers
from orchestrator.cluster.copying import deliver
from orchestrator.cluster.remote import Remote
from orchestrator.cluster.replica import OUTPUT_SENT
from orchestrator.cluster.work_transfer import WorkTransfer
from orchestrator.core import facts
from orchestrator.core.rules import account_named
from orchestrator.core.tasks import Lane, Task
from orchestrator.errors import Deposed
from orchestrator.herdr.lane_panes import LanePanes
from orchestrator.herdr.own_pane import OwnPane
from orchestrator.lead.attempts.keepers import Keepers, failed_start, why_not_start
from orchestrator.lead.attempts.leases import RENEW_EVERY, AccountLeases
from orchestrator.lead.checkouts.task_commands import finish_teardowns
from orchestrator.lead.desk import EXPECTED_ERRORS, Desk
from orchestrator.lead.log import log
from orchestrator.lead.succession.fence import Fence
from orchestrator.mail.mailbox import Mailbox
from orchestrator.mail.spool import Spool
from orchestrator.model.attempts import AttemptResult
from orchestrator.plan.records import PlanRecords
from orchestrator.system.awake import Awake
from orchestrator.system.files import tail
from orchestrator.system.processes import Process
from orchestrator.system.waiting import in_thread
from orchestrator.system.wakeup import Wakeup, journal_wakeups, wake


class HostWorker:
    def __init__(self, records: PlanRecords, remote: Remote, own_pane: OwnPane | None) -> None:
        layout = self._layout = records.layout
        self._records, self._spool = records, Spool(layout.mail)
        status = records.lead_status()
        if not (status.lead and status.elsewhere):
            raise Deposed
        self._fence = Fence(layout, status.lead.epoch)
        desk = self._desk = Desk(records, self._fence, own_pane, self._warn)
        state, self._applied = records.state_and_length(desk.snapshot)
        self._state, self._workspaces, self._panes = state, desk.workspaces, LanePanes(desk)
        self._keepers = Keepers(desk)
        self._carrier = WorkTransfer(desk, state, remote, self._keepers)
        self._leases = AccountLeases(desk, (lane.launch for _, lane in self._lanes()), leads=False)
        self._delivered = 0
        # By task; and what has been seen to, by task or by lane.
        self._busy: set[str] = set()
        self._settled: set[str] = set()

    async def run(self, *, last: bool) -> None:
        """Until another epoch begins. The `last` time, only what is due now."""
        awake = Awake()
        try:
            async with anyio.create_task_group() as self._group:
                if last:
                    await self._finish()
                    return
                self._group.start_soon(in_thread, self._clear_earlier_terms)
                self._group.start_soon(self._mind_accounts)
                with Wakeup(journal_wakeups(self._layout.mail)) as wakeup:
                    while True:
                        await self._look()
                        self._start_jobs()
                        awake.hold(self._desk.settings.keep_awake and not self._state.released)
                        await wakeup.woken(1)
        finally:
            awake.hold(False)
            # A push to a silent remote would keep this process from exiting.
            with anyio.move_on_after(5, shield=True):
                await in_thread(self._fence.close)

    async def _finish(self) -> None:
        await self._look()
        with suppress(*EXPECTED_ERRORS):
            for launch in self._carrier.unkept():
                await self._keep(launch)
            await in_thread(self._carrier.catch_up)
            await in_thread(partial(self._tidy, self._landed_here()))
        await in_thread(partial(self._panes.close, self._state.spent_panes(self._layout.host)))

    async def _look(self) -> None:
        news = await in_thread(partial(self._records.history, self._applied))
        # After the reading, so that these facts are of this epoch.
        await in_thread(self._fence.check)
        for fact in news:
            self._state.apply(fact)
        self._applied += len(news)
        due, self._delivered = (
            self._state.deliveries[self._delivered :],
            len(self._state.deliveries),
        )
        await in_thread(partial(deliver, self._layout, due))

    def _start_jobs(self) -> None:
        for launch in self._carrier.unkept():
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
            self._group.start_soon(in_thread, partial(self._tidy, landed))
        spent = self._state.spent_panes(self._layout.host)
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
        await in_thread(partial(self._carrier.keep_superseded, self._state.tasks[launch.task]))

    async def _run_lane(self, launch: facts.Launch, task: Task) -> None:
        keeper, failure = self._keepers.folder(launch).keeper(), None
        if keeper is None and not (failure := why_not_start(task)):
            try:
                keeper = await in_thread(partial(self._start, launch, task))
            except EXPECTED_ERRORS as error:
                failure = failed_start(error)
        if keeper:
            await self._keepers.watch(launch, keeper)
        await in_thread(partial(self._hand_in, launch, task, failure))

    def _start(self, launch: facts.Launch, task: Task) -> Process:
        ticket, opened = papers.read_ticket(self._keepers.folder(launch)), None
        assert ticket is not None
        env = self._keepers.environment(launch, task, ticket.packet)
        for step in (self._carrier.catch_up, partial(self._carrier.bring, task)):
            self._carrier.patiently(launch, step, starts=True)
        self._leases.acquire(launch)
        self._keepers.check_out(launch, task, ticket.catch_up)
        papers.set_flags(Mailbox(self._layout.mail, task.id), ticket.flags)
        if ticket.ask:
            opened = self._panes.open(launch, ticket.ask)
            self._spool.post("host", opened=opened.model_dump())
        self._keepers.give_orders(launch, opened, env)
        return self._keepers.start(launch, opened, env)

    def _hand_in(self, launch: facts.Launch, task: Task, failure: AttemptResult | None) -> None:
        lane, mailbox = self._keepers.folder(launch), Mailbox(self._layout.mail, task.id)
        result = self._keepers.conclude(launch, task, failure)
        self._leases.release(launch, self._fence)
        if launch in self._state.superseded:
            return
        result, bundle = self._carrier.collect(launch, result)
        self._report_capacity(account_named(launch.account))
        with self._fence.held():
            self._spool.post(
                "hand_in",
                sender=launch.address,
                bundle=base64.b64encode(bundle).decode() if bundle else None,
                output=self._desk.redact(tail(lane.output, OUTPUT_SENT)),
                notes=self._desk.redact(tail(mailbox.notes_file(launch.attempt), OUTPUT_SENT)),
                flags=papers.flags_of(mailbox),
                **result._asdict(),
            )
            lane.handed_in.touch()

    async def _mind_accounts(self) -> None:
        for entry in self._desk.settings.pool():
            await in_thread(partial(self._report_capacity, entry.account))
        while True:
            await in_thread(self._leases.renew)
            await anyio.sleep(RENEW_EVERY)

    def _report_capacity(self, account: Account) -> None:
        """The lead's `ak` knows nothing of this host's logins."""
        if self._desk.logins.known_to_ak(account):
            read = self._desk.ak.reading(
                account, model=self._desk.settings.agent(account.agent).model
            )
            figures = {
                name: getattr(read, name) for name in ("headroom", "resets_at", "rate_limited")
            }
            reading = facts.Capacity(account=str(account), verdict=Verdict.UNKNOWN, **figures)
            self._spool.post("host", reading=reading.model_dump(mode="json"))

    def _landed_here(self) -> list[Task]:
        """Each is given once."""
        done = (task for task in self._state.tasks.values() if task.phase == "done")
        unkept = {launch.task for launch in self._carrier.unkept()}
        not_now = self._settled | self._busy | unkept
        fresh = [task for task in done if task.id not in not_now]
        self._settled.update(task.id for task in fresh)
        place = self._layout.worktree
        return [t for t in fresh if place(t.id).exists() or place(t.id, review=True).exists()]

    def _tidy(self, landed: list[Task]) -> None:
        with suppress(*EXPECTED_ERRORS):
            if landed:
                self._carrier.catch_up()
            for task in landed:
                self._workspaces.discard(self._workspaces.for_review(task.id))
                if task.work and task.intent:
                    self._carrier.bring(task)
                    self._workspaces.note_merge(task.id, task.work, task.intent.commit, landed=True)
                made = task.baseline.made if task.baseline else ()
                if why := self._workspaces.remove_if_landed(task.id, made):
                    self._warn(
                        f"{task.id}: its worktree on {self._layout.host} stays, because {why}"
                    )

    def _clear_earlier_terms(self) -> None:
        with suppress(*EXPECTED_ERRORS):
            finish_teardowns(self._desk, self._fence)
            self._workspaces.discard_checks()

    def _lanes(self) -> list[tuple[Task, Lane]]:
        return [each for each in self._state.lanes() if each[1].launch.host == self._layout.host]

    def _warn(self, text: str) -> None:
        log(text)
        self._spool.post("host", warning=text)
