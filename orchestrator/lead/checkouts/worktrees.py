"""The checkouts of tasks and of landings. The developer's own is never one of them."""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from orchestrator.errors import CommandError
from orchestrator.lead.checkouts.removal import leftovers, remove_if_landed
from orchestrator.lead.desk import Desk
from orchestrator.system.git import Git


class Worktrees:
    def __init__(self, desk: Desk) -> None:
        self._layout, self._fence = desk.layout, desk.fence
        self._copied = desk.settings.copied
        self.git = desk.fence.git.below(desk.layout.home).with_author()
        # Git cannot list worktrees while another call is half way through adding one.
        self.listing = threading.Lock()

    def head(self) -> str:
        if commit := self.git.commit_of(f"refs/heads/{self._layout.branch}"):
            return commit
        raise CommandError(f"the branch {self._layout.branch} is gone; restore it")

    def tip(self, task: str) -> str | None:
        return self.git.commit_of(self._ref(task))

    def ensure(self, task: str) -> Git:
        path = self._layout.worktree(task)
        ready = path.with_name(f"{task}.ready")
        if ready.exists() and path.exists() and not (path / ".git").is_file():
            self._relink(task, ready.read_bytes())
        if not (ready.exists() and (path / ".git").is_file()):
            if self.tip(task) is None:
                self._fence.move_refs(f"create {self._ref(task)} {self.head()}")
            if path.exists():
                self.set_aside(task, path)
            self.add(path, self._layout.task_branch(task))
            copy_into(self._layout.repo, self._copied, path)
            ready.write_bytes((path / ".git").read_bytes())
        return self.git.at(path)

    def content(self, task: str, left_out: Collection[str] = ()) -> str:
        """The tree of all that the task's checkout holds, made without changing its index."""
        git = self.ensure(task)
        with tempfile.TemporaryDirectory(dir=self._layout.home) as scratch:
            index = self._own_file(task, "index")
            if index.exists():
                shutil.copy2(index, scratch)
            git = git.with_env(GIT_INDEX_FILE=f"{scratch}/index")
            replace(git, settings=("core.sparseCheckout=false",))("add", "--all")
            # What `setup` and Python leave behind, in a repository that does not ignore it.
            start = git.commit_of("HEAD") or self.head()
            git("reset", "--quiet", start, "--", ":(glob)**/__pycache__/*.pyc")
            if left_out:
                # Not as in HEAD: a host commits them if it pushes before they are known.
                strays = (f":(literal){path}" for path in left_out)
                git("reset", "--quiet", self.head(), "--", *strays)
            if private := [f":(literal){path}" for path in self._copied]:
                git("rm", "-rfq", "--cached", "--ignore-unmatch", "--", *private)
            return git("write-tree")

    def collect(self, task: str, message: str, left_out: Collection[str]) -> str:
        """Commit what the agent left, wherever it left HEAD, onto the task's branch."""
        tree, git = self.content(task, left_out), self.git.at(self._layout.worktree(task))
        tip, head = self.tip(task), self.head()
        parents = [git.commit_of("HEAD") or tip or head]
        if (merging := git.commit_of("MERGE_HEAD")) and not git.contains(parents[0], merging):
            parents.append(merging)
        literal = git.with_env(GIT_LITERAL_PATHSPECS="1")
        copies = ("--full-history", *parents, f"^{head}", "--", *self._copied, *left_out)
        if (self._copied or left_out) and literal("rev-list", *copies):
            # A copy or a stray was committed, so these commits must stay off the plan's branch.
            parents = [git("merge-base", head, *parents)]
        commit = parents[0]
        if len(parents) > 1 or tree != git("rev-parse", f"{commit}^{{tree}}"):
            flags = [part for parent in parents for part in ("-p", parent)]
            commit = git("commit-tree", *flags, tree, stdin=message)
        updates = [f"update {self._ref(task)} {commit}"]
        if tip and tip not in parents and not git.contains(commit, tip):
            updates.append(f"update refs/swarmlead/{self._layout.name}/kept/{task}-{tip} {tip}")
        self._fence.move_refs(*updates)
        git("symbolic-ref", "HEAD", self._ref(task))
        git("reset", "--quiet")
        return commit

    def move_to(self, task: str, commit: str) -> None:
        """The caller has kept what the worktree holds. Ignored files stay."""
        self._fence.move_refs(f"update {self._ref(task)} {commit}")
        self.ensure(task)("reset", "--hard", "--quiet")

    def for_review(self, task: str, commit: str) -> Git:
        self.remove_review(task)
        path = self._layout.worktree(task, review=True)
        self.add(path, "--detach", commit)
        return self.git.at(path)

    def remove_review(self, task: str) -> None:
        self.discard(self._layout.worktree(task, review=True))

    def add(self, path: Path, *what: str) -> None:
        with self.listing:
            # Forced twice, to replace the entry of an add that was cut short.
            self.git("worktree", "add", "--quiet", "--force", "--force", str(path), *what)

    def discard(self, path: Path) -> None:
        with self.listing:
            _discard(path, self.git)

    def checked_out_at(self, task: str) -> str | None:
        """Where the plan's branch is checked out, but for the worktree that `collect` mends."""
        with self.listing:
            ref = f"refs/heads/{self._layout.branch}"
            place = self.git("for-each-ref", "--format=%(worktreepath)", ref)
        return place if place and Path(place) != self._layout.worktree(task) else None

    def ignored(self, task: str) -> list[str]:
        tree = self.git.at(self._layout.worktree(task))
        return leftovers(tree, self._copied)[1] if tree.folder.exists() else []

    def remove_if_landed(
        self, task: str, left_out: Collection[str], expendable: Callable[[], Collection[str]]
    ) -> str | None:
        copies = [*self._copied, *left_out]
        return remove_if_landed(self._layout, self.git, task, copies, expendable, self.listing)

    def drop_abandoned_lock(self, task: str, since: float) -> None:
        """Remove the index lock that a git of this lane left when it was killed."""
        if (self._layout.worktree(task) / ".git").exists():
            lock = self._own_file(task, "index.lock")
            with self._fence.held():
                if lock.exists() and lock.stat().st_mtime >= since:
                    lock.unlink()

    def _relink(self, task: str, link: bytes) -> None:
        """The agent removed the worktree's `.git`, or made a repository of its own there."""
        dot_git = self._layout.worktree(task) / ".git"
        if (dot_git.parent / os.fsdecode(link).removeprefix("gitdir: ").rstrip("\n")).is_dir():
            if dot_git.exists():
                self.set_aside(task, dot_git)
            dot_git.write_bytes(link)

    def set_aside(self, task: str, folder: Path) -> None:
        """Moved, not removed: it may hold work."""
        with self._fence.held():
            parent = self._layout.worktree(task).parent
            folder.rename(tempfile.mkdtemp(prefix=f"{task}.damaged-", dir=parent))

    def _ref(self, task: str) -> str:
        return f"refs/heads/{self._layout.task_branch(task)}"

    def _own_file(self, task: str, name: str) -> Path:
        git = self.git.at(self._layout.worktree(task))
        return Path(git("rev-parse", "--absolute-git-dir"), name)


def remove_landing_trees(folder: Path, git: Git) -> None:
    """They hold nothing but merges that can be made again."""
    for path in folder.glob("epoch*"):
        _discard(path, git)


def _discard(path: Path, git: Git) -> None:
    git.ask("worktree", "remove", "--force", "--force", str(path))
    with git.guard():
        shutil.rmtree(path, ignore_errors=True)


def copy_into(repo: Path, names: Collection[str], tree: Path) -> None:
    for name in names:
        source, target = repo / name, tree / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
        else:
            target.unlink(missing_ok=True)
            shutil.copy2(source, target)
