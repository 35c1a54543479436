"""Lets the lead use other hosts: it sees who is there, reads their letters and gives them lanes."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import anyio
import anyio.abc

from orchestrator.cluster import bundles
from orchestrator.cluster.lease import StoreLease, uptime
from orchestrator.cluster.work_transfer import WorkTransfer
from orchestrator.core import events, facts
from orchestrator.core.events import Emit
from orchestrator.core.letters import LETTERS, FromHost, HandIn, Letter, Say, Signal
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.errors import CommandError
from orchestrator.keeper.folder import LaneFolder
from orchestrator.lead.attempts.attempt import failed_start
from orchestrator.lead.lane_services import LaneServices
from orchestrator.lead.lanes.lanes import Lanes
from orchestrator.lead.leadership import Hosts
from orchestrator.lead.log import EXPECTED_ERRORS
from orchestrator.mail.mailbox import Mailbox
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.store.exchange import LEASE, HostRow
from orchestrator.system.files import write_file, write_json
from orchestrator.system.waiting import in_thread

_SURVEY_EVERY = 1


class ClusterHosts(Hosts):
    def __init__(
        self, local: LaneServices, state: State, lanes: Lanes, transfer: WorkTransfer, emit: Emit
    ) -> None:
        super().__init__(lanes)
        assert isinstance(local.fence.lease, StoreLease)
        self._plan, self._layout, self._fence = local.plan, local.plan.layout, local.fence
        self._lease, self._state, self._emit = local.fence.lease, state, emit
        self._keepers, self._transfer = local.attempts.keepers, transfer
        self._rows: dict[str, HostRow] = {}
        self._began, self._news = uptime(), anyio.Event()

    def bring(self, task: Task) -> None:
        self._transfer.bring(task)

    def share(self, commit: str) -> None:
        self._transfer.send_commit(commit)

    def prepare(self, launch: facts.Launch) -> None:
        if launch.host == self._layout.host:
            super().prepare(launch)

    async def keep_watch(self, task_status: anyio.abc.TaskStatus[None]) -> None:
        await self._survey()
        for shown in list(panes_renamed(self._state)):
            await self._emit(events.Noted(shown))
        task_status.started()
        async with anyio.create_task_group() as group:
            for launch in self._transfer.unsaved_superseded():
                group.start_soon(in_thread, partial(self._keep_superseded, launch))
            while True:
                await anyio.sleep(_SURVEY_EVERY)
                await self._survey()
                # This sends the logs, and what the developer's own commands have recorded.
                await in_thread(self._lease.replicate)

    async def read_letters(self) -> None:
        exchange, retry = self._lease.exchange, self._lease.retry
        for host, name, body in await in_thread(retry, exchange.waiting):
            try:
                letter: Letter = as_from(host, LETTERS.validate_json(body))
            except ValueError:
                warning = facts.Warned(text=f"dropped an unreadable letter from {host}, {name}")
                await self._emit(events.Noted(warning))
            else:
                if isinstance(letter, HandIn):
                    await self._receive(host, letter)
                else:
                    await self._emit(events.LetterArrived(letter))
            confirm = partial(exchange.confirm, self._fence.epoch, host, name)
            await in_thread(retry, confirm)

    async def run(self, launch: facts.Launch, task: Task) -> AttemptResult:
        lane, is_here = self._keepers.folder(launch), launch.host == self._layout.host
        has_begun = lane.keeper() if is_here else lane.ticket.exists()
        if not (has_begun or lane.outcome.exists()):
            try:
                bring = partial(self._transfer.bring, task)
                await in_thread(self._transfer.retry_while_busy, launch, bring, starts=True)
                if not is_here:
                    await self._issue_ticket(launch, task)
            except EXPECTED_ERRORS as error:
                await self._write_outcome(lane, failed_start(error))
        if is_here and not lane.outcome.exists():
            result = await super().run(launch, task)
            return await in_thread(self._transfer.send, launch, result)
        while (outcome := lane.result(lane.outcome)) is None:
            if silence := self._silence_past_lease(launch):
                detail = f"its host {launch.host} was silent for {silence:.0f} s"
                lost = AttemptResult(Ending.LOST, detail, withheld="superseded")
                await self._write_outcome(lane, lost)
            else:
                await self._news.wait()
        await in_thread(self._fence.write, partial(lane.write_result, outcome))
        return outcome

    async def _issue_ticket(self, launch: facts.Launch, task: Task) -> None:
        if (row := self._rows.get(launch.host or "")) is None:
            raise CommandError(f"the store has had no word from {launch.host}")
        offer, asked = row.offer, self._plan.settings.task(task.id)
        there = self._layout.on_host(offer["folder"], offer["home"])
        usual = "interactive" if launch.account in offer["in_panes"] else "headless"
        interactive = (asked.transport or usual) == "interactive" and not launch.review
        ticket = await self._lanes.issue(launch, task, there, interactive)
        delegate = partial(self._lanes.delegations.delegate, launch, launch.address, there)
        await in_thread(delegate, interactive=interactive)
        ticket = ticket._replace(flags=bundles.flags_of(Mailbox(self._layout.mail, task.id)))
        file = self._keepers.folder(launch).ticket
        write = partial(write_json, file, ticket._asdict(), replace=False)
        await in_thread(self._fence.write, write)

    async def _receive(self, host: str, letter: HandIn) -> None:
        """Store the result that a host has handed in, unless its attempt was superseded."""
        launch = self._state.launches.get(letter.sender or "")
        if launch and launch.host == host:
            await in_thread(self._fence.write, partial(self._store, launch, letter))
            self._wake()

    def _store(self, launch: facts.Launch, letter: HandIn) -> None:
        lane, mailbox = self._keepers.folder(launch), Mailbox(self._layout.mail, launch.task)
        if lane.outcome.exists():
            return
        if letter.work and letter.bundle:
            self._transfer.store(letter.work, base64.b64decode(letter.bundle))
        if letter.output:
            write_file(lane.output, letter.output)
        if letter.notes:
            write_file(mailbox.notes_file(launch.attempt), letter.notes)
        bundles.set_flags(mailbox, letter.flags)
        result = AttemptResult(**letter.model_dump(include=set(AttemptResult._fields)))
        bundles.write_outcome(lane, result)

    async def _write_outcome(self, lane: LaneFolder, result: AttemptResult) -> None:
        await in_thread(self._fence.write, partial(bundles.write_outcome, lane, result))

    def _silence_past_lease(self, launch: facts.Launch) -> float | None:
        """Return the host's silence if it is too long. A new lead gives it time to return."""
        row, watched = self._rows.get(launch.host or ""), uptime() - self._began
        silence = row.silent if row else watched
        is_past = silence >= self._plan.settings.hosts.lease and watched >= LEASE.total_seconds()
        return silence if is_past else None

    async def _survey(self) -> None:
        rows = await in_thread(self._lease.retry, self._lease.exchange.hosts)
        self._rows = {row.name: row for row in rows}
        known = self._state.hosts
        for name in dict.fromkeys([*self._rows, *known]):
            row = self._rows.get(name)
            present = name == self._layout.host or bool(row and row.present)
            accounts = row.offer.get("accounts", {}) if row else known[name].accounts
            was = known.get(name)
            if was is None or (was.present, was.accounts) != (present, accounts):
                host = facts.Host(name=name, present=present, accounts=accounts)
                await self._emit(events.Noted(host))
        self._wake()

    def _wake(self) -> None:
        self._news.set()
        self._news = anyio.Event()

    def _keep_superseded(self, launch: facts.Launch) -> None:
        # If it fails, it is tried again before the task next moves.
        with suppress(*EXPECTED_ERRORS):
            self._transfer.keep_superseded(self._state.tasks[launch.task])


def as_from(host: str, letter: Letter) -> Letter:
    match letter:
        case Say(sender=str(sender), pasted_at=str(pane)):
            letter.sender = _on(host, sender) if sender.startswith("local:") else sender
            letter.pasted_at = _on(host, pane)
        case Signal() if view := letter.signal.pane:
            view.address = _on(host, view.address)
        case FromHost(opened=facts.Opened() as opened):
            places = {"address": _on(host, opened.address), "briefer": _on(host, opened.briefer)}
            letter.opened = opened.model_copy(update=places)
    return letter


def panes_renamed(state: State) -> Iterator[facts.Shown]:
    """Yield the new addresses of panes after the lead has moved to another host."""
    for _, lane in state.lanes():
        if lane.pane and state.lead and (host := lane.launch.host):
            address = _on("local" if host == state.lead.host else host, lane.pane.address)
            if address != lane.pane.address:
                yield lane.pane.model_copy(update={"address": address})


def _on(machine: str, address: str) -> str:
    return f"{machine}:{address.partition(':')[2]}"
