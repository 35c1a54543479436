"""Runs one headless process, passes on its input and output, and ends its whole process tree."""

import math
import os
import selectors
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from orchestrator.agents.driver import AgentCommand, Driver
from orchestrator.keeper.folder import LaneFolder, Orders
from orchestrator.keeper.relay import Relay
from orchestrator.system.clock import AwakeClock
from orchestrator.system.output import BoundedLog, Lines
from orchestrator.system.processes import end_marked, spawn, with_sentinel
from orchestrator.system.sandbox.kinds import Opening
from orchestrator.system.wakeup import Wakeup

TICK = 2.0
# An agent may stay this many seconds after its final result, or after SIGTERM if stalled.
SHORT_GRACE = 3.0


class ProcessEnd(NamedTuple):
    # This is None if the agent had given its result and had to be ended.
    exit_code: int | None
    stalled: bool
    interrupted: bool


class ProcessWatch:
    def __init__(
        self, lane: LaneFolder, orders: Orders, relay: Relay, log: BoundedLog, driver: Driver
    ) -> None:
        self._lane, self._orders, self._relay, self._log = lane, orders, relay, log
        self._driver = driver
        self._lines, self._error_lines = Lines(), Lines()
        self._opening = Opening()
        self._clock = AwakeClock(TICK)
        self._selector = selectors.DefaultSelector()
        self._output_at = self._heartbeat_at = 0.0
        self._stop_at = self._finish_at = self._term_at = self._kill_at = math.inf
        self._grace = SHORT_GRACE
        self._stop_notice: str | None = None
        self._ended_for: str | None = None

    def run(self, launch: AgentCommand, cwd: Path, *, leave_children: bool = False) -> ProcessEnd:
        wake_up, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        env = {**launch.env, self._orders.marker: "1"}
        argv = with_sentinel(launch.argv, env)
        self._child = spawn(argv, cwd, env, stdin=subprocess.PIPE, bufsize=0)
        assert self._child.stdin and self._child.stdout and self._child.stderr
        self._stdin, outputs = self._child.stdin, (self._child.stdout, self._child.stderr)
        for pipe in (self._stdin, *outputs):
            os.set_blocking(pipe.fileno(), False)
        with Wakeup(self._relay.mailbox.wakeups) as wakeup:
            self._selector.register(wakeup, selectors.EVENT_READ, lambda: self._on_wakeup(wakeup))
            self._selector.register(wake_up, selectors.EVENT_READ, lambda: self._reap(wake_up))
            for pipe in outputs:
                self._selector.register(pipe, selectors.EVENT_READ, lambda p=pipe: self._read(p))
            self._on_wakeup(wakeup)
            # The loop ends when the agent exits, because its children may keep the pipes open.
            while self._child.poll() is None:
                self._step(wakeup)
        if not leave_children:
            end_marked(self._orders.marker, descendants=True)
        for pipe in outputs:
            for _ in range(64):
                if not self._read(pipe):
                    break
        self._log.flush()
        self._relay.pass_on_letters()
        self._take_lines(b"")
        self._relay.report(self._driver.signals)
        code = None if self._ended_for == "finish" else self._child.returncode
        self._opening.require_sandbox(code)
        interrupted = self._ended_for == "stop" or self._relay.was_read(self._stop_notice)
        return ProcessEnd(code, self._ended_for == "stall", interrupted)

    def _step(self, wakeup: Wakeup) -> None:
        """Act on any deadline that has passed, then wait for output, mail or the next one."""
        now = self._clock.now()
        self._driver.quiet_for(now - self._output_at)
        self._write_stdin()
        deadlines = {
            "finish": self._finish_at,
            "stop": self._stop_at,
            "stall": self._output_at + self._orders.stall_seconds,
        }
        due = next((why for why, at in deadlines.items() if at <= now), None)
        if due and self._ended_for is None:
            # An agent that has already given its result counts as finished, not as stopped.
            due = self._ended_for = "finish" if self._driver.signals.finished else due
            # An interrupted CLI still reports what it spent.
            interrupted = due != "finish" and self._driver.interrupt()
            self._term_at = now + (SHORT_GRACE if interrupted else 0)
            self._kill_at = self._term_at + (self._grace if due == "stop" else SHORT_GRACE)
            self._write_stdin()
        if self._kill_at <= now:
            self._child.kill()
        elif self._term_at <= now:
            self._term_at = math.inf
            self._child.terminate()
            self._child.send_signal(signal.SIGCONT)
        nearest = min((self._term_at, self._kill_at) if self._ended_for else deadlines.values())
        pause = min(TICK, max(nearest - now, 0.01))
        for key, _ in self._selector.select(pause):
            key.data()
        now = self._clock.now()
        if now - self._heartbeat_at >= TICK:
            self._heartbeat_at = now
            self._lane.beat()
            self._on_wakeup(wakeup)
        self._relay.report(self._driver.signals)
        finished = self._driver.signals.finished
        self._finish_at = min(self._finish_at, now + SHORT_GRACE) if finished else math.inf

    def _on_wakeup(self, wakeup: Wakeup) -> None:
        wakeup.clear()
        if request := self._lane.stop_request():
            self._stop_at = min(self._stop_at, self._clock.now() + request.linger)
            self._grace = request.grace
            self._stop_notice = request.notice or self._stop_notice
        self._relay.pass_on_letters()
        self._relay.forward(self._driver)
        if self._stop_notice:
            self._driver.hurry(self._stop_notice)

    def _reap(self, wake_up: int) -> None:
        """Collect adopted orphans as they exit, so a long lane does not pile up zombies."""
        os.read(wake_up, 4096)
        with suppress(ChildProcessError, AttributeError):
            peek = os.WEXITED | os.WNOHANG | os.WNOWAIT
            while (gone := os.waitid(os.P_ALL, 0, peek)) and gone.si_pid != self._child.pid:
                os.waitpid(gone.si_pid, 0)

    def _read(self, pipe: IO[bytes]) -> bool:
        try:
            chunk = os.read(pipe.fileno(), 1 << 16)
        except BlockingIOError:
            return False
        if not chunk:
            with suppress(KeyError):
                self._selector.unregister(pipe)
            return False
        self._log.write(chunk, pipe)
        if pipe is self._child.stdout:
            self._take_lines(chunk)
        else:
            self._opening.feed(chunk)
            for line in self._error_lines.feed(chunk):
                self._driver.read_stderr(line)
        if not self._driver.signals.retrying:
            self._output_at = self._clock.now()
        return True

    def _take_lines(self, chunk: bytes) -> None:
        for line in self._lines.feed(chunk):
            self._driver.read_line(line)

    def _write_stdin(self) -> None:
        pending = self._driver.stdin
        if self._stdin.closed:
            return
        with suppress(KeyError):
            self._selector.unregister(self._stdin)
        try:
            if pending:
                del pending[: os.write(self._stdin.fileno(), pending)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            pending.clear()
        if pending:
            self._selector.register(self._stdin, selectors.EVENT_WRITE, lambda: None)
        elif self._driver.close_stdin:
            self._stdin.close()
