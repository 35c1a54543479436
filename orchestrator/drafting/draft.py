"""The text of a first `swarm.toml`."""

import re
from typing import Any, NamedTuple

import tomlkit

from orchestrator.drafting.accounts import FoundAccount, FoundAccounts
from orchestrator.drafting.task_list import DraftTask, TaskList
from orchestrator.settings.descriptions import AGENT_CHOICES
from orchestrator.settings.model import PLACEHOLDER
from orchestrator.settings.toolchain import Guess
from orchestrator.text import one_line

# TOML allows these in a string, but a terminal or an editor would obey them.
_INVISIBLE = re.compile("[\x80-\x9f\u2028-\u202e\u2066-\u2069]")
NO_BRIEF = f"{PLACEHOLDER}: what to build, at any length"
_NO_GATE = f"{PLACEHOLDER}: a command that passes once the task is done"
_NO_AGENT = f"""\
# No agent is installed. Once one is, write agent = {AGENT_CHOICES} below. Or name any
# program: it gets the brief on stdin, and edits the files of its working directory.
[agents.local]
command = "{PLACEHOLDER}: the program and its arguments"

[[accounts]]
agent = "local"
"""
_MORE_TASKS = """\
# Add a [[tasks]] for each further task. With needs = ["first"] it waits for that one.
"""
_NETWORK = """\
[agents.{}]
# Lets it reach the internet, to install dependencies. Remove the line to keep it offline.
network = true
"""


class Findings(NamedTuple):
    workdir: str
    test: Guess | None
    # The developer has given this for each task that names none.
    gate: str | None
    install: Guess | None
    # The agents that are granted the network.
    online: list[str]
    shared: list[str]


def draft(name: str, work: TaskList, pool: FoundAccounts, found: Findings) -> str:
    head = "# `swarmlead check` tests this file, and `swarmlead run` runs it.\n"
    head += f"name = {toml_value(name)}  # the work lands on the branch swarm/<name>\n"
    if work.goal:
        head += f"goal = {toml_prose(work.goal)}\n"
    if found.workdir != ".":
        head += f"workdir = {toml_value(found.workdir)}  # the commands run there\n"
    if found.install:
        head += f"install = {toml_value(found.install.command)}  # when the dependencies change\n"
    if found.test:
        head += f"test = {toml_value(found.test.command)}  # no task may make it worse\n"
    if found.shared:
        head += f"shared = {toml_value(found.shared)}  # any task may add to these\n"
    grants = [_NETWORK.format(kind) for kind in found.online]
    accounts = [_account(each) for each in pool.accounts] or [_NO_AGENT]
    first, *others = work.tasks
    tasks = [_task(first, found, explained=True), *(_task(each, found) for each in others)]
    more = [_MORE_TASKS] if first.id == "first" and not others else []
    return "\n".join([head, *grants, *accounts, *tasks, *more])


def _account(found: FoundAccount) -> str:
    profile, env = found.account.profile, tomlkit.inline_table()
    env.update(found.env or {})
    keys = {"agent": found.account.agent, "profile": profile != "default" and profile, "env": env}
    pairs = (f"{key} = {toml_value(value)}\n" for key, value in keys.items() if value)
    table = f"[[accounts]]\n{''.join(pairs)}"
    if not found.declared:
        table = "".join(f"# {line}\n" for line in table.splitlines())
    remark = f"{found.remark}; {found.fix}" if found.fix else found.remark
    return f"# {found.account}: {one_line(remark, 400)}\n{table}"


def placeholder_lines() -> set[str]:
    """Return the lines that stand around the placeholder task, and are not the developer's."""
    found = Findings(".", Guess("", ""), None, None, [], [])
    text = _task(DraftTask("first", NO_BRIEF), found, explained=True) + _MORE_TASKS
    return set(text.splitlines())


def _task(task: DraftTask, found: Findings, *, explained: bool = False) -> str:
    gates = task.gates or ([found.gate] if found.gate else [] if found.test else [_NO_GATE])
    lines = ["[[tasks]]", f"id = {toml_value(task.id)}"]
    lines += [f"title = {toml_value(task.title)}"] if task.title else []
    lines += [f"brief = {toml_prose(task.brief)}"]
    lines += [f"needs = {toml_value(task.needs)}"] if task.needs else []
    if explained:
        lines += ["# Commands that must pass for it to be done. The best gate fails until then."]
    lines += [f"gates = {toml_value(gates)}"] if gates else ["# gates = []"] * explained
    lines += ["may_change_nothing = true"] * task.may_change_nothing
    if task.touches:
        lines += [f"touches = {toml_value(task.touches)}"]
    elif explained:
        lines += ["# What it may change. Tasks run side by side only if these do not overlap."]
        inside = "" if found.workdir == "." else f"{found.workdir}/"
        lines += [f"# touches = {toml_value([f'{inside}src/', f'{inside}tests/'])}"]
    return "\n".join(lines) + "\n"


def toml_value(value: Any) -> str:
    text: str = tomlkit.item(value).as_string()
    return _INVISIBLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def toml_prose(text: str) -> str:
    """Write a string so that its lines stay lines, for a person to edit."""
    # TOML drops the first line break of such a string, and reads CRLF in it as LF.
    if "\n" not in text or "\r" in text:
        return toml_value(text)
    body = toml_value(tomlkit.string(f"x{text}", multiline=True)).removeprefix('"""x')
    return f'"""\n{body}'
