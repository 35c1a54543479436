"""`.dwp/config.json` in the repository and in the user's home."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ledger.addons import ABILITIES, ADDON_KEYS, Version, check_abilities
from ledger.encoding import Json, pretty, read_object
from ledger.errors import LedgerError
from ledger.files import reporting, write_atomically
from ledger.model import Closed, schema_url
from ledger.records import present


class AddonEntry(Closed):
    enabled: bool
    version: Version | None = None
    note: Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\n\r]*$")] | None = None


@dataclass(frozen=True)
class Config:
    """Both files after precedence. A bad value gives one warning and contributes nothing.

    `subagents_off` says why this host may not delegate, if the files forbid it.
    """

    addons: dict[str, Json]
    host: dict[str, bool]
    benchmark: dict[str, bool]
    warnings: list[str]
    subagents_off: str | None = None

    def enabled(self, addon: str) -> bool:
        _check_addon(addon)
        return bool(self.addons.get(addon, {}).get("enabled"))


_Source = tuple[Path, Json]


def load_config(repo: Path, *, home: Path | None = None) -> Config:
    warnings: list[str] = []
    sources: list[_Source] = []
    unreadable: list[Path] = []
    for path in dict.fromkeys(_path(root) for root in (repo, home or Path.home())):
        try:
            if os.path.exists(path):
                sources.append((path, read_object(path)))
        except LedgerError as error:
            warnings.append(f"{error}; the file is ignored")
            unreadable.append(path)
    addons, host = _addons(sources, warnings), _host(sources, warnings)
    benchmark = _benchmark(sources, warnings)
    return Config(addons, host, benchmark, warnings, _subagents_off(sources, host, unreadable))


def set_addon(
    root: Path, key: str, *, enabled: bool, version: str | None = None, note: str | None = None
) -> None:
    """Enable or disable an addon in the file of `root`, a repository or a home directory."""
    _check_addon(key)
    change = present(enabled=enabled, version=version, note=note)
    AddonEntry.checked(change, f"the entry for {key}")
    with _editing(root, "addons") as addons:
        earlier = addons.get(key)
        entry = {**earlier, **change} if isinstance(earlier, dict) else change
        AddonEntry.checked(entry, f"the entry for {key} in {_path(root)}")
        addons[key] = entry


def set_host_ability(root: Path, ability: str, value: bool) -> None:
    check_abilities({ability: value})
    with _editing(root, "host") as host:
        host[ability] = value


def _check_addon(key: str) -> None:
    if key not in ADDON_KEYS:
        raise LedgerError(f"{key!r} is not an addon; there are {', '.join(ADDON_KEYS)}")


def _path(root: Path) -> Path:
    # Resolved, so that a file linked from the user's dotfiles stays a link when it is edited.
    return Path(os.path.realpath(root / ".dwp" / "config.json"))


@contextmanager
def _editing(root: Path, name: str) -> Iterator[Json]:
    """Yield one section of the file under a lock, and save the file when the block ends."""
    path = _path(root)
    with reporting(f"write {path}"):
        path.parent.mkdir(exist_ok=True)
        directory = os.open(path.parent, os.O_RDONLY)
        try:
            fcntl.flock(directory, fcntl.LOCK_EX)
            document = _editable(path, name)
            yield document[name]
            write_atomically(path, pretty(document))
        finally:
            os.close(directory)


def _editable(path: Path, name: str) -> Json:
    empty: Json = {"schema": schema_url("dwp-config", 1)}
    try:
        document = read_object(path) if path.exists() else empty
    except LedgerError as error:
        raise LedgerError(f"{error}; it was not overwritten") from None
    if not isinstance(document.setdefault(name, {}), dict):
        raise LedgerError(f'{path}: "{name}" is not an object; it was not overwritten')
    return document


def _sections(sources: list[_Source], name: str, warnings: list[str]) -> list[_Source]:
    sections = []
    for path, document in sources:
        if isinstance(section := document.get(name, {}), dict):
            sections.append((path, section))
        else:
            warnings.append(f'{path}: "{name}" is not an object and is ignored')
    return sections


def _addons(sources: list[_Source], warnings: list[str]) -> dict[str, Json]:
    """Merge the addons. The repository's entry wins, even if it is malformed."""
    addons: dict[str, Json] = {}
    for path, section in _sections(sources, "addons", warnings):
        for key, entry in section.items():
            if key not in ADDON_KEYS:
                warnings.append(f"{path}: {key!r} is not a known addon and is ignored")
                continue
            try:
                AddonEntry.checked(entry, f"{path}: addons.{key}")
                addons.setdefault(key, entry)
            except LedgerError as error:
                warnings.append(f"{error}; it does not enable the addon")
                addons.setdefault(key, {"enabled": False})
    return addons


def _host(sources: list[_Source], warnings: list[str]) -> dict[str, bool]:
    """Merge the host's abilities. The user's file wins, because they describe a machine."""
    host: dict[str, bool] = {}
    for path, section in _sections(sources, "host", warnings):
        for ability, value in section.items():
            if ability not in ABILITIES:
                warnings.append(f"{path}: {ability!r} is not a host ability and is ignored")
            elif not isinstance(value, bool):
                warnings.append(f"{path}: host.{ability} is not true or false and is ignored")
            else:
                host[ability] = value
    return host


def _subagents_off(
    sources: list[_Source], host: dict[str, bool], unreadable: list[Path]
) -> str | None:
    """Unless a file says `true`, what cannot be read may have meant `false`, and counts as that."""
    if host.get("subagents"):
        return None
    for path, document in reversed(sources):
        section = document.get("host", {})
        if not isinstance(section, dict):
            return f'subagents are off, because "host" in {path} is not an object'
        if "subagents" in section:
            value = "false" if section["subagents"] is False else "not true or false"
            return f"subagents are off, because host.subagents in {path} is {value}"
    return f"subagents are off, because {unreadable[0]} cannot be read" if unreadable else None


def _benchmark(sources: list[_Source], warnings: list[str]) -> dict[str, bool]:
    """The first file that has the section decides all of it."""
    settings = {"enabled": False, "learnings": False}
    deciding = [source for source in sources if "benchmark" in source[1]][:1]
    for path, section in _sections(deciding, "benchmark", warnings):
        for name in settings:
            if isinstance(value := section.get(name, False), bool):
                settings[name] = value
            else:
                warnings.append(f"{path}: benchmark.{name} is not true or false and is ignored")
    settings["learnings"] &= settings["enabled"]
    return settings
