"""Decides which test files a run may leave out. In any doubt, a file runs."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrator.core.results import LOADING
from orchestrator.system import trees

NOT_SEARCHED = {".git", "node_modules", "site-packages"}
# pytest also reports doctests and lint checks, which a helper may have.
_PYTHON_TEST = re.compile(r"(\w+(::|\.))*test\w*(\[.*\])?( #\d+)?", re.S)
_JAVASCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_CARGO_TEST = re.compile(r"(?:.*/)?tests/([\w-]+)\.rs")


class Selection(NamedTuple):
    # These must run. They are paths from the repository's root, and some may be absent.
    files: Collection[str]
    # These are the ids of all tests that whole runs on nearby trees have reported.
    known: Collection[str]


class Narrowing(NamedTuple):
    # These are paths from the repository's root.
    left_out: Collection[str] = ()
    # Cargo can be told only what to run. Without any names, it runs everything.
    cargo_tests: Collection[str] = ()


def holds_tests(path: str, test_ids: Iterable[str]) -> bool:
    """Return whether some of these tests are defined in this file of the repository."""
    return _place_of_file(path, _places(test_ids)) is not None


def narrowing(root: Path, only: Selection) -> Narrowing:
    places = _places(only.known)
    wanted = {_place_of_file(path, places) for path in only.files}
    has_link = any(trees.behind_link(root, f) or (root / f).is_symlink() for f in only.files)
    if not wanted or None in wanted or has_link:
        return Narrowing()
    found = {path: place for path in _files(root) if (place := _place_of_file(path, places))}
    # Ids cannot tell such files apart. One may be data, or their namesakes may be numbered.
    if any(place in wanted and path not in only.files for path, place in found.items()):
        return Narrowing()
    texts = {path: (trees.read_file(root, path) or b"").decode(errors="replace") for path in found}
    kept, added = set(only.files), set(only.files)
    while added:
        # A file that imports a selected one may inherit its tests, or use its helpers.
        imports = re.compile("|".join(map(_import_pattern, added)))
        added = {path for path in texts.keys() - kept if imports.search(texts[path])}
        kept |= added
    if any(path.endswith(".py") and "sys.path" not in texts[path] for path in kept & texts.keys()):
        # Its imports may work only because another file has changed the search path.
        kept |= {path for path, text in texts.items() if "sys.path" in text}
    left_out = [path for path in found if path not in kept and not path.endswith(".rs")]
    rust = {path: text for path, text in texts.items() if path in kept and path.endswith(".rs")}
    return Narrowing(left_out, _cargo_tests(root, rust))


def _places(test_ids: Iterable[str]) -> set[str]:
    """Return the test files that the ids name, each from some folder of the repository."""
    parts = (test.partition("::") for test in test_ids)
    return {re.sub(r"^(\.\./)+", "", place) for place, _, name in parts if _is_test(place, name)}


def _is_test(place: str, name: str) -> bool:
    if place.endswith(".py"):
        is_shared = posixpath.basename(place) in ("conftest.py", "__init__.py")
        return not is_shared and bool(_PYTHON_TEST.fullmatch(name))
    if name == LOADING or name.startswith("(file)"):
        # A helper can fail to load too, and Node runs those in `test/` as if they were tests.
        return False
    # Cargo names all tests of inner modules after the crate's first file.
    return place.startswith("tests/") if place.endswith(".rs") else bool(_JAVASCRIPT.search(place))


def _place_of_file(path: str, places: Collection[str]) -> str | None:
    """Return the longest ending of the path that is among the places."""
    parts = path.split("/")
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    return next((ending for ending in endings if ending in places), None)


def _files(root: Path) -> Iterator[str]:
    for folder, inner, names in os.walk(root):
        inner[:] = sorted(set(inner) - NOT_SEARCHED)
        prefix = os.path.relpath(folder, root)
        yield from (posixpath.normpath(f"{prefix}/{name}") for name in sorted(names))


def _import_pattern(path: str) -> str:
    stem, suffix = posixpath.splitext(posixpath.basename(path))
    name = re.escape(stem)
    if suffix == ".py":
        return rf"(?<!def )\b{name}\b(?!\.py::)"
    return rf"\bmod {name};|\b{name}\.rs\b" if suffix == ".rs" else rf"/{name}(\.\w+)?['\"`]"


def _cargo_tests(root: Path, texts: dict[str, str]) -> list[str]:
    names = []
    for path, text in texts.items():
        # Only a whole run builds the examples, which a test may start.
        needs_examples = "example" in text and (root / path).parent.with_name("examples").exists()
        if needs_examples or not (found := _CARGO_TEST.fullmatch(path)):
            return []
        names.append(found[1])
    return names
