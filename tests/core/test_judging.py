"""Reading a gate's output, and a task's `touches`."""

import pytest

from orchestrator.evidence.vacuity import why_vacuous
from orchestrator.model.surface import outside

CARGO = "running {0} tests\n\ntest result: ok. {0} passed; 0 failed; 0 ignored\n"
MAVEN = "Tests run: {}, Failures: 0, Errors: 0, Skipped: {}"


@pytest.mark.parametrize(
    "output",
    [
        "\n------\nRan 0 tests in 0.000s\n\nOK",
        "ss\n------\nRan 2 tests in 0.000s\n\nOK (skipped=2)",
        "\x1b[33m===== 3 skipped in 0.01s =====\x1b[0m\r\n",
        "4 deselected, 1 warning in 0.01s",
        "No tests found, exiting with code 0",
        "No test files found, exiting with code 0",
        "\n  0 passing (1ms)\n",
        "0 examples, 0 failures",
        "1..0\n# tests 0\n# pass 0",
        CARGO.format(0) * 2,
        "?   \texample/pkg\t[no test files]\nok  \texample/cmd\t0.002s [no tests to run]",
        "testing: warning: no tests to run\nPASS\nok  \tex/a\t0.003s",
        "=== RUN   TestS\n    x_test.go:3: \n--- SKIP: TestS (0.00s)\nPASS\nok  \tex/s\t0.001s",
        "\tex/b\t\tcoverage: 0.0% of statements",
        "Test Suites: 2 skipped, 0 of 2 total\nTests:       4 skipped, 4 total",
        "Test Suites: 1 passed, 1 total\nTests:       1 skipped, 1 todo, 2 total",
        " Test Files  2 skipped (2)\n      Tests  3 skipped (3)",
        "ok 1 - a # SKIP\n1..12\n# tests 12\n# suites 0\n# pass 0\n# fail 0",
        "3 examples, 0 failures, 3 pending",
        "2 runs, 0 assertions, 0 failures, 0 errors, 2 skips",
        "[WARNING] " + MAVEN.format(2, 2),
    ],
)
def test_a_run_of_no_test_is_vacuous(output):
    assert why_vacuous("make test", output).startswith("it ran no test")


@pytest.mark.parametrize(
    ("gate", "output"),
    [
        ("test -f a", ""),
        ("make test", ".s\n------\nRan 2 tests in 0.000s\n\nOK (skipped=1)"),
        ("make test", "1 passed, 3 skipped in 0.01s"),
        ("make test", CARGO.format(10) + CARGO.format(0)),
        ("go test ./...", "?   \texample/pkg\t[no test files]\nok  \texample/cmd\t(cached)"),
        ("make test", "/bin/sh: 1: frobnicate: not found\n3 passed in 0.1s"),
        ("pytest || python -m unittest", "/bin/sh: 1: pytest: not found\nRan 1 test in 0s\n\nOK"),
        ("make test", f".s\n{'-' * 70}\nRan 1 test in 0.000s\n\nOK (skipped=1)"),
        ("make test", "1 skipped, 1 xfailed in 0.01s"),
        ("make test", "Test Suites: 1 passed, 1 total\nTests:       3 skipped, 1 passed, 4 total"),
        ("make test", "--- SKIP: TestS (0.00s)\n--- PASS: TestA (0.00s)\nPASS\nok  \tex\t0.1s"),
        ("make test", "\tex/b\t\tcoverage: 0.0% of statements\nok  \tex/a\t0.1s\tcoverage: 9%"),
        ("make test", "1..2\n# tests 2\n# suites 0\n# pass 1\n# fail 0"),
        ("make test", "13 examples, 0 failures, 3 pending"),
        ("make test", "[INFO] No tests to run.\n[WARNING] " + MAVEN.format(12, 1)),
        ("! ./kv get gone", "error: gone: not found"),
        ("! cat old.txt", "cat: old.txt: No such file or directory"),
    ],
)
def test_what_only_looks_vacuous_is_not(gate, output):
    assert why_vacuous(gate, output) is None


@pytest.mark.parametrize(
    ("gate", "output", "reason"),
    [
        ("lint | cat", "/bin/sh: line 1: lint: command not found", "the program lint is missing"),
        ("sh check.sh", "check.sh: 3: lint: not found", "the program lint is missing"),
        ("lint | cat", "/bin/sh: lint: command not found", "the program lint is missing"),
        ("python -m lint | cat", "/bin/python: No module named lint", "program lint is missing"),
        ("sh ci.sh | cat", "sh: 0: cannot open ci.sh: No such file", "program ci.sh is missing"),
        ("./ci.sh | cat", "bash: line 1: ./ci.sh: No such file or directory", "ci.sh is missing"),
        ("! grep x *.c", "grep: *.c: No such file or directory", "no file matched *.c"),
        ("find lib | xargs -r lint", "find: 'lib': No such file or directory", "matched lib"),
        ("ruff check lib", "warning: No Python files found under the given path(s)", "no file"),
    ],
)
def test_a_missing_program_or_file_is_named(gate, output, reason):
    assert reason in why_vacuous(gate, output)


@pytest.mark.parametrize(
    ("entry", "inside", "beyond"),
    [
        ("src", "src/deep/a.py", "src2/a.py"),
        ("./src/", "src/a.py", "tests/src/a.py"),
        ("src/**/*.py", "src/a.py", "src/a.txt"),
        ("pkg/*/tests", "pkg/one/tests/a.py", "pkg/one/a.py"),
        ("app/[id]", "app/[id]/page.tsx", "app/page.tsx"),
        ("*.md", "docs/a.md", "a.py"),
    ],
)
def test_what_touches_cover(entry, inside, beyond):
    assert outside([inside, beyond], [entry]) == [beyond]
    assert outside([inside, beyond], ["."]) == []
