"""Running a command with bounded output, and ending everything that it started."""

import os
import secrets
import selectors
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from ledger.markers import with_sentinel
from ledger.process_tree import end_marked

TIMED_OUT = 124
LOG_HEAD_BYTES = LOG_TAIL_BYTES = 2**20
_TERM_GRACE_SECONDS = 2
_KILL_PATIENCE_SECONDS = 10
_POLL_SECONDS = 0.02
_CHUNK_BYTES = 2**16


class HeadAndTailLog:
    """Writes the start of a stream as it arrives, and its end on `finish`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._room = LOG_HEAD_BYTES
        self._tail = bytearray()
        self._dropped = 0

    def write(self, chunk: bytes) -> None:
        head = chunk[: self._room]
        self._file.write(head)
        self._file.flush()
        self._room -= len(head)
        self._tail += chunk[len(head) :]
        excess = max(0, len(self._tail) - LOG_TAIL_BYTES)
        del self._tail[:excess]
        self._dropped += excess

    def finish(self) -> None:
        if self._dropped:
            self._file.write(f"\n[{self._dropped} bytes omitted]\n".encode())
        self._file.write(self._tail)


def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str] | None,
    timeout: float,
    output: Callable[[bytes], None],
    stderr: int = subprocess.STDOUT,
) -> int | None:
    """The exit code, or None on a timeout. No process of the run survives the call."""
    marker = f"LEDGER_RUN_{secrets.token_hex(8).upper()}"
    deadline = time.monotonic() + timeout
    env = {**(os.environ if env is None else env), marker: "1"}
    with (
        subprocess.Popen(
            with_sentinel(argv, env),
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
        ) as child,
        selectors.DefaultSelector() as selector,
    ):
        assert child.stdout is not None
        pipe = child.stdout.fileno()
        selector.register(pipe, selectors.EVENT_READ)
        try:
            while child.poll() is None and (left := deadline - time.monotonic()) > 0:
                if not selector.select(min(left, _POLL_SECONDS)):
                    continue
                if chunk := os.read(pipe, _CHUNK_BYTES):
                    output(chunk)
                else:
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(left)
            code = child.poll()
        finally:
            grace, patience = _TERM_GRACE_SECONDS, _KILL_PATIENCE_SECONDS
            end_marked(marker, grace=grace, patience=patience, session=child.pid)
        drain_until = time.monotonic() + _TERM_GRACE_SECONDS
        while time.monotonic() < drain_until and selector.select(0):
            if not (chunk := os.read(pipe, _CHUNK_BYTES)):
                break
            output(chunk)
    return code if code is None or code >= 0 else 128 - code
