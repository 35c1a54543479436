"""Tells from a command's output that it passed without checking anything."""

import re

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
# A shell gives its name or a line number. Any program may say "error: key: not found".
_SHELL = r"^(?:(?P<script>\S+): (?:line )?\d+|(?:\S*/)?(?:ba|da|k|z)?sh): "
_NO_PROGRAM = [
    re.compile(pattern, re.M)
    for pattern in (
        _SHELL + r"(?P<name>[^\s:]+): (?:command )?not found$",
        _SHELL + r"(?P<name>[^\s:]+\.sh): No such file or directory$",
        _SHELL + r"(?:cannot|Can't) open (?P<name>[^\s:]+\.sh)\b",
        r"^\S*python[\d.]*: No module named (?P<name>\S+)$",
    )
]
_NO_PATH = re.compile(
    r"^(?P<tool>\w+): (?:cannot access )?[^\w*./]?(?P<name>[^:\n]*?)[^\w*/]?: "
    r"No such file or directory",
    re.M,
)
# For other tools, a file that is gone may be just what the gate asks for.
_SEARCHERS = ("grep", "egrep", "rg", "find")


def _any_line(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"^(?:{pattern}).*" for pattern in patterns), re.M)


_NO_TESTS = _any_line(
    r"Ran 0 tests|OK \(skipped=\d+\)",  # unittest
    r"(=+ )?(no tests ran|\d+ (skipped|deselected)[\w, ]*) in \d",  # pytest
    r"No tests? (files |were )?(found|executed)",  # jest, vitest, ctest, phpunit
    r" *Tests:? +\d+ (skipped|todo)\b",  # jest, vitest
    r" *0 passing\b|\d+ (examples?|runs), |0 tests, ",  # mocha, rspec, minitest, mix
    r"(#|\u2139) (tests|pass) +0$|1\.\.0\b",  # node, TAP
    r"test result: ok\. 0 passed",  # cargo
    r"(\?|ok)\s+\S+\s.*\[no (test files|tests to run)\]",  # go
    r"testing: warning: no tests to run|--- SKIP: |\t\S+\t+coverage: 0\.0% of",  # go
    r"(\[\w+\] )?(No tests to run|Tests run: \d+,)",  # maven
)
# One of these outweighs any of the above, as most runners report on each part of a project.
_SOME_TESTS = _any_line(
    r"Ran (?P<ran>[1-9]\d*) tests? in .*\s+(?!\s|OK \(skipped=(?P=ran)\))",
    # unittest counts a skipped class as skipped but not as run, so the two may be equal by chance.
    r"[sx]*\.[.sx]*\n-{70}$|.* \.\.\. ok$",
    r"(?! *Test (Suites:|Files) ).*\b[1-9]\d* (passed|passing|xfailed|xpassed)\b",
    r"(?P<all>[1-9]\d*) (examples?|runs?|tests?), (?!.*\b(?P=all) (pending|skips))",
    r"(#|\u2139) pass +[1-9]|1\.\.[1-9]\d*\b(?!\n# tests )",
    r" *--- PASS: ",
    r"(\[\w+\] )?Tests run: (?P<run>[1-9]\d*),(?!.*Skipped: (?P=run)\b)",
    r"OK \([1-9]\d* tests?|100% tests passed",
)
_GO_PACKAGE_PASSED = _any_line(r"(?<!no tests to run\nPASS\n)ok\s+\S+\s+(\d|\(cached)(?!.*\[no te)")
_NO_FILES = _any_line(
    r"warning: No Python files found",  # ruff
    r"No Python files are present",  # black
    r"(\[\w+\] )?No (files matching the pattern|matching files)",  # eslint, prettier
)


def without_colours(output: str) -> str:
    return _COLOURS.sub("", output).replace("\r", "")


def why_vacuous(gate: str, output: str) -> str | None:
    output = without_colours(output)
    # With -v, Go names each test, and calls a package `ok` although all of them were skipped.
    go_passed = "--- SKIP: " not in output and _GO_PACKAGE_PASSED.search(output)
    tested = _SOME_TESTS.search(output) or go_passed
    if not (tested and "||" in gate) and (problem := _missing_program(gate, output)):
        return problem
    if not tested and (line := _NO_TESTS.search(output)):
        return f"it ran no test ({' '.join(line[0].strip(' =').split())})"
    for found in _NO_PATH.finditer(output):
        if found["name"] in _words(gate) and found["tool"] in _SEARCHERS:
            return f"no file matched {found['name']}"
    if line := _NO_FILES.search(output):
        return f"no file matched ({line[0]})"
    return None


def why_unmeasured(command: str, output: str) -> str | None:
    """Return why a number means nothing, as when `wc` counts 0 because its input is missing."""
    if "||" in command:
        return None
    output = without_colours(output)
    for found in _NO_PATH.finditer(output):
        if found["name"] in _words(command):
            return f"no file matched {found['name']}"
    return _missing_program(command, output)


def _missing_program(command: str, output: str) -> str | None:
    for found in (found for pattern in _NO_PROGRAM for found in pattern.finditer(output)):
        if _words(command).intersection(found.groups()):
            return f"the program {found['name']} is missing"
    return None


def _words(command: str) -> set[str]:
    """Return the command's words. An error counts only if it is about one of them."""
    return set(re.split(r"""[\s;&|()<>'"`]+""", command))
