"""Waiting inside the event loop."""

import os
from collections.abc import Awaitable, Callable
from functools import partial
from typing import ParamSpec, TypeVar

import anyio

from orchestrator.system.processes import Process, exit_signal

P = ParamSpec("P")
T = TypeVar("T")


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
