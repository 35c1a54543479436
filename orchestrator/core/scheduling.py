"""Decides which task moves next, when to publish, and when to park the plan."""

import heapq
from collections import Counter
from collections.abc import Iterator
from copy import copy

from orchestrator.core import commands, facts, landing_queue, pool, syncing
from orchestrator.core.memory import Step, TermMemory
from orchestrator.core.reasons import why_held_back, why_waiting, with_denials
from orchestrator.core.rules import account_named
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.core.transitions import delay
from orchestrator.text import listed, utc

SETBACK_LIMIT = 6
_PUBLISH_TRIES = 6


def advance(step: Step) -> None:
    state, memory = step.state, step.memory
    _escalate_accounts(step)
    open_tasks = [task for task in state.frontier.free if task.phase != "running"]
    to_launch, to_land = [], []
    for task in open_tasks:
        if task.id in memory.busy or task.id in memory.following or _escalate(step, task):
            continue
        if not step.is_due(max(task.retries.not_before, memory.retry_at.get(task.id, 0))):
            continue
        if task.awaits_child:
            if not (state.without_agents or state.rival(task, memory.busy)):
                memory.following.add(task.id)
                _start(step, task, commands.Follow(task.id))
        elif task.waiting and task.waiting.for_developer:
            is_landing = task.phase == "landing"
            _start(step, task, commands.Recheck(task.id, is_landing, task.landing.intent))
        elif task.phase == "landing":
            to_land += [] if syncing.holds_landing(step, task) else [task]
        elif task.handoff and task.handoff.packet is None:
            _start(step, task, commands.WritePacket(task.id, copy(task.handoff)))
        else:
            to_launch.append(task)
    landing = [state.tasks[name] for name in memory.landings if name in state.tasks]
    _land(step, to_land, landing)
    if not state.without_agents:
        _launch(step, to_launch)
        _park_if_stuck(step, open_tasks)


def confirm_launch(step: Step, launch: facts.Launch) -> None:
    """Record a prepared launch, unless a cap, a pause or `accept` has come meanwhile."""
    state = step.state
    room_at = pool.free_at(state, state.tasks[launch.task], account_named(launch.account), step.now)
    host = launch.host
    can_start = host is None or (state.hosts[host].present and pool.is_offered(state, launch))
    is_wanted = not state.paused and state.tasks[launch.task].phase != "landing"
    if room_at == step.now and is_wanted and can_start:
        step.record(launch)
    else:
        step.do(commands.Retire(launch))


def _start(step: Step, task: Task, effect: commands.TaskEffect) -> None:
    step.memory.busy.add(task.id)
    step.do(effect)


def _escalate(step: Step, task: Task) -> bool:
    """Return whether the task waits for the developer's answer."""
    if task.lost or task.escalation:
        return True
    retries, most = task.retries, step.state.rules.max_attempts
    refusal = task.landing.rejection
    if task.landing.waived and refusal and refusal.waivable and refusal.at > retries.afresh_at:
        # An agent would change the work that the developer wants.
        escalation, needs = "C4", f"you accepted it, and there is more: {refusal.reason}"
    elif task.rule.addition and task.rule.addition.withdrawn and not retries.afresh_at:
        escalation, gone = "C5", listed(task.rule.addition.withdrawn)
        needs = (
            f"the base no longer has {gone}, which {step.state.rules.branch} took from it. `retry` "
            "undoes their changes, and leaves them in its history. To remove them from that too, "
            "rebase the branch yourself, and `skip` this task"
        )
    elif task.landing.by_hand and refusal:
        escalation, needs = "C4", f"your work did not land: {refusal.reason}"
    elif retries.failures >= most:
        needs = f"it failed {retries.failures} times; the last time: {retries.trouble}"
        escalation, needs = "C4", with_denials(task, needs)
    elif retries.setbacks >= SETBACK_LIMIT:
        needs = f"swarmlead cannot move it on after {retries.setbacks} tries: {retries.trouble}"
        escalation, needs = "C5", with_denials(task, needs)
    elif retries.failed_reviews >= most:
        escalation, times = "C5", retries.failed_reviews
        needs = f"its review failed {times} times; the last time: {retries.trouble}"
    elif problem := _lacks_model(step.state, task):
        escalation, needs = "C2", problem
    elif task.review.proposal and not pool.accounts_for(step.state, task):
        whose = " of another vendor" if task.rule.protocol_change else ""
        needs = f"it needs a reviewer{whose}; add such an account, and `swarmlead apply`"
        escalation = "C1"
    else:
        return False
    step.record(facts.Blocked(task=task.id, escalation=escalation, needs=needs))
    return True


def _lacks_model(state: State, task: Task) -> str | None:
    """Return what the developer must know if no account can use the task's model."""
    errors = task.retries.without_model
    if not errors or task.phase != "pending" or task.review.proposal:
        return None
    if any(account not in errors for account in pool.accounts_for(state, task)):
        return None
    account, error = list(errors.items())[-1]
    return f"{account} cannot use its model; correct that, and `swarmlead apply`: {error}"


def _escalate_accounts(step: Step) -> None:
    for account, end in step.state.barred.items():
        if account not in step.state.account_escalations:
            needs = f"{account} has a {end.ending} problem that only you can mend: {end.detail}"
            fact = facts.Blocked(task=end.task, account=str(account), escalation="C2", needs=needs)
            step.record(fact)


def _land(step: Step, ready: list[Task], landing: list[Task]) -> None:
    state = step.state
    # An intent may already be on the branch, and is completed before anything else.
    ready.sort(key=lambda task: (task.landing.intent is None, state.rules.rank[task.id]))
    for task in ready:
        if state.rival(task, step.memory.busy):
            continue
        alone = any(each.rule.lands_alone for each in (task, *landing))
        if len(landing) >= (1 if alone else state.rules.max_gates):
            return
        landing.append(task)
        landing_queue.start(step, task)


def _launch(step: Step, ready: list[Task]) -> None:
    state, memory = step.state, step.memory
    launches = [*(lane.launch for _, lane in state.lanes()), *memory.preparing.values()]
    # The executor lane is taken until its work has landed, as the next task may overlap it.
    executor_taken = any(not launch.delegated for launch in launches) or any(
        not state.delegable(task) and state.awaits_landing(task) for task in state.frontier.free
    )
    in_use = Counter(account_named(launch.account) for launch in launches)
    # No account has room for a new task whose `agent` is one of these.
    no_room: set[str | None] = set()
    # After `max_lanes` is raised, the new slots are free only once the earlier checks are over.
    max_lanes = min([state.rules.max_lanes, *(e.max_lanes for e in memory.landings.values())])
    at_work, awaits_base = _at_work(state, memory), syncing.holds_launches(step)
    for task in _by_urgency(state, ready):
        if len(launches) >= max_lanes:
            return
        if (awaits_base and task.is_new_work) or why_held_back(state, task, at_work):
            continue
        if not task.begun and (task.rule.agent in no_room or task.id in memory.busy):
            continue
        lacks_executor = executor_taken and not state.delegable(task)
        kept_apart = lacks_executor or state.rival(task, memory.busy)
        if kept_apart and not task.review.proposal:
            continue
        # An account that had no room is asked about again at its reset, and no sooner.
        if pool.choose(step, task, in_use) is None:
            no_room.update([] if task.begun else [task.rule.agent])
            continue
        wanted = [each for each in pool.accounts_for(state, task) if each not in state.barred]
        if not pool.refresh(step, filter(None, [*wanted, pool.lead_account(state)])):
            return
        account = pool.choose(step, task, in_use)
        assert account is not None
        numbers = (launch.number for launch in state.launches.values())
        memory.last_number = (memory.last_number or max(numbers, default=0)) + 1
        slots = {launch.slot for launch in launches}
        launch = facts.Launch(
            task=task.id,
            attempt=task.attempts + (task.review.proposal is None),
            review=task.review.proposal is not None,
            number=memory.last_number,
            address=f"local:{state.rules.token}:lane{memory.last_number}",
            account=str(account),
            slot=min(set(range(1, len(slots) + 2)) - slots),
            delegated=state.delegable(task),
            host=pool.host_for(state, task, account, launches),
            model=pool.model_for(state, task, account),
        )
        launch = launch.model_copy(update={"resumes": _lane_to_resume(task, launch)})
        authors = (each.handoff.author for each in state.frontier.begun if each.handoff)
        spent = tuple(author for author in authors if author.account == launch.account)
        memory.preparing[task.id] = launch
        _start(step, task, commands.Prepare(task.id, launch, spent))
        launches.append(launch)
        at_work = _at_work(state, memory)
        in_use[account] += 1
        executor_taken = executor_taken or not state.delegable(task)


def _lane_to_resume(task: Task, launch: facts.Launch) -> int | None:
    last = task.past.finished
    if last is None or launch.review or not task.landing.rejection:
        return None
    # A stronger model starts afresh, as it could use nothing that the provider has cached.
    is_same = (last.account, last.host, last.model) == (launch.account, launch.host, launch.model)
    return last.number if is_same else None


def _at_work(state: State, memory: TermMemory) -> list[Task]:
    starting = (state.tasks[name] for name in memory.preparing if name in state.tasks)
    return list({task.id: task for task in (*state.at_work(), *starting)}.values())


def _by_urgency(state: State, begun: list[Task]) -> Iterator[Task]:
    def urgency(task: Task) -> tuple[bool, int]:
        return not (task.handoff or task.review.proposal), state.rules.rank[task.id]

    return heapq.merge(sorted(begun, key=urgency), state.frontier.fresh, key=urgency)


def _park_if_stuck(step: Step, begun: list[Task]) -> None:
    state, memory = step.state, step.memory
    if any(not lane.dialog for _, lane in state.lanes()) or memory.probing or memory.preparing:
        return
    if memory.base.looking:
        return
    ours = [task for task in (*begun, *state.frontier.fresh) if not task.needs_developer]
    open_tasks = [*begun, *state.frontier.fresh, *(task for task, _ in state.lanes())]
    if not open_tasks or any(task.phase == "landing" or task.id in memory.busy for task in ours):
        return
    at_work = state.at_work()
    ours = [task for task in ours if not why_held_back(state, task, at_work)] or ours
    if syncing.holds_launches(step):
        ours = [task for task in ours if not task.is_new_work] or ours
    moments = [pool.soonest_room(state, task, step.now) for task in ours]
    until = min((moment for moment in moments if moment is not None), default=None)
    if until is not None and step.is_due(until):
        return
    # The developer may have answered while no lead ran, so wait for the rechecks before parking.
    if any(not task.escalation and task.id in memory.busy for task in open_tasks):
        return
    first = (ours or open_tasks)[0]
    reason = f"{first.id}: {why_waiting(state, first, step.now)}"
    if state.parked is None or (state.parked.until, state.parked.reason) != (until, reason):
        step.record(facts.Parked(until=until, reason=reason))
    if until and until - step.now > state.rules.horizon and not state.plan_escalation:
        needs = f"no account has room before {utc(until)}, which is past the horizon; add one"
        step.record(facts.Blocked(escalation="C7", needs=needs))
    if memory.no_wait:
        memory.over = True
        step.do(commands.Release("parked"))


def publish(step: Step) -> None:
    """Publish the finished work, as `[finish]` asks."""
    state, memory = step.state, step.memory
    assert state.proven is not None
    if memory.head is None and not any(each.escalation for each in state.unpublished):
        restore = f"git branch {state.rules.branch} {state.proven.commit[:10]}"
        reason = f"{state.rules.branch} is gone; restore it with `{restore}`"
        step.record(facts.Unpublished(reason=reason, escalation="C5"))
    last, tries = next(reversed(state.unpublished), None), len(state.unpublished)
    if last is None or not (last.escalation or tries >= _PUBLISH_TRIES):
        due = last.at + delay(state.rules.retry_delay, tries) if last else 0
        if not (memory.publishing or memory.base.looking) and step.is_due(due):
            memory.publishing = True
            commit = state.proven.commit
            address = state.proposal.pull_request if state.proposal else None
            step.do(commands.Publish(commit, address, bool(address) and state.green == commit))
        return
    needs = f"the work is not delivered: {last.reason}"
    if state.plan_escalation is None:
        step.record(facts.Blocked(escalation=last.escalation or "C5", needs=needs))
    if state.parked is None:
        step.record(facts.Parked(reason=needs))
    if memory.no_wait:
        memory.over = True
        step.do(commands.Release("parked"))
