"""The rules that the contract and the settings give the core."""

import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from capacity import Account, Cap, Thresholds
from orchestrator.core.additions import Addition


@dataclass(frozen=True, slots=True)
class TaskRule:
    id: str
    needs: tuple[str, ...] = ()
    delegable: bool = True
    agent: str | None = None
    # These are its own models, by agent.
    models: Mapping[str, str] = field(default_factory=dict)
    locks: frozenset[str] = frozenset()
    # Only another vendor may review it.
    protocol_change: bool = False
    # It compares numbers, which other gates would disturb.
    lands_alone: bool = False
    # Its gates run first, and it gets a lane only if they fail.
    gates_first: bool = False
    # It waits for a plan in another repository.
    has_child: bool = False
    # It may change no file, so an agent could do nothing for it.
    laneless: bool = False
    # The ledger had it complete before any lane of ours touched it.
    finished_before: bool = False
    # It is the last, and runs the gates of all the others.
    checks_all: bool = False
    # It is DWP's Final Review, whose reviewer sees the whole change of the plan.
    reviews_all: bool = False
    # No task comes after it, so it is checked in a cold workspace.
    ends_plan: bool = False
    # It may change any file, so no other task is at work while it is.
    works_alone: bool = False
    addition: Addition | None = None

    @property
    def merges(self) -> tuple[tuple[str | None, str], ...]:
        return self.addition.merges if self.addition else ()

    @property
    def needs_no_proof(self) -> bool:
        is_last = self.checks_all or self.reviews_all
        return is_last or bool(self.addition and self.addition.needs_no_proof)


@dataclass(frozen=True)
class PullRequestRules:
    # It is looked at this often, and its checks may take this long, in seconds.
    poll: float = 30
    patience: float = 2 * 3600
    rounds: int = 3


@dataclass(frozen=True)
class Rules:
    token: str
    tasks: tuple[TaskRule, ...]
    # This many lanes may share each account of the pool.
    lanes_per_account: Mapping[Account, int]
    max_lanes: int = 4
    max_gates: int = 1
    max_attempts: int = 3
    retry_delay: float = 2
    horizon: float = 24 * 3600
    context_limit: float = 60
    thresholds: Thresholds = field(default_factory=Thresholds)
    # A lane has this long to reach a safe point. With None, the thresholds decide, and no rate.
    safe_point: float | None = 120
    caps: tuple[Cap, ...] = ()
    # A limit on money or tokens is enforced, so spending is recorded as it happens.
    metered: bool = False
    # Only the accounts of these agents review. With None, any may.
    reviewers: frozenset[str] | None = None
    # These agents give a verdict as their answer. A notice may come from any command that they run.
    answering: frozenset[str] = frozenset()
    # For each agent: its usual model or None, and the models to retry with, the weakest first.
    usual_models: Mapping[str, str | None] = field(default_factory=dict)
    retry_models: Mapping[str, Sequence[str]] = field(default_factory=dict)
    publishes: bool = False
    tags: bool = False
    pull_request: PullRequestRules = PullRequestRules()
    # The base is looked at this often, in seconds. With None, it stays put.
    sync_interval: float | None = None
    # A contract that DWP wrote is the developer's alone to amend.
    may_add_tasks: bool = True
    branch: str = "the plan's branch"

    @cached_property
    def final(self) -> str | None:
        return next((task.id for task in self.tasks if task.checks_all), None)

    @cached_property
    def final_review(self) -> str | None:
        return next((task.id for task in self.tasks if task.reviews_all), None)

    @cached_property
    def additions(self) -> list[Addition]:
        return [task.addition for task in self.tasks if task.addition]

    @cached_property
    def rank(self) -> dict[str, int]:
        """Return each task's rank. Those with the longest chain of tasks behind them come first."""
        needs = {task.id: task.needs for task in self.tasks}
        length = dict.fromkeys(needs, 0)
        for task in reversed(list(graphlib.TopologicalSorter(needs).static_order())):
            for need in needs[task]:
                length[need] = max(length[need], length[task] + 1)
        return {task: n for n, task in enumerate(sorted(needs, key=lambda name: -length[name]))}


def account_named(name: str) -> Account:
    agent, _, profile = name.rpartition("@")
    return Account(agent, profile)
