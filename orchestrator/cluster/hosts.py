"""The lead's side of other hosts: who is there, their letters, and the lanes that they run."""

import base64
from contextlib import suppress
from functools import partial

import anyio
import anyio.abc

from orchestrator.cluster import addresses, papers
from orchestrator.cluster.lease import StoreLease, uptime
from orchestrator.cluster.work_transfer import WorkTransfer
from orchestrator.core import commands, events, facts
from orchestrator.core.letters import LETTERS, HandIn, Letter
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.errors import CommandError
from orchestrator.keeper.folder import LaneFolder
from orchestrator.lead.attempts.keepers import failed_start, must_catch_up
from orchestrator.lead.attempts.lanes import FieldsFor, Lanes
from orchestrator.lead.desk import EXPECTED_ERRORS, Desk, Emit
from orchestrator.mail.mailbox import Mailbox
from orchestrator.model import wire
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.store.exchange import LEASE, HostRow
from orchestrator.system.files import write_file
from orchestrator.system.waiting import in_thread

_SURVEY_EVERY = 1


class ClusterHosts:
    def __init__(self, desk: Desk, tenure: StoreLease, state: State, lanes: Lanes) -> None:
        self._desk, self._tenure, self._state, self._lanes = desk, tenure, state, lanes
        self._layout, self._fence = desk.layout, desk.fence
        self.carrier = WorkTransfer(desk, state, tenure.remote, lanes.keepers)
        self._rows: dict[str, HostRow] = {}
        self._began, self._news = uptime(), anyio.Event()

    async def keep_watch(self, emit: Emit, task_status: anyio.abc.TaskStatus[None]) -> None:
        await self._survey(emit)
        for shown in list(addresses.panes_renamed(self._state)):
            await emit(events.Noted(shown))
        task_status.started()
        async with anyio.create_task_group() as group:
            for launch in self.carrier.unkept():
                group.start_soon(in_thread, partial(self._keep_superseded, launch))
            while True:
                await anyio.sleep(_SURVEY_EVERY)
                await self._survey(emit)
                # Logs, and what the developer's own commands have recorded.
                await in_thread(self._tenure.replicate)

    async def read_letters(self, emit: Emit) -> None:
        exchange, insist = self._tenure.exchange, self._tenure.insist
        for host, name, body in await in_thread(partial(insist, exchange.waiting)):
            try:
                letter: Letter = addresses.as_from(host, LETTERS.validate_json(body))
            except ValueError:
                warning = facts.Warned(text=f"dropped an unreadable letter from {host}, {name}")
                await emit(events.Noted(warning))
            else:
                if isinstance(letter, HandIn):
                    await self._receive(host, letter)
                else:
                    await emit(events.LetterArrived(letter))
            await in_thread(
                partial(insist, partial(exchange.confirm, self._fence.epoch, host, name))
            )

    async def run(
        self, command: commands.RunLane, fields_for: FieldsFor, emit: Emit
    ) -> AttemptResult:
        launch, task = command.launch, command.task
        lane = self._lanes.keepers.folder(launch)
        bring = partial(
            self.carrier.patiently, launch, partial(self.carrier.bring, task), starts=True
        )
        if launch.host == self._layout.host and not lane.outcome.exists():
            result = await self._lanes.run(command, fields_for, emit, bring)
            return await in_thread(partial(self.carrier.send, launch, result))
        if not lane.ticket.exists() and not lane.outcome.exists():
            try:
                await in_thread(bring)
                packet = await self._lanes.accept(launch, task, fields_for, emit)
                await in_thread(partial(self._issue_ticket, launch, task, packet))
            except EXPECTED_ERRORS as error:
                await self._settle(lane, failed_start(error))
        while (outcome := lane.result(lane.outcome)) is None:
            if silence := self._silence_past_lease(launch):
                detail = f"its host {launch.host} was silent for {silence:.0f} s"
                await self._settle(lane, AttemptResult(Ending.LOST, detail, withheld="superseded"))
            else:
                await self._news.wait()
        await in_thread(partial(self._fence.write, partial(lane.write_result, outcome)))
        return outcome

    def _issue_ticket(self, launch: facts.Launch, task: Task, packet: str | None) -> None:
        if (row := self._rows.get(launch.host or "")) is None:
            raise CommandError(f"the store has had no word from {launch.host}")
        offer, asked = row.offer, self._desk.settings.task(task.id)
        there = self._layout.on_host(offer["folder"], offer["home"])
        usual = "interactive" if launch.account in offer["in_panes"] else "headless"
        in_pane = (asked.transport or usual) == "interactive" and not launch.review
        ask = wire.new_id() if in_pane else None
        self._lanes.write_brief(launch, task, packet, ask, there)
        self._lanes.delegate(launch, launch.address, there, in_pane=in_pane)
        flags = papers.flags_of(Mailbox(self._layout.mail, task.id))
        ticket = papers.Ticket(packet, must_catch_up(task), ask, flags)
        self._fence.write(partial(papers.write_ticket, self._lanes.keepers.folder(launch), ticket))

    async def _receive(self, host: str, letter: HandIn) -> None:
        """The result of an attempt that has been superseded changes nothing."""
        launch = self._state.launches.get(letter.sender or "")
        if launch and launch.host == host:
            await in_thread(partial(self._fence.write, partial(self._file, launch, letter)))
            self._wake()

    def _file(self, launch: facts.Launch, letter: HandIn) -> None:
        lane, mailbox = self._lanes.keepers.folder(launch), Mailbox(self._layout.mail, launch.task)
        if lane.outcome.exists():
            return
        if letter.work and letter.bundle:
            self.carrier.store(letter.work, base64.b64decode(letter.bundle))
        if letter.output:
            write_file(lane.output, letter.output)
        if letter.notes:
            write_file(mailbox.notes_file(launch.attempt), letter.notes)
        papers.set_flags(mailbox, letter.flags)
        papers.write_outcome(lane, papers.result_in(letter))

    async def _settle(self, lane: LaneFolder, result: AttemptResult) -> None:
        await in_thread(partial(self._fence.write, partial(papers.write_outcome, lane, result)))

    def _silence_past_lease(self, launch: facts.Launch) -> float | None:
        """A host may have been cut off by what ended the last term, so it gets time to return."""
        row, watched = self._rows.get(launch.host or ""), uptime() - self._began
        silence = row.silent if row else watched
        is_past = silence >= self._desk.settings.hosts.lease and watched >= LEASE.total_seconds()
        return silence if is_past else None

    async def _survey(self, emit: Emit) -> None:
        rows = await in_thread(partial(self._tenure.insist, self._tenure.exchange.hosts))
        self._rows = {row.name: row for row in rows}
        known = self._state.hosts
        for name in dict.fromkeys([*self._rows, *known]):
            row = self._rows.get(name)
            present = name == self._layout.host or bool(row and row.present)
            accounts = row.offer.get("accounts", {}) if row else known[name].accounts
            was = known.get(name)
            if was is None or (was.present, was.accounts) != (present, accounts):
                await emit(events.Noted(facts.Host(name=name, present=present, accounts=accounts)))
        self._wake()

    def _wake(self) -> None:
        self._news.set()
        self._news = anyio.Event()

    def _keep_superseded(self, launch: facts.Launch) -> None:
        # If it fails, it is tried again before the task next moves.
        with suppress(*EXPECTED_ERRORS):
            self.carrier.keep_superseded(self._state.tasks[launch.task])
