"""Telling our processes from everyone else's, and ending them."""

import os
import signal
import sys
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.system.files import open_log

if TYPE_CHECKING:
    import psutil


class Process(NamedTuple):
    """One process for all time: a pid alone may be reused."""

    pid: int
    started: str

    @classmethod
    def current(cls) -> "Process":
        return cls.of(os.getpid())

    @classmethod
    def of(cls, pid: int) -> "Process":
        return cls(pid, _inspect(pid)[0])

    def alive(self) -> bool:
        return self._status() != "gone"

    def frozen(self) -> bool:
        return self._status() == "frozen"

    def kill(self) -> None:
        if self._status() in ("running", "frozen"):
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def _status(self) -> str:
        try:
            started, status = _inspect(self.pid)
        except OSError:
            return "unknown"  # A failed probe is not a death.
        return status if started == self.started else "gone"


def _inspect(pid: int) -> tuple[str, str]:
    if sys.platform == "linux":
        # psutil's start time follows the wall clock here; ticks since boot do not.
        try:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
        except (FileNotFoundError, ProcessLookupError):
            return "", "gone"
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        states = {"Z": "gone", "X": "gone", "T": "frozen", "t": "frozen"}
        return f"{boot}-{fields[19]}", states.get(fields[0], "running")
    import psutil

    try:
        process = psutil.Process(pid)
        states = {psutil.STATUS_ZOMBIE: "gone", psutil.STATUS_STOPPED: "frozen"}
        return str(process.create_time()), states.get(process.status(), "running")
    except psutil.NoSuchProcess:
        return "", "gone"
    except psutil.AccessDenied as error:
        raise PermissionError(str(error)) from error


def own_command(module: str, *arguments: str) -> list[str]:
    # -P keeps a `ledger/` or `capacity/` in the user's project from shadowing ours.
    return [sys.executable, "-P", "-m", module, *arguments]


def end_marked(marker: str, *, grace: float = 1.0, descendants: bool = False) -> None:
    """End every process that has the variable `marker`, with its tree, until none is left.

    The variable's name is the mark, so marks of nested runs add up. With `descendants`, this
    process's own offspring count too, even if they cleared their environment.
    """
    if _surely_none(marker, descendants):
        return
    import psutil

    deadline = time.monotonic() + grace
    asked: set[psutil.Process] = set()
    pause = 0.002
    while found := _marked(marker, descendants, asked):
        for process in found:
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                if time.monotonic() >= deadline:
                    process.kill()
                elif process not in asked:
                    # TERM lets git remove its lock files; a stopped process needs CONT to see it.
                    process.terminate()
                    process.resume()
        asked.update(found)
        time.sleep(pause)
        pause = min(pause * 2, 0.1)


def _surely_none(marker: str, descendants: bool) -> bool:
    """The usual answer, which Linux gives at a fraction of psutil's cost."""
    if sys.platform != "linux":
        return False
    with suppress(ChildProcessError):
        if descendants:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            return False
    for pid in set(filter(str.isdecimal, os.listdir("/proc"))) - {str(os.getpid())}:
        with suppress(OSError), open(f"/proc/{pid}/environ", "rb", buffering=0) as variables:
            if marker.encode() in variables.read():
                return False
    return True


def _marked(
    marker: str, descendants: bool, known: "Collection[psutil.Process]" = ()
) -> "list[psutil.Process]":
    import psutil

    me = psutil.Process()
    ours = set(known) | set(me.children(recursive=True) if descendants else ())
    sessions: dict[psutil.Process, int] = {}
    for pid in set(psutil.pids()) - {me.pid, 0}:
        with suppress(psutil.Error, OSError):
            # Kernel threads, often most processes, have neither a session nor a program. In a
            # container, a session that began outside it is 0 too.
            if not (session := os.getsid(pid)) and not os.path.exists(f"/proc/{pid}/exe"):
                continue
            process = psutil.Process(pid)
            sessions[process] = session
            if marker in process.environ():
                ours.add(process)
    # One that cleared its environment is still in the session or the tree of one that did not.
    ours &= sessions.keys()
    leaders = {process.pid for process in ours if sessions[process] == process.pid}
    ours |= {process for process, session in sessions.items() if session in leaders}
    if ours and not descendants:
        ours |= _offspring(ours, sessions)
    found = []
    for process in ours:
        with suppress(psutil.Error, OSError):
            if process.status() != psutil.STATUS_ZOMBIE:
                process.send_signal(0)  # Skips what we may not signal, such as sudo's child.
                found.append(process)
    return found


def _offspring(
    parents: "set[psutil.Process]", everyone: "Collection[psutil.Process]"
) -> "set[psutil.Process]":
    import psutil

    children: dict[int, list[psutil.Process]] = {}
    for process in everyone:
        with suppress(psutil.Error):
            children.setdefault(process.ppid(), []).append(process)
    line = list(parents)
    for process in line:
        line += children.pop(process.pid, ())
    return set(line)


def any_marked(marker: str) -> bool:
    return bool(_marked(marker, descendants=False))


def holders(path: Path, known: Collection[Process], mark_prefix: str) -> list[Process]:
    """The other processes that have `path` open, of those known or with one of these marks."""
    import psutil

    found = []
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(psutil.Error, OSError):
            process, identity = psutil.Process(pid), Process.of(pid)
            ours = identity in known or any(n.startswith(mark_prefix) for n in process.environ())
            if ours and any(file.path == str(path) for file in process.open_files()):
                found.append(identity)
    return found


def start_detached(
    command: list[str], log: Path, env: Mapping[str, str], keep: Collection[int] = ()
) -> Process:
    """Start a process that outlives this one and its terminal, with the descriptors `keep`."""
    import subprocess
    import threading

    log.parent.mkdir(parents=True, exist_ok=True)
    with open_log(log) as output:
        child = subprocess.Popen(
            command,
            cwd="/",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            pass_fds=keep,
        )
    process = Process.of(child.pid)
    threading.Thread(target=child.wait, daemon=True).start()
    return process


def adopt_orphans() -> None:
    """Keep descendants in this process's tree when their parent dies, where the system can."""
    if sys.platform == "linux":
        import ctypes

        set_child_subreaper = 36
        ctypes.CDLL(None).prctl(set_child_subreaper, 1, 0, 0, 0)


def exit_signal(pid: int) -> int | None:
    """A descriptor that turns readable when `pid` exits, if the kernel gives one."""
    with suppress(OSError, AttributeError):
        if sys.platform == "linux":
            return os.pidfd_open(pid)
        import select

        queue = select.kqueue()
        watch = select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)
        queue.control([watch], 0)
        return os.dup(queue.fileno())
    return None
