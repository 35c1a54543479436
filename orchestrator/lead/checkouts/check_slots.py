"""The workspaces in which landings are checked."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.lead.checkouts.task_commands import Rejection, finish_teardowns
from orchestrator.lead.desk import Desk
from orchestrator.workspace.checks import CheckWorkspace
from orchestrator.workspace.source import MissingCommit


class CheckSlots:
    def __init__(self, desk: Desk) -> None:
        self.desk = desk
        self._taken: set[int] = set()
        self._taking, self._sweeping = threading.Lock(), threading.Lock()
        self._swept = False

    @contextmanager
    def taken(self) -> Iterator["CheckSlot"]:
        """The first that is free, so that no more are made than are used at once."""
        with self._taking:
            number = next(each for each in itertools.count() if each not in self._taken)
            self._taken.add(number)
        try:
            yield CheckSlot(self, number)
        finally:
            self._taken.remove(number)

    def sweep(self) -> None:
        """Undo what earlier terms left, before this one makes its first workspace."""
        with self._sweeping:
            if not self._swept:
                finish_teardowns(self.desk, self.desk.fence)
                self.desk.workspaces.discard_checks()
                self._swept = True


class CheckSlot:
    def __init__(self, pool: CheckSlots, number: int) -> None:
        self.pool, desk = pool, pool.desk
        # Lanes have the slots from 1 to `max_lanes`.
        self.slot = number and desk.settings.max_lanes + number
        self.path = desk.layout.landing_trees / f"epoch{desk.fence.epoch}-{number}"

    def at(self, commit: str) -> CheckWorkspace:
        """The workspace, holding `commit` and nothing else."""
        self.pool.sweep()
        workspace = self.pool.desk.workspaces.for_checks(self.path)
        try:
            workspace.hold(commit)
        except MissingCommit as error:
            raise Rejection(f"{error}, so nobody else could check it out") from None
        return workspace
