"""Turns the tasks of `swarm.toml` into a DWP contract and its markdown."""

import graphlib
import hashlib
import itertools
import posixpath
import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from ledger import command_class
from ledger.model import MAX_COMMAND_CHARS
from orchestrator.model import Json
from orchestrator.model.shared_files import is_shared
from orchestrator.settings.model import FINAL_TASK, Settings, TaskSettings
from orchestrator.text import one_line, utc

# DWP completes a task only on a check, and this is that of a task without gates.
SUITE_CHECK = "swarmlead test"
_GRANTED = [
    "gate_command_exec",
    "fs_write_plan_scope",
    "fs_write_repo_scope",
    "git_operations",
    "host_adapter_metering",
    "agent_delegation",
]
_BOUNDARIES = (
    "The tasks, accounts, permissions and delivery that swarm.toml declares. Within their scope, "
    "the lead may widen a task, and add those that lanes, the base or the pull request call for."
)
_FINAL_BRIEF = (
    "Every other task has landed. All their gates run once more on the finished branch, and its "
    "whole change is reviewed. If a gate fails there or a finding is critical, repair the code. "
    "Do not weaken a gate."
)


class Past(NamedTuple):
    """What has already happened in a plan, which an amendment must respect."""

    tasks: Mapping[str, Json] = MappingProxyType({})
    # These pairs of task and criterion have a run on record, so DWP forbids removing them.
    recorded: Collection[tuple[str, str]] = ()
    done: Collection[str] = ()
    skipped: Collection[str] = ()
    # These are the prerequisites of each task, as they would be with none skipped.
    needs: Mapping[str, list[str]] = MappingProxyType({})
    # These only merge or revert. Their `touches` are wide, and keep no other task waiting.
    merges: Collection[str] = ()

    def gates(self, task: str) -> list[Json]:
        return list(self.tasks[task]["gate_intent"]) if task in self.tasks else []


_NO_PAST = Past()


def revised_contract(live: Json, old: Settings, new: Settings, past: Past, *, shared: bool) -> Json:
    """Return the new contract. Grants and limits amended by hand stay, unless they are edited."""
    if new.plan:
        declared = [{**task, "prerequisites": past.needs[task["id"]]} for task in live["tasks"]]
        return {**live, "tasks": _around(declared, past.skipped)}
    before, after = (draft_contract(each, live["plan"], past, shared=shared) for each in (old, new))
    draft = live | {key: after[key] for key in ("tasks", "acceptance", "scope", "dependencies")}
    draft |= {key: after[key] for key in ("outcome", "permissions") if before[key] != after[key]}
    limits, was, now = (
        {limit["id"]: limit for limit in each["resource_envelope"]["limits"]}
        for each in (live, before, after)
    )
    edited = {name: now.get(name) for name in was | now if was.get(name) != now.get(name)}
    return draft | {"resource_envelope": {"limits": list(filter(None, (limits | edited).values()))}}


def draft_contract(
    settings: Settings, plan: str, past: Past = _NO_PAST, *, shared: bool = False
) -> Json:
    now = utc(time.time())
    planned = [_with_checks(task, plan) for task in settings.planned_tasks()]
    apart = parallel_safe(
        planned, settings.shared, closed={*past.done, *past.skipped, *past.merges}
    )
    tasks = [_task(task, _intents(task, past), task.id in apart) for task in planned]
    final = _task(_final(settings), _final_intents(tasks, past), parallel_safe=False)
    checks = {intent["check"] for task in (*tasks, final) for intent in task["gate_intent"]}
    text = hashlib.sha256(ascii(plan_files(settings)).encode()).hexdigest()
    pushes = shared or settings.finish.pushes
    network = pushes or any(agent.network for agent in settings.agents.values())
    switches = any(agent.retry_models for agent in settings.agents.values())
    switches = switches or any(task.model for task in settings.tasks)
    optional = {"context_export": False, "model_routing": switches, "network_access": network}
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
                for declared, task in zip(planned, tasks, strict=True)
                for intent in task["gate_intent"]
            ]
        },
        "invariants": [],
        "scope": {
            "allowed_paths": sorted({path for task in tasks for path in task["touched_surface"]}),
            "allowed_command_classes": sorted({command_class(check) for check in checks}),
            "forbidden_operations": [
                "changing files outside the task's worktree",
                "pushing, publishing or deploying from a lane",
                "answering a permission, login, consent or payment prompt",
            ],
        },
        "authorization": {
            "mechanism": "plan_authorship",
            "authority": "developer",
            "timestamp": now,
            "boundaries": _BOUNDARIES,
            "consent_checkpoints": [],
        },
        "permissions": {
            "granted": _GRANTED + [name for name, given in optional.items() if given],
            "not_granted": [name for name, given in optional.items() if not given],
        },
        "dependencies": [{"name": "task text", "kind": "pinned_input", "detail": f"sha256:{text}"}],
        "resource_envelope": {"limits": list(_limits(settings))},
        "tasks": _around([*tasks, final], past.skipped),
    }


def plan_files(settings: Settings) -> dict[str, str]:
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
    scripts = {_script_name(gate): f"{gate}\n" for gate in _long_gates(settings)}
    return {"README.md": readme, **files, **scripts}


def long_gates(settings: Settings, plan: str) -> dict[str, str]:
    """Return the gates that are too long for a contract, by the check that stands for each."""
    return {_check(gate, plan): gate for gate in _long_gates(settings)}


def _long_gates(settings: Settings) -> Iterator[str]:
    return (gate for task in settings.tasks for gate in task.gates if len(gate) > MAX_COMMAND_CHARS)


def _script_name(gate: str) -> str:
    return f"gate-{hashlib.sha256(gate.encode()).hexdigest()[:16]}.sh"


def _check(gate: str, plan: str) -> str:
    return gate if len(gate) <= MAX_COMMAND_CHARS else f"sh .dwp/plans/{plan}/{_script_name(gate)}"


def _with_checks(task: TaskSettings, plan: str) -> TaskSettings:
    """Return the task with its gates as the contract names them."""
    checks = [_check(gate, plan) for gate in task.gates] or [SUITE_CHECK]
    strict = [_check(gate, plan) for gate in task.gates if task.must_fail(gate)]
    return task.model_copy(update={"gates": checks, "must_fail_first": strict})


def task_text(task: TaskSettings) -> str:
    numbers = [
        f"{each.name or 'The number'}, which `{each.command}` prints: {each.rule}."
        for each in task.compare
    ]
    parts = [task.brief.strip()]
    for lead_in, lines in (("Handle these edge cases", task.edge_cases), ("Keep to", numbers)):
        parts += [f"{lead_in}:\n\n" + "\n".join(f"- {line}" for line in lines)] if lines else []
    return "\n\n".join(filter(None, parts))


def parallel_safe(
    tasks: Sequence[TaskSettings], shared: Collection[str] | None, closed: Collection[str] = ()
) -> set[str]:
    """Return the tasks whose `touches` overlap with no task that could run at the same time.

    A task that may change any file works alone, so it makes no other task unsafe.
    """
    needs = {task.id: task.needs for task in tasks}
    bit = {task.id: 1 << index for index, task in enumerate(tasks)}
    order = list(graphlib.TopologicalSorter(needs).static_order())
    ancestors, descendants = dict.fromkeys(order, 0), dict.fromkeys(order, 0)
    for name in order:
        for need in needs[name]:
            ancestors[name] |= ancestors[need] | bit[need]
    for name in reversed(order):
        for need in needs[name]:
            descendants[need] |= descendants[name] | bit[name]
    safe = needs.keys() - closed
    every = sum(bit[name] for name in safe)
    alone = {task.id for task in tasks if works_alone(task.touches)}
    safe -= {name for name in alone if every & ~(ancestors[name] | descendants[name] | bit[name])}
    # Sorted, the stems that start with a given one follow it directly.
    still_open = [task for task in tasks if task.id not in closed and task.id not in alone]
    own = ((path, task.id) for task in still_open for path in task.touches)
    stems = sorted({(_stem(path), name) for path, name in own if not is_shared(path, shared)})
    for index, (stem, one) in enumerate(stems):
        for longer, other in stems[index + 1 :]:
            if not longer.startswith(stem):
                break
            if one != other and not (ancestors[one] & bit[other] or ancestors[other] & bit[one]):
                safe -= {one, other}
    return safe


def final_review(contract: Json) -> str | None:
    """Return DWP's Final Review, which is the last task if that has this title."""
    *others, last = contract["tasks"]
    is_needed = any(last["id"] in task.get("prerequisites", ()) for task in others)
    return str(last["id"]) if "final review" in last["title"].lower() and not is_needed else None


def works_alone(touches: Collection[str]) -> bool:
    return not touches or "." in map(posixpath.normpath, touches)


def _stem(path: str) -> str:
    """Return the prefix shared by all files under `path`, which may be a pattern."""
    normal = posixpath.normpath(path)
    return "" if normal == "." else re.split(r"[*?[]", f"{normal}/")[0]


def _final(settings: Settings) -> TaskSettings:
    needs = [task.id for task in settings.tasks]
    # A repair may change no more than the tasks could, or it could weaken their gates.
    touches = sorted({path for task in settings.planned_tasks() for path in task.touches or ["."]})
    touches = ["."] if "." in touches else touches
    return TaskSettings(
        id=FINAL_TASK, title="Final Review", brief=_FINAL_BRIEF, needs=needs, touches=touches
    )


def _title(task: TaskSettings) -> str:
    return one_line(task.title or task.id[2:], 500)


def _task(task: TaskSettings, intents: list[Json], parallel_safe: bool) -> Json:
    return {
        "id": task.id,
        "title": _title(task),
        "prerequisites": list(dict.fromkeys(task.needs)),
        "touched_surface": list(dict.fromkeys(task.touches)) or ["."],
        "gate_intent": intents,
        "parallel_safe": parallel_safe,
    }


def _intents(task: TaskSettings, past: Past) -> list[Json]:
    """Return the task's gates. Each keeps its criterion and evidence when others are edited."""
    old = {each["criterion"]: each["check"] for each in past.gates(task.id)}
    named = {check: name for name, check in reversed(old.items()) if check in task.gates}
    spare = [name for name in old if name not in named.values()]
    numbered = (f"AC-{task.id[2:]}-{number}" for number in itertools.count(1))
    names = itertools.chain(spare, (name for name in numbered if name not in old))
    checks = {named.get(gate) or next(names): gate for gate in dict.fromkeys(task.gates)}
    # A removed gate's criterion that has been run must stay, and repeats the first gate.
    ran = (name for name in spare if name not in checks and (task.id, name) in past.recorded)
    checks |= dict.fromkeys(list(ran), task.gates[0])
    return [{"criterion": name, "check": check} for name, check in checks.items()]


def _final_intents(tasks: list[Json], past: Past) -> list[Json]:
    """Return each distinct gate of the unskipped tasks, keeping the criteria that have evidence."""
    counting = (t for t in tasks if t["id"] not in past.skipped or FINAL_TASK in past.skipped)
    wanted = {each["criterion"]: each["check"] for task in counting for each in task["gate_intent"]}
    old = (each["criterion"] for each in past.gates(FINAL_TASK))
    kept = (name for name in old if name in wanted or (FINAL_TASK, name) in past.recorded)
    checks = {name: wanted.get(name) or next(iter(wanted.values()), SUITE_CHECK) for name in kept}
    covered = set(checks.values())
    for name, check in wanted.items():
        if check not in covered:
            checks[name] = check
            covered.add(check)
    return [{"criterion": name, "check": check} for name, check in checks.items()]


def _around(tasks: list[Json], skipped: Collection[str]) -> list[Json]:
    """Return the tasks with each skipped prerequisite replaced by its own prerequisites."""
    needs = {task["id"]: task["prerequisites"] for task in tasks}
    for name in graphlib.TopologicalSorter(needs).static_order():
        groups = (needs[need] if need in skipped else [need] for need in needs[name])
        needs[name] = list(dict.fromkeys(itertools.chain.from_iterable(groups)))
    return [{**task, "prerequisites": needs[task["id"]]} for task in tasks]


def _criterion(intent: Json, *, controlled: bool) -> Json:
    criterion: Json = {
        "id": intent["criterion"],
        "statement": "This command exits with 0 on the integrated tree.",
        "observable_check": intent["check"],
        "accepted_evidence": ["observed"],
    }
    if intent["check"] == SUITE_CHECK:
        criterion["statement"] = "No test of the repository is worse on the integrated tree."
    if controlled:
        criterion["statement"] += " It fails on the tree before the task."
        criterion["control"] = {"kind": "discrimination", "rationale": "must_fail_first is set"}
    return criterion


def _limits(settings: Settings) -> Iterator[Json]:
    # DWP wants at least one limit, and counts no lanes itself.
    yield {"id": "lanes", "limit": settings.max_lanes, "unit": "lanes", "enforcement": "advisory"}
    source = "the totals that the agent CLIs report"
    enforced = {"enforcement": "enforced", "metering_source": source}
    for name, unit in (("spend_usd", "USD"), ("tokens", "tokens")):
        if limit := getattr(settings.limits, name):
            yield {"id": name, "limit": limit, "unit": unit, **enforced}
