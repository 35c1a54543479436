"""Decides what the signals that end a command in the foreground do, for the length of a block."""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def interruptible() -> AbstractContextManager[None]:
    """Have each raise KeyboardInterrupt, so that the block clears up as after Ctrl-C."""
    return _handled_by(signal.default_int_handler)


def uninterrupted() -> AbstractContextManager[None]:
    """Ignore them, so that a second Ctrl-C cannot cut the clearing up short."""
    # A child would inherit SIG_IGN.
    return _handled_by(lambda *_: None)


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    # What `nohup` has set to be ignored stays so.
    heeded = (number for number in _ENDINGS if signal.getsignal(number) is not signal.SIG_IGN)
    before = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
