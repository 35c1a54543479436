"""Works out which files a confined agent may read and write."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.agents.driver import AgentSetup
from orchestrator.system.sandbox.kinds import Access

_MOST_LINKS = 40


def temporary_folder(setup: AgentSetup) -> str:
    """Return the attempt's own $TMPDIR. The machine's may hold the developer's repository."""
    return os.path.realpath(setup.scratch / "tmp")


def make_folders(setup: AgentSetup) -> None:
    """Make the folders that the agent may write, since a sandbox can grant only what exists."""
    os.makedirs(temporary_folder(setup), mode=0o700, exist_ok=True)
    for folder in _without_planted_links(_granted(setup), setup):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)


def paths(
    setup: AgentSetup, login: Sequence[Path], needed: Iterable[str] = ()
) -> dict[str, Access]:
    """Map real paths to their access. For any file, the longest path that contains it decides.

    The places of the agent's `login` are hidden, except the `needed` entries of its main folder.
    """
    hidden = _real([*setup.hidden, *login])
    found: dict[str, Access] = {"/": "read"}
    for path in _real([*setup.readable, *(login[0] / name for name in needed), setup.scratch]):
        if any(Path(path).is_relative_to(place) for place in hidden):
            found[path] = "read"
    writable = _without_planted_links([*setup.writable, *_granted(setup)], setup)
    found |= dict.fromkeys(_real(writable), "write")
    found |= dict.fromkeys(hidden, "hide")
    found[os.path.realpath(setup.worktree)] = "read" if setup.read_only else "write"
    # It holds the sandbox's own settings, so no grant may cover it.
    found[os.path.realpath(setup.scratch)] = "read"
    found[temporary_folder(setup)] = "write"
    return found


def with_access(found: dict[str, Access], access: Access) -> list[str]:
    return [path for path, given in found.items() if given == access]


def hidden_around(found: dict[str, Access], shown: Sequence[Path]) -> list[Path]:
    """List the hidden paths, with a folder that holds a `shown` path split into its entries."""

    def parts(path: Path) -> Iterator[Path]:
        if not any(each.is_relative_to(path) for each in shown):
            yield path
        elif path not in shown:
            with suppress(OSError):
                for entry in sorted(path.iterdir()):
                    if not entry.is_symlink():
                        yield from parts(entry)

    return [part for path in with_access(found, "hide") for part in parts(Path(path))]


def _real(places: Iterable[Path]) -> list[str]:
    return [os.path.realpath(place) for place in places if os.path.exists(place)]


def _granted(setup: AgentSetup) -> list[Path]:
    """Return the folders outside the worktree that `allow` grants."""
    allowed = [] if setup.read_only else [entry for entry in setup.allow if entry.endswith("/")]
    entries = (setup.worktree / os.path.expanduser(entry) for entry in allowed)
    folders = (Path(os.path.normpath(entry)) for entry in entries)
    return [folder for folder in folders if not folder.is_relative_to(setup.worktree)]


def _without_planted_links(places: Sequence[Path], setup: AgentSetup) -> list[Path]:
    """Drop the places reached through a link that an earlier attempt could have made."""
    open_to_lanes = _real([setup.worktree, *setup.writable, *_granted(setup)])

    def is_safe(path: Path, links: int = 0) -> bool:
        for link in filter(os.path.islink, (path, *path.parents)):
            folder = Path(os.path.realpath(link.parent))
            if links > _MOST_LINKS or any(map(folder.is_relative_to, open_to_lanes)):
                return False
            if not is_safe(folder / os.readlink(link), links + 1):
                return False
        return True

    return list(filter(is_safe, places))
