"""Talks to Herdr's socket, with one JSON line each way and one request per connection."""

import json
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from orchestrator.errors import CommandError, Unavailable
from orchestrator.model import Json

_LINE_LIMIT = 16 * 1024 * 1024
_CUSTOM_AGENTS = (0, 9, 2)


class HerdrError(CommandError):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"Herdr: {message}")
        self.code = code


class Unreachable(HerdrError, Unavailable):
    """No answer came. That says nothing about a pane, or whether the request took effect."""

    def __init__(self, message: str) -> None:
        super().__init__("unreachable", message)


@dataclass(frozen=True)
class Herdr:
    socket_path: str
    timeout: float = 5

    @classmethod
    def from_env(cls, env: Mapping[str, str]) -> Self | None:
        """Return the server whose pane this environment comes from, if any."""
        inside = env.get("HERDR_ENV") == "1" and env.get("HERDR_PANE_ID")
        return cls(env["HERDR_SOCKET_PATH"]) if inside and env.get("HERDR_SOCKET_PATH") else None

    def call(self, method: str, /, **params: object) -> Json:
        connection, result = self._request(method, params)
        connection.close()
        return result

    def version(self) -> tuple[int, ...]:
        """Return the numbers of the server's release. There are none if it names no release."""
        found = re.match(r"(\d+)\.(\d+)\.(\d+)", str(self.call("ping").get("version")))
        return tuple(map(int, found.groups())) if found else ()

    def supports_custom_agents(self) -> bool:
        """Return whether it takes resume commands, and drops a reported agent that has died."""
        return self.version() >= _CUSTOM_AGENTS

    def subscribe(self, *subscriptions: Json) -> "Subscription":
        return Subscription(self._request("events.subscribe", {"subscriptions": subscriptions})[0])

    def _request(self, method: str, params: Mapping[str, object]) -> tuple[socket.socket, Json]:
        connection = socket.socket(socket.AF_UNIX)
        try:
            with _unanswered(method):
                connection.settimeout(self.timeout)
                connection.connect(self.socket_path)
                request = {"id": "swarmlead", "method": method, "params": params}
                connection.sendall(json.dumps(request).encode() + b"\n")
                # A buffer would swallow the events that follow a subscription's answer.
                buffering = 0 if method == "events.subscribe" else None
                with connection.makefile("rb", buffering) as lines:
                    answer = json.loads(lines.readline(_LINE_LIMIT))
                if error := answer.get("error"):
                    raise HerdrError(error["code"], error["message"])
                return connection, dict(answer["result"])
        except BaseException:
            connection.close()
            raise


class Subscription:
    """A stream of events. They get lost and replayed, so each only means: look again."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def fileno(self) -> int:
        return self._connection.fileno()

    def clear(self) -> None:
        """Discard the events that have arrived. Raise if the server has closed the stream."""
        with _unanswered("events.subscribe"):
            if not self._connection.recv(1 << 16):
                raise ConnectionError("the stream has ended")

    def close(self) -> None:
        self._connection.close()


@contextmanager
def _unanswered(method: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise Unreachable(f"no usable answer to {method}: {error}") from error
