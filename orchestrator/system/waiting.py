"""Waits inside the event loop, and keeps the machine from sleeping meanwhile."""

import os
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import ParamSpec, TypeVar

import anyio

from orchestrator.system.processes import Process, exit_signal, spawn

P = ParamSpec("P")
T = TypeVar("T")
_WHY = "--why=A swarm is at work"
_HOLDER = (
    ["caffeinate", "-i"]
    if sys.platform == "darwin"
    else ["systemd-inhibit", "--what=idle:sleep", "--who=swarmlead", _WHY]
)


async def wait_gone(process: Process) -> None:
    descriptor = exit_signal(process.pid)
    try:
        if descriptor is not None and process.alive():
            await anyio.wait_readable(descriptor)
        while process.alive():
            await anyio.sleep(0.1)
    finally:
        if descriptor is not None:
            os.close(descriptor)


async def in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run blocking work. Cancelling does not stop it, so its writes must be fenced."""
    return await anyio.to_thread.run_sync(partial(work, *args, **kwargs), abandon_on_cancel=True)


def first_error(group: BaseExceptionGroup[BaseException]) -> BaseException:
    error = group.exceptions[0]
    return first_error(error) if isinstance(error, BaseExceptionGroup) else error


async def every(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        await work()
        await anyio.sleep(seconds)


class Awake:
    def __init__(self) -> None:
        self._holder: subprocess.Popen[bytes] | None = None
        self._held = False

    def hold(self, wanted: bool) -> None:
        if wanted and not self._held:
            with suppress(OSError):
                # `cat` ends with its input, and so the hold ends with this process.
                quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                self._holder = spawn([*_HOLDER, "cat"], "/", None, stdin=subprocess.PIPE, **quiet)
        elif not wanted and self._holder and self._holder.stdin:
            self._holder.stdin.close()
        self._held = wanted
        if self._holder and self._holder.poll() is not None:
            self._holder = None
