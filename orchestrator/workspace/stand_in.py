"""Showing a workspace at the path of the developer's checkout, for a sandbox that has mounts.

Whatever points there, such as an editable install or `npm link`, then finds the code under test.
What the developer has installed or keeps out of git stays visible.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from orchestrator.system import trees
from orchestrator.system.git import Git
from orchestrator.system.sandbox.policy import Access, Policy
from orchestrator.workspace.build_output import is_build_output, is_environment

# The workspace is mounted here, read-only, and the checkout's entries become links into it.
_MOUNT = ".swarmlead-workspace"
# Each is a mount, so those deep in a checkout with very many are left out.
_MOST_KEPT = 300


def own_paths(git: Git) -> list[str]:
    """What the checkout has beside its source, but no build output, which would be stale."""
    root = git.folder
    query = ("ls-files", "-z", "-o", "-i", "--exclude-standard", "--directory")
    ignored = (name.removesuffix("/") for name in git.names(*query))
    kept = [n for n in ignored if is_environment(root / n) or not is_build_output(root / n)]
    kept += [path.name for path in root.iterdir() if is_environment(path)]
    return [".git", ".dwp", *sorted(kept, key=lambda name: name.count("/"))[:_MOST_KEPT]]


def standing_in(
    policy: Policy, root: Path, own: list[str], workspace: Path, command: str, env: Iterable[str]
) -> Policy:
    """`own` is from `own_paths`, and `env` has the values of the command's variables."""
    ruled = (Path(path) for path in policy.paths if Path(path).parent.is_relative_to(root))
    # A file that the command names is meant as it is, such as a script that no agent can change.
    named = [name for name in _named(root, [command]) if (root / name).is_file()]
    named += [name for name in _named(root, [command, *env]) if not (workspace / name).exists()]
    names = {*own, *named, *(str(path.relative_to(root)) for path in ruled)}
    names = {n for n in names if os.path.lexists(root / n) and not trees.behind_link(root, n)}
    kept = {n for n in names if names.isdisjoint(map(str, PurePosixPath(n).parents))}
    links = {
        str(root / name): os.readlink(root / name) for name in kept if (root / name).is_symlink()
    }
    paths: dict[str, Access] = {str(root / name): "read" for name in kept}
    paths = {path: access for path, access in paths.items() if path not in links}
    above = {str(folder) for name in kept for folder in PurePosixPath(name).parents}
    links |= {
        str(root / name): str(root / _MOUNT / name)
        for name in _entries(workspace, ".", kept, above)
    }
    return policy._replace(
        paths={**paths, **policy.paths, str(root): "hide"},
        mounts={str(root / _MOUNT): str(workspace)},
        links=links,
    )


def _named(root: Path, texts: Iterable[str]) -> Iterator[str]:
    home = re.escape(str(Path.home()))
    prefix = re.sub(
        rf"^{re.escape(home)}", lambda _: rf"(?:{home}|~|\$HOME)", re.escape(f"{root}/")
    )
    for text in texts:
        for name in re.findall(rf"{prefix}([^\s:;'\"|&<>()]+)", text):
            if not (name := os.path.normpath(name)).startswith(("..", "/")) and name != ".":
                yield name


def _entries(workspace: Path, folder: str, kept: set[str], above: set[str]) -> Iterator[str]:
    for entry in os.listdir(workspace / folder):
        name = os.path.normpath(f"{folder}/{entry}")
        if name in above:
            yield from (
                _entries(workspace, name, kept, above) if trees.is_folder(workspace / name) else ()
            )
        elif name not in kept and name != _MOUNT:
            yield name
