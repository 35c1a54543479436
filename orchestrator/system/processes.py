"""Identifies this host and its processes, and starts and ends them."""

import os
import re
import signal
import sys
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, NamedTuple

import psutil

from ledger.markers import markers_in_use as markers_in_use
from ledger.markers import with_parent as with_parent
from ledger.markers import with_sentinel as with_sentinel
from ledger.process_status import start_and_status
from ledger.process_tree import any_marked as any_marked
from ledger.process_tree import end_marked as end_marked
from orchestrator.errors import BadInput
from orchestrator.system.files import open_log

HOST_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,55}"


class Process(NamedTuple):
    """Identifies a process by its pid and start time, because a pid alone may be reused."""

    pid: int
    started: str

    @classmethod
    def current(cls) -> "Process":
        return cls.of(os.getpid())

    @classmethod
    def of(cls, pid: int) -> "Process":
        return cls(pid, start_and_status(pid)[0])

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
            started, status = start_and_status(self.pid)
        except OSError:
            return "unknown"  # A failed probe is not a death.
        return status if started == self.started else "gone"


def own_command(module: str, *arguments: str) -> list[str]:
    # -P keeps a `ledger/` or `capacity/` in the user's project from shadowing ours.
    return [sys.executable, "-P", "-m", module, *arguments]


def holders(path: Path, known: Collection[Process], mark_prefix: str) -> list[Process]:
    """The other processes that have `path` open, of those known or with one of these marks."""
    found = []
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(psutil.Error, OSError):
            process, identity = psutil.Process(pid), Process.of(pid)
            ours = identity in known or any(n.startswith(mark_prefix) for n in process.environ())
            if ours and any(file.path == str(path) for file in process.open_files()):
                found.append(identity)
    return found


def spawn(
    argv: Sequence[str | Path], cwd: str | Path | None, env: Mapping[str, str] | None, **pipes: Any
) -> Popen[bytes]:
    """Start a process that Ctrl-C does not reach. Unless `pipes` differ, its output is piped."""
    pipes = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE} | pipes
    return Popen(argv, cwd=cwd, env=env, start_new_session=True, **pipes)


def start_detached(command: list[str], log: Path, env: Mapping[str, str]) -> Process:
    """Start a process that outlives this one and its terminal."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with open_log(log) as output:
        child = spawn(command, "/", env, stdout=output, stderr=output)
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


def this_host() -> str:
    in_herdr = os.environ.get("HERDR_PEERS_SELF", "").partition(":")[0]
    name = os.environ.get("SWARMLEAD_HOST") or in_herdr or os.uname().nodename.partition(".")[0]
    # Herdr calls each reader's own machine `local`.
    if not re.fullmatch(HOST_NAME, name) or name == "local":
        raise BadInput(
            f"{name[:60]!r} is no name for a host; set SWARMLEAD_HOST to one like `desk`"
        )
    return name
