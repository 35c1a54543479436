"""Tells from its output why a test command cannot run at all, which no agent's work would mend."""

import re
from collections.abc import Callable

from ledger.process import TIMED_OUT
from orchestrator.core.results import LOADING, RunResult
from orchestrator.evidence.vacuity import why_vacuous, without_colours

_CANNOT_EXECUTE, _NOT_FOUND = 126, 127
# As a shell says it, as make does, and as Python does of `-m`.
_NOT_ON_PATH = re.compile(
    r"^\S*sh: (?:(?:line )?\d+: )?([^\s:/]+): (?:command )?not found$"
    r"|^make\S*: ([^\s:/]+): (?:Command not found|No such file or directory)\n.*Error 127$",
    re.M,
)
_NO_MAIN_MODULE = re.compile(r"^\S*python[\d.]*: No module named (pytest|nose2?|tox|nox)$", re.M)
_NO_MODULE = re.compile(r"(?:No module named|Cannot find (?:module|package)) '(@?\w[\w-]*)")
_CRASH = re.compile(
    r"while loading conftest|^INTERNALERROR|could not compile|Exception during run|^error: failed",
    re.M,
)
# pytest, Jest, Vitest and Mocha end in these words on a plugin, an option or their settings.
_NO_START = re.compile(
    r"Error while loading plugin|PluginValidationError|in load_setuptools_entrypoints"
    r"|^ERROR: (usage: |Missing required plugins|\S+\.(ini|toml|cfg)\b)"
    r"|● Validation Error|⎯ Startup Error|Unable to read/parse \S*mocharc",
    re.M,
)
# A test that was written before its code fails in these words.
_CODE_TO_COME = re.compile(
    r"No module named|cannot import name|has no attribute|NameError|Cannot find (module|package)"
    r"|does not provide an export|Failed to (load url|resolve import)|undefined: |error\[E0[45]"
)
_NO_RECIPE = re.compile(
    r"No rule to make target .[\w-]+.\.  Stop|Missing script|no test specified|not contain recipe"
    r"|no test target named"
)
_TAKEN = re.compile(r"address (already )?in use|EADDRINUSE|already allocated|is locked", re.I)
_NO_FILE = re.compile(
    r"no such file|ENOENT|not found|(can't|cannot) (open|find)|missing|not exist",
    re.I,
)


def missing_program(output: str) -> str | None:
    found = _NOT_ON_PATH.search(output) or _NO_MAIN_MODULE.search(output)
    return found and next(filter(None, found.groups()))


def has_run_tests(run: RunResult) -> bool:
    return any(not test.endswith(LOADING) for test in run.tests)


def explained(run: RunResult, code: int, output: str, refusal: str | None) -> RunResult:
    """Return the result with what its output says of it. `refusal` is the sandbox's, if any."""
    output = without_colours(output)
    run = run._replace(vacuous=why_vacuous(run.command, output))
    if not code:
        return run
    if not run.tests and (absent := _NO_RECIPE.search(output)):
        run = run._replace(vacuous=absent[0])
    return run._replace(
        obstacle=_obstacle(run, code, output, refusal), disturbed=bool(_TAKEN.search(output))
    )


def _obstacle(run: RunResult, code: int, output: str, refusal: str | None) -> str | None:
    if code == TIMED_OUT:
        return "it does not end within `gate_timeout`"
    if has_run_tests(run):
        return None
    if program := missing_program(output):
        return f"there is no program {program}"
    if code in (_CANNOT_EXECUTE, _NOT_FOUND):
        return "a program that it starts is missing, or cannot be executed"
    return refusal


def why_not_loaded(run: RunResult, output: str, is_ours: Callable[[str], bool]) -> str | None:
    """Return the cause if no test loads, unless the tests only wait for code that is to come.

    `is_ours` tells whether a module belongs to the repository, or will.
    """
    if has_run_tests(run) or not run.failure:
        return None
    if foreign := sorted({name for name in _NO_MODULE.findall(output) if not is_ours(name)}):
        return f"it needs {', '.join(foreign[:5])}, which a fresh checkout does not have"
    if _NO_START.search(without_colours(output)):
        return "its runner fails to start"
    if (run.tests or _CRASH.search(output)) and not _CODE_TO_COME.search(output):
        return "none of its tests can be loaded"
    return None


def paths_missed(output: str) -> set[str]:
    """Return each word that may be a path or a module, in the lines that say one is missing."""
    complaints = "\n".join(filter(_NO_FILE.search, output.splitlines()))
    return {word.rstrip(".") for word in re.findall(r"[\w@./+-]+", complaints)}


def modules_missed(output: str) -> set[str]:
    """Return the last part of each module that cannot be imported."""
    names = re.findall(r"(?:No module named|Cannot find module) '([^'\n]+)'", output)
    return {last for name in names for last in (name.rpartition("/")[2], name.rpartition(".")[2])}


def misses_variable(output: str, env_file: str) -> bool:
    """Return whether the output names a variable that this file of `NAME=value` lines sets."""
    names = re.findall(r"^(?:export )?([A-Z][A-Z0-9_]{3,})=", env_file, re.M)
    return not set(re.findall(r"\w+", output)).isdisjoint(names)
