"""The environments and installed dependencies in the developer's checkout."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.system import trees
from orchestrator.system.git import Git
from orchestrator.workspace.build_output import is_environment, is_installed

# An untracked folder is searched this deep, as for `.tox/py312` or `.pixi/envs/default`.
_DEPTH = 2
# A folder with more folders than this holds data or build output.
_MOST_FOLDERS = 50


def installed_paths(git: Git) -> list[str]:
    """Return the installed dependencies of the checkout at whose root `git` runs."""
    root, found = git.folder, list[Path]()
    for name in git.names("ls-files", "-z", "-o", "--directory"):
        if name != ".dwp/" and os.path.isdir(path := root / name):
            found += [path] if is_installed(path) else _environments_in(path, _DEPTH)
    return [str(path.relative_to(root)) for path in found]


def _environments_in(folder: Path, depth: int) -> Iterator[Path]:
    if not (depth and trees.is_folder(folder)):
        return
    with suppress(OSError), os.scandir(folder) as entries:
        folders = sorted(Path(entry.path) for entry in entries if entry.is_dir())
        for path in folders[:_MOST_FOLDERS]:
            yield from [path] if is_environment(path) else _environments_in(path, depth - 1)
