"""Runs GitHub's `gh` with the developer's login, so that it never asks anything."""

import json
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import PIPE
from typing import Any

from orchestrator.errors import CommandError
from orchestrator.system.git import finish, without_git_location
from orchestrator.system.processes import spawn
from orchestrator.system.store_login import without_login
from orchestrator.text import one_line

_NEEDS_LOGIN = 4
_QUIET = ("GH_PROMPT_DISABLED", "GH_NO_UPDATE_NOTIFIER", "NO_COLOR")
# These would put colours or a pager into its JSON.
_FOR_TERMINALS = ("CLICOLOR_FORCE", "GH_FORCE_TTY")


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
        env = {name: value for name, value in env.items() if name not in _FOR_TERMINALS}
        env |= {**self.env, **dict.fromkeys(_QUIET, "1")}
        with self.guard():
            gh = spawn(["gh", *arguments], self.folder, env, stdin=PIPE)
        try:
            streams = finish(gh, self.timeout, stdin.encode(errors="replace"))
        finally:
            # Ctrl-C does not reach it.
            gh.kill()
        output, errors = (each.decode(errors="replace") for each in streams)
        if gh.returncode == _NEEDS_LOGIN or (gh.returncode and "HTTP 401" in errors):
            raise GhLoggedOut("`gh` is not logged in; run: gh auth login")
        if gh.returncode:
            raise GhError(f"`gh {' '.join(arguments[:2])}` failed: {one_line(errors, 600)}")
        return output

    def json_lines(self, *arguments: str) -> list[Any]:
        lines = self(*arguments).split("\n")
        try:
            return [json.loads(line) for line in lines if line]
        except ValueError:
            raise GhError(f"`gh {' '.join(arguments[:2])}` gave no JSON") from None
