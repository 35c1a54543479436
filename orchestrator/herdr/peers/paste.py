"""Receives what `herdr agent prompt` pastes into our terminal."""

import os
import termios
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from orchestrator.model.wire import MAX_BYTES

_OPEN, _CLOSE = b"\x1b[200~", b"\x1b[201~"
_BRACKETS_ON, _BRACKETS_OFF = b"\x1b[?2004h", b"\x1b[?2004l"
_CTRL_C = b"\x03"


@dataclass(frozen=True)
class Dropped:
    reason: str


class PasteReader:
    """Cuts a terminal's input into pastes. Of the keys between them, only Ctrl-C counts."""

    def __init__(self, on_ctrl_c: Callable[[], None] = lambda: None) -> None:
        self._on_ctrl_c = on_ctrl_c
        self._undecided = b""
        self._text: bytearray | None = None
        self._size = 0

    def feed(self, data: bytes) -> list[str | Dropped]:
        """Return the pastes that `data` completes. An unclosed one is ended by the next."""
        if data == _CTRL_C and self._text is not None:
            # By itself it is a key, which a paste that never ends must not swallow.
            self._on_ctrl_c()
        data = self._undecided + data
        ended: list[str | Dropped] = []
        taken = position = 0
        while (position := data.find(_OPEN[:4], position)) >= 0:
            marker = data[position : position + len(_OPEN)]
            if marker not in (_OPEN, _CLOSE):
                position += 1
                continue
            self._keep(data[taken:position])
            if self._text is not None:
                whole = marker == _CLOSE
                ended.append(self._decoded(self._text) if whole else Dropped("it never ended"))
            self._text, self._size = bytearray() if marker == _OPEN else None, 0
            taken = position = position + len(marker)
        # The last few bytes may be the start of a marker.
        decided = data.rfind(_OPEN[:1], taken)
        if decided < 0 or not any(each.startswith(data[decided:]) for each in (_OPEN, _CLOSE)):
            decided = len(data)
        self._keep(data[taken:decided])
        self._undecided = data[decided:]
        return ended

    def _keep(self, piece: bytes) -> None:
        if self._text is not None:
            self._size += len(piece)
            self._text += piece[: MAX_BYTES - len(self._text)]
        elif _CTRL_C in piece:
            self._on_ctrl_c()

    def _decoded(self, text: bytearray) -> str | Dropped:
        if self._size > MAX_BYTES:
            return Dropped(f"it has {self._size} bytes, and the limit is {MAX_BYTES}")
        try:
            return text.decode()
        except UnicodeDecodeError:
            return Dropped("it is not UTF-8")


@contextmanager
def listening(fd: int) -> Iterator[None]:
    """Have the terminal on `fd` pass pastes whole, bracketed and unechoed. Ctrl-C still signals.

    Raises `OSError` if `fd` is not a terminal.
    """
    with ExitStack() as undo:
        # It is opened again, because standard input may be open for reading only.
        screen = os.open(os.ttyname(fd), os.O_WRONLY | os.O_NOCTTY)
        undo.callback(os.close, screen)
        before = termios.tcgetattr(fd)
        iflag, oflag, cflag, lflag, ispeed, ospeed, keys = termios.tcgetattr(fd)
        # A CR must stay one for rule 2 to see it, and a pasted Ctrl-S must not freeze our output.
        iflag &= ~(termios.ICRNL | termios.INLCR | termios.IGNCR | termios.ISTRIP | termios.IXON)
        lflag &= ~(termios.ICANON | termios.ECHO | termios.ECHONL | termios.IEXTEN)
        keys[termios.VMIN], keys[termios.VTIME] = 1, 0
        mode = [iflag, oflag, cflag, lflag | termios.ISIG, ispeed, ospeed, keys]
        undo.callback(_restore, screen, before)
        termios.tcsetattr(fd, termios.TCSANOW, mode)
        os.write(screen, _BRACKETS_ON)
        yield


@contextmanager
def without_signals(fd: int) -> Iterator[None]:
    """Turn off the signal keys, as a pasted Ctrl-C or Ctrl-Z would count as a pressed one."""

    def switch(signals: int) -> None:
        with suppress(termios.error):  # The pane may have been closed.
            mode = termios.tcgetattr(fd)
            mode[3] = mode[3] & ~termios.ISIG | signals
            termios.tcsetattr(fd, termios.TCSANOW, mode)

    switch(0)
    try:
        yield
    finally:
        switch(termios.ISIG)


def _restore(screen: int, mode: list[Any]) -> None:
    # The pane may have been closed by now.
    with suppress(OSError, termios.error):
        os.write(screen, _BRACKETS_OFF)
    with suppress(termios.error):
        # The shell that reads next would run an unread message as commands.
        termios.tcflush(screen, termios.TCIFLUSH)
        termios.tcsetattr(screen, termios.TCSANOW, mode)
