"""Running the plan, and staging a handoff, an ask, a handover and a takeover along the way."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL
from typing import NamedTuple, TypeVar

from orchestrator.core import facts
from orchestrator.errors import CommandError
from orchestrator.herdr.client import Herdr, HerdrError
from orchestrator.herdr.panes import close_pane, locate, open_pane, run_in
from orchestrator.lead.roster import able_waiters
from orchestrator.model import wire
from orchestrator.model.attempts import Pane
from orchestrator.plan.layout import Layout, started_plan
from orchestrator.plan.records import PlanRecords
from orchestrator.rehearsal.project import LEAD_PROFILE
from orchestrator.system.processes import Process, end_marked, own_command, spawn
from orchestrator.views.watch import narration

_RUN = own_command("orchestrator", "run", "--no-wait")
F = TypeVar("F", bound=facts.Fact)
T = TypeVar("T")


class InPane:
    """A `swarmlead run` in a Herdr pane."""

    def __init__(self, herdr: Herdr, repo: Path, env: Mapping[str, str], scratch: Path) -> None:
        self._herdr, self._exit_file, ticket = herdr, scratch / "exit-code", scratch / "ticket"
        self.pane = open_pane(herdr, os.environ["HERDR_PANE_ID"], repo, "rehearsal lead", ticket)
        # The panes that the rehearsal's leads opened, and did not live to close.
        self.more_panes: list[Pane] = []
        script = '"$@"; echo $? > "$0.new"; mv "$0.new" "$0"'
        command = ["/bin/sh", "-c", script, str(self._exit_file), *_RUN]
        # This tells the lead that prompts will come, also where herdr-peers is not installed.
        briefer = {"HERDR_PEERS_BRIEFER": wire.address_of(os.environ["HERDR_PANE_ID"])}
        run_in(herdr, self.pane, command, {**env, **briefer}, ticket)

    def poll(self) -> int | None:
        """Return its exit code, or None while it runs."""
        return int(self._exit_file.read_text()) if self._exit_file.exists() else None

    def prompt(self, text: str) -> bool:
        """Send the lead a prompt as herdr-peers would. It fails until Herdr notices the lead."""
        herdr = os.environ.get("HERDR_BIN_PATH") or "herdr"
        command = [herdr, "agent", "prompt", locate(self._herdr, self.pane) or self.pane.id, text]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    def close(self) -> None:
        with suppress(HerdrError):
            for pane in (self.pane, *self.more_panes):
                close_pane(self._herdr, pane)


class OffScript(CommandError):
    """The run did not go as it was staged."""


class Witnessed(NamedTuple):
    """What the director saw for itself, which no record holds."""

    exit_code: int | None
    takeover_seconds: float
    in_panes: bool = False


class Director:
    def __init__(self, repo: Path, cues: Path, say: Callable[[str], None], patience: float) -> None:
        self.records: PlanRecords | None = None
        self._repo, self._cues, self._say, self._patience = repo, cues, say, patience
        self._marker = f"SWARMLEAD_MARK_REHEARSAL_{os.urandom(5).hex().upper()}"
        outer = ("SWARMLEAD_", "AGENTKIT_CAPACITY_")
        kept = ("SWARMLEAD_MARK_", "SWARMLEAD_STORE")
        inherited = (k for k in os.environ if k.startswith(kept) or not k.startswith(outer))
        self._env = {name: os.environ[name] for name in inherited} | {
            # The example's agent and gates say `python3`.
            "PATH": f"{os.environ.get('PATH', os.defpath)}:{Path(sys.executable).parent}",
            "REHEARSAL_CUES": str(cues),
            self._marker: "1",
        }
        self._narrated = 0

    def perform(self, herdr: Herdr | None) -> Witnessed:
        panes = InPane(herdr, self._repo, self._env, self._cues) if herdr else None
        self._run = panes or spawn(_RUN, self._repo, self._env, stdout=DEVNULL, stderr=None)
        try:
            self._stage("Run the plan")
            layout = self._until(
                "the plan to start", lambda: started_plan(self._repo, "wordstats", None)
            )
            self.records = PlanRecords(layout)
            self._hand_off_a_lane(layout)
            self._stage("Have T-table ask T-counts")
            self._cue("ask")
            self._expect(facts.Message, kind="reply", sender_task="T-counts")
            if panes:
                self._paste_a_notice(panes)
            takeover_seconds = self._replace_two_leads(layout, panes)
            self._stage("Let the lanes finish")
            self._cue("finish")
            self._until("the run to end", lambda: self._run.poll() is not None)
            return Witnessed(self._run.poll(), takeover_seconds, in_panes=bool(panes))
        finally:
            if self._run.poll() is None:
                # A pause, so that leases are released and real agents end in good order.
                with suppress(OffScript):
                    self._command("stop")
            end_marked(self._marker)
            if panes:
                panes.close()

    def _hand_off_a_lane(self, layout: Layout) -> None:
        launch = self._expect(facts.Launch, task="T-words")
        half_done = layout.worktree("T-words") / "wordstats" / "words.py"
        self._until("T-words to begin", lambda: half_done.exists() and half_done.stat().st_size)
        self._stage(f"Cap {launch.account} while T-words is half written")
        self._command("cap", f"{launch.account}=5")
        self._expect(facts.Stop, task="T-words")
        self._cue("handoff")
        self._expect(facts.Accepted, task="T-words")
        self._command("cap", f"{launch.account}=off")
        self._expect(facts.Landed, task="T-words")

    def _paste_a_notice(self, panes: InPane) -> None:
        self._stage("Send the lead a stamped notice with `herdr agent prompt`")
        sender, notice = wire.address_of(os.environ["HERDR_PANE_ID"]), wire.new_id()
        message = wire.notice("Hello from the rehearsal.", sender, notice)
        self._until("Herdr to accept the prompt", lambda: panes.prompt(message))
        self._expect(facts.Message, peer_id=notice)

    def _await_deputy(self, layout: Layout, panes: InPane | None) -> None:
        def in_a_pane() -> Pane | None:
            return next((each.pane for each in able_waiters(layout) if each.pane), None)

        if panes:
            panes.more_panes.append(self._until("the deputy's pane", in_a_pane))

    def _replace_two_leads(self, layout: Layout, panes: InPane | None) -> float:
        self._await_deputy(layout, panes)
        self._stage("Cap the lead's account")
        self._command("cap", f"@{LEAD_PROFILE}=5")
        second = self._expect(facts.Lead, epoch=2)
        self._expect(facts.Adopted, epoch=2, task="T-counts")
        self._expect(facts.Adopted, epoch=2, task="T-table")
        self._await_deputy(layout, panes)
        self._stage(f"Kill the new lead, pid {second.pid}, with SIGKILL")
        killed_at = time.time()
        Process(second.pid, second.started).kill()
        third = self._expect(facts.Lead, epoch=3)
        self._expect(facts.Adopted, epoch=3, task="T-counts")
        self._expect(facts.Adopted, epoch=3, task="T-table")
        return third.at - killed_at

    def _stage(self, heading: str) -> None:
        self._narrate()
        self._say(f"\n== {heading}")

    def _cue(self, name: str) -> None:
        (self._cues / name).touch()

    def _command(self, *words: str) -> None:
        command = own_command("orchestrator", *words)
        if subprocess.call(command, cwd=self._repo, env=self._env, stdout=DEVNULL):
            raise OffScript(f"`swarmlead {' '.join(words)}` failed")

    def _expect(self, kind: type[F], /, **wanted: object) -> F:
        def find() -> F | None:
            history = self.records.history() if self.records else []
            alike = (fact for fact in history if isinstance(fact, kind))
            return next((f for f in alike if wanted.items() <= f.model_dump().items()), None)

        details = ", ".join(f"{name} {value}" for name, value in wanted.items())
        return self._until(f"the record `{kind.__name__.lower()}` with {details}", find)

    def _until(self, what: str, look: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + self._patience
        while True:
            over = self._run.poll() is not None or time.monotonic() > deadline
            found = look()
            self._narrate()
            if found:
                return found
            if over:
                raise OffScript(f"waited in vain for {what}")
            time.sleep(0.05)

    def _narrate(self) -> None:
        for fact in self.records.history(self._narrated) if self.records else ():
            self._narrated += 1
            if text := narration.line(fact):
                self._say(text)
