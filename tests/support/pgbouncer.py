"""PgBouncer in transaction mode, on loopback, in front of a test's own server."""

import os
import shutil
import subprocess
import time

import psycopg

from tests.support.postgres import AS_OWNER, PASSWORD, free_port, new_folder

PROGRAM = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
_SETTINGS = """\
[databases]
* = host={server.address} port={server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {folder}/users
pool_mode = transaction
default_pool_size = {sessions}
"""


class Pooler:
    """All clients of a database take turns on that many `sessions` of the server."""

    def __init__(self, server, name, sessions):
        self._folder, port = new_folder(), free_port()
        self.url = server.url(name).replace(f":{server.port}/", f":{port}/")
        settings = _SETTINGS.format(
            server=server, port=port, folder=self._folder, sessions=sessions
        )
        (self._folder / "settings").write_text(settings)
        (self._folder / "users").write_text(f'"team" "{PASSWORD}"\n')
        with (self._folder / "log").open("ab") as log:
            command = [*AS_OWNER, PROGRAM, self._folder / "settings"]
            self._process = subprocess.Popen(command, cwd="/", stdout=log, stderr=log)
        while True:
            try:
                return psycopg.connect(self.url).close()
            except psycopg.OperationalError:
                assert self._process.poll() is None, self.log()
                time.sleep(0.02)

    def log(self):
        return (self._folder / "log").read_text()

    def close(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)
