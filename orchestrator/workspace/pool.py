"""Lends the folders in which lanes work to one task after another.

A folder never moves, because what is installed there names its path. It has exactly one link, which
is either a task's worktree or in the list of free ones, so each change of hands is one rename.
"""

import fcntl
import itertools
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from orchestrator.plan.layout import Layout
from orchestrator.system.files import locked


def opened(layout: Layout, task: str) -> AbstractContextManager[int]:
    """Keep agents out of the task's workspace, and keep it the task's."""
    return locked(layout.folder / "swarm" / f"{task}.open", fcntl.LOCK_SH)


def is_opened(layout: Layout, task: str) -> bool:
    if not (path := layout.folder / "swarm" / f"{task}.open").exists():
        return False
    try:
        with locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True


class LanePool:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._free = layout, layout.pool / ".free"

    def lend(self, task: str, before_reuse: Callable[[Path], None]) -> None:
        """Give the task a folder, unless it has one."""
        link = self._layout.worktrees / task
        with self._lending():
            if os.path.lexists(link):
                return
            link.parent.mkdir(parents=True, exist_ok=True)
            if free := max(self._free_links(), key=lambda e: e.lstat().st_ctime_ns, default=None):
                before_reuse(self._layout.pool / free.name)
                free.rename(link)
                return
            lent = {self._layout.worktree(each.name) for each in link.parent.glob("T-*")}
            folders = (self._layout.pool / f"lane{number}" for number in itertools.count(1))
            link.symlink_to(next(f for f in folders if f not in lent and not os.path.lexists(f)))

    def take_back(self, task: str, folder: Path) -> None:
        self._free.mkdir(exist_ok=True)
        # `clean` may have done it just now.
        with suppress(FileNotFoundError):
            (self._layout.worktrees / task).rename(self._free / folder.name)

    def drain(self, discard: Callable[[Path], None]) -> None:
        """Give up the folders that no task has."""
        with self._lending():
            for link in self._free_links():
                with suppress(FileNotFoundError):
                    discard(self._layout.pool / link.name)
                    link.unlink()

    def _lending(self) -> AbstractContextManager[int]:
        """The developer's commands lend folders too."""
        self._layout.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return locked(self._layout.home / "pool.lock")

    def _free_links(self) -> list[Path]:
        return list(self._free.iterdir()) if self._free.exists() else []
