"""A pull request, as far as the lead acts on it."""

from typing import Literal, NamedTuple

# A check is red if it fails on the target branch too, and stuck if only a person can move it on.
CheckState = Literal["pending", "passed", "skipped", "failed", "red", "stuck"]

PullRequestState = Literal["open", "merged", "closed"]


class ForgeCheck(NamedTuple):
    name: str
    state: CheckState
    # This is the part of its log that shows the failure, or what else the forge says of it.
    detail: str = ""


class Comment(NamedTuple):
    id: str
    author: str
    text: str
    # These are its file and line, and the lines of the diff that it is about.
    place: str = ""
    hunk: str = ""


class PullRequest(NamedTuple):
    state: PullRequestState
    head: str = ""
    has_conflicts: bool = False
    checks: tuple[ForgeCheck, ...] = ()
    # These are by people who may write to the repository, and are not yet answered.
    comments: tuple[Comment, ...] = ()
