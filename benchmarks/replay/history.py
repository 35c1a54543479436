"""The commits to replay, read from the clone that was given."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import BadInput
from orchestrator.system.git import Git


class Commit(NamedTuple):
    id: str
    parent: str
    subject: str

    @property
    def order(self) -> str:
        """The line of its brief."""
        return f"Reach the content of commit {self.id}."


class History(NamedTuple):
    git: Git
    base: str
    # Oldest first, and without those that change no file: no task may do that.
    commits: list[Commit]

    @property
    def last_tree(self) -> str:
        return self.git("rev-parse", f"{self.commits[-1].id}^{{tree}}")

    def patch(self, commit: Commit) -> bytes:
        form = ("--patch", "--binary", "--full-index")
        return os.fsencode(self.git("diff-tree", *form, commit.parent, commit.id) + "\n")

    def changed(self, commit: Commit) -> list[str]:
        names = self.git("diff-tree", "-r", "-z", "--name-only", commit.parent, commit.id)
        return names.split("\0")[:-1]

    def overlaps(self) -> list[list[int]]:
        """For each commit, the numbers of the earlier ones that change one of its files."""
        changed = [set(self.changed(each)) for each in self.commits]
        return [[n for n in range(at) if changed[n] & own] for at, own in enumerate(changed)]

    def files(self, commit: Commit) -> list[str]:
        return self.git("ls-tree", "-r", "-z", "--name-only", commit.id).split("\0")[:-1]

    def as_markdown(self) -> str:
        """A numbered list, so that each task needs the one before."""
        items = (
            f"1. {_plain(each.subject)} ({each.id[:7]})\n\n   {each.order}\n"
            for each in self.commits
        )
        return "\n".join(["# Replay upstream's history\n", *items])


def read_history(clone: Path, span: str) -> History:
    top = Git(clone).ask("rev-parse", "--show-toplevel")
    git = Git(Path(top) if top else clone.resolve())
    if git.ask("rev-parse", "--git-dir") is None:
        raise BadInput(f"git cannot read {clone} as a repository; give a clone of your own")
    first, dots, last = span.partition("..")
    base, tip = git.commit_of(first), git.commit_of(last or "HEAD")
    if not (dots and base and tip):
        raise BadInput(f"{span} is no range in {clone}; give one such as main~10..main")
    lines = git("rev-list", "--first-parent", "--reverse", f"{base}..{tip}").split()
    if lines and git.commit_of(f"{lines[0]}^") != base:
        raise BadInput(f"{first} is not among the first parents of {last}; give one that is")
    commits = [
        Commit(each, parent, git("log", "-1", "--no-show-signature", "--format=%s", each))
        for parent, each in zip([base, *lines], lines, strict=False)
        if git.ask("diff-tree", "--quiet", parent, each) is None
    ]
    if not commits:
        raise BadInput(f"no commit in {span} changes a file; give another range")
    return History(git, base, commits)


def _plain(subject: str) -> str:
    """Without what `init` would read as markup, such as a ticked box."""
    return re.sub(r"^\W+|[^\w .,'#/@:+-]", "", subject)
