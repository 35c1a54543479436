"""One terminal of the stand-in: a PTY, its screen, and the agent that Herdr would see in it."""

import asyncio
import fcntl
import os
import re
import signal
import struct
import subprocess
import termios
import time
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import psutil
import pyte

ROWS, COLUMNS = 39, 94
KINDS = {
    *("pi", "claude", "codex", "gemini", "cursor", "devin", "agy", "cline", "omp", "mastracode"),
    *("opencode", "copilot", "kimi", "kiro", "droid", "amp", "grok", "hermes", "kilo"),
    *("qodercli", "qwen", "maki", "letta", "muse"),
}
# Herdr has many more screen rules. These give a test one way into each state.
BLOCKERS = {
    "claude": re.compile(r"(?is)do you want to proceed\?.*esc to cancel"),
    "codex": re.compile(r"(?i)press enter to confirm or esc to cancel"),
}
BUSY = {"pi": re.compile(r"Working\.\.\.")}

_GRACE = 0.3  # Herdr ignores a new agent's screen for three seconds.
_BRACKETED_PASTE = 2004 << 5
_UNKNOWN_TO_PYTE = re.compile(rb"\x1b\[[<=>][0-9;]*[a-zA-Z]|\x1b\[\?[0-9;]*[um]")


class _Screen(pyte.Screen):
    def __init__(self):
        super().__init__(COLUMNS, ROWS)
        self.scrolled = []
        self._drawing = False

    def draw(self, data):
        self._drawing = True
        super().draw(data)
        self._drawing = False

    def linefeed(self):
        self.buffer[self.cursor.y].wrapped = self._drawing
        super().linefeed()

    def index(self):
        if self.cursor.y == ROWS - 1:
            self.scrolled = [*self.scrolled[-1000:], self.buffer[0]]
        super().index()

    def select_graphic_rendition(self, *codes, **_):
        # pyte has no dim, so blink carries it.
        codes = list(codes) or [0]
        while codes:
            length = (5 if codes[1:2] == [2] else 3) if codes[0] in (38, 48) else 1
            group, codes = codes[:length], codes[length:]
            super().select_graphic_rendition(*{(2,): [5], (22,): [22, 25]}.get(tuple(group), group))


class Terminal:
    def __init__(self, argv, cwd, env, on_exit):
        self.id = f"term_{time.time_ns():x}"
        self.detected = self.reported = self.exited = None
        self.settled = False  # Whether the detected agent has been idle yet.
        self._since, self._had_job = 0, False
        self._screen = _Screen()
        self._stream = pyte.ByteStream(self._screen)
        self._unsent = b""
        self._loop = asyncio.get_running_loop()
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        try:
            self.process = subprocess.Popen(
                argv, cwd=cwd, env=env, preexec_fn=lambda: os.login_tty(slave)
            )
        finally:
            os.close(slave)
        os.set_blocking(self._master, False)
        self._screen.write_process_input = lambda text: self.write(text.encode())
        self._loop.add_reader(self._master, self._receive)
        self._on_exit = on_exit

    def _receive(self):
        try:
            data = os.read(self._master, 1 << 16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            self._stream.feed(_UNKNOWN_TO_PYTE.sub(b"", data))
        else:
            self._loop.remove_reader(self._master)

    def write(self, data=b""):
        if self._master is None:
            return
        self._unsent += data
        with suppress(OSError):
            self._unsent = self._unsent[os.write(self._master, self._unsent) :]
        if self._unsent:
            self._loop.add_writer(self._master, self.write)
        else:
            self._loop.remove_writer(self._master)

    def paste(self, text):
        bracketed = _BRACKETED_PASTE in self._screen.mode
        self.write((f"\x1b[200~{text}\x1b[201~" if bracketed else text).encode())

    def read(self, source="visible", lines=None, ansi=False):
        rows = [self._screen.buffer[y] for y in range(ROWS)]
        if source.startswith("recent"):
            rows, lines = [*self._screen.scrolled, *rows], lines or 80
        text = ""
        for row in rows:
            joined = source == "recent_unwrapped" and getattr(row, "wrapped", False)
            cells = [row[x] for x in range(COLUMNS if joined else max(row, default=-1) + 1)]
            line = _styled(cells) if ansi else "".join(cell.data for cell in cells)
            text += line if joined else line.rstrip(" ") + "\n"
        kept = text.rstrip("\n").splitlines()[-(lines or ROWS) :]
        return "".join(f"{line}\n" for line in kept)

    def cwd(self):
        with suppress(psutil.Error):
            return psutil.Process(self.process.pid).cwd()
        return None

    def foreground(self):
        """The foreground job's processes, its leader first."""
        with suppress(psutil.Error, OSError):
            group = os.tcgetpgrp(self._master)
            members = _pids_with(os.getpgid, group)
            return [psutil.Process(pid) for pid in sorted(members, key=lambda pid: pid != group)]
        return []

    def hosted(self):
        """The kind of agent in the foreground: by name first, and then by the hint."""
        names, hints = [], []
        for process in self.foreground():
            with suppress(psutil.Error):
                words = [Path(word).stem for word in process.cmdline()[:2]]
                interpreted = words and re.fullmatch(r"python[\d.]*|node|(ba|z)?sh", words[0])
                names += [process.name(), *words[: 2 if interpreted else 1]]
                hints.append(process.environ().get("HERDR_AGENT"))
        return next((name for name in names + hints if name in KINDS), None)

    def sample(self, drops_dead_reporters):
        if self.process.poll() is not None:
            self._on_exit()
            return
        before, self.detected = self.detected, self.hosted()
        if before != self.detected:
            self.exited = None if self.detected else before
            self.settled, self._since = False, time.monotonic()
            if self.agent_reported() == before:
                self.reported = None
        if drops_dead_reporters and self._had_job and not self.has_job():
            if self.agent_reported() not in KINDS:
                self.reported = None
            self._had_job = False

    def report(self, fields):
        self.reported, self._had_job = fields, self.has_job()

    def has_job(self):
        """Whether something other than the first process is in the foreground."""
        with suppress(OSError):
            return os.tcgetpgrp(self._master) != self.process.pid
        return False

    def agent_reported(self):
        return self.reported and self.reported["agent"]

    def agent(self):
        return self.agent_reported() or self.detected

    def state(self):
        kind = self.detected if time.monotonic() > self._since + _GRACE else None
        blocker, busy = BLOCKERS.get(kind), BUSY.get(kind)
        if blocker and self.agent() == self.detected and blocker.search(self.read()):
            return "blocked"
        if self.reported:
            return self.reported["state"]
        if busy and busy.search(self.read()):
            return "working"
        return "idle" if kind else "unknown"

    def close(self):
        """Hang up, then end the terminal's whole session in three quick steps."""
        session = _pids_with(os.getsid, self.process.pid)
        self._loop.remove_reader(self._master)
        self._loop.remove_writer(self._master)
        os.close(self._master)
        self._master = None
        for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGKILL):
            for pid in session:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
            deadline = time.monotonic() + 0.25
            while (session := list(filter(_running, session))) and time.monotonic() < deadline:
                time.sleep(0.01)
        self.process.poll()


def _styled(cells):
    def codes(cell):
        styles = {"1": cell.bold, "2": cell.blink, "7": cell.reverse}
        return "".join(f"\x1b[{code}m" for code, on in styles.items() if on)

    runs = ((style, "".join(cell.data for cell in run)) for style, run in groupby(cells, codes))
    return "".join(f"\x1b[0m{style}{text}\x1b[0m" if style else text for style, text in runs)


def _pids_with(getter, value):
    found = []
    for pid in psutil.pids():
        with suppress(OSError):
            if pid and getter(pid) == value:
                found.append(pid)
    return found


def _running(pid):
    with suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
