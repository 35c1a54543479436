"""Listens on loopback, and serves the page until it is interrupted."""

import socket
from contextlib import suppress
from pathlib import Path

import uvicorn

from orchestrator.app.caller import refuse_in_lane
from orchestrator.app.plans import open_records
from orchestrator.errors import BadInput
from orchestrator.text import say
from orchestrator.web.access import Access
from orchestrator.web.routes import application

_LOOPBACK = "127.0.0.1"


def serve(plan: Path | None, port: int | None) -> None:
    refuse_in_lane("web")
    records = open_records(plan, only_to_read=True)
    access = Access(records.layout.web_file)
    app = application(records, access)
    with _listener(port, access.port) as listener:
        port = listener.getsockname()[1]
        # No browser is started, because other processes can read a command's arguments.
        say(f"http://{_LOOPBACK}:{port}/?token={access.new_token(port)}")
        say("Open this address in a browser. Ctrl-C ends the page, and not the plan.")
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            access_log=False,
            log_level="error",
            timeout_graceful_shutdown=2,
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listener(asked: int | None, last: int) -> socket.socket:
    """Take the last port again if it is free, so that an open page finds the server."""
    try:
        return socket.create_server((_LOOPBACK, last if asked is None else asked))
    except OSError as error:
        if asked is None:
            return socket.create_server((_LOOPBACK, 0))
        raise BadInput(f"cannot listen on port {asked} ({error}); name another") from None
