"""Finds the commits that hold a task's change, with their sizes and their patches."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from handoff.secrets import redact_code
from orchestrator.core import facts
from orchestrator.core.tasks import Task
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.survey import is_message_of
from orchestrator.system.git import Git

# The developer's settings for their own diffs must neither hide a change nor alter its form.
_PLAIN = (
    *("--no-ext-diff", "--no-textconv", "--no-color", "--no-relative", "--no-show-signature"),
    *("--ignore-submodules=none", "--submodule=short", "--src-prefix=a/", "--dst-prefix=b/"),
)
_SETTINGS = ("core.quotePath=false", "diff.suppressBlankEmpty=false")


class Change(NamedTuple):
    commit: str
    message: str
    files: int
    added: int
    removed: int
    binaries: int
    # Of a merge with the base, only what differs from git's own merge is the task's.
    merges: str
    has_landed: bool = True

    @property
    def lines(self) -> int:
        return self.added + self.removed

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


class Changes:
    """It remembers each commit, so that a long plan costs one call of git."""

    def __init__(self, records: PlanRecords) -> None:
        self._records, git = records, Git(records.layout.repo)
        self._git = replace(git, settings=(*git.settings, *_SETTINGS))
        self._known: dict[tuple[str, str], Change] = {}

    def of(self, tasks: Iterable[Task]) -> dict[str, list[Change]]:
        """Return each task's landed commits, oldest first, and then its unlanded work."""
        refs = self._records.layout.work_ref("")
        listing = self._git("for-each-ref", "--format=%(refname) %(objectname)", refs)
        work = dict(line.removeprefix(refs).split() for line in listing.splitlines())
        wanted = [(task, self._landed(task), _unlanded(task, work)) for task in tasks]
        self._learn(key for _, landed, rest in wanted for key in (*landed, *rest))
        found = {}
        for task, landed, rest in wanted:
            own = filter(None, map(self._known.get, landed))
            found[task.id] = [each for each in own if is_message_of(task, each.message)]
            saved = filter(None, map(self._known.get, rest))
            found[task.id] += [each._replace(has_landed=False) for each in saved if each.files]
        return found

    def lacks_commits(self, task: Task) -> bool:
        """Return whether this repository lacks what the task has landed. `of` must come first."""
        return any(key not in self._known for key in self._landed(task))

    def patch(self, change: Change, secrets: Mapping[str, str], *options: str) -> str:
        shown = ("--format=", "-p", *options, f"--diff-merges={change.merges}", change.commit, "--")
        return redact_code(self._git("show", *_PLAIN, *shown), secrets)

    def _landed(self, task: Task) -> list[tuple[str, str]]:
        commits = task.landing.landed
        if task.dropped_by:
            landings = (f for f in self._records.history() if isinstance(f, facts.Landed))
            commits = tuple(each.commit for each in landings if each.task == task.id)
        merges = "remerge" if task.rule.merges else "first-parent"
        return [(commit, merges) for commit in dict.fromkeys(commits)]

    def _learn(self, keys: Iterable[tuple[str, str]]) -> None:
        new = {key for key in keys if key not in self._known}
        for merges in {merges for _, merges in new}:
            commits = "".join(f"{commit}\n" for commit, how in new if how == merges)
            options = ("--no-walk", "--ignore-missing", "--stdin", f"--diff-merges={merges}")
            form = ("--format=%x00%H%x00%B%x00", "--numstat")
            parts = self._git("log", *_PLAIN, *options, *form, stdin=commits).split("\0")[1:]
            for commit, message, stat in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
                counts = re.findall(r"(?m)^(?:(\d+)\t(\d+)|-\t-)\t", stat)
                added, removed = (sum(int(each[n] or 0) for each in counts) for n in (0, 1))
                change = Change(
                    commit, message, len(counts), added, removed, counts.count(("", "")), merges
                )
                self._known[commit, merges] = change


def _unlanded(task: Task, work: dict[str, str]) -> list[tuple[str, str]]:
    # Until it has a lane again, a task that was sent back has the checkpoint that has landed.
    is_stale = task.landing.sent_back is not None and task.is_new_work and not task.lane
    is_open = task.phase != "done" and not task.dropped_by and task.id in work
    return [(work[task.id], "first-parent")] if is_open and not is_stale else []
