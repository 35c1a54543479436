"""Starts `swarmlead web` for a project, and asks it as a browser would."""

import http.client
import json
import signal
import subprocess
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

from tests.support.swarm import BIN, PATIENCE


class Web:
    def __init__(self, project, *options):
        command = [BIN / "swarmlead", "web", *map(str, options)]
        self.process = subprocess.Popen(
            command, cwd=project.repo, env=project.env, stdout=subprocess.PIPE, text=True
        )
        self.address = self.process.stdout.readline().strip()
        parts = urlsplit(self.address)
        self.port, (self.token,) = parts.port, parse_qs(parts.query)["token"]

    def url(self, path):
        return f"http://127.0.0.1:{self.port}{path}?token={self.token}"

    def request(self, path, body=None, token=None, query="", **headers):
        """Its status and its text. `token=""` sends none."""
        token = self.token if token is None else token
        target = f"{path}?{query}" + f"&token={token}" * bool(token)
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as link:
            link.request("POST" if body else "GET", target, body and json.dumps(body), headers)
            answer = link.getresponse()
            return answer.status, answer.read().decode()

    def act(self, name, subject="", **more):
        status, text = self.request("/actions", {"name": name, "subject": subject, **more})
        assert status == 200, text
        return json.loads(text)["said"]

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.communicate(timeout=PATIENCE)
        return self.process.returncode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.stop()
