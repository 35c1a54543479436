"""Tells when a process started, by a value that stays the same when the clock is set."""

import sys
from pathlib import Path

import psutil


def start_and_status(pid: int) -> tuple[str, str]:
    """Return its start, and `running`, `frozen` or `gone`. Raise OSError if that is unknown."""
    if sys.platform == "linux":
        # psutil's start time follows the wall clock here; ticks since boot do not.
        try:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
        except (FileNotFoundError, ProcessLookupError):
            return "", "gone"
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        states = {"Z": "gone", "X": "gone", "T": "frozen", "t": "frozen"}
        return f"{boot}-{fields[19]}", states.get(fields[0], "running")
    try:
        process = psutil.Process(pid)
        states = {psutil.STATUS_ZOMBIE: "gone", psutil.STATUS_STOPPED: "frozen"}
        # macOS notes the time once, at the fork, and psutil compares processes by that. Its
        # `create_time` adds each step of the clock that the process which asks has seen.
        _, started = process._ident
        return str(started), states.get(process.status(), "running")
    except psutil.NoSuchProcess:
        return "", "gone"
    except psutil.AccessDenied as error:
        raise PermissionError(str(error)) from error
