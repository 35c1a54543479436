"""A model server on loopback that answers each credential from that credential's script."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.agents import wire
from tests.agents.script import Fail, HangUp, Say

_APIS = {"/messages": wire.anthropic, "/responses": wire.openai, "enerateContent": wire.google}


def _api(path):
    return next((api for end, api in _APIS.items() if path.endswith(end)), None)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    # The bearer token and the API key, whichever were sent.
    credentials: tuple[str, ...]
    body: dict

    @property
    def asks_model(self):
        return self.method == "POST" and _api(self.path) is not None and not self.is_aside

    @property
    def is_aside(self):
        """Whether it is a side request, as for a title, which no step of a script answers."""
        return bool(self.body) and "input" not in self.body and not self.tools

    @property
    def model(self):
        return self.body.get("model") or self.path.rpartition("/")[2].partition(":")[0]

    @property
    def tools(self):
        groups = (each.get("functionDeclarations", [each]) for each in self.body.get("tools", ()))
        return [tool.get("name") for group in groups for tool in group]

    @property
    def text(self):
        """Every string in the conversation so far: prompts, notices and tool results."""
        parts = [self.body.get(name) for name in ("messages", "input", "contents")]
        return "\n".join(_strings(parts))


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)


class ModelServer:
    def __init__(self):
        self.requests = []
        # This answers every side request.
        self.asides = Say("Nothing to add.")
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
            if request.is_aside:
                return _api(request.path)(self.asides, number, request)
            if not request.asks_model:
                # 426 makes Codex fall back from its WebSocket at once.
                return wire.Answer(426 if _api(request.path) else 404, {}, "")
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
        return _api(request.path)(step, number, request)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        keys = (self.headers.get(name) for name in ("x-api-key", "x-goog-api-key"))
        credentials = tuple(filter(None, (bearer, *keys)))
        path = urlsplit(self.path).path
        document = json.loads(body) if body and _api(path) else {}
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
