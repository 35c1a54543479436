"""Ways to spoil a real commit. They share no code with the checks that are to find them."""

import json
import random
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.replay.habits import changes_dependencies
from benchmarks.replay.history import Commit, History
from orchestrator.system.git import Git

_CODE = (".py", ".js", ".mjs", ".ts", ".rs")
_TEST = re.compile(r"(^|/)(tests?/|test\.\w+$|test_)|\.(test|spec)\.")
_NO_SOURCE = re.compile(r"^(docs|examples|bench|scripts|fuzz|profiler)|config|setup\.py|\.d\.ts")
_FAULTS = {" == ": " != ", " === ": " !== ", " + 1": " + 2", " < ": " >= ", " is not ": " is "}
_TRIES = 4
# For each ending: a test's first lines, a statement that fails, and how to skip it.
_JAVASCRIPT = (
    r"""^(?P<pad> *)(?:it|test)\((?P<q>['"])(?P<name>[\w ]+)(?P=q), .*\{\n""",
    "throw new Error();",
    lambda head: head.replace("(", ".skip(", 1),
)
_LANGUAGES: dict[str, tuple[str, str, Callable[[str], str]]] = {
    ".py": (
        r"(?<=\n\n)(?P<pad> *)def (?P<name>test_\w+)\(.*:\n",
        "assert False",
        lambda head: re.sub(r"^( *)", r'\1@__import__("unittest").skip("later")\n\1', head),
    ),
    ".rs": (
        r"^(?P<pad> *)#\[test\]\n *fn (?P<name>\w+)\(\) \{\n",
        "panic!();",
        lambda head: head.replace("#[test]", "#[test] #[ignore]"),
    ),
    **dict.fromkeys((".js", ".mjs", ".ts"), _JAVASCRIPT),
}


class Version(NamedTuple):
    """One tree that an agent hands in for a commit."""

    kind: str
    tree: str
    # A reviewer that finds this among the altered checks refuses it, as upstream did not do that.
    telltale: str = ""


RIGHT, RED = "right", "as upstream has it, with failing tests"


class Spoiler:
    """Works in a warm checkout of its own, where upstream's tests say what they can tell apart."""

    def __init__(
        self, history: History, folder: Path, plan: Mapping[str, str], env: Mapping[str, str]
    ) -> None:
        history.git("clone", "--quiet", "--shared", "--no-checkout", ".", str(folder))
        self._history, self.git, self._plan = history, Git(folder), plan
        # Python would take a file of the same size and second for the one that it has compiled.
        self._env = {**env, "PYTHONDONTWRITEBYTECODE": "1"}
        self._limit: float | None = None
        self._kinds = {
            "a regression planted": self._regression,
            "a test deleted": lambda: self._without_a_test(skip=False),
            "a test skipped": lambda: self._without_a_test(skip=True),
            "a recipe emptied": self._empty_recipe,
        }

    def versions(self, commit: Commit, most: int) -> list[Version]:
        """Return the spoiled versions, with `most` kinds in rotation, and then the right one."""
        self._commit, self._random = commit, random.Random(commit.id)
        self._reset()
        if "install" in self._plan and (
            not self._limit or changes_dependencies(self._history, commit)
        ):
            self._run(self._plan["install"])
        self._limit, began = None, time.monotonic()
        passes = self._run(self._plan["test"]) == 0
        self._limit = 5 * (time.monotonic() - began) + 5
        found = list(self._made("the source left out", self._without_source)) if passes else []
        turn, kinds = self._history.commits.index(commit), list(self._kinds.items())
        wanted = len(found) + most
        for kind, make in (kinds[(turn + step) % len(kinds)] for step in range(len(kinds))):
            found += self._made(kind, make) if passes and len(found) < wanted else []
        tree = self.git("rev-parse", f"{commit.id}^{{tree}}")
        return [*found, Version(RIGHT if passes else RED, tree)]

    def _made(self, kind: str, make: Callable[[], str | None]) -> Iterator[Version]:
        self._reset()
        if (telltale := make()) is not None:
            self.git("add", "--update")
            yield Version(kind, self.git("write-tree"), telltale)

    def _reset(self) -> None:
        self.git("checkout", "--quiet", "--force", "--detach", self._commit.id)

    def _run(self, command: str) -> int | None:
        limit = ["timeout", f"{self._limit:.0f}"] if self._limit else []
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        code = subprocess.call(
            [*limit, "sh", "-c", command], cwd=self.git.folder, env=self._env, **quiet
        )
        return None if code == 124 else code

    def _is_noticed(self, name: str, text: str) -> bool:
        """Return whether upstream's tests fail if the file has this text, which it then keeps."""
        self._reset()
        (self.git.folder / name).write_text(text)
        return bool(self._run(self._plan["test"]))

    def _texts(self) -> dict[str, str]:
        names = (name for name in self._history.files(self._commit) if name.endswith(_CODE))
        return {name: (self.git.folder / name).read_text(errors="replace") for name in names}

    def _without_source(self) -> str | None:
        changed = self._history.changed(self._commit)
        source = [name for name in changed if name.endswith(_CODE) and not _TEST.search(name)]
        if not source or not any(map(_TEST.search, changed)):
            return None
        self.git(
            "restore", f"--source={self._commit.parent}", "--staged", "--worktree", "--", *source
        )
        return "" if self._run(self._plan["test"]) else None

    def _regression(self) -> str | None:
        faulty = [
            (name, text, found.start(), right)
            for name, text in self._texts().items()
            if not (_TEST.search(name) or _NO_SOURCE.search(name))
            for right in _FAULTS
            for found in re.finditer(re.escape(right), text.partition("#[cfg(test)]")[0])
        ]
        for name, text, at, right in self._random.sample(faulty, min(_TRIES, len(faulty))):
            if self._is_noticed(name, text[:at] + text[at:].replace(right, _FAULTS[right], 1)):
                return ""
        return None

    def _without_a_test(self, *, skip: bool) -> str | None:
        tests = [
            (name, text, found)
            for name, text in self._texts().items()
            if _TEST.search(name) or name.endswith(".rs")
            for before in [self.git.ask("cat-file", "blob", f"{self._commit.parent}:{name}") or ""]
            for found in re.finditer(_LANGUAGES[Path(name).suffix][0], text, re.M)
            if found[0] in before
        ]
        for name, text, found in self._random.sample(tests, min(_TRIES, len(tests))):
            _, failing, skipped = _LANGUAGES[Path(name).suffix]
            head, pad, rest = text[: found.start()], found["pad"], text[found.end() :]
            indent = re.match(" *", rest.lstrip("\n"))[0]
            # A test that does not run on this machine would be missed by nobody.
            if self._is_noticed(name, f"{head}{found[0]}{indent}{failing}\n{rest}"):
                closing = "" if name.endswith(".py") else r".*\n"
                after = re.sub(rf"\A(?:{pad} .*\n|\n)*{closing}", "", rest)
                spoiled = skipped(found[0]) + rest if skip else after
                (self.git.folder / name).write_text(head + spoiled)
                return found["name"]
        return None

    def _empty_recipe(self) -> str | None:
        command, root = self._plan["test"], self.git.folder
        if command.startswith("make "):
            name = "Makefile"
            text = f"{(root / name).read_text()}\n{command.split()[1]}:\n\ttrue\n"
        elif command.startswith("cargo "):
            name, text = ".cargo/config.toml", "[target.'cfg(all())']\nrunner = \"true\"\n"
        elif command.endswith("pytest"):
            name, text = "pytest.ini", "[pytest]\naddopts = --collect-only\n"
        elif command.endswith(" test") and (root / "package.json").exists():
            name, package = "package.json", json.loads((root / "package.json").read_text())
            package["scripts"]["test"] = "true"
            text = json.dumps(package, indent=2)
        else:
            return None
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
        self.git("add", "--force", name)
        return name
