"""Finds whose work is on the plan's branch, and which commits no landing made."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from orchestrator.core import branch, facts
from orchestrator.core.commands import Survey, Work
from orchestrator.core.events import Surveyed
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.plan.changes import CommitFiles, FileChange, changes_in
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.system.git import Git

_LOG = ("rev-list", "--format=%P%n%at%n%B%x00")
# This matches a landing's trailer, or the subject of a merge that version 0.1 landed.
_TASK = re.compile(r"\ALand (T-[\w-]+): |\n\nTask: (T-[\w-]+)$", re.MULTILINE)
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{40,64})")


class Commit(NamedTuple):
    name: str
    parent: str | None
    task: str | None
    # A rebase or an amendment keeps this.
    written_at: str
    reverts: tuple[str, ...]


class Surveyor:
    """Surveys the branch. It remembers what it has read, and reads only new commits."""

    def __init__(self, records: PlanRecords, git: Git) -> None:
        self._records, self._layout, self._git = records, records.layout, git
        self._head = self._layout.base
        self._history: dict[str, Commit] = {}
        self._intents: set[tuple[str | None, str]] = set()
        self._facts_read = 0
        # No landing made these commits of the branch.
        self._foreign: list[Commit] = []
        # These works are in the history, and nobody else has had a chance to undo them since.
        self._intact: set[Work] = set()

    def survey(self, asked: Survey) -> Surveyed:
        if (head := self._read_branch()) is None:
            return Surveyed(None)
        new = [work for work in asked.works if work not in self._intact]
        if not self._foreign and all(map(self._is_traced, new)):
            self._intact.update(new)
            return Surveyed(head, present=asked.works)
        line = list(self._line(head, asked.checked))
        unchecked = tuple(each.name for each in line if not self._is_landing(each))
        traced = {work for work in asked.works if self._is_traced(work)}
        if all(map(self._is_landing, self._line(head))):
            self._intact |= traced
        doubtful = [work for work in asked.works if work not in self._intact]
        missing = set(self._missing(asked.works, doubtful, traced)) if doubtful else set()
        self._intact |= traced - missing
        there = [work for work in asked.works if work not in missing]
        return Surveyed(
            head,
            present=tuple(work for work in there if work in traced),
            rewritten=tuple(work for work in there if work not in traced),
            missing=tuple(work for work in asked.works if work in missing),
            unchecked=unchecked,
        )

    def unrecorded_landings(self) -> dict[str, str]:
        """Return, by task, the last commits that say they land it and have no recorded intent."""
        found: dict[str, str] = {}
        began = min((int(fact.at) for fact in self._records.history()), default=0)
        for commit in self._line(self._read_branch()):
            # An older one is another plan's, which a rebase has brought here.
            if self._is_landing(commit) or int(commit.written_at or 0) < began:
                break
            found |= {commit.task: commit.name} if commit.task else {}
        return found

    def _read_branch(self) -> str | None:
        head = self._find_head()
        # The head is read first, because an intent is on record before the branch moves.
        news = self._records.history(self._facts_read)
        self._facts_read += len(news)
        self._intents |= {(f.task, f.commit) for f in news if isinstance(f, facts.Intent)}
        for restored in (fact for fact in news if isinstance(fact, facts.Restored)):
            self._intents |= set(restored.landed.items())
        if head is None or head == self._head:
            return head
        base, last = f"^{self._layout.base}", self._head
        added = self._read("--ignore-missing", head, base, f"^{self._head}")
        if not any(commit.parent == self._head for commit in added.values()):
            self._history, self._foreign, added = {}, [], self._read(head, base)
            self._intact.clear()
            last = self._layout.base
        elif not all(map(self._is_landing, added.values())):
            self._intact.clear()
        self._history |= added
        self._foreign += (each for each in self._line(head, last) if not self._is_landing(each))
        self._head = head
        return head

    def _find_head(self) -> str | None:
        # Unlike `rev-parse`, this tells a branch that is gone from a git that fails.
        ours = self._resolve(f"refs/heads/{self._layout.branch}")
        if ours and self._layout.host:
            # A lead brings the branch up to the remote's, so that one counts unless it is behind.
            theirs = self._resolve(self._layout.remote_branch)
            return theirs if theirs and not self._git.contains(ours, theirs) else ours
        return ours

    def _resolve(self, ref: str) -> str | None:
        return self._git("for-each-ref", "--count=1", "--format=%(objectname)", ref) or None

    def _read(self, *revisions: str, stdin: str = "") -> dict[str, Commit]:
        found = {}
        for entry in self._git(*_LOG, *revisions, "--", stdin=stdin).split("\0")[:-1]:
            heading, parents, written_at, message = entry.lstrip("\n").split("\n", 3)
            name, parent = heading.removeprefix("commit "), parents.partition(" ")[0] or None
            task = (named[1] or named[2]) if (named := _TASK.search(message)) else None
            found[name] = Commit(name, parent, task, written_at, tuple(_REVERTS.findall(message)))
        return found

    def _line(self, commit: str | None, until: str | None = None) -> Iterator[Commit]:
        """Yield the commits along first parents, newest first."""
        while commit in self._history and commit != until:
            yield (found := self._history[commit])
            commit = found.parent

    def _is_landing(self, commit: Commit) -> bool:
        return (commit.task, commit.name) in self._intents

    def _is_traced(self, work: Work) -> bool:
        def has(commit: str | None) -> bool:
            return commit in self._history or commit == self._layout.base

        return all(map(has, work.landed)) or work.found_in in self._history

    def _missing(
        self, works: Iterable[Work], doubtful: list[Work], traced: set[Work]
    ) -> Iterator[Work]:
        names = "".join(f"{name}\n" for work in works for name in (*work.landed, *work.intended))
        known = self._read("--no-walk", "--ignore-missing", "--stdin", stdin=names)
        own = {work: self._own_commits(work, known) for work in works}
        landings = {each.name: each for commits in own.values() for each in commits}
        order = (f.commit for f in self._records.history() if isinstance(f, facts.Intent))
        in_order = [name for name in dict.fromkeys([*order, *landings]) if name in landings]
        changes = changes_in(self._git, {name: landings[name].parent or "" for name in in_order})
        by_path = defaultdict[str, list[FileChange]](list)
        for change in (change for name in in_order for change in changes[name]):
            by_path[change.path].append(change)
        content = CommitFiles(self._git, self._head, by_path)
        twins = {(each.task, each.written_at) for each in self._history.values()}
        reverted = {name for each in self._history.values() for name in each.reverts}

        def is_gone(commit: Commit, work: Work) -> bool:
            pairs = [
                (each, by_path[each.path][by_path[each.path].index(each) + 1 :])
                for each in changes[commit.name]
            ]
            # The developer may edit what has landed. It is gone only if all of it is undone.
            is_there = work in traced or (commit.task, commit.written_at) in twins
            if is_there and commit.name not in reverted:
                return bool(pairs) and all(content.undoes(*pair) for pair in pairs)
            return any(content.lacks(*pair) for pair in pairs)

        for work in doubtful:
            # Git has pruned what it landed, so only a trailer can speak for it.
            pruned = work not in traced and not all(name in known for name in work.landed)
            unnamed = pruned and not any(task == work.task for task, _ in twins)
            if unnamed or any(is_gone(commit, work) for commit in own[work]):
                yield work

    def _own_commits(self, work: Work, known: dict[str, Commit]) -> list[Commit]:
        """Return the commits that the task made. An empty landing may name someone else's."""

        def own(names: Iterable[str]) -> list[Commit]:
            commits = (known[n] for n in dict.fromkeys(names) if n in known)
            return [c for c in commits if c.task == work.task and c.name != self._layout.base]

        landed = (c for c in own(work.intended) if self._git.contains(work.landed[-1], c.name))
        return own(work.landed) or list(landed)


def branch_news(records: PlanRecords, state: State) -> list[facts.Fact]:
    """Return the facts that a lead would record about the branch now."""
    if state.lead is None:
        return []
    seen = Surveyor(records, Git(records.layout.repo)).survey(branch.survey_for(state))
    return branch.news(state, seen)


def with_branch_news(records: PlanRecords, state: State) -> State:
    """Return `state` with the branch's changes applied to it. Nothing is recorded."""
    # On any other host than the lead's, the branch may merely be behind.
    for fact in [] if records.lead_status().elsewhere else branch_news(records, state):
        state.apply(fact)
    return state


def tasks_in(git: Git, base: str, head: str) -> list[str]:
    """Return the tasks of the latest commits that `head` adds to `base`, newest first."""
    query = ("log", "-z", "-n500", "--first-parent", "--no-show-signature", "--format=%B")
    messages = git.names(*query, f"{base}..{head}", "--") if base != head else []
    found = filter(None, map(_TASK.search, messages))
    return list(dict.fromkeys(each[1] or each[2] for each in found))


def task_trailer(task: str) -> str:
    """Return the line that identifies the commit that lands this task."""
    return f"Task: {task}"


def is_on_branch(layout: Layout, task: Task) -> bool:
    """Return whether a commit of the task has landed, as it has while it awaits a sign-off."""
    git, branch = Git(layout.repo), f"refs/heads/{layout.branch}"
    landed = (each for each in task.landing.intended if git.contains(branch, each))
    return any(_is_own(git, task, commit) for commit in landed)


def own_commits(git: Git, task: Task) -> list[str]:
    """Return the commits that the task has landed, oldest first."""
    return [each for each in dict.fromkeys(task.landing.landed) if _is_own(git, task, each)]


def _is_own(git: Git, task: Task, commit: str) -> bool:
    return is_message_of(task, git("cat-file", "commit", commit))


def is_message_of(task: Task, message: str) -> bool:
    # The intent of a task that changed nothing names someone else's commit. Version 0.1 landed a
    # task as a merge, whose subject names it.
    message = f"\n{message}\n"
    return f"\n{task_trailer(task.id)}\n" in message or f"\nLand {task.id}: " in message


def describe_skipped(layout: Layout, task: Task) -> str:
    if task.dropped_by:
        return f"{task.id} was dropped, and {task.dropped_by} reverts it"
    if is_on_branch(layout, task):
        return f"{task.id} was skipped, but its change had landed, and is part of the work"
    return f"{task.id} was skipped, and is not part of the work"
