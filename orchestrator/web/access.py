"""Decides who may use the page: whoever has a token that `web` has printed, on this machine."""

import hashlib
import hmac
import re
import secrets
from pathlib import Path

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from orchestrator.system.files import read_json, write_json

_TOKENS_KEPT = 5
# Any port will do, as ssh may forward another. No other name can be made to point here.
_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")


class Access:
    """Only digests are stored, so an open page outlives a restart, and no file holds a token."""

    def __init__(self, file: Path) -> None:
        self._file, stored = file, read_json(file) or {}
        self.port: int = stored.get("port", 0)
        self._digests: list[str] = stored.get("digests", [])

    def new_token(self, port: int) -> str:
        token, self.port = secrets.token_urlsafe(24), port
        self._digests = [_digest(token), *self._digests][:_TOKENS_KEPT]
        write_json(self._file, {"port": port, "digests": self._digests})
        return token

    def admits(self, token: str) -> bool:
        return any(hmac.compare_digest(_digest(token), each) for each in self._digests)

    def proofs(self, challenge: str) -> list[str]:
        """A page asks for these before it trusts its token to whatever now listens on its port."""
        message = f"{self.port} {challenge}".encode()
        return [hmac.new(key.encode(), message, "sha256").hexdigest() for key in self._digests]


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(HTTPConnection(scope)) or self._app)(scope, receive, send)

    def _refusal(self, request: HTTPConnection) -> PlainTextResponse | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not _HOST.fullmatch(host) or origin not in (None, f"http://{host}"):
            return PlainTextResponse("This page is only for this machine.\n", 403)
        # There is no cookie, because a browser sends those to every port, a lane's too.
        if self._access.admits(request.query_params.get("token", "")):
            return None
        refusal = PlainTextResponse("Open the address that `swarmlead web` has printed.\n", 403)
        if challenge := request.query_params.get("challenge"):
            refusal.headers["Swarmlead-Proof"] = " ".join(self._access.proofs(challenge))
        return refusal


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
