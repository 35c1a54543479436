"""Supervises running lanes: it reads their signals, stops them, and judges how they ended."""

from copy import deepcopy
from functools import partial
from typing import Literal

from capacity import Decision, Reading, Verdict, decide
from orchestrator.core import commands, facts, messages, pool
from orchestrator.core.letters import FromHost, Signal, Signals
from orchestrator.core.memory import Step
from orchestrator.core.reasons import with_denials
from orchestrator.core.reports import HANDOFF_REASONS, read_answer
from orchestrator.core.rules import account_named
from orchestrator.core.tasks import Lane, Task
from orchestrator.model.attempts import ACCOUNT_PROBLEMS, AttemptResult, Ending

LONG_STEP = 20 * 60

_CAUSES = {
    "capacity_critical": "Your account is almost out of capacity.",
    "capacity_low": "Your account is close to its limit.",
    "context_pressure": "Your context is filling up.",
}
_SAFE_POINT = (
    "Another agent will continue in this worktree. Reach a safe point, leave your changes in "
    'place, run `swarmlead handoff write --done "..." --not-verified "..." --next "..."`, and stop.'
)
_LOW = "Your account is low on capacity. Finish your current step, and start nothing long."
_CANNOT_START = (Ending.LOGIN, Ending.PROGRAM, Ending.REFUSED)
_CHARGED = (Ending.CRASH, Ending.STALLED, Ending.SETUP_FAILED)


def supervise(step: Step, task: Task, lane: Lane) -> None:
    state, memory, launch = step.state, step.memory, lane.launch
    report = lane.report
    for number, change in enumerate(lane.changes):
        notice = f"{change_notices(launch)}{number}"
        if number in lane.instructions:
            messages.instruct(step, notice, task.id, change)
        else:
            text = f"The developer has changed your task. It now differs in:\n{change}"
            messages.tell(step, notice, [task.id], text)
    for request, outcome in lane.outcomes.items():
        messages.tell(step, f"outcome-{request}", [task.id], outcome)
    if report and report.escalation and not task.escalation and not task.skipped:
        needs = report.needs if launch.review else with_denials(task, report.needs)
        step.record(facts.Blocked(task=task.id, escalation=report.escalation, needs=needs))
    if lane.pane and lane.dialog and not task.escalation and not task.skipped:
        pane = lane.pane.address
        needs = f"the pane {pane} shows a dialog that only you may answer ({lane.dialog})"
        step.record(facts.Blocked(task=task.id, escalation="C2", needs=needs))
    if reason := _reason_to_stop(step, task, lane):
        stop(step, task, lane, reason)
    if lane.stop:
        _send_stop(step, lane, "pause" if state.paused else lane.stop.reason)
    if launch.address not in memory.watched:
        memory.watched.add(launch.address)
        step.do(commands.RunLane(launch, deepcopy(task)))


def change_notices(launch: facts.Launch) -> str:
    """Return the id prefix of the notices that tell this lane that its task has changed."""
    return f"changed-{launch.number}-"


def stop(step: Step, task: Task, lane: Lane, reason: facts.StopReason) -> None:
    if lane.stop is None:
        step.record(facts.Stop(task=task.id, attempt=task.attempts, reason=reason))


def hear_from(step: Step, address: str | None) -> Lane | None:
    """Return the running lane at this address, and refresh its account's reading if it is old."""
    launch = step.state.launches.get(address or "")
    lane = step.state.tasks[launch.task].lane if launch else None
    if lane is None or lane.launch != launch:
        return None
    if step.memory.started:
        pool.refresh(step, [lane.account], LONG_STEP)
    return lane


def take_signal(step: Step, letter: Signal) -> None:
    lane = hear_from(step, letter.sender)
    if lane is None:
        return
    if view := letter.signal.pane:
        known = lane.pane and lane.pane.model_dump(include=set(view.model_dump()))
        if known != view.model_dump():
            step.record(facts.Shown(task=lane.launch.task, **view.model_dump()))
        return
    before = step.memory.signals.get(lane.launch.address, Signals())
    now = before.model_copy(update=letter.signal.model_dump(exclude_unset=True))
    step.memory.signals[lane.launch.address] = now
    has_changed = (now.headroom, now.resets_at) != (before.headroom, before.resets_at)
    if now.headroom is not None and has_changed:
        pool.take_reading(step, lane.account, Reading(now.headroom, now.resets_at), "agent")
    if now.limit_warning and not before.limit_warning and now.headroom is None:
        pool.refresh(step, [lane.account], max_age=0)
    has_spent = (now.tokens, now.cost_usd) != (before.tokens, before.cost_usd)
    spent = step.state.rules.metered and has_spent
    if spent or (now.denied or ()) != (before.denied or ()):
        task, denied = lane.launch.task, now.denied or ()
        step.record(facts.Seen(task=task, denied=denied, tokens=now.tokens, cost_usd=now.cost_usd))
    if spent:
        _sample(step, lane.launch)


def take_host_report(step: Step, letter: FromHost) -> None:
    state, opened = step.state, letter.opened
    if letter.warning and letter.warning not in state.warnings:
        step.record(facts.Warned(letter=letter.id, text=letter.warning))
    elif opened and (lane := hear_from(step, opened.lane)) and not lane.opened:
        step.record(opened.model_copy(update={"letter": letter.id}))
    elif read := letter.reading:
        pool.take_reading(step, account_named(read.account), read.reading, "ak")


def end(step: Step, task: Task, lane: Lane, result: AttemptResult) -> None:
    if lane.stop and lane.stop.reason == "amended" and result.ending in _CANNOT_START:
        # The amendment took away its task or its account while it was starting.
        result = result._replace(ending=Ending.STOPPED, interrupted=True)
    is_review = task.review.proposal and not result.withheld
    review = _verdict(step, task, lane, result) if is_review else None
    follows, reason = _what_follows(lane, result)
    missed_change = lane.reworded and result.changes_read < len(lane.changes)
    if result.withheld:
        # Whatever it claimed, the work is not where the lead or a successor could take it.
        follows, reason = "retry", None if reason in ("done", *HANDOFF_REASONS) else reason
    elif lane.launch.review:
        follows, reason = "retry", "done" if review and reason != "usage_limit" else reason
    elif follows == "land" and (task.skipped or missed_change):
        follows, reason = "retry", "amended"
    resets_at = None
    if reason == "usage_limit":
        reset = result.resets_at or pool.standing(step.state, lane.account, step.now).resets_at
        # The reset may have passed while nobody led, but one from before the launch is stale.
        resets_at = reset if reset and reset > lane.launch.at else step.now + pool.UNKNOWN_RESET
    successors = pool.accounts_for(step.state, task) if follows == "handoff" else []
    for account in (lane.account, *successors):
        # Its reading is old now, so it is probed before it gets work.
        step.memory.probed_at.pop(account, None)
    # If the keeper was lost, only the totals that it had already reported are known.
    reported = step.memory.signals.pop(lane.launch.address, None) or lane.seen or Signals()
    # A host that leaves interrupts its agents, which is no failure of theirs.
    is_own_failure = result.ending in _CHARGED and not result.interrupted
    fact = facts.End(
        task=task.id,
        attempt=task.attempts,
        ending=result.ending,
        next=follows,
        reason=reason,
        charged=follows == "retry" and reason is None and is_own_failure,
        detail="" if follows == "land" else result.detail,
        resets_at=resets_at,
        capped=result.capped or None,
        denied=result.denied,
        tokens=reported.tokens if result.tokens is None else result.tokens,
        cost_usd=reported.cost_usd if result.cost_usd is None else result.cost_usd,
        work=result.work,
        withheld=result.withheld,
    )
    closing: Literal["completed", "failed", "cancelled"]
    closing = "completed" if follows == "land" else "cancelled" if reason else "failed"
    if review:
        closing = "completed" if review.state in ("clean", "critical") else "failed"
    step.do(commands.CloseDelegation(lane.launch, closing))
    step.record(fact)
    if fact.tokens is not None or fact.cost_usd is not None:
        _sample(step, lane.launch)
    if follows != "handoff":
        step.do(commands.Retire(lane.launch))
    if review and (proposal := task.review.proposal):
        step.record(review)
        if review.state == "clean" and not task.landing.outdated:
            step.record(proposal.intent)


def _verdict(step: Step, task: Task, lane: Lane, result: AttemptResult) -> facts.Reviewed | None:
    """Return the reviewer's verdict, or None if it was cut short through no fault of its own."""
    assert task.review.proposal is not None
    work, shown = task.review.proposal.work, task.review.proposal.intent.evidence
    review = partial(facts.Reviewed, task=task.id, by=lane.launch.account, work=work)
    if result.altered:
        return review(state="error", findings=result.altered)
    answers = result.answer or lane.account.agent in step.state.rules.answering
    if (report := read_answer(result.answer) if answers else lane.report) and report.verdict:
        approved = shown.changed_checks if shown and report.verdict == "clean" else ()
        return review(state=report.verdict, findings=report.needs, approved=approved)
    was_stopped = lane.stop or result.interrupted
    if not was_stopped and result.ending in (Ending.DONE, Ending.CONTEXT_FULL, *_CHARGED):
        return review(state="incomplete", findings=f"it gave no verdict: {result.detail[-500:]}")
    return None


def _what_follows(
    lane: Lane, result: AttemptResult
) -> tuple[Literal["land", "handoff", "retry"], facts.StopReason | None]:
    said = lane.report.stop if lane.report else None
    reason = lane.stop.reason if lane.stop else None
    if said in ("blocked", "usage_limit") or reason is None:
        reason = said or reason
    exited_done = result.ending is Ending.DONE and not result.interrupted
    if said == "done" or (exited_done and said is None and reason != "blocked"):
        return "land", None
    if result.ending in ACCOUNT_PROBLEMS:
        return "retry", None
    if result.ending is Ending.USAGE_LIMIT:
        reason = "usage_limit"
    elif result.ending is Ending.CONTEXT_FULL and reason not in HANDOFF_REASONS:
        reason = "context_pressure"
    return ("handoff" if reason in HANDOFF_REASONS else "retry"), reason


def _reason_to_stop(step: Step, task: Task, lane: Lane) -> facts.StopReason | None:
    state = step.state
    if lane.stop:
        return None
    if task.skipped or (lane.launch.review and not task.review.proposal):
        return "amended"
    if lane.report:
        return lane.report.stop
    if not pool.is_offered(state, lane.launch):
        return "amended"
    if state.paused:
        return "pause"
    signals = step.memory.signals.get(lane.launch.address, Signals())
    assessment = pool.standing(state, lane.account, step.now)
    # A reviewer leaves no packet, so the next one would only fill its context again.
    context_pct = None if lane.launch.review else signals.context_pct
    advice = decide(assessment, context_pct=context_pct, context_limit=state.rules.context_limit)
    if advice.decision is Decision.HANDOFF:
        return "capacity_critical" if assessment.verdict is Verdict.CRITICAL else "context_pressure"
    if moment := pool.critical_at(state, lane.account, step.now):
        # The next reading may come too late. The extra second keeps rounding from waking it twice.
        step.is_due(moment + 1)
    if advice.decision is Decision.PREPARE:
        messages.tell(step, f"low-{lane.launch.number}", [task.id], _LOW)
    warned = signals.limit_warning and not assessment.measured
    if warned and lane.account not in step.memory.probing:
        others = (each for each in pool.accounts_for(state, task) if each != lane.account)
        if any(pool.free_at(state, task, other, step.now) == step.now for other in others):
            return "capacity_low"
    return None


def _send_stop(step: Step, lane: Lane, reason: facts.StopReason) -> None:
    launch = lane.launch
    if (launch.address, reason) in step.memory.stops_sent:
        return
    step.memory.stops_sent.add((launch.address, reason))
    notice = None
    if reason in _CAUSES and not lane.report and not launch.review:
        notice = f"stop-{launch.number}"
        messages.tell(step, notice, [launch.task], f"{_CAUSES[reason]} {_SAFE_POINT}")
    leaving, interactive = lane.report is not None, lane.opened is not None
    step.do(commands.StopLane(launch, reason, leaving, notice, interactive))


def _sample(step: Step, launch: facts.Launch) -> None:
    state = step.state
    running = [lane.seen for _, lane in state.lanes() if lane.seen]
    tokens = [n for n in (state.tokens, *(seen.tokens for seen in running)) if n is not None]
    costs = [n for n in (state.cost_usd, *(seen.cost_usd for seen in running)) if n is not None]
    step.do(commands.Sample(launch, sum(tokens) if tokens else None, sum(costs) if costs else None))
