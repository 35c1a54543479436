"""What this host can do right now. It is worked out on every call and never stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ledger import addons
from ledger.config import load_config
from ledger.errors import LedgerError


@dataclass(frozen=True)
class Abilities:
    """`sources` maps each ability to `host` and `addon:<key>` entries; none means it is absent."""

    sources: dict[str, list[str]]
    deferred: dict[str, str]
    warnings: list[str]

    @property
    def names(self) -> frozenset[str]:
        return frozenset(name for name, sources in self.sources.items() if sources)


def effective_abilities(
    repo: Path,
    declared: Mapping[str, bool] | None = None,
    *,
    home: Path | None = None,
    descriptors: Mapping[str, Mapping[str, Any]] = addons.DESCRIPTORS,
    timeout: float = addons.DETECT_SECONDS,
) -> Abilities:
    """The host's own abilities, plus those of each enabled, valid, detected, compatible addon."""
    addons.check_abilities(declared or {})
    config = load_config(repo, home=home)
    host = {**config.host, **(declared or {})}
    sources = {name: ["host"] if host.get(name) else [] for name in addons.ABILITIES}
    deferred, warnings = {}, list(config.warnings)
    for key, entry in sorted(config.addons.items()):
        if not entry["enabled"] or key not in descriptors:
            continue
        try:
            addon = addons.Descriptor.checked(dict(descriptors[key]), f"the descriptor of {key}")
        except LedgerError as error:
            warnings.append(str(error))
            continue
        try:
            problem = addons.detect(addon, repo, home or Path.home(), timeout)
        except (LedgerError, OSError) as error:
            if "note" in entry:
                deferred[key] = entry["note"]
                continue
            problem = str(error)
        if problem:
            warnings.append(f"the addon {key} is enabled but unusable: {problem}")
        else:
            for name in addon.provides_abilities:
                sources[name].append(f"addon:{key}")
    return Abilities(sources, deferred, warnings)


def transport_problem(repo: Path, own: Mapping[str, str], via: str, transport: str) -> str | None:
    """Why `via` cannot carry a delegate over `transport`, if it cannot."""
    declared = own.get(via) or addons.DESCRIPTORS.get(via, {}).get("transport")
    if declared is None:
        return f"via {via!r} is not an addon that declares a transport"
    if declared != transport:
        return f"{via} declares the transport {declared}, not {transport!r}"
    if via in own:
        # The caller is the host. An addon is not, and adds its abilities whatever `host` says.
        return load_config(repo).subagents_off
    abilities = effective_abilities(repo, descriptors={via: addons.DESCRIPTORS[via]})
    if f"addon:{via}" in abilities.sources["subagents"]:
        return None
    causes = [*abilities.warnings, *(f"deferred: {note}" for note in abilities.deferred.values())]
    cause = "; ".join(causes) or "it is not enabled in .dwp/config.json"
    return f"{via} is not an effective source of subagents: {cause}"
