"""The panes of interactive lanes. Only a pane that is on record here is ever closed."""

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.agents.kinds import BUILT_IN
from orchestrator.core import facts
from orchestrator.core.rules import account_named
from orchestrator.errors import CommandError
from orchestrator.herdr import hint
from orchestrator.herdr.agent_lead import peers_plan
from orchestrator.herdr.client import Herdr, HerdrError
from orchestrator.herdr.panes import Pane, close_pane, open_pane, run_in
from orchestrator.keeper.folder import LaneFolder
from orchestrator.lead.desk import Desk
from orchestrator.mail.mailbox import Mailbox
from orchestrator.model import wire
from orchestrator.model.mail import LEAD, Mail
from orchestrator.system.clock import AwakeClock
from orchestrator.system.processes import Process

_START_SECONDS = 60


class LanePanes:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._layout = desk, desk.layout

    def wanted_for(self, launch: facts.Launch) -> bool:
        return self._desk.settings.is_interactive(launch.task, account_named(launch.account))

    def check_server(self) -> None:
        self._herdr().call("ping")

    def open(self, launch: facts.Launch, ask: str | None = None) -> facts.Opened:
        own, worktree = self._desk.own_pane, self._layout.worktree(launch.task)
        near = own.find() if own else os.environ["HERDR_PANE_ID"]
        self._desk.fence.check()
        label = f"{launch.task.removeprefix('T-')} {launch.account}"
        pane = open_pane(self._herdr(), near, worktree, label, self._ticket(launch))
        return facts.Opened(
            task=launch.task,
            lane=launch.address,
            address=wire.address_of(pane.id),
            terminal=pane.terminal,
            briefer=wire.address_of(near),
            ask=ask or wire.new_id(),
        )

    def start_keeper(
        self,
        launch: facts.Launch,
        opened: facts.Opened,
        lane: LaneFolder,
        command: list[str],
        env: Mapping[str, str],
    ) -> Process:
        agent = account_named(launch.account).agent
        peers = {"DWP_PLAN": peers_plan(self._layout), "DWP_TASK": launch.task}
        peers |= {"HERDR_PEERS_BRIEFER": opened.briefer}
        peers[hint.VARIABLE] = agent if agent in BUILT_IN else hint.KIND
        mailbox = Mailbox(self._layout.mail, launch.task)
        with self._desk.fence.held():
            # The keeper types the brief. This entry lets `swarmlead reply` answer it.
            mailbox.flag(opened.ask, "read")
            mailbox.deliver(
                0, Mail(opened.ask, "ask", LEAD, str(lane.brief), attempt=launch.attempt)
            )
        run_in(self._herdr(), pane_of(opened), command, {**env, **peers}, self._ticket(launch))
        clock = AwakeClock(1)
        while (keeper := lane.keeper()) is None:
            self._desk.fence.check()
            if clock.now() > _START_SECONDS:
                self._ticket(launch).unlink(missing_ok=True)
                raise CommandError(f"nothing started in the pane {opened.address}")
            time.sleep(0.05)
        return keeper

    def close(self, spent: Iterable[facts.Opened]) -> None:
        """What cannot be closed now is tried again when a term begins or ends."""
        terminals = {opened.terminal: opened for opened in spent}
        if terminals and (herdr := self._desk.herdr):
            with suppress(HerdrError):
                for listed in herdr.call("pane.list")["panes"]:
                    if opened := terminals.get(listed["terminal_id"]):
                        close_pane(herdr, pane_of(opened))

    def _herdr(self) -> Herdr:
        if self._desk.herdr is None:
            raise CommandError("an interactive lane needs Herdr, and this lead runs outside it")
        return self._desk.herdr

    def _ticket(self, launch: facts.Launch) -> Path:
        return self._layout.tickets / f"lane{launch.number}-{self._desk.fence.epoch}"


def pane_of(opened: facts.Opened) -> Pane:
    return Pane(opened.address.partition(":")[2], opened.terminal)
