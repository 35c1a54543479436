"""The git remote of a shared plan: its branch, and the stamp that fences it."""

import json
import os
import threading
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from orchestrator.errors import CommandError, Deposed
from orchestrator.plan.layout import remote_branch_ref
from orchestrator.system.git import Git, GitBusy, GitError
from orchestrator.system.pushing import PushRefused, push

_TIMEOUT = 300
_FETCH = ("fetch", "--prune", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no")


class RemoteAway(GitBusy):
    """The remote cannot be reached, and is worth another try."""


class Stamp(NamedTuple):
    commit: str
    plan: str
    epoch: int


class Remote:
    """The git remote of a shared plan. Each method takes the `git` to run, which may be fenced."""

    def __init__(self, remote: str, name: str, plan: str = "") -> None:
        self.name, self._plan = remote, plan
        self._branch = f"refs/heads/swarm/{name}"
        self._ours = f"refs/swarmlead/{name}"
        self._stamp, self.their_branch = f"{self._ours}/shared/epoch", remote_branch_ref(name)
        self._lock = threading.RLock()

    def fetch(self, git: Git) -> None:
        # Both are patterns, as git fails on a plain name that the remote lacks.
        wanted = [f"+{self._ours}/shared/*:{self._ours}/shared/*"]
        wanted.append(f"+{self._branch}*:{self.their_branch}*")
        try:
            with self._lock:
                replace(git, timeout=_TIMEOUT)(*_FETCH, "--refmap=", "--", self.name, *wanted)
        except GitError as error:
            raise self._away("fetch", error) from None

    def stamp(self, git: Git) -> Stamp | None:
        """Return the remote's stamp, as it was last fetched or pushed."""
        line = git("for-each-ref", "--format=%(objectname) %(subject)", self._stamp)
        if not line:
            return None
        commit, _, subject = line.partition(" ")
        try:
            fields = json.loads(subject)
            stamp = Stamp(commit, str(fields["plan"]), int(fields["epoch"]))
        except (ValueError, KeyError, TypeError):
            raise CommandError(f"{self._stamp} on {self.name} is not swarmlead's") from None
        if self._plan not in ("", stamp.plan):
            raise CommandError(f"{self._stamp} on {self.name} is of another plan with this name")
        return stamp

    def head(self, git: Git) -> str | None:
        return git.commit_of(self.their_branch)

    def begin(self, git: Git, epoch: int) -> None:
        """Fence earlier leads out of the remote, and make its branch and ours the same."""
        self._push_fenced(git, epoch)
        self.fetch(git)
        self.follow(git)
        if (ours := git.commit_of(self._branch)) and ours != self.head(git):
            self.land(git, epoch, ours)

    def land(self, git: Git, epoch: int, commit: str) -> None:
        try:
            self._push_fenced(replace(git, hooks=True), epoch, f"{commit}:{self._branch}")
        except RemoteAway:
            raise
        except GitError:
            # Someone else may have moved it, or an earlier push whose answer was lost.
            self.follow(git)
            raise
        git("update-ref", self.their_branch, commit)

    def follow(self, git: Git) -> None:
        """Bring the local branch up to the remote's, as last fetched."""
        ours, theirs = git.commit_of(self._branch), self.head(git)
        if theirs is None or (ours and git.contains(ours, theirs)):
            return
        if place := git("for-each-ref", "--format=%(worktreepath)", self._branch):
            branch = self._branch.removeprefix("refs/heads/")
            raise GitBusy(("update-ref",), f"{branch} is checked out in {place}; switch away")
        updates = [f"update {self._branch} {theirs} {ours or '0' * len(theirs)}"]
        if ours and not git.contains(theirs, ours):
            updates.append(f"update {self._ours}/kept/branch-{ours} {ours}")
        try:
            git.move_refs(*updates)
        except GitError:
            if git.commit_of(self._branch) == ours:
                raise
            # Another thread or process of this host was following too.
            self.follow(git)

    def try_a_push(self, git: Git) -> None:
        """Push two refs at once, as a landing does, and remove them."""
        trial = f"{self._ours}/shared/trial-{os.urandom(4).hex()}"
        commit = git("commit-tree", git("mktree"), "-m", "A trial")
        self._push(git, f"{commit}:{trial}-a", f"{commit}:{trial}-b")
        with suppress(GitError):
            self._push(git, f":{trial}-a", f":{trial}-b")

    def _push_fenced(self, git: Git, epoch: int, *refspecs: str) -> None:
        """Push with a new stamp each time, because the remote checks only refs that change."""
        subject = json.dumps({"plan": self._plan, "epoch": epoch, "push": os.urandom(8).hex()})
        new = git("commit-tree", git("mktree"), "-m", subject)
        with self._lock:
            while True:
                known = self.stamp(git)
                if known and known.epoch > epoch:
                    raise Deposed
                if known and known.commit == new:
                    return
                lease = f"--force-with-lease={self._stamp}:{known.commit if known else ''}"
                try:
                    self._push(git, f"{new}:{self._stamp}", *refspecs, lease=lease)
                    git("update-ref", self._stamp, new)
                    return
                except GitError:
                    self.fetch(git)
                    if self.stamp(git) == known:
                        raise

    def _push(self, git: Git, *refspecs: str, lease: str = "--no-force-with-lease") -> None:
        """Never push one by one: the branch would then move although the stamp was refused."""
        # A stamp alone is not the developer's work, so a locked key holds up no takeover.
        is_signed = len(refspecs) > 1 and _signs_pushes(git)
        signing = "--signed=if-asked" if is_signed else "--no-signed"
        # A push option may ask the remote for something, such as a merge request.
        git = replace(git, timeout=_TIMEOUT, settings=(*git.settings, "push.pushOption="))
        try:
            push(git, self.name, *refspecs, options=(lease, signing))
        except PushRefused:
            raise
        except GitError as error:
            raise self._away("push", error) from None

    def _away(self, verb: str, error: GitError) -> RemoteAway:
        cause = str(error).removeprefix(f"git {verb} failed: ").partition("\n")[0]
        return RemoteAway((f"{verb} with {self.name}",), cause)


def _signs_pushes(git: Git) -> bool:
    return git.ask("config", "--type=bool-or-str", "push.gpgSign") not in (None, "false")
