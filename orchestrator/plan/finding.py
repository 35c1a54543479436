"""Finds the plan that a command means, and restores its folder if that is gone."""

import os
from collections.abc import Iterator
from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.plan.layout import Layout, marker_file, repository_root, started_plan
from orchestrator.settings.file import SETTINGS_NAME, read_toml
from orchestrator.system.files import state_home


class NotStarted(BadInput):
    """`swarm.toml` is there, but `run` has not made its plan yet."""


def named_plan(option: Path | None) -> Path | None:
    return option or (Path(named) if (named := os.environ.get("SWARMLEAD_PLAN")) else None)


def find_plan(option: Path | None = None, *, only_to_read: bool = False) -> Layout:
    layout = _find(option)
    if not only_to_read:
        layout.refuse_if_copy()
    return layout


def _find(option: Path | None) -> Layout:
    if folder := named_plan(option):
        restore_if_gone(folder)
        return Layout(folder)
    repo = repository_root()
    for checkout in _checkouts(repo):
        if layout := _plan_of(checkout) or (_restore(checkout) and _plan_of(checkout)):
            return layout
    read_toml(repo / SETTINGS_NAME)
    raise NotStarted(f"the plan of {repo / SETTINGS_NAME} has not started; run `swarmlead run`")


def restore_if_gone(option: Path | None = None) -> None:
    """Bring back the plan that a command means, and its `swarm.toml`, as after `git clean -x`."""
    if (folder := named_plan(option)) is None:
        if _plan_of(repo := repository_root()) is None:
            _restore(repo)
    elif not marker_file(folder).exists() and folder.resolve().match(".dwp/plans/*"):
        _restore(folder.resolve().parents[2], folder)


def _restore(repo: Path, folder: Path | None = None) -> bool:
    from orchestrator.plan.restoring import restore

    return restore(repo, folder)


def _plan_of(checkout: Path) -> Layout | None:
    if not (checkout / SETTINGS_NAME).exists():
        return None
    document = read_toml(checkout / SETTINGS_NAME)[1]
    return started_plan(checkout, document.get("name"), document.get("plan"))


def _checkouts(repo: Path) -> Iterator[Path]:
    """Yield this checkout, and the main one if this is a linked worktree or a workspace."""
    yield repo
    borrowed = repo / ".git/objects/info/alternates"
    if repo.is_relative_to(state_home().resolve()) and borrowed.is_file():
        yield Path(os.fsdecode(borrowed.read_bytes()).removesuffix("\n")).parents[1]
    if (repo / ".git").is_file():
        from orchestrator.system.git import Git

        yield (repo / Git(repo)("rev-parse", "--git-common-dir")).resolve().parent
