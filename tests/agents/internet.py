"""A server that stands for the internet, and a step that tries to reach it."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.agents.script import Shell

# run.sh gives this address to the loopback interface of the tests' own network.
DECOY = "198.51.100.7"


@contextmanager
def decoy_server():
    """Its `paths` are those that were fetched."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer((DECOY, 0), Handler) as server:
        server.paths, server.url = [], f"http://{DECOY}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def fetch(url, *, direct=False):
    opener = f"u.build_opener({'u.ProxyHandler({})' if direct else ''})"
    return Shell(f"python3 -c 'import urllib.request as u; {opener}.open(\"{url}\")'")
