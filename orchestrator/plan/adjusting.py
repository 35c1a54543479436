"""Decides which adjustments the lead may make by itself, and gives the settings with them."""

import itertools
import posixpath
import re
from collections.abc import Collection, Iterable, Sequence

from ledger.controls import programs
from orchestrator.core.additions import Addition
from orchestrator.core.state import State
from orchestrator.errors import WrongState
from orchestrator.model.surface import outside, overlaps
from orchestrator.plan.contract import parallel_safe, works_alone
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.model import FINAL_TASK, Settings, TaskSettings
from orchestrator.text import listed

# Each added task is paid for, so lanes cannot add them without end.
MOST_FROM_A_TASK, _MOST_PATHS = 3, 50
_INHERITED = ("agent", "model", "transport", "protocol_change", "compare", "locks")
_IF_NEEDED = "if the task cannot be done without that, report `blocked C1`"


def scope_of(settings: Settings, state: State) -> list[str]:
    added = {each.id for each in state.rules.additions}
    declared = (task for task in settings.planned_tasks() if task.id not in added)
    paths = {*settings.scope, *(path for task in declared for path in task.touches or ["."])}
    return ["."] if "." in paths else sorted(paths)


def widened(settings: Settings, state: State, name: str, paths: Sequence[str]) -> Settings:
    """Return the settings in which the task may change these paths too, or raise with why not."""
    _require_own_plan(settings)
    if name == FINAL_TASK or not (task := settings.task(name)).touches:
        raise WrongState(f"the `touches` of {name} cannot be widened; {_IF_NEEDED}")
    _require_grantable(settings, state, task, paths)
    wider = task.model_copy(update={"touches": list(dict.fromkeys([*task.touches, *paths]))})
    tasks = [wider if each.id == name else each for each in settings.tasks]
    _require_no_collision(settings, tasks, state, name, paths)
    return settings.having(tasks=tasks)


def with_task(
    settings: Settings, state: State, asked: Addition
) -> tuple[Settings, Addition, list[str]]:
    """Return the settings with a further task, that task, and those that now wait for it."""
    _require_own_plan(settings)
    ids = {task.id for task in settings.tasks}
    name = next(f"{asked.id}-{n}" for n in itertools.count(1) if f"{asked.id}-{n}" not in ids)
    added, tasks, waiting = asked.model_copy(update={"id": name}), settings.tasks, []
    if added.is_from_lane:
        added = _from_lane(settings, state, added)
    if added.origin == "split":
        waiting = [task.id for task in tasks if added.of in task.needs]
        waiting = [each for each in waiting if not state.has_history(each)]
        tasks = [_split(task, [added], [name] * (task.id in waiting)) for task in tasks]
    new = TaskSettings(
        id=name,
        title=added.title,
        brief=added.brief,
        needs=[added.of] if added.of and added.is_from_lane else [],
        touches=list(added.touches) or scope_of(settings, state),
        gates=list(added.gates),
        may_change_nothing=added.origin == "comments",
    )
    if added.of and added.is_from_lane:
        # A lane could otherwise escape these by moving its work.
        source = settings.task(added.of)
        keys = [*_INHERITED, *["edge_cases"] * (added.origin == "split")]
        new = new.model_copy(update={key: getattr(source, key) for key in keys})
        _require_no_collision(settings, [*tasks, new], state, name, new.touches)
    return settings.having(tasks=[*tasks, new]), added, waiting


def adjusted(task: TaskSettings, state: State, keep_out: Collection[str]) -> TaskSettings:
    """Return a task of `swarm.toml` with the adjustments that have been made to it."""
    if task.id not in state.tasks:
        return task
    made = state.tasks[task.id].adjustments
    if granted := [path for path in made.granted if task.touches and not overlaps(path, keep_out)]:
        task = task.model_copy(update={"touches": list(dict.fromkeys([*task.touches, *granted]))})
    return _split(task, made.parts, made.needs)


def _split(task: TaskSettings, parts: Iterable[Addition], needs: Sequence[str]) -> TaskSettings:
    moved = {gate for part in parts if part.of == task.id for gate in part.gates}
    if not (moved or needs):
        return task
    gates = [gate for gate in task.gates if gate not in moved]
    return task.model_copy(
        update={"gates": gates, "needs": list(dict.fromkeys([*task.needs, *needs]))}
    )


def _from_lane(settings: Settings, state: State, added: Addition) -> Addition:
    assert added.of is not None
    source, earlier = settings.task(added.of), state.rules.additions
    if added.of == FINAL_TASK or any(each.id == added.of for each in earlier):
        raise WrongState(f"only the tasks of {SETTINGS_NAME} may lead to further ones")
    if sum(each.of == added.of for each in earlier) >= MOST_FROM_A_TASK:
        raise WrongState(f"{added.of} has led to {MOST_FROM_A_TASK} tasks, which is the limit")
    if not (added.title and added.brief):
        raise WrongState("give a title on the first line, and what to do on the lines below")
    movable = source.gates if added.origin == "split" else []
    if others := [gate for gate in added.gates if gate not in movable or source.must_fail(gate)]:
        raise WrongState(
            f"only a split can name gates, and only those of {added.of} that are free of "
            f"`must_fail_first`, word for word: {listed(others)}"
        )
    if not (settings.test or (added.gates and set(source.gates) - set(added.gates))):
        raise WrongState("the plan has no `test`, so each task needs a gate of its own")
    if news := [path for path in added.touches if path not in source.touches]:
        _require_grantable(settings, state, source, news)
    brief = f"The agent of {added.of} has proposed this. Do it as far as it serves the plan's goal."
    touches = added.touches or tuple(source.touches) or (".",)
    return added.model_copy(update={"touches": touches, "brief": f"{added.brief}\n\n{brief}"})


def _require_own_plan(settings: Settings) -> None:
    if settings.plan:
        raise WrongState("DWP wrote this plan, so only an amendment of its contract can change it")


def _require_grantable(
    settings: Settings, state: State, task: TaskSettings, paths: Sequence[str]
) -> None:
    if not 0 < len(paths) <= _MOST_PATHS:
        raise WrongState(f"name 1 to {_MOST_PATHS} paths, with commas between them")
    if odd := [path for path in paths if not _is_plain(path)]:
        raise WrongState(f"name files or folders from the root, with no pattern: {listed(odd)}")
    commands = [settings.test or "", *(gate for each in settings.tasks for gate in each.gates)]
    scripts = (name for command in commands for name in programs(command))
    kept_out = [*settings.keep_out, SETTINGS_NAME, ".dwp"]
    kept_out += outside((posixpath.join(settings.workdir, each) for each in scripts), task.touches)
    if closed := [path for path in paths if overlaps(path, kept_out)]:
        raise WrongState(f"only the developer can grant {listed(closed)}; {_IF_NEEDED}")
    if beyond := outside(paths, scope_of(settings, state)):
        raise WrongState(f"{listed(beyond)} is outside the plan's scope; {_IF_NEEDED}")


def _is_plain(path: str) -> bool:
    is_inside = {"", ".", ".."}.isdisjoint(path.removeprefix("./").removesuffix("/").split("/"))
    return is_inside and len(path) <= 500 and not re.search(r"^[~!]|[*?[{]", path)


def _require_no_collision(
    settings: Settings, tasks: list[TaskSettings], state: State, name: str, paths: Sequence[str]
) -> None:
    closed = [task.id for task in state.tasks.values() if task.closed]
    apart = [each.id for each in state.rules.additions if each.merges]
    before, after = (
        parallel_safe(each, settings.shared, {*closed, *apart}) for each in (settings.tasks, tasks)
    )
    # A task that works alone is beside no other, whatever is added.
    if harmed := {each for each in before - after if not works_alone(settings.task(each).touches)}:
        rivals = (each for each in tasks if each.id != name and each.id not in closed)
        owners = [t.id for t in rivals if any(overlaps(path, t.touches) for path in paths)]
        raise WrongState(
            f"that collides with {listed(owners or sorted(harmed))}, which may be at work at the "
            "same time; do without it, or ask that task's lane"
        )
