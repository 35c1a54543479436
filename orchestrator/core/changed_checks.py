"""Decides which alterations of the checks need approval, and puts them into words."""

from collections.abc import Collection, Iterable
from typing import Literal

from orchestrator.core.evidence import ChangedCheck, Names

How = Literal["gone", "skipped", "failing", "shortened"]
# Each has how a check was altered, the test, command or file, and the files that are the cause.
Alteration = tuple[How, str, tuple[str, ...]]

_WORDS: dict[How, str] = {
    "gone": "no longer run",
    "skipped": "now skipped",
    "failing": "failing on the new code, as written before",
    "shortened": "with fewer checks than before",
}


def grouped(alterations: Iterable[Alteration], touches: Collection[str]) -> list[ChangedCheck]:
    """Return one entry for each way and cause. `touches` has the paths that the task names."""
    groups: dict[tuple[How, tuple[str, ...]], dict[str, None]] = {}
    for how, what, files in alterations:
        groups.setdefault((how, files), {})[what] = None
    # They must fit into one line of the journal.
    most = max(1, min(100, 1000 // max(len(groups), 1)))
    return [
        ChangedCheck(
            how=how,
            what=Names.of(list(names), most),
            files=Names.of(files, most),
            named=bool(files) and all(_is_named(path, how, touches) for path in files),
        )
        for (how, files), names in groups.items()
    ]


def _is_named(path: str, how: How, touches: Collection[str]) -> bool:
    # A task names its manifest in order to add a dependency, and not to turn tests off.
    is_manifest = path.rpartition("/")[2] in ("package.json", "pyproject.toml", "setup.cfg")
    return path in touches and (how == "failing" or not is_manifest)


def unapproved(
    changes: Iterable[ChangedCheck], approved: Collection[ChangedCheck]
) -> list[ChangedCheck]:
    return [each for each in changes if not each.named and each not in approved]


def describe(change: ChangedCheck, most: int = 100) -> str:
    is_own_cause = change.how == "shortened" or not change.files
    cause = "" if is_own_cause else f" (changed: {change.files.shown(most)})"
    return f"{_WORDS[change.how]}: {change.what.shown(most)}{cause}"
