"""`init`: a first `swarm.toml`, from what this machine and this repository have."""

import itertools
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from capacity.ak import Ak
from orchestrator.cli.caller import refuse_in_lane
from orchestrator.cli.shared import say, warn
from orchestrator.drafting.accounts import FoundAccounts, find_pool
from orchestrator.drafting.draft import Findings, blank_task_list, draft
from orchestrator.drafting.task_list import TaskList, read_task_list, words_of
from orchestrator.drafting.toolchain import (
    Guess,
    Package,
    find_setup,
    find_test_command,
    has_dependencies,
    is_package,
)
from orchestrator.errors import BadInput, CommandError
from orchestrator.plan.locate import repository_root, started_plan
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.model import PLACEHOLDER
from orchestrator.settings.validation import read_settings
from orchestrator.system.files import write_file
from orchestrator.system.git import Git
from orchestrator.text import listed

_TASKS_SHOWN = 20
_LOG_IN = {"claude": "claude auth login", "codex": "codex login"}


def init(
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="PLAN.md", help="Take the tasks from a markdown list."),
    ] = None,
    gate: Annotated[
        str | None,
        typer.Option("--gate", metavar="COMMAND", help="Use this, and not the test command."),
    ] = None,
    to_stdout: Annotated[
        bool, typer.Option("--print", help="Print the file, and write nothing.")
    ] = False,
) -> None:
    """Write a first swarm.toml with your logins and your tests."""
    refuse_in_lane("init")
    repo = repository_root()
    path = repo / SETTINGS_NAME
    exists = BadInput(f"{path} exists, and is kept; edit it, or see a new one with `init --print`")
    if os.path.lexists(path) and not to_stdout:
        raise exists
    work = read_task_list(source) if source else blank_task_list()
    pool, package = find_pool(Ak(warn=warn)), _nearest_package(repo)
    tests = Guess(gate, "--gate") if gate else find_test_command(package)
    online = pool.built_in if has_dependencies(package) else []
    found = Findings(package.workdir, tests, find_setup(package), online)
    # Arguments and paths may hold bytes that are no text.
    text = draft(_free_name(package), work, pool, found).encode(errors="replace")
    if to_stdout:
        # TOML is UTF-8 in any locale.
        sys.stdout.buffer.write(text)
        return
    try:
        if not write_file(path, text.decode(), replace=False, mode=0o644):
            raise exists
    except OSError as error:
        advice = "make the folder writable, or use `init --print`"
        raise CommandError(f"cannot write {path}: {error.strerror}; {advice}") from None
    say(f"Wrote {os.path.relpath(path)}.")
    for line in (*_found(repo, pool, found), *(_taken(source, work) if source else ())):
        say(f"  {line}")
    say("Next:")
    for number, step in enumerate(_next_steps(package, pool, source), 1):
        say(f"  {number}. {step}".replace("\n", "\n     "))


def _nearest_package(repo: Path) -> Package:
    """One that git ignores, as in node_modules, is in no lane."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if repo in folder.parents and is_package(folder) and not _is_ignored(repo, folder):
            return Package(repo, folder)
    return Package(repo, repo)


def _is_ignored(repo: Path, folder: Path) -> bool:
    return Git(repo).ask("check-ignore", str(folder)) is not None


def _free_name(package: Package) -> str:
    """The folder's name. That of an earlier plan would resume it, and ignore the new tasks."""
    repo, words = package.repo, words_of(package.folder.name) or words_of(package.repo.name)
    stem = "_".join(words[:4])[:50].rstrip("_") or "plan"
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    return next(
        name
        for name in names
        if not (started_plan(repo, name, None) or Git(repo).commit_of(f"refs/heads/swarm/{name}"))
    )


def _found(repo: Path, pool: FoundAccounts, found: Findings) -> Iterator[str]:
    tests, setup = found.gate, found.setup
    if found.workdir != ".":
        yield f"package: {found.workdir} (for the whole repository, run `init` at its root)"
    elif Path.cwd() != repo:
        yield "package: the whole repository (this folder is in no smaller one)"
    for each in pool.accounts:
        yield f"{each.account}: {each.remark}{'' if each.declared else ' (commented out)'}"
    yield from (f"{kind}: not installed" for kind in pool.missing)
    yield f"gate: {tests.command} (from {tests.source})" if tests else "no test command found"
    if setup:
        yield f"setup: {setup.command} (from {setup.source})"
    if found.online:
        yield f"network: granted to {' and '.join(found.online)}, to install dependencies"


def _taken(source: Path, work: TaskList) -> Iterator[str]:
    done = f", without {work.done} done already" if work.done else ""
    yield f"{len(work.tasks)} task{'s' * (len(work.tasks) > 1)} from {source}{done}:"
    yield from (f"  {task.id}: {task.title}" for task in work.tasks[:_TASKS_SHOWN])
    if len(work.tasks) > _TASKS_SHOWN:
        yield f"  and {len(work.tasks) - _TASKS_SHOWN} more"
    if work.notes:
        yield f"read as notes, not as tasks: line {listed(map(str, work.notes))}"


def _next_steps(package: Package, pool: FoundAccounts, source: Path | None) -> Iterator[str]:
    git, path = Git(package.repo), package.repo / SETTINGS_NAME
    if not pool.accounts:
        ways = "".join(f"\n  {how} && {_LOG_IN[kind]}" for kind, how in pool.missing.items())
        yield f"Install an agent and log in, unless you have a program of your own:{ways}"
    for each in pool.accounts:
        if each.declared and each.fix:
            yield f"For {each.account}: {each.fix}"
    if sum(each.declared for each in pool.accounts) > 1:
        yield "Remove any account that this plan should not spend."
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
    elif package.workdir != "." and not git.ask("rev-parse", f"HEAD:{package.workdir}"):
        yield f"Commit {package.workdir}: agents see only what is committed."
    yield "swarmlead check --try   (optional; it spends nothing)"
    yield "swarmlead run"
