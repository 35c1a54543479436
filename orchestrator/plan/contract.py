"""From the tasks of `swarm.toml` to a DWP contract and its markdown."""

import graphlib
import posixpath
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any

from ledger import command_class
from orchestrator.plan.settings import FINAL_TASK, Settings, TaskSettings
from orchestrator.text import one_line, utc

Json = dict[str, Any]

_GRANTED = [
    "gate_command_exec",
    "fs_write_plan_scope",
    "fs_write_repo_scope",
    "git_operations",
    "host_adapter_metering",
    "agent_delegation",
]
_FINAL_BRIEF = (
    "Every other task has landed. All their gates run once more on the finished branch. If one "
    "fails there, repair the code so that all of them pass. Do not weaken a gate."
)


def draft_contract(settings: Settings, plan: str) -> Json:
    now = utc(time.time())
    apart = parallel_safe(settings.tasks)
    tasks = [_task(task, task.id in apart) for task in settings.tasks]
    intents = [intent for task in tasks for intent in task["gate_intent"]]
    distinct = {intent["check"]: intent for intent in reversed(intents)}
    final = {
        **_task(_final(settings), parallel_safe=False),
        "gate_intent": [intent for intent in intents if distinct[intent["check"]] is intent],
    }
    network = any(agent.network for agent in settings.agents.values())
    return {
        "schema": "https://deepworkplan.com/schema/plan-contract/v7.json",
        "spec_version": "7.9.0",
        "plan": plan,
        "revision": 1,
        "created_at": now,
        "title": settings.name,
        "outcome": {
            "statement": settings.goal or f"Finish the tasks of {settings.name}",
            "success_definition": f"Every gate passes on the head of swarm/{settings.name}.",
            "out_of_scope": [],
        },
        "acceptance": {
            "criteria": [
                _criterion(intent, controlled=declared.must_fail(intent["check"]))
                for declared, task in zip(settings.tasks, tasks, strict=True)
                for intent in task["gate_intent"]
            ]
        },
        "invariants": [],
        "scope": {
            "allowed_paths": sorted({path for task in tasks for path in task["touched_surface"]}),
            "allowed_command_classes": sorted({command_class(check) for check in distinct}),
            "forbidden_operations": [
                "changing files outside the task's worktree",
                "pushing, publishing or deploying",
                "answering a permission, login, consent or payment prompt",
            ],
        },
        "authorization": {
            "mechanism": "plan_authorship",
            "authority": "developer",
            "timestamp": now,
            "boundaries": "The tasks, accounts and permissions that swarm.toml declares.",
            "consent_checkpoints": [],
        },
        "permissions": {
            "granted": _GRANTED + ["network_access"] * network,
            "not_granted": ["context_export", "model_routing"] + ["network_access"] * (not network),
        },
        "dependencies": [],
        "resource_envelope": {"limits": list(_limits(settings))},
        "tasks": [*tasks, final],
    }


def markdown_files(settings: Settings) -> dict[str, str]:
    tasks = [*settings.tasks, _final(settings)]
    files = {}
    for number, task in enumerate(tasks, 1):
        heading = f"# Task {number}: {_title(task)}\n\nTask id: {task.id}\n"
        name = f"{number}.task_{task.id[2:].replace('-', '_')}.md"
        files[name] = f"{heading}\n{task_text(task)}\n"
    listing = "".join(f"- [{task.id}]({name})\n" for task, name in zip(tasks, files, strict=True))
    readme = (
        f"# {settings.name}\n\n{settings.goal or ''}\n\n{listing}\n"
        f"The work lands on the branch `swarm/{settings.name}`. "
        "`swarmlead status` shows how far it is.\n"
    )
    return {"README.md": readme, **files}


def task_text(task: TaskSettings) -> str:
    numbers = [
        f"{each.name or 'The number'}, which `{each.command}` prints: {each.rule}."
        for each in task.compare
    ]
    parts = [task.brief.strip()]
    for lead_in, lines in (("Handle these edge cases", task.edge_cases), ("Keep to", numbers)):
        parts += [f"{lead_in}:\n\n" + "\n".join(f"- {line}" for line in lines)] if lines else []
    return "\n\n".join(filter(None, parts))


def parallel_safe(tasks: Sequence[TaskSettings]) -> set[str]:
    """The tasks whose `touches` overlap those of no task that could run at the same time."""
    needs = {task.id: task.needs for task in tasks}
    bit = {task.id: 1 << index for index, task in enumerate(tasks)}
    ancestors: dict[str, int] = {}
    for name in graphlib.TopologicalSorter(needs).static_order():
        ancestors[name] = 0
        for need in needs[name]:
            ancestors[name] |= ancestors[need] | bit[need]
    # Sorted, the stems that start with a given one follow it directly.
    stems = sorted({(_stem(path), task.id) for task in tasks for path in task.touches or ["."]})
    safe = set(needs)
    for index, (stem, one) in enumerate(stems):
        for longer, other in stems[index + 1 :]:
            if not longer.startswith(stem):
                break
            if one != other and not (ancestors[one] & bit[other] or ancestors[other] & bit[one]):
                safe -= {one, other}
    return safe


def _stem(path: str) -> str:
    """What every file under `path`, which may be a pattern, has at the start of its name."""
    normal = posixpath.normpath(path)
    return "" if normal == "." else re.split(r"[*?[]", f"{normal}/")[0]


def _final(settings: Settings) -> TaskSettings:
    needs = [task.id for task in settings.tasks]
    # A repair may change no more than the tasks could, or it could weaken their gates.
    touches = sorted({path for task in settings.tasks for path in task.touches or ["."]})
    return TaskSettings(
        id=FINAL_TASK,
        title="Run every gate",
        brief=_FINAL_BRIEF,
        needs=needs,
        touches=["."] if "." in touches else touches,
    )


def _title(task: TaskSettings) -> str:
    return one_line(task.title or task.id[2:], 500)


def _task(task: TaskSettings, parallel_safe: bool) -> Json:
    return {
        "id": task.id,
        "title": _title(task),
        "prerequisites": list(dict.fromkeys(task.needs)),
        "touched_surface": list(dict.fromkeys(task.touches)) or ["."],
        "gate_intent": [
            {"criterion": f"AC-{task.id[2:]}-{number}", "check": gate}
            for number, gate in enumerate(dict.fromkeys(task.gates), 1)
        ],
        "parallel_safe": parallel_safe,
    }


def _criterion(intent: Json, *, controlled: bool) -> Json:
    criterion: Json = {
        "id": intent["criterion"],
        "statement": "This command exits with 0 on the integrated tree.",
        "observable_check": intent["check"],
        "accepted_evidence": ["observed"],
    }
    if controlled:
        criterion["statement"] += " It fails on the tree before the task."
        criterion["control"] = {"kind": "discrimination", "rationale": "must_fail_first is set"}
    return criterion


def _limits(settings: Settings) -> Iterator[Json]:
    # DWP wants at least one limit, and counts no lanes itself.
    yield {"id": "lanes", "limit": settings.max_lanes, "unit": "lanes", "enforcement": "advisory"}
    for name, unit in (("spend_usd", "USD"), ("tokens", "tokens")):
        if limit := getattr(settings.limits, name):
            yield {
                "id": name,
                "limit": limit,
                "unit": unit,
                "enforcement": "enforced",
                "metering_source": "the totals that the agent CLIs report",
            }
