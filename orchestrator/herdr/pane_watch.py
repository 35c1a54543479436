"""Supervises an interactive agent from inside its pane: its screen, its mail and its end."""

import math
import os
import selectors
import signal
import subprocess
from contextlib import suppress

from handoff.secrets import redact
from orchestrator.agents.driver import AgentCommand, AgentSetup
from orchestrator.agents.registry import kind_named
from orchestrator.herdr import resuming
from orchestrator.herdr.client import Herdr, HerdrError, Subscription
from orchestrator.herdr.panes import locate
from orchestrator.herdr.screens import ScreenReading, ScreenState
from orchestrator.herdr.typist import Typist
from orchestrator.keeper.folder import LaneFolder, Orders, StopRequest
from orchestrator.keeper.main import confined, main
from orchestrator.keeper.relay import Relay
from orchestrator.keeper.watch import SHORT_GRACE, TICK
from orchestrator.model import wire
from orchestrator.model.attempts import AttemptResult, Ending, Pane
from orchestrator.system.clock import AwakeClock
from orchestrator.system.output import BoundedLog
from orchestrator.system.sandbox import NOT_STARTED
from orchestrator.system.wakeup import Wakeup

_TYPING_TICK = 0.15
# A screen counts once it has stayed this long.
_STEADY = 1.0
_LONGEST_IDLE = 120
_REMINDER = (
    'You have stopped without an answer to your brief. Run `swarmlead reply {ask} "done"`, or go '
    "on working. If you stay idle, your work goes to its gates as it is."
)
# The protocol's own last words name a command that the agent may lack, or may not run.
_HOW_TO_ANSWER = 'When you are done, run `swarmlead reply {ask} "done"` and not the command below.'
_STILL_AN_ASK = "\nThe last line below only rules out an answer by way of herdr-peers."
_UNREADABLE = "its state is unknown, because its pane cannot be read"
_LEFT_DRAFT = "draft: send or clear the text in its input box"


class PaneWatch:
    def __init__(self, lane: LaneFolder, orders: Orders, relay: Relay, log: BoundedLog) -> None:
        assert orders.pane and orders.ask and orders.briefer
        self._lane, self._orders, self._relay, self._log = lane, orders, relay, log
        self._pane, self._ask, self._briefer = Pane(*orders.pane), orders.ask, orders.briefer
        self._pane_id = self._pane.id
        self._herdr = Herdr(os.environ["HERDR_SOCKET_PATH"], timeout=TICK)
        self._typist = Typist(self._herdr, orders.kind)
        self._clock, self._selector = AwakeClock(TICK * 2), selectors.DefaultSelector()
        self._events: Subscription | None = None
        self._reading, self._screen = ScreenReading(ScreenState.UNKNOWN), ""
        self._steady_since = self._heard_at = self._drafted_at = self._read_at = 0.0
        self._gists: set[int] = set()
        self._longest_idle = min(_LONGEST_IDLE, orders.stall_seconds / 3)
        self._reconciled_at, self._stop_at = -math.inf, math.inf
        self._dialog: str | None = None
        self._reported: dict[str, str | None] = {}
        self._confirmed = 0
        self._hung_up = self._reminded = False
        self._is_resumable = kind_named(orders.kind).screen is not None

    def run(self, launch: AgentCommand) -> AttemptResult:
        wake_up, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        # The keys that a person presses in the pane are for the agent.
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, lambda *_: None)
        for number in (signal.SIGHUP, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(self, "_hung_up", True))
        self._typist.queue(self._ask, wire.ask(self._brief(), self._briefer, self._ask))
        agent = subprocess.Popen(launch.argv, env=launch.env)
        with Wakeup(self._relay.mailbox.wakeups) as wakeup:
            self._selector.register(wakeup, selectors.EVENT_READ, wakeup.clear)
            self._selector.register(wake_up, selectors.EVENT_READ, lambda: os.read(wake_up, 4096))
            while (result := self._exit_of(agent) or self._poll()) is None:
                busy = self._typist.pending or self._stop_at < math.inf
                for key, _ in self._selector.select(_TYPING_TICK if busy else TICK):
                    key.data()
                self._relay.pass_on_letters()
        self._log.write(f"{self._screen}\n".encode(errors="replace"))
        agent.terminate()
        request = self._lane.stop_request()
        with suppress(subprocess.TimeoutExpired):
            agent.wait(request.grace if request else SHORT_GRACE)
        return result

    def _brief(self) -> str:
        ending = f"{self._lane.addendum()}\n{_HOW_TO_ANSWER.format(ask=self._ask)}".lstrip()
        text = f"{self._lane.brief.read_text(encoding='utf-8')}\n{ending}"
        # A message has a size limit, and no part of a brief may get lost to it.
        if wire.sendable(text) == text:
            return text
        return wire.sendable(f"Read {self._lane.brief} and do as it says.\n\n{ending}")

    def _exit_of(self, agent: "subprocess.Popen[bytes]") -> AttemptResult | None:
        code = agent.poll()
        if self._hung_up or code == -signal.SIGHUP:
            return AttemptResult(Ending.STOPPED, "its pane was closed", interrupted=True)
        if code is None:
            return None
        if code == 0 and self._ask in self._typist.delivered:
            return AttemptResult(Ending.DONE, interrupted=self._stop_at < math.inf)
        last_words = self._screen[-2000:].strip()
        # The pane may not have been read since the launcher gave its reason.
        if code == NOT_STARTED and self._ask not in self._typist.delivered:
            return AttemptResult(Ending.LOST, f"its sandbox could not start. {last_words}".strip())
        return AttemptResult(Ending.CRASH, f"the agent exited with {code}: {last_words}")

    def _poll(self) -> AttemptResult | None:
        now = self._clock.now()
        if now - self._reconciled_at >= TICK or self._reading.state is ScreenState.GONE:
            self._reconciled_at = now
            self._lane.beat()
            self._reconcile()
        if self._is_resumable and resuming.replace_command(
            self._herdr, self._pane_id, self._orders.kind
        ):
            self._is_resumable = False
        # The lead posts its notice and then the request, so this order never misses the notice.
        request = self._lane.stop_request()
        self._take_mail()
        self._note_screen(self._typist.advance(self._pane_id, now), now)
        self._report(now)
        return self._result_if_over(request, now)

    def _reconcile(self) -> None:
        """Look up where the pane is now, because events only say that something has changed."""
        with suppress(HerdrError):
            pane_id = locate(self._herdr, self._pane) or self._pane_id
            if pane_id != self._pane_id or self._events is None:
                self._pane_id = pane_id
                self._unsubscribe()
                status = {"type": "pane.agent_status_changed", "pane_id": pane_id}
                self._events = self._herdr.subscribe(status, {"type": "pane.moved"})
                self._selector.register(self._events, selectors.EVENT_READ, self._on_event)

    def _on_event(self) -> None:
        assert self._events
        try:
            self._events.clear()
        except HerdrError:
            self._unsubscribe()

    def _unsubscribe(self) -> None:
        if self._events:
            self._selector.unregister(self._events)
            self._events.close()
            self._events = None

    def _take_mail(self) -> None:
        mailbox = self._relay.mailbox
        with suppress(OSError):
            for mail_id in self._typist.delivered[self._confirmed :]:
                if mail_id != self._ask:
                    mailbox.flag(mail_id, "read")
                self._confirmed += 1
        # The agent may have fetched some itself, with `swarmlead inbox`.
        for mail_id in mailbox.flagged("read") - {self._ask, *self._typist.delivered}:
            self._typist.acknowledge(mail_id)
        for mail in mailbox.unread(self._orders.attempt):
            text = mail.as_data() + (_STILL_AN_ASK if mail.kind == "ask" else "")
            self._typist.queue(mail.id, mail.stamped or self._notice(text))

    def _notice(self, text: str) -> str:
        return wire.notice(wire.sendable(text), self._briefer, wire.new_id())

    def _note_screen(self, reading: ScreenReading, now: float) -> None:
        idle = reading.state is ScreenState.IDLE
        about_to_work = idle and (reading.draft or self._typist.pending)
        if reading.state is not self._reading.state or about_to_work:
            self._steady_since = now
        if reading.readable:
            self._read_at = now
        if reading.readable and (gist := hash(reading.gist)) not in self._gists:
            self._gists.add(gist)
            self._heard_at = now
        if reading.draft != self._reading.draft or not idle:
            self._drafted_at = now
        drafted = idle and self._typist.sees_a_persons_draft(reading)
        # A pane that cannot be read, or that waits for a person, is not a silent agent.
        if not reading.readable or reading.dialog or drafted:
            self._heard_at = now
        self._reading, self._screen = reading, reading.screen or self._screen
        abandoned = now - self._drafted_at >= self._longest_idle
        if reading.dialog and now - self._steady_since >= _STEADY:
            self._dialog = self._dialog or f"{reading.dialog.kind}: {reading.dialog.line}"
        elif drafted and (abandoned or self._dialog == _LEFT_DRAFT):
            self._dialog = _LEFT_DRAFT
        elif reading.state in (ScreenState.IDLE, ScreenState.WORKING):
            self._dialog = None

    def _report(self, now: float) -> None:
        unread = _UNREADABLE if now - self._read_at >= 2 * TICK else None
        # Both quote the screen, and go into the journal.
        quotes = {"dialog": self._dialog, "undelivered": self._typist.trouble or unread}
        view = {name: text and redact(text, os.environ) for name, text in quotes.items()}
        view["address"] = wire.address_of(self._pane_id)
        if view != self._reported:
            with suppress(OSError):
                self._relay.signal({"pane": view})
                self._reported = view

    def _result_if_over(self, request: StopRequest | None, now: float) -> AttemptResult | None:
        state, steady_for = self._reading.state, now - self._steady_since
        idle_for = steady_for if state is ScreenState.IDLE else 0
        if state is ScreenState.USAGE_LIMIT and steady_for >= _STEADY:
            detail = self._screen[-500:].strip()
            return AttemptResult(Ending.USAGE_LIMIT, detail, resets_at=self._reading.resets_at)
        if request:
            self._stop_at = min(self._stop_at, now + request.linger)
            if now >= self._stop_at or idle_for >= (SHORT_GRACE if request.notice else _STEADY):
                return AttemptResult(Ending.STOPPED, interrupted=True)
            return None
        stall, failure = self._orders.stall_seconds, self._reading.failure
        stalled = now - self._heard_at >= stall
        if failure and (idle_for >= _STEADY or stalled):
            return AttemptResult(failure.ending, failure.line)
        if idle_for >= self._longest_idle:
            if self._reminded:
                return AttemptResult(Ending.DONE)
            self._reminded = True
            self._typist.queue("reminder", self._notice(_REMINDER.format(ask=self._ask)))
        if stalled:
            cause = self._typist.trouble or self._screen[-1000:].strip()
            return AttemptResult(Ending.STALLED, f"its screen stood still for {stall:g} s. {cause}")
        return None


def _interactive(
    lane: LaneFolder, orders: Orders, relay: Relay, log: BoundedLog, setup: AgentSetup
) -> AttemptResult:
    command = orders.agent.interactive_command(setup)
    return PaneWatch(lane, orders, relay, log).run(confined(command, orders))


if __name__ == "__main__":
    main(_interactive)
