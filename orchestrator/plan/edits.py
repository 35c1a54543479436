"""Compares `swarm.toml` with the settings that a plan runs by."""

import difflib
import json
from collections.abc import Iterator
from typing import Any

from orchestrator.core.state import State
from orchestrator.errors import BadInput
from orchestrator.plan.adjusting import adjusted
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.model import Settings, TaskSettings
from orchestrator.settings.validation import read_settings
from orchestrator.text import one_line

# These change only by `apply`. The rest also take effect whenever `run` starts a lead.
_APPLIED_ONLY = ("goal", "tasks", "limits", "finish", "children", "base")


def resumed(applied: Settings, edited: Settings) -> Settings:
    return edited.having(**{key: getattr(applied, key) for key in _APPLIED_ONLY})


def as_applied(applied: Settings, edited: Settings, state: State) -> Settings:
    """Return the settings after `apply`. What has a history stays, as does what the lead added."""
    kept = [task for task in dropped(applied, edited, state) if state.has_history(task.id)]
    declared = {task.id for task in edited.tasks}
    added = [applied.task(each.id) for each in state.rules.additions if each.id not in declared]
    known = {task.id for task in (*kept, *edited.tasks, *added)}

    def among_known(tasks: list[TaskSettings]) -> list[TaskSettings]:
        return [t.model_copy(update={"needs": [n for n in t.needs if n in known]}) for t in tasks]

    own = [adjusted(task, state, edited.keep_out) for task in edited.tasks]
    return edited.having(tasks=[*among_known(kept), *own, *among_known(added)], base=applied.base)


def dropped(applied: Settings, edited: Settings, state: State) -> list[TaskSettings]:
    remaining = {task.id for task in edited.tasks} | {each.id for each in state.rules.additions}
    return [task for task in applied.tasks if task.id not in remaining]


def given_up(applied: Settings, edited: Settings, state: State) -> list[str]:
    """Return the unfinished tasks that were removed after they began. They count as skipped."""
    begun = (task.id for task in dropped(applied, edited, state) if state.has_history(task.id))
    return [name for name in begun if not (state.tasks[name].closed or state.tasks[name].skipped)]


def differences(applied: Settings, edited: Settings, state: State) -> list[str]:
    new, old_ids = as_applied(applied, edited, state), {task.id for task in applied.tasks}
    lines = [f"- {task.id}" for task in dropped(applied, new, state)]
    skipped = given_up(applied, edited, state)
    lines += [f"- {name} (skipped, with its work kept)" for name in skipped]
    for task in new.tasks:
        if task.id in old_ids:
            lines += [f"~ {task.id} {line}" for line in changes(applied.task(task.id), task)]
        else:
            lines.append(f"+ {task.id}")
    before, after = _flat(applied), _flat(new)
    for key in dict.fromkeys([*before, *after]):
        if key.startswith("account ") and (key in before) != (key in after):
            lines.append(f"{'+' if key in after else '-'} {key}")
        elif before.get(key) != after.get(key):
            # A value there may be a secret.
            shown = "" if key.endswith(" env") else _change(before.get(key), after.get(key))
            lines.append(f"~ {key}{shown}")
    return lines


def changes(old: TaskSettings, new: TaskSettings) -> Iterator[str]:
    before, after = old.model_dump(), new.model_dump()
    for key in (key for key in after if before[key] != after[key]):
        if key == "brief":
            lines = difflib.unified_diff(old.brief.splitlines(), new.brief.splitlines(), n=0)
            if shown := [f"    {one_line(line)}" for line in list(lines)[2:] if line[0] in "+-"]:
                yield "\n".join(["brief:", *shown[:40], *["    …"] * (len(shown) > 40)])
        else:
            yield f"{key}{_change(before[key], after[key])}"


def _flat(settings: Settings) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.model_dump(by_alias=True, exclude={"tasks", "accounts"}).items():
        inner = isinstance(value, dict)
        flat |= {f"{key}.{name}": each for name, each in value.items()} if inner else {key: value}
    for entry in settings.accounts:
        flat[f"account {entry.account}"] = entry.model_dump(include={"lanes", "transport"})
        flat |= {f"the account {entry.account}'s env": entry.env} if entry.env else {}
    return flat


def _change(before: object, after: object) -> str:
    old, new = (one_line(json.dumps(value, ensure_ascii=False), 300) for value in (before, after))
    return f": {old} -> {new}"


def unapplied_edits(records: PlanRecords, state: State) -> list[str]:
    """List how `swarm.toml` differs from the plan, unless it describes another plan."""
    applied = StoredSettings.load(records.layout).settings
    path = records.layout.repo / SETTINGS_NAME
    if records.lead_status().elsewhere or not path.exists():
        return []
    try:
        edited = read_settings(path, to_join=records.layout.host is not None)
    except BadInput as error:
        return [f"! {error}"]
    same_plan = (edited.name, edited.plan) == (applied.name, applied.plan)
    lines = differences(applied, edited, state) if same_plan and not edited.only_joins else []
    # `clean` removes the accounts' variables.
    known = records.layout.variables_file.exists()
    return [line for line in lines if known or not line.endswith("'s env")]


def unapplied_note(edits: list[str]) -> str | None:
    note = f"{SETTINGS_NAME} has edits that the plan lacks; see `swarmlead apply --dry-run`"
    return note if edits else None
