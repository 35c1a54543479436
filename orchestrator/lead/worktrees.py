"""The checkouts of tasks and of landings. The developer's own is never one of them."""

import shutil
import tempfile
import threading
from pathlib import Path

from orchestrator.errors import CommandError
from orchestrator.lead.desk import Desk
from orchestrator.system.git import Git, GitError


class Worktrees:
    def __init__(self, desk: Desk) -> None:
        self._layout, self._fence = desk.layout, desk.fence
        self._copied = desk.settings.copied
        # Git must not take a checkout that has lost its `.git` for part of a repository above.
        ceiling = str(desk.layout.home)
        self.git = desk.fence.git.with_env(GIT_CEILING_DIRECTORIES=ceiling).with_author()
        # Git cannot list worktrees while another call is half way through adding one.
        self._lock = threading.Lock()

    def head(self) -> str:
        if commit := self.git.commit_of(f"refs/heads/{self._layout.branch}"):
            return commit
        raise CommandError(f"the branch {self._layout.branch} is gone; restore it")

    def tip(self, task: str) -> str | None:
        return self.git.commit_of(self._ref(task))

    def ensure(self, task: str) -> Git:
        path = self._layout.worktree(task)
        ready = path.with_name(f"{task}.ready")
        if not (ready.exists() and (path / ".git").exists()):
            if self.tip(task) is None:
                self._fence.move_refs(f"create {self._ref(task)} {self.head()}")
            if path.exists():
                # Moved, not removed: it may hold work.
                with self._fence.held():
                    aside = tempfile.mkdtemp(prefix=f"{task}.damaged-", dir=path.parent)
                    path.rename(aside)
            self._add(path, self._layout.task_branch(task))
            self.copy_into(path)
            ready.touch()
        return self.git.at(path)

    def content(self, task: str) -> str:
        """The tree of all that the task's checkout holds, made without changing its index."""
        git = self.ensure(task)
        with tempfile.TemporaryDirectory(dir=self._layout.home) as scratch:
            index = self._own_file(task, "index")
            if index.exists():
                shutil.copy2(index, scratch)
            git = git.with_env(GIT_INDEX_FILE=f"{scratch}/index", GIT_LITERAL_PATHSPECS="1")
            git("add", "--all")
            if self._copied:
                git("rm", "-rfq", "--cached", "--ignore-unmatch", "--", *self._copied)
            return git("write-tree")

    def collect(self, task: str, message: str) -> str:
        """Commit what the agent left, wherever it left HEAD, onto the task's branch."""
        tree, git = self.content(task), self.git.at(self._layout.worktree(task))
        tip, head = self.tip(task), self.head()
        parents = [git.commit_of("HEAD") or tip or head]
        if (merging := git.commit_of("MERGE_HEAD")) and not git.contains(parents[0], merging):
            parents.append(merging)
        literal = git.with_env(GIT_LITERAL_PATHSPECS="1")
        copies = ("--full-history", *parents, f"^{head}", "--", *self._copied)
        if self._copied and literal("rev-list", *copies):
            # The agent committed a copied file, so its commits must stay off the plan's branch.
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

    def scratch(self, commit: str) -> Git:
        """This epoch's landing tree, holding `commit` and nothing else."""
        path = self._layout.landing_trees / f"epoch{self._fence.epoch}"
        git = self.git.at(path)
        if not (path / ".git").exists():
            remove_landing_trees(self._layout.landing_trees, self.git)
            self._add(path, "--detach", commit)
            return git
        try:
            git("checkout", "--quiet", "--force", "--detach", commit)
            git("clean", "-ffdxq")
        except GitError:
            # A gate broke it. The next landing makes a new one.
            remove_landing_trees(self._layout.landing_trees, self.git)
            raise
        return git

    def copy_into(self, tree: Path) -> None:
        for name in self._copied:
            source, target = self._layout.repo / name, tree / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
            else:
                target.unlink(missing_ok=True)
                shutil.copy2(source, target)

    def checked_out_at(self) -> str | None:
        """Where the plan's branch is checked out, if anywhere."""
        with self._lock:
            ref = f"refs/heads/{self._layout.branch}"
            return self.git("for-each-ref", "--format=%(worktreepath)", ref) or None

    def remove_if_landed(self, task: str) -> None:
        """Git itself refuses to remove a checkout with changes."""
        path = self._layout.worktree(task)
        if path.exists() and self.git.at(path).contains(self.head(), "HEAD"):
            with self._lock:
                self.git.ask("worktree", "remove", str(path))

    def drop_abandoned_lock(self, task: str, since: float) -> None:
        """Remove the index lock that a git of this lane left when it was killed."""
        if (self._layout.worktree(task) / ".git").exists():
            lock = self._own_file(task, "index.lock")
            with self._fence.held():
                if lock.exists() and lock.stat().st_mtime >= since:
                    lock.unlink()

    def _add(self, path: Path, *what: str) -> None:
        with self._lock:
            # Forced twice, to replace the entry of an add that was cut short.
            self.git("worktree", "add", "--quiet", "--force", "--force", str(path), *what)

    def _ref(self, task: str) -> str:
        return f"refs/heads/{self._layout.task_branch(task)}"

    def _own_file(self, task: str, name: str) -> Path:
        git = self.git.at(self._layout.worktree(task))
        return Path(git("rev-parse", "--absolute-git-dir"), name)


def remove_landing_trees(folder: Path, git: Git) -> None:
    """They hold nothing but merges that can be made again."""
    for path in folder.glob("epoch*"):
        git.ask("worktree", "remove", "--force", "--force", str(path))
        with git.guard():
            shutil.rmtree(path, ignore_errors=True)
