"""Whether a task's worktree holds anything that the plan's branch lacks."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from pathlib import PurePosixPath

from orchestrator.plan.layout import Layout
from orchestrator.system.git import Git
from orchestrator.text import listed

GITLINK = "160000"


def remove_if_landed(
    layout: Layout,
    git: Git,
    task: str,
    copied: Collection[str],
    expendable: Callable[[], Collection[str]] | None,
    listing: AbstractContextManager[object] | None = None,
) -> str | None:
    """Remove the worktree, or say why not. Of ignored paths only the `expendable` may go, or all.

    Git's own check would not do: it deletes ignored files, and those in a submodule's folder.
    """
    tree = git.at(layout.worktree(task))
    if not tree.folder.exists():
        return None
    if not tree.contains(f"refs/heads/{layout.branch}", "HEAD"):
        return "it is on a commit that has not landed"
    changed, ignored = leftovers(tree, copied)
    if changed:
        return f"it has changes that have not landed: {listed(changed)}"
    if own := [path for path in _submodules(tree) if _holds_work(tree, path, layout.base)]:
        return f"what it has in the submodule {listed(own)} is nowhere else"
    if ignored and expendable and (unique := sorted({*ignored} - {*expendable()})):
        return f"it has files that git ignores: {listed(unique)}; `clean --ignored` removes it"
    with listing or nullcontext():
        git("worktree", "remove", "--force", str(tree.folder))
    return None


def leftovers(tree: Git, copied: Collection[str]) -> tuple[list[str], list[str]]:
    """The changed paths and the ignored ones, without copies and Python's caches."""
    flags = ("--no-renames", "--untracked-files=all", "--ignored=matching")
    entries = tree("status", "--porcelain", "-z", "--ignore-submodules=none", *flags).split("\0")
    changed: list[str] = []
    ignored: list[str] = []
    for entry in filter(None, entries):
        path = PurePosixPath(entry[3:])
        cache = "__pycache__" in path.parts and (path.suffix == ".pyc" or entry.startswith("!!"))
        if not cache and not any(path.is_relative_to(copy) for copy in copied):
            (ignored if entry.startswith("!!") else changed).append(entry[3:])
    return changed, ignored


def _submodules(tree: Git) -> list[str]:
    if not (tree.folder / ".gitmodules").exists():
        return []
    entries = tree("ls-files", "--stage", "-z").split("\0")
    return [entry.partition("\t")[2] for entry in entries if entry.startswith(GITLINK)]


def _holds_work(tree: Git, path: str, base: str) -> bool:
    folder = tree.folder / path
    if (folder / ".git").exists():
        return tree.ask("rev-parse", f"{base}:{path}") != tree.at(folder).commit_of("HEAD")
    return folder.is_dir() and any(folder.iterdir())
