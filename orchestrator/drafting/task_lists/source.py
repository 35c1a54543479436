"""Reads a task list's file, and the files that it links to, within the limits."""

import os
import re
import shlex
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from orchestrator.drafting.task_lists.markdown_tree import Outline
from orchestrator.errors import BadInput
from orchestrator.text import one_line

# As many as `swarm.toml` takes.
MOST_TASKS = 5000
# For all briefs together. It leaves room in `swarm.toml` for the rest.
MOST_TEXT = 4 * 1024 * 1024
_SIZE_LIMIT = 1024 * 1024
_MOST_LINES = 30_000


class Source:
    def __init__(self, path: Path, text: str, repo: Path) -> None:
        self.path, self.text, self._repo = path, text, repo
        self._linked_size = self._linked_lines = 0

    @cached_property
    def outline(self) -> Outline:
        if self.text.count("\n") > _MOST_LINES:
            raise self.too_large(f"{_MOST_LINES:,} lines")
        return Outline(self.text)

    @property
    def plan_command(self) -> str:
        return f"swarmlead plan --from {shlex.quote(str(self.path))}"

    def too_large(self, limit: str) -> BadInput:
        return BadInput(f"{self.path} is over the limit of {limit}; split the plan")

    def find(self, link: str) -> Path | None:
        """Return the regular file that a link names, if it is in the list's folder or below."""
        name = unquote(link.partition("#")[0])
        if "\0" in name or re.match(r"/|\w+:", name):
            return None
        folder = self.path.absolute().parent
        target = Path(os.path.realpath(folder / name))
        # A folder of the repository may itself be a link that leaves it.
        is_ours = Path(os.path.normpath(folder)).is_relative_to(self._repo)
        bounds = (folder, self._repo) if is_ours else (folder,)
        inside = all(target.is_relative_to(os.path.realpath(each)) for each in bounds)
        return target if inside and os.path.isfile(target) else None

    def read_linked(self, path: Path) -> str:
        text = read_text(path)
        self._linked_size += len(text)
        self._linked_lines += text.count("\n")
        if self._linked_size > MOST_TEXT or self._linked_lines > 2 * _MOST_LINES:
            raise self.too_large(f"4 MiB and {2 * _MOST_LINES:,} lines for its task files")
        return text

    def not_beside(self, link: str, line: int) -> str:
        return f"{self.path}:{line} links to {one_line(link)}, which is no file in its folder"


def read_source(path: Path, repo: Path) -> Source:
    return Source(path, read_text(path), repo)


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_SIZE_LIMIT + 1)
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        advice = "give --from a markdown file, or the tasks.json of Task Master"
        raise BadInput(f"{path}: {error.strerror}; {advice}") from None
    if len(text) > _SIZE_LIMIT:
        raise BadInput(f"{path} is over the limit of 1 MiB; split the plan")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BadInput(f"{path}:{line} holds a NUL character; remove it, or save the file as UTF-8")
    return text
