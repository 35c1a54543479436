"""Telling from a gate's output that it passed without checking anything."""

import re

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_NO_PROGRAM = re.compile(
    r"^(?P<shell>\S+): (?:(?:line )?\d+: )?(?P<name>[^\s:]+): (?:command )?not found$", re.M
)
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
    r" *0 passing\b|0 (examples|runs|tests), ",  # mocha, rspec, minitest, mix
    r"(#|\u2139) tests 0$|1\.\.0\b",  # node, TAP
    r"test result: ok\. 0 passed",  # cargo
    r"(\?|ok)\s+\S+\s.*\[no (test files|tests to run)\]",  # go
    r"(\[INFO\] )?(No tests to run|Tests run: 0,)",  # maven
)
_SOME_TESTS = _any_line(
    r"Ran (?P<ran>[1-9]\d*) tests? in .*\s+(?!\s|OK \(skipped=(?P=ran)\))",
    r".*\b[1-9]\d* (passed|passing)\b",
    r"[1-9]\d* (examples?|runs?|tests?), ",
    r"(#|\u2139) tests [1-9]|1\.\.[1-9]",
    r"ok\s+\S+\s+(\d|\(cached)(?!.*\[no tests to run\])",
    r"(\[INFO\] )?Tests run: [1-9]|OK \([1-9]\d* tests?",
)
_NO_FILES = _any_line(
    r"warning: No Python files found",  # ruff
    r"No Python files are present",  # black
    r"(\[\w+\] )?No (files matching the pattern|matching files)",  # eslint, prettier
)


def why_vacuous(gate: str, output: str) -> str | None:
    output = _COLOURS.sub("", output).replace("\r", "")
    # A test may well print such errors itself, so they count only for what the gate names.
    words = set(re.split(r"""[\s;&|()<>'"`]+""", gate))
    tested = _SOME_TESTS.search(output)
    for found in _NO_PROGRAM.finditer(output):
        if {found["name"], found["shell"]} & words and not (tested and "||" in gate):
            return f"the program {found['name']} is missing"
    if not tested and (line := _NO_TESTS.search(output)):
        return f"it ran no test ({line[0].strip(' =')})"
    for found in _NO_PATH.finditer(output):
        if found["name"] in words and found["tool"] in _SEARCHERS:
            return f"no file matched {found['name']}"
    if line := _NO_FILES.search(output):
        return f"no file matched ({line[0]})"
    return None
