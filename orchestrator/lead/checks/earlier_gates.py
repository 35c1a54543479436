"""Runs the gates of the tasks that have landed, so that the task that breaks one is sent back."""

import re
import shlex
from collections.abc import Collection, Iterator
from functools import cached_property, partial

from orchestrator.core.results import WHOLE, RunResult
from orchestrator.lead.checks.job import Session
from orchestrator.lead.checks.rerunning import Reruns
from orchestrator.lead.checks.task_commands import Rejection, Undecidable
from orchestrator.model.surface import outside
from orchestrator.plan.survey import tasks_in

# Without a limit, a plan's work would grow with the square of its tasks. `T-final` runs all gates.
_MOST_TASKS, _LONGEST_SCRIPT = 50, 100_000
_STARTED = re.compile(r"^swarmlead: the gates of (T-[\w-]+)$", re.M)


class EarlierGates:
    def __init__(self, reruns: Reruns, changed: Collection[str]) -> None:
        self._reruns, self._job, self._plan = reruns, reruns.job, reruns.job.plan
        self._changed = changed
        # The gates of these tasks fail on the base too.
        self._red: set[str] = set()
        self.results: list[RunResult] = []

    @cached_property
    def gates(self) -> dict[str, list[str]]:
        """Return the gates by task: first those that own a changed file, and then the latest."""
        plan, own = self._plan, self._job.slot.task
        contract, locks = plan.contract, set(plan.settings.task(own).locks)
        landed = tasks_in(self._job.slot.pool.workspaces.git, plan.layout.base, self._reruns.base)
        known = contract.live.tasks
        tasks = [t for t in landed if t in known and t != own and t not in plan.records.skipped]
        # Another task may be using what a lock stands for.
        tasks = [t for t in tasks if locks.issuperset(plan.settings.task(t).locks)]
        if len(tasks) > _MOST_TASKS:
            some = list(self._changed)[:20]
            tasks.sort(key=lambda task: outside(some, known[task]["touched_surface"]) == some)
        seen = {plan.settings.test, *(command for _, command in contract.gates(own))}
        found, length = dict[str, list[str]](), 0
        for task in tasks:
            commands = [command for _, command in contract.gates(task)]
            if not seen.issuperset(commands):
                seen.update(commands)
                length += len(_script({task: commands}))
                if len(found) == _MOST_TASKS or length > _LONGEST_SCRIPT:
                    break
                found[task] = commands
        return found

    def require(self, merged_in: Collection[tuple[str, str]] = ()) -> None:
        """The commit also has the change between each pair of commits in `merged_in`."""
        for task, first in self.failures(self._reruns.commit):
            settled = self._reruns.settle(first, partial(self.run, task))
            if settled.having("broken", "unsteady"):
                failed = settled.failure_of(WHOLE)
                if any(self._is_broken_by(task, *pair) for pair in merged_in):
                    raise Undecidable(
                        f"`{failed.command}`, a gate of {task}, fails where the merge comes from "
                        f"({failed.log}); mend it there and `retry`, or `answer` to have an agent "
                        "mend it here"
                    )
                how = f"{failed.failure}{(often := settled.how_often(WHOLE))}"
                reason = f"it breaks a gate of {task}, which has landed: `{failed.command}` {how}"
                raise Rejection(reason, failed.log, unsteady=often and failed.command)
            self._red.update([task] if settled.having("red") else [])

    def _is_broken_by(self, task: str, old: str, new: str) -> bool:
        with self._job:
            fails = (self.run(task, self._job.at(commit)).failure for commit in (new, old))
            return bool(next(fails)) and not next(fails)

    def failures(self, commit: str) -> Iterator[tuple[str, RunResult]]:
        """Yield each task whose gates fail. They all share one shell, which is much quicker."""
        left = {task: gates for task, gates in self.gates.items() if task not in self._red}
        while left:
            session, parts = self._job.at(commit), sum(map(len, left.values()))
            result = session.run("earlier", _script(left), by_test=False, parts=parts)
            if not result.failure:
                self.results += [result] * (commit == self._reruns.commit)
                return
            assert result.log is not None
            started = _STARTED.findall(session.commands.output_of(result.log, result.command))
            tasks = list(left)
            task = next((name for name in reversed(started) if name in left), tasks[0])
            yield task, result._replace(command=" && ".join(left[task]))
            left = {name: left[name] for name in tasks[tasks.index(task) + 1 :]}

    def run(self, task: str, session: Session) -> RunResult:
        """Return the first of the task's gates that fails, or else the last."""
        for command in self.gates[task]:
            result = session.run("earlier", gate_of(task, command), by_test=False)
            if result.failure:
                break
        return result._replace(command=command)


def gate_of(task: str, command: str) -> str:
    return f"SWARMLEAD_TASK={task} sh -c {shlex.quote(command)}"


def _script(gates: dict[str, list[str]]) -> str:
    lines = ["set -e"]
    for task, commands in gates.items():
        lines.append(f"printf '\\nswarmlead: the gates of %s\\n' {task}")
        lines += [gate_of(task, command) for command in commands]
    return "\n".join(lines)
