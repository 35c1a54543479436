"""Decides what outlasts the switch of a workspace to another tree, and removes the rest.

A file stays only if it cannot make a check pass that would fail in a new checkout. Dependencies are
compared with what was installed. Build output stays only if its tool tracks its inputs.
"""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from orchestrator.model.preparation import Preparation
from orchestrator.model.surface import outside
from orchestrator.system import trees
from orchestrator.system.files import read_json, write_json
from orchestrator.system.git import GitBusy, GitError
from orchestrator.workspace import objects
from orchestrator.workspace.build_output import is_disposable
from orchestrator.workspace.checkout import Checkout
from orchestrator.workspace.dependencies import Dependencies

_CARGO_TRACKS = (".fingerprint", "build", "deps", "incremental")
_HASHED = re.compile(r".+-[0-9a-f]{16}(\.\w+)?")
# These caches in the temporary folder are keyed by content.
_BY_CONTENT = re.compile(r"jest(_\w+)?|node-compile-cache")


def clear(
    checkout: Checkout, tree: str, preparation: Preparation, tmp: Path, *, cold: bool
) -> list[str]:
    """Remove what must not stay in a checkout that has just been switched to `tree`.

    Return the paths that stay and could be taken for someone's work.
    """
    dependencies, untracked = Dependencies(checkout, preparation), checkout.untracked()
    last = checkout.state / "cleared-for.json"
    changed = None if cold else _changed_names(checkout, read_json(last), tree)
    if changed is None:
        dependencies.forget()
    kept = set(dependencies.restore(tree, untracked))
    for name in (name for name in untracked if name not in kept):
        if changed is None:
            trees.remove(checkout.path / name)
        else:
            _thin_out(checkout.path, name, changed, preparation.keep)
    _keep_only(tmp, [] if changed is None else filter(_BY_CONTENT.fullmatch, _names_in(tmp)))
    write_json(last, tree)
    left = (name for name in untracked if os.path.lexists(checkout.path / name))
    return [name for name in left if not is_disposable(checkout.path / name)]


def _changed_names(checkout: Checkout, old: str | None, new: str) -> set[str] | None:
    try:
        changes = objects.changes(checkout.git, old, new) if old else None
    except GitBusy:
        raise
    except GitError:
        return None
    if changes is None:
        return None
    names = {PurePosixPath(each.path).name for each in changes}
    # A build script that has lost an input is as good as changed.
    has_lost = any(c.new.mode == objects.ABSENT and not c.path.endswith(".rs") for c in changes)
    if has_lost and (checkout.path / "target").exists():
        tracked = checkout.git.names("ls-files", "-z")
        names |= {"build.rs"} & {PurePosixPath(path).name for path in tracked}
    return names


def _thin_out(root: Path, name: str, changed: set[str], keep: Collection[str]) -> None:
    path = root / name
    if keep and not outside([name], keep):
        return
    is_folder, is_crate = trees.is_folder(path), path.with_name("Cargo.toml").is_file()
    if is_folder and any(PurePosixPath(each).is_relative_to(name) for each in keep):
        for inner in _names_in(path):
            _thin_out(root, f"{name}/{inner}", changed, keep)
    elif is_folder and path.name == "__pycache__":
        _keep_only(path, [each for each in _names_in(path) if _is_current(path / each)])
    # What a build script has generated would outlive the lines that generate it.
    elif is_folder and is_crate and path.name == "target" and "build.rs" not in changed:
        _thin_out_cargo(path, depth=2)
    elif not (is_crate and path.name == "Cargo.lock" and "Cargo.toml" not in changed):
        trees.remove(path)


def _is_current(bytecode: Path) -> bool:
    """Python itself compares only a size and whole seconds, which a quick edit leaves the same."""
    source = bytecode.parent.with_name(f"{bytecode.name.partition('.')[0]}.py")
    with suppress(OSError):
        return source.stat().st_ctime_ns < bytecode.lstat().st_mtime_ns
    return False


def _thin_out_cargo(folder: Path, depth: int) -> None:
    """Keep what Cargo checks before each use. It links the programs anew, if they still exist."""
    if trees.is_folder(folder / ".fingerprint"):
        examples = folder / "examples"
        _keep_only(examples, filter(_HASHED.fullmatch, _names_in(examples)))
        _keep_only(folder, [*_CARGO_TRACKS, "examples"])
        return
    inner = [name for name in _names_in(folder) if depth and trees.is_folder(folder / name)]
    for name in inner:
        _thin_out_cargo(folder / name, depth - 1)
    _keep_only(folder, [*inner, "CACHEDIR.TAG", ".rustc_info.json"])


def _names_in(folder: Path) -> list[str]:
    return os.listdir(folder) if trees.is_folder(folder) else []


def _keep_only(folder: Path, names: Iterable[str]) -> None:
    present, kept = set(_names_in(folder)), set(names)
    for path in [folder / name for name in present - kept] if present & kept else [folder]:
        trees.remove(path)
