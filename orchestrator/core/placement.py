"""Decides which host of a shared plan runs a lane. A plan on one machine has no hosts."""

from collections import Counter
from collections.abc import Iterable

from capacity import Account
from orchestrator.core import facts
from orchestrator.core.rules import account_named
from orchestrator.core.state import State
from orchestrator.core.tasks import Task


def accounts_at_hand(state: State, task: Task) -> Iterable[Account]:
    pinned = _pinned_to(state, task)
    return map(account_named, pinned.accounts) if pinned else state.lanes_per_account


def host_for(
    state: State, task: Task, account: Account, launches: Iterable[facts.Launch]
) -> str | None:
    """Return the host that has the task's worktree if it can run the lane, else the least busy."""
    able = [h.name for h in state.hosts.values() if h.present and str(account) in h.accounts]
    if not able:
        return None
    busy = Counter(launch.host for launch in launches)
    return min(able, key=lambda name: (name != task.work.host, busy[name]))


def is_offered(state: State, launch: facts.Launch) -> bool:
    """Return whether the lane's account is still offered. An unreachable host still offers it."""
    if host := state.hosts.get(launch.host or ""):
        return launch.account in host.accounts
    return account_named(launch.account) in state.rules.lanes_per_account


def can_start(state: State, launch: facts.Launch) -> bool:
    return launch.host is None or (state.hosts[launch.host].present and is_offered(state, launch))


def _pinned_to(state: State, task: Task) -> facts.Host | None:
    """Return the host that has work of the task which it could not send, while it is present."""
    host = state.hosts.get(task.work.host or "") if task.work.stranded else None
    return host if host and host.present and host.accounts else None
