"""A model server on loopback that answers each credential from that credential's script."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.agents import wire
from tests.agents.script import Fail, HangUp

_APIS = {"/v1/messages": wire.anthropic, "/v1/responses": wire.openai}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    # The bearer token and the API key, whichever were sent.
    credentials: tuple[str, ...]
    body: dict

    @property
    def asks_model(self):
        return self.method == "POST" and self.path in _APIS

    @property
    def text(self):
        """Every string in the conversation so far: prompts, notices and tool results."""
        return "\n".join(_strings(self.body.get("messages") or self.body.get("input")))


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)


class ModelServer:
    def __init__(self):
        self.requests = []
        self._scripts = {}
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.model = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def script(self, credential, steps):
        """Answer one step per request; the last repeats. A function gets the Request, gives a step.

        A credential without a script is refused with 401.
        """
        with self._lock:
            self._scripts[credential] = list(steps)

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            number = len(self.requests)
            if request.path == "/oauth/token":
                return wire.Answer(401, {}, '{"error": {"code": "refresh_token_expired"}}')
            if not request.asks_model:
                # 426 makes Codex fall back from its WebSocket at once.
                return wire.Answer(426 if request.path in _APIS else 404, {}, "")
            known = [self._scripts[key] for key in request.credentials if key in self._scripts]
            steps = known[0] if known else [Fail("unauthorized")]
            step = steps.pop(0) if len(steps) > 1 else steps[0]
        if callable(step):
            step = step(request)
        while step.when and not step.when():
            if self._closing.wait(0.01):
                return None
        if isinstance(step, HangUp):
            return None
        return _APIS[request.path](step, number, request.body.get("model"))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        credentials = tuple(filter(None, (bearer, self.headers.get("x-api-key"))))
        path = urlsplit(self.path).path
        document = json.loads(body) if body and path in _APIS else {}
        answer = self.server.model.answer(Request(self.command, path, credentials, document))
        if answer is None:
            return
        payload = answer.body.encode()
        # Tests end agents in the middle of a request.
        with suppress(ConnectionError):
            self.send_response(answer.status)
            for name, value in (answer.headers | {"content-length": len(payload)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(payload)

    do_GET = do_HEAD = do_POST

    def log_message(self, *_):
        pass
