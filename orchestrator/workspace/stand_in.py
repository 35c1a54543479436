"""Shows a workspace at the path of the developer's checkout, in a sandbox that has mounts.

Whatever points there, such as an editable install or `npm link`, then finds the code under test.
Of the developer's own files, only installed dependencies and what the command names stay visible.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from orchestrator.system import trees
from orchestrator.system.git import Git
from orchestrator.system.sandbox.kinds import Access, Policy
from orchestrator.workspace.build_output import installed_paths

# The workspace is mounted here, read-only, and the checkout's entries become links into it.
_MOUNT = ".swarmlead-workspace"
# Each is a mount, so those deep in a checkout with very many are left out.
_MOST_KEPT = 300
# Each link takes three arguments of the launcher, and a command line has a limit.
_MOST_EXPECTED = 1500
# This matches the last part of a rule of `.gitignore`, if that has no wildcard.
_IGNORED_NAME = re.compile(r"^(?:[^#!\n]*/)?([\w.@+-]{1,100})/?\r?$", re.M)


class OwnPaths(NamedTuple):
    kept: list[str]
    # Git ignores these in the checkout. Much of it was built there, and would be stale.
    ignored: list[str]


def own_paths(git: Git) -> OwnPaths:
    query = ("ls-files", "-z", "-o", "-i", "--exclude-standard", "--directory")
    # The plans' records grow with each task, and stay visible as a whole.
    ignored = [name.removesuffix("/") for name in git.names(*query, "--", ":(exclude).dwp")]
    return OwnPaths([".git", ".dwp", *_nearest(installed_paths(git))], _nearest(ignored))


def _nearest(names: list[str]) -> list[str]:
    return sorted(names, key=lambda name: name.count("/"))[:_MOST_KEPT]


def standing_in(
    policy: Policy, root: Path, own: OwnPaths, workspace: Path, command: str, env: list[str]
) -> Policy:
    """Return `policy` with the workspace shown at `root`. Paths named in `env` stay visible."""
    ruled = (Path(path) for path in policy.paths if Path(path).parent.is_relative_to(root))
    # A file that the command names is meant as it is, such as a script that no agent can change.
    named = [name for name in _named(root, [command]) if (root / name).is_file()]
    named += [name for name in _named(root, [command, *env]) if not (workspace / name).exists()]
    # `setup` may have linked the workspace to one of the developer's files.
    targets = (Path(os.path.realpath(workspace / n)) for n in [*own.ignored, *_named(root, env)])
    named += [str(each.relative_to(root)) for each in targets if root in each.parents]
    names = {*own.kept, *named, *(str(path.relative_to(root)) for path in ruled)}
    names = {n for n in names if os.path.lexists(root / n) and not trees.behind_link(root, n)}
    kept = {n for n in names if names.isdisjoint(map(str, PurePosixPath(n).parents))}
    links = {str(root / n): os.readlink(root / n) for n in kept if (root / n).is_symlink()}
    paths: dict[str, Access] = {str(root / n): "read" for n in kept if str(root / n) not in links}
    above = {str(folder) for name in kept for folder in PurePosixPath(name).parents}
    shown = set(_entries(workspace, above, own.ignored)) - kept - above - {_MOUNT}
    links |= {str(root / name): str(root / _MOUNT / name) for name in shown}
    return policy._replace(
        paths={**paths, **policy.paths, str(root): "hide"},
        mounts={str(root / _MOUNT): str(workspace)},
        links=links,
    )


def _named(root: Path, texts: Iterable[str]) -> Iterator[str]:
    home, prefix = re.escape(str(Path.home())), re.escape(f"{root}/")
    prefix = re.sub(rf"^{re.escape(home)}", lambda _: rf"(?:{home}|~|\$HOME)", prefix)
    for text in texts:
        for name in re.findall(rf"{prefix}([^\s:;'\"|&<>()]+)", text):
            if not (name := os.path.normpath(name)).startswith(("..", "/")) and name != ".":
                yield name


def _entries(workspace: Path, folders: set[str], ignored: list[str]) -> Iterator[str]:
    """Yield what these folders of the workspace have, and what a build may yet make in them.

    The links are made before the command starts. So each name that git ignores gets a link, which
    leads nowhere until the command makes it.
    """
    for folder in map(PurePosixPath, folders):
        names = {path.name for path in map(PurePosixPath, ignored) if path.parent == folder}
        if trees.is_folder(workspace / folder) and not trees.behind_link(workspace, str(folder)):
            names.update(os.listdir(workspace / folder))
        for each in (folder, *folder.parents):
            rules = os.fsdecode(trees.read_file(workspace, f"{each}/.gitignore") or b"")
            names.update(_IGNORED_NAME.findall(rules)[: _MOST_EXPECTED // len(folders)])
        yield from (str(folder / name) for name in names - {".", ".."})
