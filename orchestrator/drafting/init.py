"""Drafts and writes a first `swarm.toml` for `init`, and says what was found and what is next."""

import itertools
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from capacity.ak import Ak
from orchestrator.agents.registry import BUILT_IN, kind_named
from orchestrator.drafting.accounts import find_pool
from orchestrator.drafting.draft import NO_BRIEF, Findings, draft
from orchestrator.drafting.task_list import DraftTask, TaskList, words_of
from orchestrator.drafting.task_lists import read_task_list
from orchestrator.errors import BadInput, CommandError
from orchestrator.model.shared_files import is_shared
from orchestrator.plan.layout import started_plan
from orchestrator.settings import toolchain
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.model import PLACEHOLDER
from orchestrator.settings.toolchain import Package
from orchestrator.settings.validation import read_settings
from orchestrator.system.files import write_file
from orchestrator.system.git import Git
from orchestrator.text import listed, warn

_TASKS_SHOWN = 20


class FirstSettings:
    """A draft from this machine's logins, the repository's tests, and the task list `source`."""

    def __init__(
        self, repo: Path, source: Path | None, gate: str | None, *, to_write: bool
    ) -> None:
        self._repo, self._source, self.path = repo, source, repo / SETTINGS_NAME
        if to_write and os.path.lexists(self.path):
            _refuse_existing(self.path)
        blank = DraftTask("first", NO_BRIEF)
        package = _nearest_package(repo)
        self._work = read_task_list(source, package) if source else TaskList([blank])
        self._pool = find_pool(Ak(warn=warn))
        tests, install = toolchain.find_commands(package)
        declared = {each.account.agent for each in self._pool.accounts if each.declared}
        built_in = [kind for kind in BUILT_IN if kind in declared]
        online = built_in if toolchain.has_dependencies(package) else []
        self._found = Findings(package.workdir, tests, gate, install, online, _shared(package))
        text = draft(_free_name(package), self._work, self._pool, self._found)
        # Arguments and paths may hold bytes that are not valid text.
        self.content = text.encode(errors="replace")

    def write(self) -> None:
        path = self.path
        try:
            if not write_file(path, self.content.decode(), replace=False, mode=0o644):
                _refuse_existing(path)
        except OSError as error:
            advice = "make the folder writable, or use `init --print`"
            raise CommandError(f"cannot write {path}: {error.strerror}; {advice}") from None

    def summary(self) -> Iterator[str]:
        found, work = self._found, self._work
        if found.workdir != ".":
            yield f"package: {found.workdir} (for the whole repository, run `init` at its root)"
        elif Path.cwd() != self._repo:
            yield "package: the whole repository (this folder is in no smaller one)"
        for each in self._pool.accounts:
            yield f"{each.account}: {each.remark}{'' if each.declared else ' (commented out)'}"
        yield from (f"{kind}: not installed" for kind in self._pool.missing)
        tests, install = found.test, found.install
        yield f"test: {tests.command} (from {tests.source})" if tests else "no test command found"
        if found.gate:
            yield f"gate: {found.gate} (from --gate)"
        if install:
            yield f"install: {install.command} (from {install.source})"
        if found.online:
            yield f"network: granted to {' and '.join(found.online)}, to install dependencies"
        if self._source:
            count = len(work.tasks)
            done = f", without {work.done} done already" if work.done else ""
            yield f"{count} task{'s' * (count > 1)} from {self._source}{done}:"
            yield from (f"  {task.id}: {task.title}" for task in work.tasks[:_TASKS_SHOWN])
            if count > _TASKS_SHOWN:
                yield f"  and {count - _TASKS_SHOWN} more"
            if work.notes:
                yield f"read as notes, not as tasks: line {listed(map(str, work.notes))}"
            yield from work.remarks

    def account_steps(self) -> Iterator[str]:
        pool = self._pool
        if not pool.accounts:
            steps = ((how, kind_named(kind).login_command) for kind, how in pool.missing.items())
            ways = "".join(f"\n  {' && '.join(filter(None, each))}" for each in steps)
            yield f"Install an agent and log in, unless you have a program of your own:{ways}"
        for each in pool.accounts:
            if each.declared and each.fix:
                yield f"For {each.account}: {each.fix}"
        if sum(each.declared for each in pool.accounts) > 1:
            yield "Remove any account that this plan should not spend."

    def next_steps(self) -> Iterator[str]:
        workdir, source, git, path = self._found.workdir, self._source, Git(self._repo), self.path
        yield from self.account_steps()
        try:
            read_settings(path)
        except BadInput as error:
            yield f"Edit {os.path.relpath(path)}:\n{error}"
            if source and f"gates: replace its {PLACEHOLDER}" in str(error):
                again = f"swarmlead init --from {shlex.quote(str(source))} --gate COMMAND"
                yield f"Or remove it, and give all tasks one gate: {again}"
        if git.commit_of("HEAD") is None:
            commit = f"git add {os.path.relpath(path)} && git commit -m Start"
            yield f"Make a first commit, with any file that agents should see: {commit}"
        elif workdir != "." and not git.ask("rev-parse", f"HEAD:{workdir}"):
            yield f"Commit {workdir}: agents see only what is committed."
        yield "swarmlead check --try   (optional; it spends nothing)"
        yield "swarmlead run"


def _refuse_existing(path: Path) -> None:
    raise BadInput(f"{path} exists, and is kept; edit it, or see a new one with `init --print`")


def _shared(package: Package) -> list[str]:
    """Return the changelogs and lock files of the package, and of the folders above it."""
    files = (path for folder in (package.folder, *package.above()) for path in folder.iterdir())
    names = [str(path.relative_to(package.repo)) for path in files if is_shared(path.name, None)]
    git = Git(package.repo).with_env(GIT_LITERAL_PATHSPECS="1")
    return git.names("ls-files", "-z", "--", *names) if names else []


def _nearest_package(repo: Path) -> Package:
    """Return the innermost package around this folder that git does not ignore."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        is_package = repo in folder.parents and toolchain.is_package(folder)
        if is_package and Git(repo).ask("check-ignore", str(folder)) is None:
            return Package(repo, folder)
    return Package(repo, repo)


def _free_name(package: Package) -> str:
    """Name the plan after its folder, avoiding an earlier plan's name, which would resume it."""
    repo, words = package.repo, words_of(package.folder.name) or words_of(package.repo.name)
    stem = "_".join(words[:4])[:50].rstrip("_") or "plan"
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    unused = (name for name in names if not started_plan(repo, name, None))
    return next(name for name in unused if not Git(repo).commit_of(f"refs/heads/swarm/{name}"))
