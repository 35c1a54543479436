"""The least that a keeper does: moves bytes between a driver and its process."""

import os
import select
import signal
import subprocess
import time
from contextlib import suppress

import psutil

from orchestrator.agents.registry import kind_named
from orchestrator.system.output import Lines
from orchestrator.system.sandbox.kinds import KINDS
from tests.support.swarm import signal_all

# OpenCode repeats a failed request for most of a minute.
PATIENCE_SECONDS = 120


class Pump:
    def __init__(self, setup, brief, around=None):
        """`around` is the policy of a sandbox of ours to start the CLI in."""
        self.driver = kind_named(setup.kind, "acp").driver(setup)
        self.signals = self.driver.signals
        launch = self.driver.launch(brief)
        if around:
            launch = KINDS["namespaces"].wrap(around, launch.argv, launch.env, "exec")
        self._process = subprocess.Popen(
            launch.argv,
            env=launch.env,
            cwd=setup.worktree,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
        )
        os.set_blocking(self._process.stdin.fileno(), False)
        self.lines = []
        self._partial, self._errors = b"", Lines()
        self.has_ended = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._process.stdin.close()
        self._process.stdout.close()
        self._process.stderr.close()
        self.driver.close()

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert not self.has_ended, f"the agent ended first: {self.signals}"
            assert time.monotonic() < deadline, f"gave up waiting: {self.signals}"
            self._write()
            self._read()

    def finish(self):
        """Wait for the agent to exit by itself, and give its ending."""
        self.until(lambda: self.has_ended)
        return self.driver.ending(self._process.wait(PATIENCE_SECONDS))

    def kill(self):
        """End the agent and its descendants, and give its ending."""
        if self._process.poll() is None:
            root = psutil.Process(self._process.pid)
            signal_all([root, *root.children(recursive=True)], signal.SIGKILL)
            self._process.wait()
        return self.driver.ending(None)

    def _write(self):
        pipe, waiting = self._process.stdin, self.driver.stdin
        if pipe.closed:
            return
        if waiting:
            with suppress(BrokenPipeError):
                del waiting[: pipe.write(waiting) or 0]
        if self.driver.close_stdin and not waiting:
            pipe.close()

    def _read(self):
        ready = select.select([self._process.stdout, self._process.stderr], [], [], 0.02)[0]
        if self._process.stderr in ready:
            for line in self._errors.feed(self._process.stderr.read(65536)):
                print(line[:1500].decode(errors="replace"))
                self.driver.read_stderr(line)
        if self._process.stdout not in ready:
            return
        chunk = self._process.stdout.read(65536)
        self.has_ended = not chunk
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        for line in lines:
            # Shown when a test fails.
            print(line[:1500].decode(errors="replace"))
            self.lines.append(line)
            self.driver.read_line(line)
