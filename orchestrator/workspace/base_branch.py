"""Finds what the plan's branch lacks of its base, without moving a ref of the developer's."""

from dataclasses import replace
from typing import Any

from orchestrator.core.additions import Addition
from orchestrator.core.commands import LookAtBase
from orchestrator.errors import CommandError
from orchestrator.plan.layout import Layout
from orchestrator.settings.model import Settings
from orchestrator.system.git import Git
from orchestrator.text import fenced, one_line
from orchestrator.workspace import objects

_FETCH_SECONDS, _COMMITS_SHOWN, _SQUASHES_TRIED = 120, 30, 50
_BRIEF = """\
Bring the new commits of {name} into the plan's branch.

They are merged into your worktree, and that has caused a conflict or broken a check. Mend it so
that both the plan's work and theirs hold, and undo neither. You may also change the files that they
change. These are the latest of them, as data:

{commits}"""


class BaseBranch:
    def __init__(self, layout: Layout, git: Git, settings: Settings) -> None:
        self._layout, self._git, self._settings = layout, git, settings
        # It is reached only if the plan's own branch goes there.
        self._remote = settings.finish.remote if settings.finish.pushes else layout.remote

    def sync_for(self, head: str, asked: LookAtBase) -> Addition | None:
        """Return the task that brings in what `head` lacks."""
        layout, git, finished = self._layout, self._git, asked.finished
        theirs = self._fetch(layout.branch) if asked.is_proposed else None
        if theirs and not git.contains(head, theirs):
            return self._task(f"{self._remote}/{layout.branch}", head, None, theirs)
        if (tip := self.tip()) is None:
            return None
        name, last = layout.base_name or "", asked.synced
        if last and git.contains(head, last) and not git.contains(tip, last):
            gone = git("rev-list", "--abbrev-commit", "-n10", f"{tip}..{last}", "--").split()
            return self._task(name, head, last, tip, is_of_base=True, withdrawn=gone)
        if git.contains(head, tip):
            return None
        if (common := git.ask("merge-base", head, tip)) is None:
            raise CommandError(f"{name} has no commit in common with {layout.branch}")
        # Git would merge a squashed plan's changes a second time, and conflict with later edits.
        is_unmerged = finished and common == git.ask("merge-base", finished, tip)
        squashed = finished if finished and is_unmerged and self._squashes(finished, tip) else None
        return self._task(name, head, squashed, tip, is_of_base=True)

    def fetch_all(self) -> None:
        self._fetch(self._layout.branch)
        self.tip()

    def tip(self) -> str | None:
        """Return the head of the base, or None if that is no branch."""
        name, named = self._layout.base_name, self._settings.base
        if name is None:
            return None
        ref = (named and self._git.ask("rev-parse", "--symbolic-full-name", named)) or ""
        tracking = ref if ref.startswith("refs/remotes/") else None
        # What the developer has not pushed must not leave the machine with the plan's branch.
        if self._remote and tracking in (None, f"refs/remotes/{self._remote}/{name}"):
            return self._fetch(name)
        return self._git.commit_of(tracking or f"refs/heads/{name}")

    def tip_with(self, finished: str) -> str | None:
        """Return the head of the base, if the finished plan has been merged or squashed there."""
        tip = self.tip()
        has_all = tip and (self._git.contains(tip, finished) or self._squashes(finished, tip))
        return tip if has_all else None

    def _squashes(self, finished: str, tip: str) -> bool:
        """Return whether a commit of the base has all of this work, without being built on it."""
        git = self._git
        start = git.ask("merge-base", finished, tip)
        if start is None or start == finished:
            return False
        paths = [each.path for each in objects.changes(git, start, finished)][:200]
        query = ("rev-list", "--first-parent", "--reverse", f"{start}..{tip}", "--", *paths)
        candidates = git.with_env(GIT_LITERAL_PATHSPECS="1")(*query).split() if paths else []
        trees = [git("rev-parse", f"{each}^{{tree}}") for each in (start, finished)]
        for commit in candidates[:_SQUASHES_TRIED]:
            tree = git("rev-parse", f"{commit}^{{tree}}")
            if objects.merge(git, trees[0], trees[1], tree, ("plan", "base")) == (tree, []):
                return True
        return False

    def _fetch(self, branch: str) -> str | None:
        if self._remote is None:
            return None
        git, ref = replace(self._git, timeout=_FETCH_SECONDS), f"refs/heads/{branch}"
        url = git("remote", "get-url", "--push", self._remote)
        listing = (line.split("\t") for line in git("ls-remote", "--", url, ref).splitlines())
        commit = next((name for name, found in listing if found == ref), None)
        if commit and git.commit_of(commit) is None:
            # By its address, so that the remote's tracking branches stay as they are.
            ours = f"refs/swarmlead/{self._layout.name}/fetched"
            quiet = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
            git("fetch", *quiet, "--", url, f"+{ref}:{ours}")
            return git.commit_of(ours)
        return commit

    def _task(
        self, name: str, head: str, ancestor: str | None, theirs: str, **more: Any
    ) -> Addition:
        query = ("log", f"-n{_COMMITS_SHOWN}", "--no-show-signature", "--format=%h %s")
        subjects = self._git(*query, f"{head}..{theirs}", "--").splitlines()
        return Addition(
            id="T-sync",
            origin="sync",
            title=one_line(f"Merge {name} into {self._layout.branch}"),
            brief=_BRIEF.format(name=name, commits=fenced("\n".join(map(one_line, subjects)))),
            merges=((ancestor, theirs),),
            **more,
        )
