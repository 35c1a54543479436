"""The untracked files that `copy` brings from the developer's checkout into each workspace."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from orchestrator.system import trees


def real_names(repository: Path, names: Iterable[str]) -> list[str]:
    """Return the paths with links in their folders resolved, unless those leave the repository."""
    root = repository.resolve()
    paths = ((root / name).parent.resolve() / Path(name).name for name in names)
    return [str(path.relative_to(root)) for path in paths if path.is_relative_to(root)]


def copy_into(repository: Path, names: Iterable[str], workspace: Path) -> None:
    for name in names:
        if trees.behind_link(workspace, name):
            continue
        source, target = repository / name, workspace / name
        target.parent.mkdir(parents=True, exist_ok=True)
        trees.remove(target)
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True)
        else:
            shutil.copy2(source, target)
