"""Judges each account's capacity, and picks an account and a host for a task."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

import capacity
from capacity import CACHE_SECONDS, Account, Assessment, Reading, Thresholds, Verdict
from orchestrator.core import facts
from orchestrator.core.commands import Probe
from orchestrator.core.events import Pick
from orchestrator.core.memory import Step
from orchestrator.core.rules import account_named
from orchestrator.core.state import State
from orchestrator.core.tasks import Task

# A spent account rests this many seconds if nothing says when it resets.
UNKNOWN_RESET = 30 * 60
_POOR = (Verdict.LOW, Verdict.CRITICAL)


def standing(state: State, account: Account, now: float) -> Assessment:
    return judge(state, account, _reading(state, account, now), now)


def judge(state: State, account: Account, reading: Reading | None, now: float) -> Assessment:
    """Assess the account for the lanes that it has, or for a first one if it is idle."""
    return _outlook(state, account, reading, now, None if state.meter(account).lanes else 0)[0]


def room(state: State, account: Account, now: float, in_use: int = 0) -> Assessment:
    """Assess the account for one more lane. `in_use` also counts those that are being prepared."""
    # If all its seats are taken, the new lane will have the place of another.
    seats = state.lanes_per_account.get(account, 1)
    beside = min(max(in_use, state.meter(account).lanes), seats - 1)
    return _outlook(state, account, _reading(state, account, now), now, beside)[0]


def critical_at(state: State, account: Account, now: float) -> float | None:
    """Return when the account's lanes must hand off if no reading comes before then."""
    return _outlook(state, account, _reading(state, account, now), now, None)[1]


def _outlook(
    state: State, account: Account, reading: Reading | None, now: float, beside: int | None
) -> tuple[Assessment, float | None]:
    """Assess it for its running lanes, or for a new one `beside` so many, and say when to stop."""
    rules = state.rules
    cap = capacity.lowest_cap(account, [*rules.caps, *state.caps.values()])
    fixed = capacity.assess(reading, cap=cap, thresholds=rules.thresholds, now=now)
    if rules.safe_point is None or fixed.capped or not (fixed.headroom and fixed.resets_at):
        return fixed, None
    assert reading is not None
    # A rate may bring a handoff forward, but never overrules `ak` or thresholds that it was given.
    by_ak = reading.thresholds
    if by_ak and (fixed.verdict is Verdict.CRITICAL or by_ak != Thresholds()):
        return fixed, None
    meter = state.meter(account).with_reading(reading, now)
    if reading.rate_limited or meter.rate is None:
        return fixed, None
    moment = meter.stop_at(rules.safe_point, now, beside)
    otherwise = Verdict.OK if fixed.verdict is Verdict.OK else Verdict.LOW
    return replace(fixed, verdict=Verdict.CRITICAL if moment == now else otherwise), moment


def lead_account(state: State) -> Account | None:
    return account_named(state.lead.account) if state.lead and state.lead.account else None


def accounts_for(state: State, task: Task) -> list[Account]:
    """Return the declared accounts that this task could ever run on."""
    reserved = lead_account(state)
    accounts = [each for each in accounts_at_hand(state, task) if each != reserved]
    if task.review.proposal:
        return _reviewers(state, task, accounts)
    return [account for account in accounts if task.rule.agent in (None, account.agent)]


def _reviewers(state: State, task: Task, accounts: list[Account]) -> list[Account]:
    """Return accounts of a vendor that wrote none of the work, or else did not finish it."""
    able = state.rules.reviewers
    named = [account for account in accounts if able is None or account.agent in able]
    is_strict = task.rule.protocol_change
    # Another vendor is only preferred, so a review does not wait for one that is out of use.
    usable = [account for account in named if not _is_out(state, account)]
    judged = state.tasks.values() if task.rule.reviews_all else [task]
    vendors = [vendor for each in judged for vendor in each.past.vendors]
    for candidates in (named, accounts) if is_strict else (usable,):
        for authors in (vendors, vendors[-1:]):
            if others := [account for account in candidates if account.vendor not in authors]:
                return others
    return [] if is_strict else named


def _is_out(state: State, account: Account) -> bool:
    known = state.capacity.get(account)
    return account in state.barred or bool(known and known.verdict is Verdict.CRITICAL)


def free_at(state: State, task: Task, account: Account, now: float) -> float | None:
    """Return when the account has room for the task: `now`, a reset, or None for never."""
    lacks_model = account in task.retries.without_model and not task.review.proposal
    if account in state.barred or lacks_model:
        return None
    # A spending cap is a limit too, and holds until the developer has mended it.
    if (capped := task.past.capped) and capped in state.barred and capped.vendor == account.vendor:
        return None
    assessment = room(state, account, now)
    moment = assessment.resets_at if assessment.verdict is Verdict.CRITICAL else now
    # Moving to another account of the same vendor would be rotating to beat its limit.
    if moment is not None and task.past.limited and task.past.limited[0] == account.vendor:
        return max(moment, task.past.limited[1])
    return moment


def model_for(state: State, task: Task, account: Account) -> str | None:
    """Return the model for the task's next lane, or None for the agent's usual one."""
    if task.review.proposal:
        return None
    usual = state.rules.usual_models.get(account.agent)
    model = task.rule.models.get(account.agent, usual)
    if task.past.failures and (stronger := state.rules.retry_models.get(account.agent)):
        rank = stronger.index(model) if model is not None and model in stronger else -1
        model = stronger[min(rank + task.past.failures, len(stronger) - 1)]
    return None if model == usual else model


def soonest_room(state: State, task: Task, now: float) -> float | None:
    moments = (free_at(state, task, account, now) for account in accounts_for(state, task))
    return min((moment for moment in moments if moment is not None), default=None)


def choose(step: Step, task: Task, in_use: Counter[Account]) -> Account | None:
    state, now = step.state, step.now
    candidates = [
        _candidate(step, account, in_use[account])
        for account in accounts_for(state, task)
        if in_use[account] < state.lanes_per_account[account]
        and step.is_due(step.memory.taken_until.get(account, 0))
        and (moment := free_at(state, task, account, now)) is not None
        and step.is_due(moment)
    ]
    if task.handoff is None:
        # After a rejection, the same account can go on with its conversation.
        last = task.past.finished if task.landing.rejection and not task.review.proposal else None
        best = [each.account for each in capacity.rank(candidates)]
        return min(best, key=lambda each: not (last and str(each) == last.account), default=None)
    author = account_named(task.handoff.author.account)
    stay = task.handoff.reason == "context_pressure"
    avoided = None if stay else author.vendor
    ranked = [each.account for each in capacity.rank(candidates, avoid_vendor=avoided)]
    return min(ranked, key=lambda account: (account == author) != stay, default=None)


def _candidate(step: Step, account: Account, in_use: int) -> capacity.Candidate:
    """Count the leases of others as lanes. Taking the lease decides about an exclusive one."""
    pick = step.memory.picks.get(account, Pick())
    assessment = room(step.state, account, step.now, in_use)
    return capacity.Candidate(account, assessment, in_use + pick.leases, pick.eligible)


def refresh(step: Step, accounts: Iterable[Account], max_age: float = CACHE_SECONDS) -> bool:
    """Probe the accounts whose reading is old. Return True if no answer is outstanding."""
    memory, settled = step.memory, True
    for account in accounts:
        if account in memory.askable and account not in memory.probing:
            probed_at = memory.probed_at.get(account)
            known = step.state.capacity.get(account)
            if (
                probed_at is None
                or not 0 <= step.now - probed_at < max_age
                or (known and known.resets_at and probed_at < known.resets_at <= step.now)
            ):
                memory.probing.add(account)
                step.do(Probe(account, fresh=max_age == 0))
        settled = settled and account not in memory.probing
    return settled


def take_reading(
    step: Step, account: Account, reading: Reading, source: Literal["ak", "agent"]
) -> None:
    state, known = step.state, step.state.capacity.get(account)
    thresholds = reading.thresholds
    if known and thresholds is None and (account in step.memory.askable or state.hosts):
        thresholds = known.thresholds
    if source == "agent" and known and _is_held_by_aks_cap(known, reading, step.now):
        return
    if source == "ak" and known and _outweighs(known, reading, step.now):
        reading, source = known.reading, known.source or source
    reading = replace(reading, thresholds=thresholds)
    critical = (thresholds or state.rules.thresholds).critical
    if reading.headroom is not None and reading.headroom <= critical and reading.resets_at is None:
        reading = replace(reading, resets_at=step.now + UNKNOWN_RESET)
    verdict = judge(state, account, reading, step.now).verdict
    fact = facts.Capacity.of(str(account), verdict, reading, source)
    if known is None or _figures(known) != _figures(fact):
        step.record(fact)


def record_verdicts(step: Step) -> None:
    """Record each verdict that a cap, a limit or a reset has changed without a new reading."""
    state = step.state
    for account in filter(None, [*state.lanes_per_account, lead_account(state)]):
        verdict, known = standing(state, account, step.now).verdict, state.capacity.get(account)
        if verdict is Verdict.CRITICAL and account not in step.memory.probed_at:
            # Nothing else asks before its reset, and a new lead may find that it has room again.
            refresh(step, [account])
        if known is None and account in step.memory.askable and verdict is Verdict.UNKNOWN:
            continue
        if known is None:
            step.record(facts.Capacity(account=str(account), verdict=verdict))
        elif known.verdict != verdict:
            step.record(known.model_copy(update={"verdict": verdict}))


def _is_held_by_aks_cap(known: facts.Capacity, from_agent: Reading, now: float) -> bool:
    """Return whether the agent's figure, which knows of no cap, would lift that cap's verdict."""
    if not (known.ak_capped and known.thresholds) or (known.resets_at or math.inf) <= now:
        return False
    is_spent = (from_agent.headroom or 0) <= known.thresholds.critical
    return known.ak_verdict in _POOR and not is_spent


def _outweighs(known: facts.Capacity, from_ak: Reading, now: float) -> bool:
    """Return whether the known reading is more trustworthy than this answer of `ak`."""
    if known.source != "agent":
        # A failed probe gives a spent account no room.
        spent = known.verdict is Verdict.CRITICAL and now < (known.resets_at or 0)
        return spent and not known.rate_limited and from_ak.headroom is None
    if from_ak.capped and from_ak.verdict in _POOR and known.verdict is not Verdict.CRITICAL:
        return False
    # Its cache may be older than what the agent has just revealed.
    recent = now < min(known.at + CACHE_SECONDS, known.resets_at or math.inf)
    if from_ak.headroom is None:
        return recent or not from_ak.rate_limited
    return recent and from_ak.headroom >= (known.headroom or 0)


def _reading(state: State, account: Account, now: float) -> Reading | None:
    if (until := state.resting_until.get(account, 0)) > now:
        return Reading(0, until)
    known = state.capacity.get(account)
    return known.reading if known else None


def _figures(fact: facts.Capacity) -> object:
    return fact.reading, fact.thresholds, fact.ak_verdict, fact.ak_capped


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


def _pinned_to(state: State, task: Task) -> facts.Host | None:
    """Return the host that has work of the task which it could not send, while it is present."""
    host = state.hosts.get(task.work.host or "") if task.work.stranded else None
    return host if host and host.present and host.accounts else None
