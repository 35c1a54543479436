"""The process that confines itself on Linux, and then runs one command.

Its arguments are `KIND LIFETIME NETWORK [ACCESS PATH SOURCE]... -- COMMAND...`. NETWORK is empty
for the machine's own, and `-` for a private one. Otherwise it is a file through which a
workspace's commands share a private one.
"""

import fcntl
import os
import signal
import sys

from orchestrator.system.sandbox import CANNOT_START, NOT_STARTED, landlock, namespaces
from orchestrator.system.sandbox.syscalls import call, i32

_SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 36, 38
_GRACE_SECONDS = 1
_CAPABILITIES_V3 = 0x20080522
# What root keeps: owning, reading and signalling, changing user, low ports, and file capabilities.
_ROOT_KEEPS = (0, 1, 3, 4, 5, 6, 7, 10, 31)


def main() -> None:
    kind, lifetime, network, *rest = sys.argv[1:]
    words, command = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    rules = list(zip(words[::3], words[1::3], words[2::3], strict=True))
    report = _detach() if lifetime == "stay" else None
    try:
        call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        if kind == "landlock":
            landlock.enter(rules)
        else:
            neighbour = None if network in ("", "-") else _neighbour(network)
            namespaces.enter(rules, not network, neighbour)
        _drop_capabilities()
    except OSError as error:
        print(f"{CANNOT_START}{error.strerror or error}", file=sys.stderr)
        sys.exit(NOT_STARTED)
    if lifetime == "exec":
        _become(command)
    _supervise(command, report)


def _detach() -> int:
    """Go on in a child. The parent exits with the code that is written to the pipe returned."""
    reading, writing = os.pipe()
    if os.fork():
        os.close(writing)
        os._exit((os.read(reading, 1) or [NOT_STARTED])[0])
    os.close(reading)
    return writing


def _neighbour(path: str) -> int | None:
    """Return the launcher that holds the private network. If there is none, become it."""
    file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return int(os.read(file, 20))
    os.write(file, b"%20d" % os.getpid())
    return None


def _drop_capabilities() -> None:
    """Drop the rights with which root could undo the mounts, or read the lead's variables."""
    with open("/proc/self/status", "rb") as file:
        held = next(int(line.split()[1], 16) for line in file if line.startswith(b"CapPrm"))
    kept = 0 if os.geteuid() else held & sum(1 << capability for capability in _ROOT_KEEPS)
    # no_new_privs keeps `exec` from giving any back.
    call("capset", i32(_CAPABILITIES_V3, 0), i32(kept, kept, 0, 0, 0, 0))


def _become(command: list[str]) -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(126)


def _supervise(command: list[str], report: int | None) -> None:
    """Be the parent of every orphan, so that none can leave the command's process tree."""
    call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if not (child := os.fork()):
        _become(command)
    # Whoever ends this process signals its descendants too, and finds them only while it lives.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while (ended := os.wait())[0] != child:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    code = code if code >= 0 else 128 - code
    if report is None:
        signal.signal(signal.SIGALRM, lambda *_: _signal_children(signal.SIGKILL))
        signal.setitimer(signal.ITIMER_REAL, _GRACE_SECONDS, 0.02)
        _signal_children(signal.SIGTERM)
    else:
        os.write(report, bytes([code]))
    while True:
        try:
            os.wait()
        except ChildProcessError:
            os._exit(code)


def _signal_children(number: int) -> None:
    with open(f"/proc/self/task/{os.getpid()}/children", "rb") as file:
        for pid in file.read().split():
            os.kill(int(pid), number)
