"""The trees in which landings are merged and gated. They hold nothing that cannot be made again."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.lead.checkouts.removal import leftovers
from orchestrator.lead.checkouts.workbench import finish_teardowns
from orchestrator.lead.checkouts.worktrees import Worktrees, remove_landing_trees
from orchestrator.lead.desk import Desk
from orchestrator.system.git import Git, GitError


class Scratches:
    def __init__(self, desk: Desk, worktrees: Worktrees) -> None:
        self.desk, self.worktrees = desk, worktrees
        self._taken: set[int] = set()
        self._taking, self._sweeping = threading.Lock(), threading.Lock()
        self._swept = False

    @contextmanager
    def taken(self) -> Iterator["Scratch"]:
        """The first that is free, so that no more trees are made than are used at once."""
        with self._taking:
            number = next(each for each in itertools.count() if each not in self._taken)
            self._taken.add(number)
        try:
            yield Scratch(self, number)
        finally:
            self._taken.remove(number)

    def sweep(self) -> None:
        """Undo what earlier terms left, before this one makes its first tree."""
        with self._sweeping:
            if not self._swept:
                finish_teardowns(self.desk, self.desk.fence)
                with self.worktrees.listing:
                    remove_landing_trees(self.desk.layout.landing_trees, self.worktrees.git)
                self._swept = True


class Scratch:
    def __init__(self, pool: Scratches, number: int) -> None:
        self.pool, desk = pool, pool.desk
        # Lanes have the slots from 1 to `max_lanes`.
        self.slot = number and desk.settings.max_lanes + number
        self._path = desk.layout.landing_trees / f"epoch{desk.fence.epoch}-{number}"
        self._git = pool.worktrees.git.at(self._path)

    def at(self, commit: str) -> Git:
        """The tree, holding `commit` and nothing else."""
        if not (self._path / ".git").exists():
            self.pool.sweep()
            if self._path.exists():
                self.pool.worktrees.discard(self._path)
            self.pool.worktrees.add(self._path, "--detach", commit)
            return self._git
        try:
            self._git("checkout", "--quiet", "--force", "--detach", commit)
            self._git("clean", "-ffdxq")
        except GitError:
            # A gate broke it. The next landing makes a new one.
            self.pool.worktrees.discard(self._path)
            raise
        return self._git

    def made(self) -> set[str]:
        """The ignored paths that `setup` and the gates have made here by themselves."""
        return set(leftovers(self._git, ())[1]) if (self._path / ".git").exists() else set()
