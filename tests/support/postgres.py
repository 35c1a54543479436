"""A PostgreSQL server of the test's own, with a password, in a folder of its own."""

import atexit
import functools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest

PASSWORD = "s3cret/of the:store"
# The server refuses to run as root.
AS_OWNER = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"] * (
    os.geteuid() == 0
)


def require(config, has, what):
    """Skip in a general run. Fail when these tests were asked for, so no skip reads as a pass."""
    if not has and config.option.markexpr == "postgres":
        pytest.fail(f"these tests need {what}", pytrace=False)
    if not has:
        pytest.skip(f"needs {what}; see `make test-postgres`")


def programs():
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].resolve().parent if found else None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def new_folder():
    folder = Path(tempfile.mkdtemp(prefix="swarmlead-pg-"))
    if AS_OWNER:
        shutil.chown(folder, "postgres")
    return folder


@functools.cache
def _empty_cluster():
    """Copying it is much quicker than `initdb`."""
    atexit.register(shutil.rmtree, folder := new_folder())
    options = ["--no-sync", "--locale=C", "-EUTF8", "-Uadmin", "--wal-segsize=1", folder / "data"]
    initdb = [*AS_OWNER, programs() / "initdb", *options]
    subprocess.run(initdb, check=True, capture_output=True, cwd="/")
    rules = "local all admin trust\nhost all all all scram-sha-256\n"
    (folder / "data/pg_hba.conf").write_text(rules)
    return folder / "data"


class Server:
    """`enter` is a command that runs another in the server's network namespace."""

    def __init__(self, address="127.0.0.1", enter=()):
        self.address, self.port, self._enter = address, free_port(), list(enter)
        self._folder, self._process = new_folder(), None
        subprocess.run(["cp", "-a", _empty_cluster(), self._folder], check=True)
        self.start()
        self.sql(f"CREATE ROLE team LOGIN PASSWORD '{PASSWORD}'", "postgres")

    def start(self):
        options = ["-D", self._folder / "data", "-k", self._folder, "-h", self.address]
        command = [programs() / "postgres", *options, "-p", str(self.port), "-c", "fsync=off"]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [*self._enter, *AS_OWNER, *command], cwd="/", stdout=log, stderr=log
            )
        while True:
            try:
                return self.sql("SELECT 1", "postgres")
            except psycopg.OperationalError:
                assert self._process.poll() is None, (self._folder / "log").read_text()
                time.sleep(0.05)

    def stop(self):
        """As in a crash: the next start recovers from the log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def new_database(self, name="swarm"):
        self.sql(f"CREATE DATABASE {name} OWNER team", "postgres")
        return self.url(name)

    def url(self, name="swarm", password=PASSWORD):
        return f"postgresql://team:{quote(password, safe='')}@{self.address}:{self.port}/{name}"

    def sql(self, statement, name="swarm"):
        """Through its socket file, which no partition touches."""
        place = {"host": str(self._folder), "port": self.port, "user": "admin", "dbname": name}
        with psycopg.connect(autocommit=True, client_encoding="UTF8", **place) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)
