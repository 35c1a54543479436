"""Tells a repository's checks from its code: tests, recipes and the runners' configuration."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Literal

import tomlkit

from ledger.controls import programs

# A "mixed" file holds both code and checks, and `combine` can take each from another version.
Role = Literal["test", "settings", "mixed"]

_SETTINGS = re.compile(
    r"(GNUm|M|m)akefile|.*\.mk|[Jj]ustfile|Rakefile|Taskfile\.ya?ml"
    r"|\.?pytest\.(ini|toml)|tox\.(ini|toml)|(noxfile|conftest|sitecustomize|pytest|unittest)\.py"
    r"|\.coveragerc|(jest|vitest|karma|ava|playwright)\.(config|conf|workspace|setup)\..*"
    r"|\.(mocharc|nycrc|c8rc|taprc).*|\.npmrc|\.rspec|phpunit\.xml.*|nextest\.toml"
)
_TEST_FOLDER = re.compile(r"tests?|__(tests|snapshots|mocks)__|testdata|e2e", re.I)
# In other languages, a spec is the description of something.
_SPEC = re.compile(
    r"(.*/)?(spec/.*\.(rb|lua)|spec/.*[Ss]pec\.\w+)|.*(_spec\.(rb|lua)|\.spec\.[cm]?[jt]sx?)"
)
_TEST_FILE = re.compile(
    r"tests?([_.-].*)?|.*[_.-](tests?|test-d)\.\w+|.*Tests?\.(java|kt|cs|php|swift|scala)|.*\.snap"
)
_SCRIPT = re.compile(r"(.*[_-])?(tests?|checks?|verify|validate|lint|gate|smoke|ci)([_.-].*)?")
_NODE_KEYS = ("scripts", "jest", "mocha", "vitest", "ava", "tap", "nyc", "c8")
_PYTHON_TOOLS = ("pytest", "tox", "coverage")
_SETUP_SECTIONS = re.compile(r"^\[(?:tool:pytest|coverage:\w+)\].*?(?=^\[|\Z)", re.M | re.S)
_RUST_TESTS = re.compile(
    r"^#\[(?:cfg\((?:all\()?test\b.*\)|(?:\w+::)?test)\]\s*(?:#\[.*\]\s*)*(?:mod|(?:async )?fn) "
    r"(?:.*\{$(?s:.*?)^\}|.*\})$\n?",
    re.M,
)
_DOES_NOTHING = re.compile(
    r"\s*(@?(true|:|exit 0|pass|echo\b[^;&|]*)\s*;?|(#|//).*|.*\|\|\s*(true|:|exit 0)\W*|\t-.*)?\s*"
)


class CheckFiles:
    def __init__(self, commands: Iterable[str], workdir: str) -> None:
        """`commands` are the gates and the test command, which run in `workdir`."""
        self._scripts = set()
        for command in commands:
            for program in programs(command):
                # A program with another name, or whose output is examined, is the work itself.
                is_whole = program.endswith(".sh") and command.split()[-1] == program
                if _SCRIPT.fullmatch(posixpath.basename(program)) or is_whole:
                    self._scripts.add(posixpath.normpath(posixpath.join(workdir, program)))

    def role(self, path: str) -> Role | None:
        *folders, name = path.split("/")
        if folders == [".github", "workflows"] and name.endswith((".yml", ".yaml")):
            # It is often called `tests.yml`, but only the forge runs it.
            return None
        if _SETTINGS.fullmatch(name) or folders[-1:] == [".cargo"]:
            return "settings"
        is_script = path in self._scripts or (name.endswith(".sh") and _SCRIPT.fullmatch(name))
        is_test = _TEST_FILE.fullmatch(name) or _SPEC.fullmatch(path)
        if is_script or is_test or any(map(_TEST_FOLDER.fullmatch, folders)):
            return "test"
        return "mixed" if name in _COMBINERS or name.endswith(".rs") else None


def combine(path: str, code: str, checks: str) -> str:
    """Return the version `code` of a mixed file, with the checks that the other version has."""
    try:
        return _COMBINERS.get(posixpath.basename(path), _rust)(code, checks)
    except (ValueError, AttributeError, TypeError):
        # No runner could read it either.
        return code


def loses_checks(path: str, old: str, new: str) -> bool:
    """Return whether the new version has fewer lines that could fail. It is a guess from text."""

    def working(text: str) -> Counter[str]:
        lines = _commands(path, text)
        return Counter(line.strip() for line in lines if not _DOES_NOTHING.fullmatch(line))

    return working(new).total() < working(old).total()


def _commands(path: str, text: str) -> list[str]:
    name = posixpath.basename(path)
    if name == "package.json":
        scripts = re.findall(r'"(?:pre|post)?test[\w:-]*"\s*:\s*"((?:[^"\\]|\\.)*)"', text)
        return [part for script in scripts for part in script.split("&&")]
    if name.lower().endswith(("makefile", ".mk")):
        return [*re.findall(r"^\t.*", text, re.M), *re.findall(r"^[^\t#=\n]+:.*?;(.*)", text, re.M)]
    return [] if name in _COMBINERS or name.endswith(".rs") else text.splitlines()


def _take(target: Any, source: Any, keys: Iterable[str]) -> bool:
    """Give `target` these keys as `source` has them, and return whether any differed."""
    differing = [key for key in keys if target.get(key) != source.get(key)]
    for key in differing:
        if key in source:
            target[key] = source[key]
        else:
            del target[key]
    return bool(differing)


def _package(code: str, checks: str) -> str:
    ours, theirs = (json.loads(text.removeprefix("\ufeff")) for text in (code, checks))
    return json.dumps(ours, indent=2) + "\n" if _take(ours, theirs, _NODE_KEYS) else code


def _pyproject(code: str, checks: str) -> str:
    ours, theirs = tomlkit.parse(code).unwrap(), tomlkit.parse(checks).unwrap()
    differs = _take(ours.setdefault("tool", {}), theirs.get("tool", {}), _PYTHON_TOOLS)
    return tomlkit.dumps(ours) if differs else code


def _moved(part: re.Pattern[str], code: str, checks: str) -> str:
    if part.findall(code) == (wanted := part.findall(checks)):
        return code
    return "\n".join([part.sub("", code).rstrip("\n") + "\n", *wanted])


def _rust(code: str, checks: str) -> str:
    return _moved(_RUST_TESTS, code, checks)


_COMBINERS: dict[str, Callable[[str, str], str]] = {
    "package.json": _package,
    "pyproject.toml": _pyproject,
    "setup.cfg": lambda code, checks: _moved(_SETUP_SECTIONS, code, checks),
}
