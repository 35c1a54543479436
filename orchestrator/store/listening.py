"""Waits for news from other hosts: by PostgreSQL's notifications, or through a pooler by time."""

import selectors
import time
from collections.abc import Collection
from typing import Any, Protocol

import psycopg
from psycopg import sql

from orchestrator.system.wakeup import Wakeup

POLL_SECONDS = 0.5
# A listener is not idle. The server drops one that has vanished, so that its queue empties.
_SESSION = """
SET tcp_user_timeout = '5s';
SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout'
"""


class Listener(Protocol):
    def wait(self, wakeup: Wakeup, timeout: float) -> set[str]:
        """Wait for news or a wake-up, and return the kinds of news that there may be."""


def listener_on(
    connection: psycopg.Connection[Any], channel: str, kinds: Collection[str]
) -> Listener:
    """Behind a pooler, LISTEN would send our notifications to whoever gets the session next."""
    ((backend,),) = connection.execute("SELECT pg_backend_pid()")
    # A pooler greets its clients with a process id that it has made up.
    if backend == connection.info.backend_pid:
        return _Notified(connection, channel)
    connection.close()
    return _Polling(kinds)


class _Notified:
    def __init__(self, connection: psycopg.Connection[Any], channel: str) -> None:
        self._connection = connection
        connection.execute(_SESSION)
        connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))

    def wait(self, wakeup: Wakeup, timeout: float) -> set[str]:
        with selectors.DefaultSelector() as selector:
            selector.register(self._connection, selectors.EVENT_READ)
            selector.register(wakeup, selectors.EVENT_READ)
            selector.select(timeout)
        wakeup.clear()
        return {notice.payload for notice in self._connection.notifies(timeout=0)}


class _Polling:
    def __init__(self, kinds: Collection[str]) -> None:
        self._kinds, self._due = kinds, time.monotonic() + POLL_SECONDS

    def wait(self, wakeup: Wakeup, timeout: float) -> set[str]:
        wakeup.wait(min(timeout, self._due - time.monotonic()))
        # News causes a wake-up, so a wake-up must not count as news.
        if time.monotonic() < self._due:
            return set()
        self._due = time.monotonic() + POLL_SECONDS
        return set(self._kinds)
