"""Judges how the repository's tests do on the base, before any agent is paid for."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from orchestrator.core.evidence import Names
from orchestrator.core.results import WHOLE, RunResult
from orchestrator.drafting.draft import toml_value
from orchestrator.drafting.trial import Severity, Trial, TrialResult
from orchestrator.evidence import obstacles
from orchestrator.model.surface import outside
from orchestrator.settings import toolchain
from orchestrator.settings.model import Settings
from orchestrator.system import trees
from orchestrator.system.git import Git
from orchestrator.text import listed
from orchestrator.workspace.build_output import is_build_output, is_installed

_OTHER_WAYS = "name another command in `test`, or set `test = false`"


class BaseSuite:
    def __init__(self, trial: Trial, repo: Path, settings: Settings, base: str) -> None:
        self._trial, self._repo, self._settings, self._base = trial, repo, settings, base

    def run(self, command: str) -> TrialResult:
        self.result, run = self._trial.run_suite(command)
        state, meaning = self._judge(self.result, run.output)
        return TrialResult(state, meaning, run.seconds, run.output if state == "problem" else "")

    def _judge(self, result: RunResult, output: str) -> tuple[Severity, str]:
        passed, red = len(result.having("passed")), Names.of(result.having("failed"))
        if result.flaky:
            flaky = listed(test for test in result.flaky if test != WHOLE) or "it"
            red_too = f"; {red.shown(5)} failed twice" if red else ""
            return "note", f"{flaky} failed once and passed once, and so is flaky{red_too}"
        if not result.failure:
            by_exit = "it passes. Its runner is unknown, so only its exit status is judged"
            return "ok", f"tests that pass: {passed}" if result.tests else by_exit
        missed, suspected = self._lacking(output)
        if lacking := missed or (suspected * (not passed)):
            return "problem", f"it lacks {self._copy_advice(lacking)}. Or {_OTHER_WAYS}"
        if cause := result.obstacle or obstacles.why_not_loaded(result, output, self._is_ours):
            return "problem", f"{cause}. {self._setup_advice()}, {_OTHER_WAYS}"
        if red:
            hint = f". They may lack {self._copy_advice(suspected)}" if suspected else ""
            already = f"These fail already, and block no task: {red.shown(5)}"
            return "note", f"tests that pass: {passed}. {already}{hint}"
        if result.vacuous:
            return "note", "it has no test yet, and guards each from when a task adds it"
        return "note", (
            f"it {result.failure} already, and its runner is unknown, so it guards nothing until "
            "a task makes it pass"
        )

    def _lacking(self, output: str) -> tuple[list[str], list[str]]:
        """Return the ignored files that the output misses, and those whose variables it names."""
        query = ("ls-files", "-z", "-o", "-i", "--exclude-standard", "--directory")
        names = (name.removesuffix("/") for name in Git(self._repo).names(*query))
        words, missed, suspected = obstacles.paths_missed(output), [], []
        modules = obstacles.modules_missed(output)
        for name in outside(names, [".dwp", *self._settings.copied]):
            path = self._repo / name
            if (
                is_build_output(path)
                or is_installed(path)
                or (self._trial.workspace.path / name).exists()
            ):
                continue
            if any(self._mentions(words, name)) or (path.suffix and path.stem in modules):
                missed.append(name)
            elif re.fullmatch(r"\.env.*|.*\.env", path.name):
                text = (trees.read_file(self._repo, name) or b"").decode(errors="replace")
                suspected += [name] * obstacles.misses_variable(output, text)
        return missed, suspected

    def _mentions(self, words: set[str], name: str) -> Iterator[bool]:
        base, path = posixpath.basename(name), self._repo / name
        for word in words:
            if path.is_dir():
                inner = f"/{word}".partition(f"/{base}/")[2]
                yield bool(inner) and (path / inner).exists()
            else:
                yield f"/{word}".endswith(f"/{base}")

    def _copy_advice(self, names: list[str]) -> str:
        line = f"copy = {toml_value([*self._settings.copied, *names])}"
        return f"{listed(names)}, which git ignores; to give each checkout that, write {line}"

    def _setup_advice(self) -> str:
        package = toolchain.Package(self._repo, self._repo / self._settings.workdir)
        test, install = toolchain.find_commands(package)
        if not install or self._settings.prepares:
            return "Mend that, install what it needs in `install`"
        advice = f"Write install = {toml_value(install.command)}"
        if test and test != toolchain.find_test_command(package):
            return f"{advice} and test = {toml_value(test.command)}"
        return advice

    def _is_ours(self, module: str) -> bool:
        """Return whether the repository has a module of this name, or a task speaks of one."""
        tracked = Git(self._repo)("ls-tree", "-r", "--name-only", self._base)
        tasks = self._settings.tasks
        texts = [tracked, *(text for t in tasks for text in (t.title or t.id, t.brief, *t.touches))]
        return any(re.search(rf"(?<!\w){re.escape(module)}(?!\w)", text) for text in texts)
