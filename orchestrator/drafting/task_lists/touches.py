"""Turns the paths that a task names into its `touches`.

Nothing lands outside `touches`, while a task without them merely works alone. So in any doubt a
task gets none.
"""

import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from orchestrator.drafting.task_lists.listing import Entry
from orchestrator.drafting.task_lists.mentions import Mention, is_test
from orchestrator.drafting.task_lists.places_of_tests import PlacesOfTests
from orchestrator.settings.toolchain import Package
from orchestrator.system.git import Git

_TOOL_FOLDERS = (".specify", ".kiro", ".dwp")
# What the planning tools write beside a list. Tasks cite these by their names alone.
_PLAN_FILE = re.compile(
    r"(?:spec|plan|tasks|research|data-model|quickstart|design|requirements|constitution)\.md"
    r"|contracts/.*\.(?:md|ya?ml|json)|contracts/|(?:.*/)?(?:specs/\d|\.kiro/|\.specify/).*"
)
# These leave the repository, have a blank to fill in, or are DWP's own records.
_UNUSABLE = re.compile(
    r"^[/~@$]|[{}<>:…]|\.\.|(?i:xxx|yyyy|timestamp)|^(?:\.dwp|analysis_results)/"
)
# A package manager or a generator writes files that no list names.
_SETS_UP = re.compile(r"(?i)\b(?:install|initiali[sz]e|scaffold|dependencies|project structure)\b")
# "Validate the input in src/form.py" asks for code.
_ALSO_BUILDS = re.compile(r"(?i)(?:test|validate|ensure|check)\b")
_MANIFEST = re.compile(r"(?:.*/)?(?:package\.json|pyproject\.toml|Cargo\.toml|go\.mod|Gemfile)")


class Files:
    """The files of the repository, and those that the tasks so far will add to it."""

    def __init__(self, tracked: Iterable[str], base: str = ".") -> None:
        """`base` is the folder that the list's paths start from."""
        self._base = "" if base == "." else f"{base}/"
        self._paths: set[str] = set()
        # Each path under its last part. Folders end with a slash.
        self._by_name: dict[str, list[str]] = {}
        self._tests = PlacesOfTests()
        for path in tracked:
            self._add(path)

    def expect(self, entries: Iterable[Entry]) -> None:
        """Learn from all tasks where tests go, as a new repository cannot show that."""
        for mention in (each for entry in entries for each in entry.mentions):
            if mention.use != "read" and "/" in mention.path and not _UNUSABLE.search(mention.path):
                self._tests.add(self._from_root(mention.path))

    def touches(self, entry: Entry) -> list[str]:
        """Return what the task may change. Call it for the tasks in the order of the list."""
        named = [each for each in entry.mentions if each.use != "read"]
        if any(_is_plan_edit(each, entry) for each in named):
            return []
        uses = [(self._resolve(e.path), e.use) for e in named if not _PLAN_FILE.fullmatch(e.path)]
        paths = list(dict.fromkeys(path for path, _ in uses if path))
        new = {path for path in paths if path not in self._paths}
        # Whatever the language, a file that does not exist cannot be meant for reading.
        is_sure = any(use == "write" for _, use in uses) or len(new) == len(paths) == 1
        for path in paths:
            self._add(path)
        if not is_sure or not all(path for path, _ in uses) or _is_wide(entry, paths):
            return []
        if any(map(is_test, paths)):
            # A new module of Rust also needs a line in its parent.
            return [] if any(p.endswith(".rs") and not is_test(p) for p in new) else paths
        places = [self._tests.for_code(path, is_new=path in new) for path in paths]
        if None in places:
            return []
        return list(dict.fromkeys([*paths, *(each for found in places for each in found or ())]))

    def _resolve(self, path: str) -> str | None:
        """Return the path from the repository's root, or None if that would be a guess."""
        if _UNUSABLE.search(path):
            return None
        path = re.sub(r"/\*+$", "/", path)
        whole = self._from_root(path)
        first = f"{path.partition('/')[0]}/"
        if whole in self._paths or self._from_root(first) in self._paths:
            return whole
        # Lists shorten paths, as in `user.py` or `models/user.py`.
        namesakes = self._by_name.get(_last_part(path), [])[:200]
        longer = [each for each in namesakes if each.endswith(f"/{path}")]
        if "/" not in path and re.fullmatch(r"\..*|[A-Z]+\.md|\w+file|.*\.config\.\w+", path):
            return whole
        if len(longer) == 1:
            return longer[0]
        is_common = first in ("src/", "tests/", "docs/") and not longer
        return whole if "/" in path and (is_common or first not in self._by_name) else None

    def _from_root(self, path: str) -> str:
        return path if path.startswith(self._base) else f"{self._base}{path}"

    def _add(self, path: str) -> None:
        self._tests.add(path)
        while path not in self._paths and path not in ("", "/"):
            self._paths.add(path)
            self._by_name.setdefault(_last_part(path), []).append(path)
            path = f"{posixpath.dirname(path.rstrip('/'))}/"


def files_around(path: Path, package: Package) -> Files:
    """Return the files, for a list whose paths start at its tool's project or at the package."""
    folders = Path(os.path.abspath(path)).parents
    ours = (each for each in folders if each.is_relative_to(package.repo))
    projects = (each for each in ours if any(os.path.isdir(each / n) for n in _TOOL_FOLDERS))
    base = next(projects, package.folder).relative_to(package.repo).as_posix()
    return Files(Git(package.repo).names("ls-files", "-z"), base)


def _last_part(path: str) -> str:
    return path[path.rfind("/", 0, -1) + 1 :]


def _is_plan_edit(mention: Mention, entry: Entry) -> bool:
    edits = rf"(?i:update|edit|add to|write|create) `?{re.escape(mention.path)}"
    return bool(_PLAN_FILE.fullmatch(mention.path) and re.search(edits, entry.text[:2000]))


def _is_wide(entry: Entry, paths: list[str]) -> bool:
    """Return whether a task will change more than it names."""
    # What a check finds may have to be mended anywhere.
    checks_others = entry.only_checks and not _ALSO_BUILDS.match(entry.title)
    sets_up = _SETS_UP.search(entry.title) or any(map(_MANIFEST.fullmatch, paths))
    return bool(checks_others or sets_up)
