"""A relay in front of a Herdr socket that records the traffic and can disturb it."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from functools import cache

import jsonschema

from tests.support.schemas import SHARED

SCHEMA = SHARED / "schemas/herdr/herdr-api.schema.json"


class Proxy:
    def __init__(self):
        self.requests = []
        self.traffic = set()
        self.shown = []
        self._faults = []
        self._listener = None

    def listen(self, path, upstream):
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen(128)
        self._path = path
        threading.Thread(target=self._accept, args=(self._listener, upstream), daemon=True).start()

    def close(self):
        if listener := self._listener:
            self._listener = None
            with suppress(OSError), socket.socket(socket.AF_UNIX) as knock:
                knock.connect(str(self._path))  # Closing alone does not wake `accept`.
            listener.close()
            self._path.unlink(missing_ok=True)

    @contextmanager
    def fault(self, kind, methods, code=None):
        """Disturb these methods, or all. Gives the list of the requests or events that it hit."""
        fault = {"kind": kind, "methods": methods, "code": code, "over": threading.Event()}
        fault["hit"] = []
        self._faults = [*self._faults, fault]
        try:
            yield fault["hit"]
        finally:
            self._faults = [each for each in self._faults if each is not fault]
            fault["over"].set()

    def _struck(self, kind, method, message):
        for fault in self._faults:
            if fault["kind"] == kind and (not fault["methods"] or method in fault["methods"]):
                fault["hit"].append(message)
                return fault
        return None

    def _accept(self, listener, upstream):
        with suppress(OSError):
            while self._listener is listener:
                caller = listener.accept()[0]
                threading.Thread(target=self._relay, args=(caller, upstream), daemon=True).start()

    def _relay(self, caller, upstream):
        with caller, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            with caller.makefile("rb") as lines:
                line = lines.readline()
            if not line.endswith(b"\n"):
                return
            request = json.loads(line)
            method = request.get("method")
            self.traffic.add(("request", line))
            self.requests.append(request)
            if fault := self._struck("slow", method, request):
                fault["over"].wait()
            if fault := self._struck("fail", method, request):
                if fault["code"]:
                    error = {"code": fault["code"], "message": "a fault made by the test"}
                    caller.sendall(json.dumps({"id": request["id"], "error": error}).encode())
                    caller.sendall(b"\n")
                return
            server.connect(str(upstream))
            server.sendall(line)
            with server.makefile("rb") as lines:
                self._answer(caller, lines, request)

    def _answer(self, caller, lines, request):
        for line in lines:
            if not line.endswith(b"\n"):
                return
            message = json.loads(line)
            if "event" in message:
                kind = "subscription_event" if "." in message["event"] else "event"
                lost = self._struck("drop", None, message)
            else:
                kind = "error_response" if "error" in message else "success_response"
                lost = self._struck("unanswered", request["method"], request)
            self.traffic.add((kind, line))
            if message.get("result", {}).get("shown"):
                self.shown.append(request["params"])
            if not lost:
                caller.sendall(line)
            elif "event" not in message:
                return

    def violations(self):
        """What the published schema refuses of the traffic so far. Nothing, if it is absent."""
        if not SCHEMA.exists():
            return []
        found = (_violation(kind, line) for kind, line in self.traffic.copy())
        return [each for each in found if each]


@cache
def _violation(kind, line):
    message = json.loads(line)
    tag = message.get("method") or message.get("result", {}).get("type")
    error = jsonschema.exceptions.best_match(_validator(kind, tag).iter_errors(message))
    return error and f"{kind} {line[:300]!r}: {error.message[:300]}"


@cache
def _validator(kind, tag):
    root = json.loads(SCHEMA.read_text())
    schema = root["schemas"][kind]
    # Trying only the branch with this tag is much faster, and names the field at fault.
    if kind in ("request", "success_response"):
        union = schema if kind == "request" else schema["$defs"]["ResponseResult"]
        key = "method" if kind == "request" else "type"
        named = [each for each in union["oneOf"] if each["properties"][key]["const"] == tag]
        union["oneOf"] = named or union["oneOf"]
    return jsonschema.Draft202012Validator({**root, "$ref": f"#/schemas/{kind}"})
