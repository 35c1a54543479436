"""Runs interactive attempts in panes. Only a pane that is on record is ever closed."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from orchestrator.agents.registry import kind_named
from orchestrator.core import facts
from orchestrator.core.rules import account_named
from orchestrator.errors import CommandError
from orchestrator.herdr import hint
from orchestrator.herdr.agent_lead import peers_plan
from orchestrator.herdr.client import Herdr, HerdrError
from orchestrator.herdr.own_pane import OwnPane
from orchestrator.herdr.panes import close_pane, open_pane, run_in
from orchestrator.lead.attempts.runner import AttemptRunner, lane_folder
from orchestrator.lead.fence import Fence
from orchestrator.mail.mailbox import Mailbox
from orchestrator.model import wire
from orchestrator.model.mail import LEAD, Mail
from orchestrator.system.clock import AwakeClock
from orchestrator.system.processes import Process

_START_SECONDS = 60


class PaneRunner(AttemptRunner):
    def __init__(self, fence: Fence, herdr: Herdr | None, own: OwnPane | None) -> None:
        super().__init__(fence)
        self._server, self._own = herdr, own

    def check(self) -> None:
        self._herdr().call("ping")

    def open(self, launch: facts.Launch, ask: str | None) -> facts.Opened:
        assert ask is not None
        own, worktree = self._own, self._layout.worktree(launch.task)
        herdr = self._herdr()
        near = own.find() if own else os.environ["HERDR_PANE_ID"]
        self._fence.check()
        label = f"{launch.task.removeprefix('T-')} {launch.account}"
        pane = open_pane(herdr, near, worktree, label, self._ticket(launch))
        return facts.Opened(
            task=launch.task,
            lane=launch.address,
            address=wire.address_of(pane.id),
            terminal=pane.terminal,
            briefer=wire.address_of(near),
            ask=ask,
        )

    def start(
        self, launch: facts.Launch, opened: facts.Opened | None, env: dict[str, str]
    ) -> Process:
        assert opened is not None
        lane, agent = lane_folder(self._layout, launch), account_named(launch.account).agent
        command = self._command("orchestrator.herdr.pane_watch", lane)
        peers = {"DWP_PLAN": peers_plan(self._layout), "DWP_TASK": launch.task}
        peers |= {"HERDR_PEERS_BRIEFER": opened.briefer}
        peers |= {hint.VARIABLE: agent} if kind_named(agent).screen else hint.variables(os.environ)
        mailbox = Mailbox(self._layout.mail, launch.task)
        with self._fence.held():
            # The keeper types the brief. This entry lets `swarmlead reply` answer it.
            mailbox.flag(opened.ask, "read")
            mail = Mail(opened.ask, "ask", LEAD, str(lane.brief), attempt=launch.attempt)
            mailbox.deliver(0, mail)
        run_in(self._herdr(), opened.pane, command, {**env, **peers}, self._ticket(launch))
        clock = AwakeClock(1)
        while (keeper := lane.keeper()) is None:
            self._fence.check()
            if clock.now() > _START_SECONDS:
                self._ticket(launch).unlink(missing_ok=True)
                raise CommandError(f"nothing started in the pane {opened.address}")
            time.sleep(0.05)
        return keeper

    def close(self, spent: Iterable[facts.Opened]) -> None:
        """Close these panes. A failure is tried again when a term begins or ends."""
        terminals = {opened.terminal: opened for opened in spent}
        if terminals and (herdr := self._server):
            with suppress(HerdrError):
                for listed in herdr.call("pane.list")["panes"]:
                    if opened := terminals.get(listed["terminal_id"]):
                        close_pane(herdr, opened.pane)

    def _herdr(self) -> Herdr:
        if self._server is None:
            raise CommandError("an interactive lane needs Herdr, and this lead runs outside it")
        return self._server

    def _ticket(self, launch: facts.Launch) -> Path:
        return self._layout.tickets / f"lane{launch.number}-{self._fence.epoch}"
