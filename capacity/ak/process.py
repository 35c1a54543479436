"""Running `ak` once, with bounds on its time and its output."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

_MAX_OUTPUT_BYTES = 1024 * 1024
_MAX_LINE = 300


class AkFailure(Exception):
    """`ak` gave no usable answer. Failures about the same `subject` share one warning."""

    def __init__(self, message: str, subject: str = "ak") -> None:
        super().__init__(message)
        self.subject = subject


class AkTimeout(AkFailure):
    pass


@dataclass(frozen=True, slots=True)
class Output:
    exit_code: int
    stdout: bytes
    complaint: str


def one_line(text: str) -> str:
    """Another program's words, made fit for a warning or a status line."""
    printable = "".join(char if char.isprintable() else " " for char in text[:_MAX_LINE])
    return " ".join(printable.split())


def run(argv: Sequence[str], env: Mapping[str, str], timeout: float) -> Output:
    try:
        process = subprocess.Popen(
            argv,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # No terminal to ask questions on, and a group that holds only what this call started.
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise AkFailure(f"ak cannot be started: {error}") from error
    deadline = time.monotonic() + timeout
    with process:
        try:
            stdout, stderr = _drain(process, deadline)
            exit_code = process.wait(deadline - time.monotonic())
        except (TimeoutError, subprocess.TimeoutExpired):
            raise AkTimeout(f"ak gave no answer within {timeout:g} s") from None
        finally:
            # Until it is reaped, its id cannot have passed to another process.
            if process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
    last_line = stderr.strip().rpartition(b"\n")[2]
    return Output(exit_code, stdout, one_line(last_line.decode(errors="replace")))


def _drain(process: subprocess.Popen[bytes], deadline: float) -> tuple[bytes, bytes]:
    assert process.stdout and process.stderr
    stdout, stderr = bytearray(), bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ, stdout)
        selector.register(process.stderr, selectors.EVENT_READ, stderr)
        while selector.get_map():
            if not (ready := selector.select(deadline - time.monotonic())):
                raise TimeoutError
            for key, _ in ready:
                if chunk := os.read(key.fd, 65536):
                    key.data.extend(chunk)
                else:
                    selector.unregister(key.fileobj)
            if len(stdout) + len(stderr) > _MAX_OUTPUT_BYTES:
                raise AkFailure(f"ak printed more than {_MAX_OUTPUT_BYTES} bytes")
    return bytes(stdout), bytes(stderr)
