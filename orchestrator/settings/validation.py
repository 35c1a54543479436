"""Reads `swarm.toml`, and says where it is wrong and how to correct it."""

import difflib
import graphlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from capacity import CapacityError
from capacity.ak import knows
from orchestrator.agents.acp.kind import AcpAgent
from orchestrator.agents.registry import BUILT_IN, kind_named
from orchestrator.errors import BadInput
from orchestrator.model.surface import is_records_only
from orchestrator.settings import model as tables
from orchestrator.settings.descriptions import AGENT_CHOICES
from orchestrator.settings.file import read_toml
from orchestrator.settings.model import FINAL_TASK, PLACEHOLDER, Settings
from orchestrator.settings.spending import uncounted_spending
from orchestrator.settings.toolchain import Package, find_test_command
from orchestrator.system.processes import this_host
from orchestrator.text import one_line

Place = tuple[str | int, ...]
Mistake = tuple[Place, str]

_SHOWN = 10
_LONG_STRING = re.compile(r'''(?<==) *(?:"""(?:\\.|[^\\])*?"""|\'\'\'.*?\'\'\')''', re.S)
# For each key of the top level that holds one table or several, the model of such a table.
_TABLES: dict[str | int, type[tables.Table]] = {
    key: kind
    for key, field in Settings.model_fields.items()
    for kind in (field.annotation, *get_args(field.annotation))
    if isinstance(kind, type) and issubclass(kind, tables.Table)
}
_TABLES["prices"] = tables.PriceSettings


def read_settings(path: Path, *, to_join: bool = False) -> Settings:
    """Return the settings without other hosts' accounts. With `to_join`, tasks are optional."""
    return settings_from(path, *read_toml(path), to_join=to_join)


def settings_from(
    path: Path, text: str, document: dict[str, Any], *, to_join: bool = False
) -> Settings:
    """As `read_settings`, for a text that need not be at `path` yet."""
    try:
        settings = Settings.model_validate(document)
    except ValidationError as error:
        mistakes = [_explain(detail) for detail in error.errors()]
    else:
        if settings.test is None and (found := find_test_command(_package(path, settings))):
            settings = settings.model_copy(update={"test": found.command})
        checks = (
            _placeholders,
            _plan_mistakes,
            _pool_mistakes,
            _task_mistakes,
            _model_mistakes,
            _child_mistakes,
        )
        mistakes = [mistake for check in checks for mistake in check(settings)]
        if to_join and settings.only_joins:
            mistakes = [each for each in mistakes if each[0] != ("tasks",)]
        if not mistakes:
            own = [each for each in settings.accounts if not each.host or each.host == this_host()]
            return settings.model_copy(update={"accounts": own})
    lines = [
        f"{path.name}{_line(text, place)}: {_name(document, place)}: {one_line(problem, 600)}"
        for place, problem in mistakes[:_SHOWN]
    ]
    if len(mistakes) > _SHOWN:
        lines.append(f"and {len(mistakes) - _SHOWN} more mistakes")
    raise BadInput("\n".join(lines))


def found_test(path: Path, settings: Settings) -> str | None:
    """Say which test command was found and where, if the file leaves that to swarmlead."""
    found = None if "test" in read_toml(path)[1] else find_test_command(_package(path, settings))
    return found and f"{path.name} has no `test`, so it is `{found.command}`, from {found.source}"


def _package(path: Path, settings: Settings) -> Package:
    repo = path.absolute().parent
    return Package(repo, repo / settings.workdir)


def nearest(word: str, known: Iterable[str]) -> str:
    return next(iter(difflib.get_close_matches(word[:100], list(known), 1, 0)), "")


def _explain(detail: ErrorDetails) -> Mistake:
    place = tuple(part for part in detail["loc"] if part != "[key]")
    match detail["type"]:
        case "extra_forbidden":
            key, table = str(place[-1]), _TABLES[place[0]] if len(place) > 1 else Settings
            if "compare" in place[2:-1]:
                table = tables.Comparison
            if table is not Settings and key in _keys(Settings):
                return place, "unknown key here; move it above the first [table]"
            return place, f"unknown key; did you mean `{nearest(key, _keys(table))}`?"
        case "missing":
            return place, "this key is required; add it"
        case "list_type" if len(place) == 1 and place[0] in _TABLES:
            return place, f"write each entry under its own [[{place[0]}]], with double brackets"
        case "model_type":
            return place, "it should be a table of keys and values"
    return place, detail["msg"].removeprefix("Value error, ").replace("Input", "it", 1)


def _keys(table: type[tables.Table]) -> list[str]:
    return [field.alias or name for name, field in table.model_fields.items()]


def _placeholders(settings: Settings) -> Iterator[Mistake]:
    """Find the values that `init` left for the developer to fill in."""

    def is_left(*values: str) -> bool:
        return any(value.lstrip().startswith(PLACEHOLDER) for value in values)

    replace = f"replace its {PLACEHOLDER} text with"
    for name in dict.fromkeys(entry.agent for entry in settings.accounts):
        if is_left(*settings.agent(name).command[:1]):
            advice = f"a program, or give the account agent = {AGENT_CHOICES}"
            yield ("agents", name, "command"), f"{replace} {advice}"
    if is_left(settings.test or ""):
        yield ("test",), f"{replace} the command that runs the repository's tests"
    for index, task in enumerate(settings.tasks):
        if is_left(task.brief):
            yield ("tasks", index, "brief"), f"{replace} what to build"
        if is_left(*task.gates):
            yield ("tasks", index, "gates"), f"{replace} a command that proves the work"


def _plan_mistakes(settings: Settings) -> Iterator[Mistake]:
    if settings.plan:
        for key in sorted({"tasks", "goal", "limits"} & settings.model_fields_set):
            yield (key,), "with `plan`, this comes from that plan's contract; remove one of them"
        return
    if settings.name is None:
        yield ("name",), 'the plan has no name; add one, such as name = "todo_api"'
    if not settings.tasks:
        yield ("tasks",), "there is no task; add [[tasks]] with an id and a brief"


def _pool_mistakes(settings: Settings) -> Iterator[Mistake]:
    only_children = all(is_records_only(t.touches or ["."]) for t in settings.planned_tasks())
    if not settings.accounts and not (settings.children and settings.tasks and only_children):
        problem = f'there is no account; add [[accounts]] with agent = "{BUILT_IN[0]}", say'
        yield ("accounts",), problem
    for name, agent in settings.agents.items():
        if not (agent.argv or name in BUILT_IN or knows(name)):
            yield ("agents", name), 'it has no command; add one, such as command = ["my-agent"]'
        if agent.acp and agent.command:
            yield ("agents", name, "acp"), "it has a `command` too; remove one of them"
        elif agent.acp and not isinstance(settings.kind(name), AcpAgent):
            yield ("agents", name, "acp"), f"{name} has its own protocol; name this agent otherwise"
        for key in ("model", "retry_models", "allow", "network"):
            if getattr(agent, key) and not settings.kind(name).is_driven:
                yield (
                    ("agents", name, key),
                    "an agent that is a `command` does not take it; remove it",
                )
    hosts: dict[object, set[str | None]] = {}
    for index, entry in enumerate(settings.accounts):
        if entry.agent not in (*settings.agents, *BUILT_IN) and not knows(entry.agent):
            guess = nearest(entry.agent, [*settings.agents, *BUILT_IN])
            problem = f"unknown agent {entry.agent!r}; did you mean {guess!r}?"
            yield ("accounts", index, "agent"), f"{problem} Or declare [agents.{entry.agent}]"
        earlier = hosts.setdefault(entry.account, set())
        if earlier and (entry.host is None or earlier & {None, entry.host}):
            problem = f"{entry.account} is declared twice; to share it, set `lanes` on one entry"
            yield ("accounts", index, "profile"), problem
        if entry.account.exclusive and entry.lanes > 1:
            problem = f"a {kind_named(entry.agent).title} login takes one writer at a time; use 1"
            yield ("accounts", index, "lanes"), problem
        yield from _pane_mistakes(settings, index, entry)
        earlier.add(entry.host)
    if settings.review.agent not in (None, *(entry.agent for entry in settings.accounts)):
        yield ("review", "agent"), f"no account has the agent {settings.review.agent!r}; add one"
    try:
        if settings.accounts and not settings.pool():
            yield ("lead", "account"), "no lane may use the lead's account; declare another one"
    except CapacityError as error:
        yield ("lead", "account"), str(error)


def _pane_mistakes(
    settings: Settings, index: int, entry: tables.AccountSettings
) -> Iterator[Mistake]:
    tasks = (task for task in settings.tasks if task.agent in (None, entry.agent))
    if "interactive" not in (entry.transport, *(task.transport for task in tasks)):
        return
    if not settings.agent(entry.agent).argv and entry.agent not in BUILT_IN:
        problem = f"`ak run` is headless; for a pane, give [agents.{entry.agent}] a command"
        yield ("accounts", index, "agent"), problem
    if refusal := settings.kind(entry.agent).pane_problem(entry.env):
        yield ("accounts", index, "env" if entry.env else "agent"), refusal


def _task_mistakes(settings: Settings) -> Iterator[Mistake]:
    ids = {task.id for task in settings.tasks}
    agents = {entry.agent for entry in settings.accounts}
    seen: dict[str, int] = {}
    guesses = iter(range(_SHOWN))
    for index, task in enumerate(settings.tasks):
        if task.id == FINAL_TASK:
            yield ("tasks", index, "id"), "`final` is the task that swarmlead adds; rename yours"
        if seen.setdefault(task.id, index) != index:
            yield ("tasks", index, "id"), f"duplicate id {task.id[2:]!r}; give each task its own"
        if not (task.gates or settings.test):
            problem = 'it has no gate and the plan no `test`; add one, such as test = "make test"'
            yield ("tasks", index, "gates"), problem
        elif task.must_fail_first is True and not task.gates:
            yield ("tasks", index, "must_fail_first"), "it has no gate that could fail; add one"
        for entry in task.touches:
            if entry.startswith("!"):
                problem = f"{entry!r} would exclude nothing; list only what may change"
                yield ("tasks", index, "touches"), problem
            elif re.search(r"\{[^{}]*,[^{}]*\}", entry):
                problem = f"the braces of {entry!r} are not expanded; give each its own entry"
                yield ("tasks", index, "touches"), problem
        named = task.must_fail_first if isinstance(task.must_fail_first, list) else []
        for gate in (gate for gate in named if gate not in task.gates):
            problem = f"{gate!r} is none of its gates; write true, or repeat a gate word for word"
            yield ("tasks", index, "must_fail_first"), problem
        if task.agent and task.agent not in agents:
            yield ("tasks", index, "agent"), f"no account has the agent {task.agent!r}; add one"
        for need in (need for need in task.needs if need not in ids):
            # Guessing is slow in a large plan, and only the first few mistakes are shown.
            guess = nearest(need, ids - {task.id})[2:] if next(guesses, None) is not None else ""
            advice = f"did you mean {guess!r}?" if guess else "add that task, or remove it here"
            yield ("tasks", index, "needs"), f"unknown prerequisite {need[2:]!r}; {advice}"
    try:
        graphlib.TopologicalSorter({task.id: task.needs for task in settings.tasks}).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        chain = " needs ".join(task[2:] for task in cycle)
        yield ("tasks", seen[cycle[0]], "needs"), f"a cycle; remove one link of: {chain}"


def _model_mistakes(settings: Settings) -> Iterator[Mistake]:
    agents = list(dict.fromkeys(entry.agent for entry in settings.accounts))
    able = [name for name in agents if settings.kind(name).is_driven]
    for index, task in enumerate(settings.tasks):
        place, meant = ("tasks", index, "model"), [task.agent] if task.agent else agents
        if isinstance(task.model, str) and len(meant) > 1:
            table = f'{{ {(able or meant)[0]} = "{task.model}" }}'
            yield place, f"a model is one agent's; set the task's `agent`, or write {table}"
            continue
        for name in task.model if isinstance(task.model, dict) else meant if task.model else ():
            agent, model = settings.agent(name), task.model_for(name)
            if name not in able:
                yield place, f"no account has {name!r} as a built-in or ACP agent; correct it"
            elif agent.retry_models and model not in (None, agent.model, *agent.retry_models):
                problem = f"add {model!r} to `retry_models` of [agents.{name}]"
                yield place, f"{problem}, which says what is stronger"
    if settings.limits.spend_usd:
        yield from ((("limits", "spend_usd"), problem) for problem in uncounted_spending(settings))


def _child_mistakes(settings: Settings) -> Iterator[Mistake]:
    ids, seen = [task.id for task in settings.tasks], set[str]()
    for index, child in enumerate(settings.children):
        if ids and child.task not in ids:
            guess = nearest(child.task, ids)[2:]
            yield ("children", index, "task"), f"there is no such task; did you mean {guess!r}?"
        if child.task in seen:
            yield ("children", index, "task"), "it has a child already; give each its own task"
        seen.add(child.task)
    for index, task in enumerate(settings.tasks):
        for key in ("compare", "must_fail_first", "protocol_change"):
            if task.id in seen and not task.touches and getattr(task, key):
                problem = "its work is its child's, so this checks nothing; move it to that plan"
                yield ("tasks", index, key), problem


def _name(document: dict[str, Any], place: Place) -> str:
    words = [str(part + 1) if isinstance(part, int) else part for part in place]
    match place:
        case ("tasks", int(index), *_):
            entry = document["tasks"][index]
            known_as = entry.get("id") if isinstance(entry, dict) else None
            words[:2] = [f"task {known_as!r}" if known_as else f"task {words[1]}"]
        case ("accounts" | "children", int(), *_):
            words[:2] = [f"{'account' if place[0] == 'accounts' else 'child'} {words[1]}"]
        case _:
            return one_line(".".join(words))
    return one_line(", ".join(words))


def _line(text: str, place: Place) -> str:
    """Return `:N` for the line of a key, or else of its table, or nothing if neither is found."""
    # A brief may quote TOML.
    blanked = _LONG_STRING.sub(lambda found: "\n" * found[0].count("\n"), text)
    lines = blanked.split("\n")
    headers = [n for n, line in enumerate(lines) if re.match(r"\s*\[\[?[\w.\"' -]+\]", line)]
    header, key, which = None, place[0], 0
    if place[0] == "agents" and len(place) > 1:
        header, key = f"[agents.{place[1]}]", place[-1]
    elif len(place) > 1 and isinstance(place[1], int) and place[0] in _TABLES:
        header, key, which = f"[[{place[0]}]]", (*place, "")[2], place[1]
    elif len(place) > 1 and place[0] in _TABLES:
        header, key = f"[{place[0]}]", place[1]
    start = -1
    if header:
        starts = [n for n in headers if lines[n].replace(" ", "").startswith(header)]
        if which >= len(starts):
            return ""
        start = starts[which]
    end = next((n for n in headers if n > start), len(lines))
    assignment = re.compile(rf"\s*{re.escape(str(key))}\s*=")
    found = next((n for n in range(start + 1, end) if assignment.match(lines[n])), start)
    return f":{found + 1}" if found >= 0 else ""
