"""Starts `swarmlead`, its deputies and its keepers as forks of a process that has loaded them.

Loading is most of such a process's time. A fork has its own folder, streams, arguments and
variables, also as other processes see them. Until `enable`, and so outside pytest, the installed
script runs.
"""

import atexit
import ctypes
import multiprocessing
import os
import pkgutil
import runpy
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

from orchestrator.system.processes import Process

SWARMLEAD = "orchestrator.cli:main"
# Only a program that is starting reads these.
READ_AT_START = ("PYTHON", "LC_", "LD_")
# This variable names the network namespace in which a command runs.
NETWORK = "TEST_NETWORK"
_NEW_NETWORK = 0x40000000
_context = multiprocessing.get_context("forkserver")
_server = forkserver._forkserver
_enabled = False


def enable():
    """Call it before any test, so that the server carries no project's marker."""
    global _enabled
    if sys.platform == "linux":
        _context.set_forkserver_preload([__name__, "tests.support.preloaded_modules"])
        # A fork writes its own variables over the server's, so those must take more room.
        with patch.dict(os.environ, ROOM="-" * 2**15):
            forkserver.ensure_running()
        _enabled = True


def start_detached(real, command, log, env):
    """In a fork, this stands in for the product's function, which is `real`."""
    if not _can_fork(env):
        return real(command, log, env)
    log.parent.mkdir(parents=True, exist_ok=True)
    log.touch(0o600)
    module = command[command.index("-m") + 1]
    fork = Fork(command, "/", env, [Path(os.devnull), log, log], module, session=True)
    # Otherwise this process would wait for it before it exits.
    multiprocessing.process._children.clear()
    return Process.of(fork.pid)


def run(command, cwd, env, stdin, timeout):
    if not _can_fork(env):
        options = {"input": stdin, "capture_output": True, "text": True, "timeout": timeout}
        return subprocess.run(_entering(command, env), cwd=cwd, env=env, **options)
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
        command = _entering(command, env)
        return subprocess.Popen(command, cwd=cwd, env=env, start_new_session=session, **streams)


class Fork:
    """What tests use of `subprocess.Popen`."""

    def __init__(self, command, cwd, env, streams, entry=SWARMLEAD, session=False):
        self.args = list(map(str, command))
        env = {name: os.fspath(value) for name, value in env.items()}
        ours, theirs = _context.Pipe()
        arguments = (
            self.args,
            cwd,
            env,
            streams,
            entry,
            session,
            theirs,
            _server._forkserver_address,
        )
        self._process = _context.Process(target=_become, args=arguments)
        self._process.start()
        theirs.close()
        # The fork closes its end once it can be found by its marker.
        with ours:
            ours.poll(None)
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


def _entering(command, env):
    return ["nsenter", f"--net={env[NETWORK]}", *command] if NETWORK in env else command


def _can_fork(env):
    usual = env.get("LANG") == "C.UTF-8" and not any(n.startswith(READ_AT_START) for n in env)
    return _enabled and usual


def _become(words, cwd, env, streams, entry, session, ready, server):
    """`entry` is a function, or a module that `words` run with `-m`."""
    global _enabled
    # It starts its own forks from the same server, which is not its child.
    _enabled, _server._forkserver_address, _server.ensure_running = True, server, lambda: None
    if session:
        os.setsid()
    if NETWORK in env:
        with open(env[NETWORK]) as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), _NEW_NETWORK) == 0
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
    _show_in_proc(words, env)
    ready.close()
    try:
        if ":" in entry:
            sys.argv = words
            pkgutil.resolve_name(entry)()
        else:
            sys.argv = words[words.index(entry) :]
            runpy.run_module(entry, run_name="__main__")
    finally:
        atexit._run_exitfuncs()


def _show_in_proc(words, env):
    """Overwrite the memory from which Linux reads a process's arguments and variables."""
    bounds = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[45:49]
    variables = [f"{name}={value}" for name, value in env.items()]
    for items, start, end in ((words, *bounds[:2]), (variables, *bounds[2:])):
        room = int(end) - int(start)
        text = os.fsencode("\0".join(items))[: room - 1]
        ctypes.memmove(int(start), text.ljust(room, b"\0"), room)
