"""Reads the outcome of each test from the formats in which runners report."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

from orchestrator.core.results import LOADING, Outcome

_OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(["passed", "ok", "pass"], "passed"),
    **dict.fromkeys(["failed", "fail"], "failed"),
}
# Cargo's JSON needs a nightly compiler, so its stable text is read.
_CARGO = re.compile(
    r"^ +Running (?:unittests )?(?P<file>\S+) \((?:.*/)?(?P<crate>[^/]+?)-[0-9a-f]+\)$"
    r"|^test (?P<name>.+?)(?: - should panic)? \.\.\. (?P<outcome>ok|FAILED|ignored)\b",
    re.M,
)
_DOC_TEST = re.compile(r"(\S+) - (.*?) ?\(line \d+\)")
_GO = re.compile(
    r"^ *--- (?P<outcome>PASS|FAIL|SKIP): (?P<name>\S+) \("
    r"|^(?:ok  |FAIL)\t(?P<package>\S+)(?P<unbuilt> \[\w+ failed\])?",
    re.M,
)
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-f]{6,}")


class Case(NamedTuple):
    # This is its file, or else its class or package. What fails outside of any test has no name.
    place: str
    name: str | None
    outcome: Outcome


def by_id(cases: Iterable[Case]) -> dict[str, Outcome]:
    """Return the outcomes under ids that stay the same from run to run. Namesakes are numbered."""
    found: dict[str, Outcome] = {}
    seen: Counter[str] = Counter()
    for place, name, outcome in cases:
        test = _ADDRESS.sub("0x", f"{place}::{name or LOADING}")
        seen[test] += 1
        found[test if seen[test] == 1 or not name else f"{test} #{seen[test]}"] = outcome
    return found


def junit(document: bytes) -> Iterator[Case]:
    """Yield nothing for XML of any other kind."""
    from junitparser import Attr, JUnitXml, JUnitXmlError, TestCase

    class Located(TestCase):
        file = Attr()

    with suppress(ParseError, JUnitXmlError, ValueError, LookupError):
        for suite in JUnitXml.fromstring(document):
            for case in map(Located.fromelem, suite):
                failed = case.is_failure or case.is_error
                outcome: Outcome = "failed" if failed else "skipped" if case.result else "passed"
                file, group = case.file or "", case.classname or ""
                # pytest gives a file that it could not collect as a test without a class.
                if file.endswith(".py") and not group:
                    yield Case(file, None, outcome)
                    continue
                module = file.removesuffix(".py").replace("/", ".")
                if file.endswith(".py") and not f"{group}.".startswith(f"{module}."):
                    # A test that is inherited or wrapped has the file of its definition.
                    parts = group.split(".")
                    module = ".".join(part for part in parts if not part[:1].isupper())
                    file = f"{module.replace('.', '/')}.py"
                inner = group.removeprefix(module).lstrip(".") if file else ""
                name = "::".join(filter(None, [inner, case.name]))
                yield Case(file or group or suite.name or "", name, outcome)


def jest(document: bytes, folder: Path) -> Iterator[Case]:
    """Read the JSON of Jest and Vitest. Files are named from `folder`."""
    with suppress(ValueError, LookupError, TypeError):
        for file in json.loads(document)["testResults"]:
            place, tests = os.path.relpath(file["name"], folder), file["assertionResults"]
            for test in tests:
                name = " > ".join(filter(None, [*test["ancestorTitles"], test["title"]]))
                yield Case(place, name, _outcome(test["status"]))
            if file["status"] == "failed" and all(test["status"] != "failed" for test in tests):
                yield Case(place, None, "failed")


def lines(document: bytes) -> Iterator[Case]:
    """Read what the probes write for unittest, Mocha and Node."""
    for line in document.splitlines():
        with suppress(ValueError, TypeError):
            place, name, outcome = json.loads(line)
            yield Case(str(place), name and str(name), _outcome(str(outcome)))


def cargo(output: str) -> Iterator[Case]:
    file = crate = ""
    for found in _CARGO.finditer(output):
        if found["file"]:
            file, crate = found["file"], found["crate"]
        elif in_docs := _DOC_TEST.match(found["name"]):
            # Its line changes with any edit above it.
            yield Case(in_docs[1], f"{in_docs[2]} (example)".strip(), _outcome(found["outcome"]))
        elif file:
            name = f"{crate}::{found['name']}" if file.startswith("src/") else found["name"]
            yield Case(file, name, _outcome(found["outcome"]))


def go(output: str) -> Iterator[Case]:
    """Read `go test -v`, which names a package after its tests, and `go test -json`."""
    tests: list[tuple[str, Outcome]] = []
    for found in _GO.finditer(output):
        if found["name"]:
            tests.append((found["name"], _outcome(found["outcome"])))
            continue
        yield from (Case(found["package"], *test) for test in tests)
        yield from [Case(found["package"], None, "failed")] if found["unbuilt"] else []
        tests = []
    for line in re.findall(r'^\{"Time".*"Action":"(?:pass|fail|skip)".*', output, re.M):
        with suppress(ValueError, LookupError):
            event = json.loads(line)
            yield Case(event["Package"], event["Test"], _outcome(event["Action"]))


def _outcome(word: str) -> Outcome:
    return _OUTCOMES.get(word.lower(), "skipped")
