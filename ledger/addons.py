"""Addon descriptors, and finding out whether an addon's product is installed."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from ledger import process
from ledger.encoding import MAX_DOCUMENT_BYTES, Json, parse_object, read_object
from ledger.errors import LedgerError
from ledger.model import AddonKey, Closed, Distinct, Grant, Position, Transport, schema_url

DETECT_SECONDS = 10

Ability = Literal[
    "stop_agent",
    "meter_spend",
    "meter_tokens",
    "meter_wall_clock",
    "cancel_children",
    "model_routing",
    "subagents",
    "telemetry",
]
ABILITIES: tuple[str, ...] = get_args(Ability)
Version = Annotated[str, Field(pattern=r"^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$")]
_Command = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._/ -]*$", max_length=200)]
_Place = Annotated[str, Field(pattern=r"^(~/)?[A-Za-z0-9._][A-Za-z0-9._/-]*$")]
_InterfaceSource = Annotated[
    str,
    Field(pattern=r"^(json:[A-Za-z_]\w*|regex:.+|file-json:~/[A-Za-z0-9._/-]+#[A-Za-z_]\w*)$"),
]


class Product(Closed):
    repo: str = Field(pattern=r"^[A-Za-z0-9-]+/[A-Za-z0-9._-]+$")
    tag: Version
    interface: Position | None = None


class Detect(Closed):
    command: _Command | None = None
    paths: Distinct[_Place] = Field(default_factory=list)
    interface_from: _InterfaceSource | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if bool(self.command) == bool(self.paths):
            raise ValueError("give exactly one of command and paths")
        if any(".." in path.split("/") for path in self.paths):
            raise ValueError("a path must not contain '..'")
        return self


class Descriptor(Closed):
    schema_url: Literal["https://deepworkplan.com/schema/addon-descriptor/v1.json"] = Field(
        alias="schema"
    )
    key: AddonKey
    product: Product | None = None
    detect: Detect
    provides_abilities: Distinct[Ability]
    requires_grants: Distinct[Grant]
    transport: Transport | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        delegates = "subagents" in self.provides_abilities
        if self.transport and not (delegates and "agent_delegation" in self.requires_grants):
            raise ValueError("a transport provides subagents and requires agent_delegation")
        return self


def _shipped(key: str, product: Json, detect: Json, provides: list[str], **rest: str) -> Json:
    return {
        "schema": schema_url("addon-descriptor", 1),
        "key": key,
        "product": product,
        "detect": detect,
        "provides_abilities": provides,
        "requires_grants": ["agent_delegation"] if "transport" in rest else [],
        **rest,
    }


DESCRIPTORS: dict[str, Json] = {
    descriptor["key"]: descriptor
    for descriptor in (
        _shipped(
            "agentkit",
            {"repo": "DailybotHQ/coding-agents-kit", "tag": "v0.6.0", "interface": 1},
            {"command": "ak doctor --json", "interface_from": "json:interface"},
            ["subagents", "cancel_children", "model_routing"],
            transport="headless",
        ),
        _shipped(
            "herdr",
            {"repo": "DailybotHQ/herdr-peers", "tag": "v0.3.2", "interface": 1},
            {"command": "herdr-peers --version", "interface_from": r"regex:\(protocol (\d+)\)"},
            ["subagents", "cancel_children"],
            transport="interactive",
        ),
        _shipped(
            "dailybot",
            {"repo": "DailybotHQ/agent-skill", "tag": "v3.23.12"},
            {"command": "dailybot --version"},
            ["telemetry"],
        ),
    )
}
# DWP's other addons provide no ability, so they are valid in a config file but never probed.
_INERT_ADDONS = ("ai-diff-reviewer", "dependency-upgrade", "design-system", "devcontainer", "vim")
ADDON_KEYS = (*DESCRIPTORS, *_INERT_ADDONS)
# herdr-peers prints the highest protocol that it speaks, and 2 has all of 1.
_ALSO_FITS = {("herdr", 1): "2"}


def check_abilities(declared: Mapping[str, Any]) -> None:
    for name, value in declared.items():
        if name not in ABILITIES:
            raise LedgerError(f"{name!r} is not a host ability; there are {', '.join(ABILITIES)}")
        if not isinstance(value, bool):
            raise LedgerError(f"the host ability {name} must be true or false")


def detect(addon: Descriptor, repo: Path, home: Path, timeout: float) -> str | None:
    """Return why the installed product cannot be used, if it cannot. Raise if there is none."""
    output = b""
    if addon.detect.command:
        output = _probe(addon.detect.command.split(), repo, timeout)
    elif not any(_place(path, repo, home).exists() for path in addon.detect.paths):
        raise LedgerError(f"none of {', '.join(addon.detect.paths)} exists")
    if addon.product is None or (wanted := addon.product.interface) is None:
        return None
    found = _interface(addon.detect.interface_from or "", output, repo, home)
    if found and found in (str(wanted), _ALSO_FITS.get((addon.key, wanted))):
        return None
    return f"its interface is {found or 'unreadable'}, and {wanted} is needed"


def _probe(argv: list[str], cwd: Path, timeout: float) -> bytes:
    program = shutil.which(argv[0])
    if program is None:
        raise LedgerError(f"{argv[0]} is not installed")
    if not os.path.isabs(program):
        raise LedgerError(f"{argv[0]} is found only through a relative PATH entry")
    output = bytearray()
    code = process.run(
        [program, *argv[1:]],
        cwd=cwd,
        env=None,
        timeout=timeout,
        output=lambda chunk: output.extend(chunk[: MAX_DOCUMENT_BYTES - len(output)]),
        stderr=subprocess.DEVNULL,
    )
    if code != 0:
        ending = f"took over {timeout:g} s" if code is None else f"exited with {code}"
        raise LedgerError(f"`{' '.join(argv)}` {ending}")
    return bytes(output)


def _interface(source: str, output: bytes, repo: Path, home: Path) -> str | None:
    form, _, argument = source.partition(":")
    try:
        if form == "json":
            value = parse_object(output, "the output").get(argument)
        elif form == "file-json":
            path, _, key = argument.rpartition("#")
            value = read_object(_place(path, repo, home)).get(key)
        else:
            found = re.search(argument, output.decode(errors="replace"))
            value = found[1] if found else None
    except (LedgerError, re.error, IndexError):
        return None
    return str(value) if re.fullmatch(r"[0-9]{1,9}", str(value)) else None


def _place(path: str, repo: Path, home: Path) -> Path:
    return home / path[2:] if path.startswith("~/") else repo / path
