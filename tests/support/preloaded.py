"""Starting `swarmlead`, or the Herdr stand-in, as a fork of a process that has its modules loaded.

Loading is most of a command's time. The fork has its own folder, variables and streams, and calls
what the installed script calls. Until `enable`, and so outside pytest, the script itself runs.
"""

import atexit
import multiprocessing
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing import forkserver
from pathlib import Path

SWARMLEAD = "orchestrator.cli:main"
# Only a program that is starting reads these.
READ_AT_START = ("PYTHON", "LC_", "LD_")
_context = multiprocessing.get_context("forkserver")
_enabled = False


def enable():
    """Before any test, so that the server carries no project's marker."""
    global _enabled
    _context.set_forkserver_preload([__name__, "tests.support.preloaded_modules"])
    forkserver.ensure_running()
    _enabled = True


def run(command, cwd, env, stdin, timeout):
    if not _can_fork(env):
        return subprocess.run(
            command, cwd=cwd, env=env, input=stdin, capture_output=True, text=True, timeout=timeout
        )
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        streams[0].write_text(stdin)
        process = Fork(command, cwd, env, streams)
        try:
            code = process.wait(timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, code, *(s.read_text() for s in streams[1:]))


def start(command, cwd, env, output, *, entry=SWARMLEAD, session=False):
    """`entry` is the function that `command` ends up in, or None if it is no Python program."""
    with output.open("ab") as file:
        if entry and _can_fork(env):
            return Fork(command, cwd, env, [Path(os.devnull), output, output], entry, session)
        streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
        return subprocess.Popen(command, cwd=cwd, env=env, start_new_session=session, **streams)


class Fork:
    """What tests use of `subprocess.Popen`."""

    def __init__(self, command, cwd, env, streams, entry=SWARMLEAD, session=False):
        self.args = list(map(str, command))
        env = {name: os.fspath(value) for name, value in env.items()}
        arguments = (self.args, cwd, env, streams, entry, session)
        self._process = _context.Process(target=_become, args=arguments)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _can_fork(env):
    usual = env.get("LANG") == "C.UTF-8" and not any(n.startswith(READ_AT_START) for n in env)
    return _enabled and usual


def _become(words, cwd, env, streams, entry, session):
    main = pkgutil.resolve_name(entry)
    if session:
        os.setsid()
    for number, path in enumerate(streams):
        with path.open("ab" if number else "rb") as file:
            os.dup2(file.fileno(), number)
    sys.stdin = os.fdopen(0, encoding="utf-8", errors="surrogateescape", closefd=False)
    sys.stdout = os.fdopen(1, "w", encoding="utf-8", closefd=False)
    sys.stderr = os.fdopen(2, "w", 1, encoding="utf-8", closefd=False)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.argv = words
    try:
        main()
    finally:
        atexit._run_exitfuncs()
