"""What git says about a checkout. Reading it changes nothing, not even the index."""

import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from handoff.errors import HandoffError

_GIT_TIMEOUT_SECONDS = 120
# A hook or a parent git command sets these, and they would win over the folder we name.
_REPOSITORY_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_DIR",
        "GIT_GRAFT_FILE",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_NAMESPACE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_REPLACE_REF_BASE",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    }
)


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
    head = _git(root, "rev-parse", "--verify", "--quiet", "HEAD").stdout.decode().strip()
    if not head:
        raise HandoffError(f"the checkout {str(root)!r} has no commit yet; make one first")
    common = (root / _rev_parse(root, "--git-common-dir")).resolve()
    return CheckoutFacts(
        repo=common.parent.name if common.name == ".git" else common.name.removesuffix(".git"),
        checkout=str(root),
        branch=_rev_parse(root, "--abbrev-ref", "HEAD"),
        head=head,
        pushed=_git(root, "merge-base", "--is-ancestor", head, "@{upstream}").returncode == 0,
        dirty=tuple(sorted(set(_dirty_paths(root)))),
    )


def facts_of(checkout: Path | CheckoutFacts) -> CheckoutFacts:
    """A caller that does not trust a checkout's git configuration gathers the facts itself."""
    return checkout if isinstance(checkout, CheckoutFacts) else checkout_facts(checkout)


def _dirty_paths(root: Path) -> Iterator[str]:
    status = _output(root, "status", "--porcelain", "-z", "--untracked-files=all")
    # DWP's tools decode names this way, and acceptance compares our list with theirs.
    entries = iter(status.decode(errors="replace").split("\0")[:-1])
    for entry in entries:
        codes, path = entry[:2], entry[3:]
        if "R" in codes or "C" in codes:
            next(entries)  # The old name.
        if path.partition("/")[0] != ".dwp":
            yield path


def _rev_parse(folder: Path, *arguments: str) -> str:
    return os.fsdecode(_output(folder, "rev-parse", *arguments).removesuffix(b"\n"))


def _output(folder: Path, *arguments: str) -> bytes:
    result = _git(folder, *arguments)
    if result.returncode != 0:
        cause = result.stderr.decode(errors="replace").strip()
        raise HandoffError(f"cannot read the git checkout {str(folder)!r}: {cause!r}")
    return result.stdout


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    env = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    try:
        return subprocess.run(
            # With a file monitor configured, `status` would leave a daemon behind.
            ["git", "-C", folder, "-c", "core.fsmonitor=", *arguments],
            env={**env, "GIT_OPTIONAL_LOCKS": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HandoffError(f"cannot run git in {str(folder)!r}: {error}") from error
