"""Finds, in the output of a command that failed, what the sandbox refused to it."""

import json
import os
import re
from pathlib import Path

from orchestrator.system.sandbox.kinds import Policy
from orchestrator.system.sandbox.places import is_named_as_file

_REFUSED = re.compile(
    r"read-only file system|permission denied|operation not permitted|EROFS|EACCES|EPERM", re.I
)
_UNSEEN = re.compile(r"no such file|not found|ENOENT|cannot connect|connection refused", re.I)
# A path is in quotes, follows the shell's own words, or is one word.
_PATH = re.compile(
    r"""['"`\u2018](/[^'"`\u2019\n]+)['"`\u2019]|cannot create (/.+): """
    r"""|(?:(?<![\w./:-])|(?<=unix://))(/[^\s:,;'"`)]+)"""
)
_MAKES_FOLDER = re.compile(r"mkdir|makedirs|create_dir|create director|cache (at|dir)", re.I)
# Some tools name the path first, and the cause a few lines further down.
_LINES_BEFORE, _LONGEST_LINE = 3, 2000


def explain_refusal(output: str, policy: Policy, repository: Path) -> str | None:
    lines = [line[:_LONGEST_LINE] for line in output.splitlines()]
    for number, line in enumerate(lines):
        if _REFUSED.search(line):
            for near in reversed(lines[max(number - _LINES_BEFORE, 0) : number + 1]):
                for path in _paths_in(near):
                    if _is_refused(path, policy):
                        return _advice(path, near, policy, repository)
        elif _UNSEEN.search(line):
            for path in _paths_in(line):
                if _is_hidden(path, policy, repository):
                    return _advice(path, line, policy, repository)
    return None


def _paths_in(line: str) -> list[Path]:
    """Return the paths in a line, last first, since a message starts with its program's name."""
    found = ("".join(groups).replace("\0", "") for groups in _PATH.findall(line))
    return [Path(os.path.realpath(path)) for path in found][::-1]


def _is_refused(path: Path, policy: Policy) -> bool:
    """Return whether the sandbox is what denies this path, and not the file's own rights."""
    if policy.access(path) == "write" or path.parts[1:2] in (("dev",), ("proc",)):
        return False
    existing = next(each for each in (path, *path.parents) if os.path.exists(each))
    is_program = os.path.isfile(path) and path.parent.name in ("bin", "sbin")
    return os.access(existing, os.W_OK) and not is_program


def _is_hidden(path: Path, policy: Policy, repository: Path) -> bool:
    hidden = policy.access(path) == "hide" and not path.is_relative_to(repository)
    return hidden and os.path.exists(path)


def _advice(path: Path, line: str, policy: Policy, repository: Path) -> str:
    if path.is_relative_to(repository):
        return (
            f"the sandbox refused a write to {_short(path)}, which is in the developer's own "
            "checkout; write inside the workspace instead"
        )
    note = ""
    if _is_hidden(path, policy, repository):
        refused, entry = "hides", _short(path) + "/" * os.path.isdir(path)
    else:
        refused, entry = "refused a write to", f"{_short(path.parent)}/"
        if os.path.isdir(path) or _MAKES_FOLDER.search(line):
            entry = f"{_short(path)}/"
        elif path.parent in (Path.home().resolve(), Path("/")):
            entry = _short(path)
            if not (os.path.lexists(path) or is_named_as_file(entry)):
                note = " (make it first if it is a file, or it will be made as a folder)"
    return (
        f"the sandbox {refused} {_short(path)}{note}; to allow that, put this in swarm.toml: "
        f"sandbox.allow = [{json.dumps(entry, ensure_ascii=False)}]"
    )


def _short(path: Path) -> str:
    home = Path.home().resolve()
    return str("~" / path.relative_to(home)) if path.is_relative_to(home) else str(path)
