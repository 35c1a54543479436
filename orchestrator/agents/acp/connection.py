"""Runs the protocol's SDK, which is asynchronous, inside a keeper, which is not."""

import asyncio
import selectors
from collections.abc import Callable, Coroutine
from typing import Any

from acp.client import ClientSideConnection

from orchestrator.agents.fields import Json


class _NeverWaits(selectors.SelectSelector):
    """Stops its event loop at the point where that would wait for something to happen."""

    stop: Callable[[], None]

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout != 0:
            self.stop()
        return []


class _Messages:
    def __init__(self, send: Callable[[Json], None]) -> None:
        self._send, self.received = send, asyncio.Queue[Json]()

    async def send(self, message: Json) -> None:
        self._send(message)

    async def receive(self) -> Json:
        return await self.received.get()

    async def close(self) -> None:
        pass


class Connection:
    """Each method returns once the SDK and the client have done all that they can do."""

    def __init__(self, client: Any, send: Callable[[Json], None]) -> None:
        selector = _NeverWaits()
        self._loop = asyncio.SelectorEventLoop(selector)
        selector.stop = self._loop.stop
        self._messages, self._tasks = _Messages(send), set[asyncio.Task[None]]()
        self.start(self._open(client))

    async def _open(self, client: Any) -> None:
        self.agent = ClientSideConnection(client, self._messages)

    def receive(self, message: Json) -> None:
        self._messages.received.put_nowait(message)
        self.run()

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(self._loop.create_task(work))
        self.run()

    def run(self) -> None:
        if self._loop.is_running():
            return
        self._loop.run_forever()
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            # A fault in our own code must not pass for a silent agent.
            task.result()

    def close(self) -> None:
        for task in asyncio.all_tasks(self._loop):
            task.cancel()
        self._loop.run_forever()
        self._loop.close()
