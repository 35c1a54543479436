"""Says which files tasks may change at the same time, and how a lock file is made anew."""

import posixpath
import re
from collections.abc import Collection
from typing import NamedTuple

from orchestrator.model.surface import outside

_CHANGELOG = re.compile(
    r"(?i:(changelog|changes|history|news)\.(md|rst|txt|adoc))|CHANGE(LOG|S)|NEWS"
)
_TEST_DATA = frozenset(["test", "tests", "testdata", "fixtures", "__fixtures__", "spec"])


class LockCommand(NamedTuple):
    # It brings the file in line with the manifests, and keeps the versions that still fit.
    command: str
    resolves_conflicts: bool = False


_LOCK_FILES = {
    "package-lock.json": LockCommand("npm install --package-lock-only --ignore-scripts", True),
    "pnpm-lock.yaml": LockCommand("pnpm install --lockfile-only --no-frozen-lockfile", True),
    "yarn.lock": LockCommand("YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install", True),
    "bun.lock": LockCommand("bun install --lockfile-only"),
    "uv.lock": LockCommand("uv lock"),
    "poetry.lock": LockCommand("poetry lock"),
    "Cargo.lock": LockCommand("cargo update --workspace"),
    "Gemfile.lock": LockCommand("bundle lock"),
    "go.sum": LockCommand("go mod tidy"),
}


def is_shared(path: str, shared: Collection[str] | None) -> bool:
    if shared is not None:
        return not outside([path], shared)
    *folders, name = posixpath.normpath(path).split("/")
    if not _TEST_DATA.isdisjoint(folders):
        return False
    # Deeper in a tree, a file such as `history.txt` is anything but a changelog.
    is_prominent = name.partition(".")[0].isupper() or folders in ([], ["docs"], ["doc"])
    return name in _LOCK_FILES or (is_prominent and bool(_CHANGELOG.fullmatch(name)))


def lock_command(path: str) -> LockCommand | None:
    return _LOCK_FILES.get(posixpath.basename(path))
