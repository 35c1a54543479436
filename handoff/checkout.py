"""What git says about a checkout. Reading it changes nothing, not even the index."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from handoff.errors import HandoffError
from ledger.checkout import commit
from ledger.errors import LedgerError
from ledger.git import git

_GIT_TIMEOUT_SECONDS = 120


@dataclass(frozen=True, slots=True)
class CheckoutFacts:
    """The packet fields that come from git. `branch` is `HEAD` when it is detached."""

    repo: str
    checkout: str
    branch: str
    head: str
    pushed: bool
    dirty: tuple[str, ...]


def checkout_facts(path: Path) -> CheckoutFacts:
    """The facts of the checkout that holds `path`."""
    root = Path(_rev_parse(path, "--show-toplevel"))
    head = commit(root, "HEAD")
    if not head:
        raise HandoffError(f"the checkout {str(root)!r} has no commit yet; make one first")
    common = (root / _rev_parse(root, "--git-common-dir")).resolve()
    return CheckoutFacts(
        repo=common.parent.name if common.name == ".git" else common.name.removesuffix(".git"),
        checkout=str(root),
        branch=_rev_parse(root, "--abbrev-ref", "HEAD"),
        head=head,
        pushed=_is_pushed(root, head),
        dirty=tuple(sorted(set(_dirty_paths(root)))),
    )


def facts_of(checkout: Path | CheckoutFacts) -> CheckoutFacts:
    """Read a checkout's facts, unless the caller has already gathered them itself."""
    return checkout if isinstance(checkout, CheckoutFacts) else checkout_facts(checkout)


def _dirty_paths(root: Path) -> Iterator[str]:
    status = _output(root, "status", "--porcelain", "-z", "--untracked-files=all")
    # DWP's tools decode names this way, and acceptance compares our list with theirs.
    entries = iter(os.fsencode(status).decode(errors="replace").split("\0")[:-1])
    for entry in entries:
        codes, path = entry[:2], entry[3:]
        if "R" in codes or "C" in codes:
            next(entries)  # The old name.
        if path.partition("/")[0] != ".dwp":
            yield path


def _is_pushed(root: Path, head: str) -> bool:
    upstream = commit(root, "@{upstream}")
    return upstream is not None and not _output(root, "rev-list", "-1", f"{upstream}..{head}")


def _rev_parse(folder: Path, *arguments: str) -> str:
    return _output(folder, "rev-parse", *arguments).removesuffix("\n")


def _output(folder: Path, *arguments: str) -> str:
    try:
        return git(folder, *arguments, timeout=_GIT_TIMEOUT_SECONDS)
    except LedgerError as error:
        cause = str(error)
        raise HandoffError(f"cannot read the git checkout {str(folder)!r}: {cause!r}") from error
