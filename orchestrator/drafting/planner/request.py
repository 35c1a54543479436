"""Reads what is to be planned: the developer's words, a document of theirs, or an issue."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import BadInput, CommandError
from orchestrator.system.gh import Gh, GhMissing

# In bytes, for each of the three. With more, a model's context has no room for the repository.
SIZE_LIMIT = 100_000


class Request(NamedTuple):
    """Each part is empty if it was not given. Anyone may have written the issue."""

    goal: str
    document: str
    issue: str


def read_request(repo: Path, goal: str | None, source: Path | None, issue: int | None) -> Request:
    if goal is None and source is None and issue is None:
        raise BadInput('say what to plan: swarmlead plan "GOAL", --from FILE or --issue N')
    return Request(
        "" if goal is None else _text("the goal", os.fsencode(goal)),
        "" if source is None else _text(str(source), _read(source)),
        "" if issue is None else _text(f"issue {issue}", _issue(repo, issue)),
    )


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(SIZE_LIMIT + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}; give --from a text file") from None


def _text(name: str, data: bytes) -> str:
    if len(data) > SIZE_LIMIT:
        advice = "commit the text as a file, and name that file in the goal"
        raise BadInput(f"{name} is over the limit of {SIZE_LIMIT:,} bytes; {advice}")
    try:
        text = data.decode("utf-8-sig").replace("\r\n", "\n").strip()
    except UnicodeDecodeError:
        raise BadInput(f"{name} is not UTF-8; give it as UTF-8") from None
    if "\0" in text:
        raise BadInput(f"{name} holds a NUL character; remove it, or give the text as UTF-8")
    if not text:
        raise BadInput(f"{name} is empty; say what to build")
    return text


def _issue(repo: Path, number: int) -> bytes:
    try:
        issue = json.loads(_gh_issue_view(repo, number))
        text = f"Issue {number}: {issue['title']}\n\n{issue['body'] or ''}"
    except (ValueError, TypeError, KeyError):
        problem = f"`gh issue view {number}` gave no title and body"
        raise CommandError(f"{problem}; upgrade `gh`, or use --from FILE") from None
    return text.encode(errors="replace")


def _gh_issue_view(repo: Path, number: int) -> str:
    """Return the issue's title and body as JSON. Its comments are left out."""
    try:
        return Gh(repo)("issue", "view", str(number), "--json", "title,body")
    except GhMissing:
        problem = "--issue needs `gh`, which is not on PATH"
        raise BadInput(f"{problem}; install it, or use --from FILE") from None
