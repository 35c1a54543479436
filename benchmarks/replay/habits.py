"""The commands that a careful agent would run for a commit, by the kind of repository."""

import re
import shlex
from collections.abc import Iterator

from benchmarks.replay.history import Commit, History

GIT_COMMANDS = (
    "git status --short",
    "git add --all",
    "git stash && git stash pop",
    "git add --all && git commit --quiet --message 'Do the task'",
)
_DEPENDENCIES = re.compile(r"package(-lock)?\.json|pyproject\.toml|.*lock(\.yaml)?")


def changes_dependencies(history: History, commit: Commit) -> bool:
    return any(map(_DEPENDENCIES.fullmatch, history.changed(commit)))


def checks(history: History, commit: Commit, gate: str) -> Iterator[str]:
    """One test file and a formatter. That only checks, because the tree must stay upstream's."""
    files = history.files(commit)

    def text(name: str) -> str:
        return history.git.ask("cat-file", "blob", f"{commit.id}:{name}") or ""

    def one_test(pattern: str) -> list[str]:
        """One that the commit changes, if there is one."""
        changed = history.changed(commit)
        tests = [name for name in files if re.fullmatch(pattern, name)]
        # Those elsewhere may belong to an example, with a runner of its own.
        tests = [name for name in tests if name.startswith(("tests/", "test/"))] or tests
        return sorted(tests, key=lambda name: name not in changed)[:1]

    if "Cargo.toml" in files:
        for name in one_test(r"tests/[\w-]+\.rs"):
            yield f"cargo test --test {name.removeprefix('tests/').removesuffix('.rs')}"
        yield "cargo fmt --check"
    elif package := text("package.json"):
        runners = (f"npx {name}" for name in ("jest", "vitest", "mocha") if f'"{name}"' in package)
        for name in one_test(r".*\.(test|spec)\.[cm]?js"):
            yield f"{next(runners, 'node --test')} {shlex.quote(name)}"
        if '"prettier"' in package:
            yield "npx prettier --check ."
    elif gate.endswith("python -m pytest") or gate == "python3 -m pytest":
        for name in one_test(r"(.*/)?test_\w+\.py"):
            yield f"{gate} {shlex.quote(name)}"
        if "ruff" in text("pyproject.toml"):
            yield gate.replace("pytest", "ruff format --check .")
