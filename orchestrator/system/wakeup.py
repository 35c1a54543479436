"""Lets one process wake another. A wake-up carries no data, so missing one only costs time."""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Self


class Wakeup:
    """One listener's FIFO, which becomes readable when someone calls `wake` on its folder."""

    def __init__(self, folder: Path) -> None:
        if folder.is_symlink():
            folder.unlink()
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / os.urandom(6).hex()
        # Opened before it gets its name: `wake` removes the FIFOs that nobody has open.
        draft = folder / f".{self._path.name}"
        os.mkfifo(draft, 0o600)
        self._descriptor = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
        draft.rename(self._path)

    def fileno(self) -> int:
        return self._descriptor

    def clear(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._descriptor, 1 << 16)

    def wait(self, timeout: float) -> None:
        import selectors

        with selectors.DefaultSelector() as selector:
            selector.register(self, selectors.EVENT_READ)
            selector.select(timeout)
        self.clear()

    async def woken(self, timeout: float) -> None:
        import anyio

        with anyio.move_on_after(timeout):
            await anyio.wait_readable(self._descriptor)
        self.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._descriptor)


def wake(folder: Path) -> None:
    # A lane can put anything in its mailbox, so only a real FIFO is written to.
    for path in () if folder.is_symlink() else folder.glob("[!.]*"):
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        except OSError as error:
            if error.errno == errno.ENXIO:
                path.unlink(missing_ok=True)
            continue
        with suppress(OSError):
            if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                os.write(descriptor, b"!")
        os.close(descriptor)


def journal_wakeups(mail: Path) -> Path:
    """Return the folder whose listeners are woken after the lead records something."""
    return mail / "journal-bells"
