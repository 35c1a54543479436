"""Runs GitHub's `gh` with the developer's login, so that it never asks anything."""

import json
import os
import re
import shutil
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import PIPE
from typing import Any

from orchestrator.errors import CommandError, Unavailable
from orchestrator.system.git import finish, without_git_location
from orchestrator.system.processes import spawn
from orchestrator.system.store_login import without_login
from orchestrator.text import one_line

_NEEDS_LOGIN = 4
_QUIET = dict.fromkeys(["GH_PROMPT_DISABLED", "GH_NO_UPDATE_NOTIFIER", "NO_COLOR"], "1")
# `gh pr create` runs `git status`, which would otherwise rewrite the developer's index.
_QUIET["GIT_OPTIONAL_LOCKS"] = "0"
# These would put colours or a pager into its JSON, or bury its errors in a trace.
_FOR_PEOPLE = ("CLICOLOR_FORCE", "GH_FORCE_TTY", "GH_DEBUG", "DEBUG")
_BAD_TOKEN = re.compile(r"(HTTP|status code:) 401\b")
_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


class GhError(CommandError):
    def has_status(self, *codes: int) -> bool:
        return any(f"HTTP {code}" in str(self) for code in codes)


class GhMissing(GhError):
    pass


class GhLoggedOut(GhError):
    pass


@dataclass(frozen=True)
class Gh:
    folder: Path
    timeout: float = 60
    env: Mapping[str, str] = field(default_factory=dict)
    # Held while each process starts; it raises once the caller may no longer act.
    guard: Callable[[], AbstractContextManager[object]] = nullcontext

    def __call__(self, *arguments: str, stdin: str = "") -> str:
        if shutil.which("gh") is None:
            raise GhMissing("`gh` is not on PATH")
        env = without_git_location(without_login(os.environ))
        env = {name: value for name, value in env.items() if name not in _FOR_PEOPLE}
        env |= {**self.env, **_QUIET}
        with self.guard():
            gh = spawn(["gh", *arguments], self.folder, env, stdin=PIPE)
        try:
            streams = finish(gh, self.timeout, stdin.encode(errors="replace"))
        finally:
            # Ctrl-C does not reach it.
            gh.kill()
        output, errors = (each.decode(errors="replace") for each in streams)
        if gh.returncode:
            raise _failure(" ".join(arguments[:2]), gh.returncode, errors)
        return output

    def json_lines(self, *arguments: str) -> list[Any]:
        lines = self(*arguments).split("\n")
        try:
            return [json.loads(line) for line in lines if line]
        except ValueError:
            raise GhError(f"`gh {' '.join(arguments[:2])}` gave no JSON") from None


def _failure(command: str, status: int, errors: str) -> CommandError:
    said = f"`gh {command}` failed: {one_line(errors, 600)}"
    if status == _NEEDS_LOGIN:
        return GhLoggedOut("`gh` is not logged in; run: gh auth login")
    if _BAD_TOKEN.search(errors):
        # A token in a variable wins over any login.
        named = " or ".join(filter(os.environ.get, _TOKENS))
        remedy = f"renew {named}, or unset it and run" if named else "run"
        return GhLoggedOut(f"the token of `gh` is expired or wrong; {remedy}: gh auth login")
    if "SAML enforcement" in errors:
        return GhLoggedOut(said)
    # Its status is 403, which must not be taken for a right that the login lacks.
    return Unavailable(said) if "rate limit" in errors.lower() else GhError(said)
