"""Hands out the workspaces in which landings are checked."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from orchestrator.lead.checks import command_notes
from orchestrator.lead.checks.batches import Batches
from orchestrator.lead.checks.task_commands import Rejection, SetupFailed, TaskCommands
from orchestrator.lead.checks.turns import Turns
from orchestrator.lead.environment import Environment
from orchestrator.plan.layout import check_tree
from orchestrator.plan.task_files import Results
from orchestrator.system.files import read_json, write_json
from orchestrator.workspace.checks import CheckWorkspace
from orchestrator.workspace.commit_rules import CommitRules
from orchestrator.workspace.plan_copy import Entries
from orchestrator.workspace.remembered import RememberedResults
from orchestrator.workspace.saved_state import SavedState
from orchestrator.workspace.source import MissingCommit
from orchestrator.workspace.workspaces import Workspaces


class PendingResults(NamedTuple):
    """What a task has written in the plan's folder, and the landing that is to put it there."""

    base: str
    commit: str
    entries: Entries


class CheckSlots:
    def __init__(self, environment: Environment, workspaces: Workspaces) -> None:
        self.plan, self.fence = environment.plan, environment.fence
        self.environment, self.workspaces = environment, workspaces
        self.turns, self.results = Turns(), RememberedResults(self.plan.layout)
        self.batches = Batches(lambda: self.plan.settings.suites_at_once)
        # This is set once `setup` has shown that it cannot run where it has run before.
        self.stays_cold = False
        self.commit_rules = CommitRules(workspaces.source, self.plan.layout.base)
        self.pending_results: dict[str, PendingResults] = {}
        self._taken: set[int] = set()
        self._taking, self._sweeping = threading.Lock(), threading.Lock()
        self._swept, self._lane_slots = False, 0

    @contextmanager
    def taken(self, task: str, marker: str) -> Iterator["CheckSlot"]:
        """Take the first that is free, so that no more are made than are used at once."""
        with self._taking:
            # Lanes have the slots from 1 to `max_lanes`, and keep them when that is lowered.
            self._lane_slots = max(self._lane_slots, self.plan.settings.max_lanes)
            numbers = itertools.chain([0], itertools.count(self._lane_slots + 1))
            self._taken.add(number := next(each for each in numbers if each not in self._taken))
        try:
            yield CheckSlot(self, task, number, marker)
        finally:
            self._taken.remove(number)

    def sweep(self) -> None:
        """Undo, once, each `setup` and workspace that an earlier lead or a closed term has left."""
        with self._sweeping:
            if not self._swept:
                for path in self.plan.layout.owed_teardowns.glob("*.json"):
                    self.tear_down(path)
                self.workspaces.discard_checks(but_of_epoch=self.fence.epoch)
                command_notes.remove_earlier(self.plan.layout, self.fence.epoch)
                self._swept = True

    def commands(self, task: str, root: Path, slot: int) -> TaskCommands:
        env = self.environment.for_task(self.environment.logins.neutral_env(), task, slot)
        return TaskCommands(self.environment, task, root, env)

    def tear_down(self, note: Path) -> None:
        """Run the teardown that this note says is owed, if the note exists."""
        if owed := read_json(note):
            self.commands(owed["task"], Path(owed["tree"]), owed["slot"]).tear_down()
            self.fence.write(note.unlink, missing_ok=True)


class CheckSlot:
    def __init__(self, pool: CheckSlots, task: str, number: int, marker: str) -> None:
        """Each command but `teardown` carries `marker`, by which a cancelled landing ends it."""
        self.pool, self.task, self.number, self.marker = pool, task, number, marker
        self.path = check_tree(pool.plan.layout.home, pool.fence.epoch, number)
        # Checks find what the task has written in the plan's folder, except on its base.
        self.has_own_results = True

    @cached_property
    def commands(self) -> TaskCommands:
        commands = self.pool.commands(self.task, self.path, self.number)
        commands.env[self.marker] = "1"
        return commands

    def another(self) -> AbstractContextManager["CheckSlot"]:
        return self.pool.taken(self.task, self.marker)

    def at(self, commit: str, *, cold: bool = False) -> CheckWorkspace:
        """Return the workspace, holding `commit`. If it is `cold`, it holds nothing else."""
        self.pool.sweep()
        workspace = self.pool.workspaces.for_checks(self.path)
        try:
            workspace.hold(commit, cold=cold or self.pool.stays_cold)
        except MissingCommit as error:
            raise Rejection(f"{error}, so nobody else could check it out") from None
        if not cold:
            self.pool.workspaces.seed(workspace.dependencies, commit)
        self._workspace, self._commit = workspace, commit
        return workspace

    def remember(self) -> SavedState:
        """Save the state of the workspace, which is prepared and has had no other command."""
        return (
            self._workspace.remember_as_held() if self._is_as_held else self._workspace.remember()
        )

    def _show_plan(self) -> None:
        workspaces, layout = self.pool.workspaces, self.pool.plan.layout
        workspaces.plan_copy.show(self.path)
        for task, (base, commit, entries) in list(self.pool.pending_results.items()):
            taken = Results(layout, task).taken()
            entries = {name: each for name, each in entries.items() if taken.get(name) != each[1]}
            if task == self.task:
                is_due = self.has_own_results and (self._commit == commit or self._commit != base)
            else:
                # The gates of a task ahead in the queue run here too.
                is_due = bool(entries) and base != commit
                is_due = is_due and workspaces.git.contains(self._commit, commit)
            if is_due:
                workspaces.plan_copy.lay_over(self.path, entries)

    @contextmanager
    def prepared(self) -> Iterator[CheckWorkspace]:
        """Run `install` if need be and `setup` before the block, and `teardown` after it."""
        pool, settings = self.pool, self.pool.plan.settings
        workspace, steps = self._workspace, self._workspace.steps_for(self._commit)
        is_changed = steps or pool.workspaces.copied or settings.teardown or settings.plan
        self._is_as_held = not is_changed
        workspace.copy_in(pool.workspaces.copied)
        if settings.plan:
            self._show_plan()
        if not self.commands.folder.is_dir():
            raise SetupFailed(f"the `workdir`, {settings.workdir}, is not in the tree")
        note = pool.plan.layout.owed_teardowns / f"{self.number}.json"
        if settings.teardown:
            pool.tear_down(note)
            owed = {"task": self.task, "tree": str(self.path), "slot": self.number}
            pool.fence.write(write_json, note, owed)
        with ExitStack() as servers:
            try:
                for step, command in steps.items():
                    installed = workspace.dependencies.begin(step, self._commit)
                    self.commands.set_up(step, command, self.number, servers)
                    installed()
                    workspace.note_changes()
                yield workspace
            finally:
                pool.tear_down(note)
