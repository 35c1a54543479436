"""Which plan a command means."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrator.errors import BadInput
from orchestrator.plan.layout import Layout, marker_file, state_home
from orchestrator.system.files import read_json

SETTINGS_NAME = "swarm.toml"
SETTINGS_LIMIT = 8 * 1024 * 1024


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
    """This one, and for a linked worktree or a lane's workspace, the main one."""
    yield repo
    borrowed = repo / ".git/objects/info/alternates"
    if repo.is_relative_to(state_home().resolve()) and borrowed.is_file():
        yield Path(os.fsdecode(borrowed.read_bytes()).removesuffix("\n")).parents[1]
    if (repo / ".git").is_file():
        from orchestrator.system.git import Git

        yield (repo / Git(repo)("rev-parse", "--git-common-dir")).resolve().parent


def started_plan(repo: Path, name: object, existing: object) -> Layout | None:
    """The plan that `swarm.toml` means by its `name`, or by its `plan` if it has one."""
    if isinstance(existing, str):
        return Layout(repo / existing) if marker_file(repo / existing).exists() else None
    for folder in sorted((repo / ".dwp" / "plans").glob("PLAN_*/"), reverse=True):
        marker = read_json(marker_file(folder))
        if marker and marker.get("name") == name:
            return Layout(folder)
    return None


def repository_root() -> Path:
    from orchestrator.system.git import Git, GitError

    try:
        return Path(Git(Path.cwd())("rev-parse", "--show-toplevel"))
    except GitError as error:
        if "not a git repository" not in str(error):
            raise BadInput(f"{Path.cwd()}: {error}") from None
        raise BadInput(
            f"{Path.cwd()} is not a git repository; go to your project, or run `git init` here "
            "and commit"
        ) from None


def read_toml(path: Path) -> tuple[str, dict[str, Any]]:
    import tomllib

    if not path.is_file():
        advice = "`swarmlead init` writes one, or name a plan folder with --plan"
        raise BadInput(f"{path} does not exist; {advice}")
    if path.stat().st_size > SETTINGS_LIMIT:
        raise BadInput(f"{path} is over the limit of {SETTINGS_LIMIT >> 20} MiB; split the plan")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return text, tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not UTF-8 (byte {error.start}); save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not valid TOML: {error}; {_remedy(text, error)}") from None
    except RecursionError:
        raise BadInput(f"{path} nests too deeply; no setting needs that") from None


def _remedy(text: str, error: Exception) -> str:
    """A curly quote or a no-break space looks right, so it is named."""
    import unicodedata

    if place := re.search(r"at line (\d+), column (\d+)", str(error)):
        culprit = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not culprit.isascii() and (name := unicodedata.name(culprit, "")):
            return f"that is a {name.lower()}, and outside its strings TOML takes only ASCII"
    return "correct the syntax there"
