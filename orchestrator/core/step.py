"""The core's entry point. It reacts to an event, and then does what the state calls for."""

from orchestrator.core import (
    amendments,
    branch,
    commands,
    events,
    facts,
    following,
    landing_queue,
    lanes,
    letters,
    messages,
    pool,
    scheduling,
    succession,
    syncing,
)
from orchestrator.core.memory import Step, TermMemory
from orchestrator.core.state import State

TAKEOVER_LIMIT = 3
RECHECK_SECONDS = 2
# A git lock that is held this long has been left behind.
_LONGEST_CONTENTION = 600


def step(
    state: State, memory: TermMemory, event: events.Event, now: float
) -> list[commands.Command]:
    """Update `state` and `memory`. The commands must be carried out in their order."""
    if memory.over:
        return []
    current = Step(state, memory, now)
    _react(current, event)
    if memory.started:
        _reconcile(current)
        current.do(commands.WakeAt(current.wake_at))
    return current.commands


def _react(step: Step, event: events.Event) -> None:
    state, memory = step.state, step.memory
    match event:
        case events.TermStarted():
            memory.started, memory.askable, memory.no_wait = True, event.askable, event.no_wait
            _begin(step, event.lead_notice)
        case events.SuccessionChanged():
            memory.succession = event.candidates
        case events.LetterArrived() if event.letter.id not in state.seen_ids:
            _read(step, event.letter)
        case events.Probed():
            memory.probing.discard(event.account)
            memory.probed_at[event.account], memory.picks[event.account] = step.now, event.pick
            pool.take_reading(step, event.account, event.reading, "ak")
        case events.LimitReached():
            for task, lane in state.lanes():
                lanes.stop(step, task, lane, "limit")
        case events.Noted(facts.TaskFact(task=name)) if landing_queue.is_cancelled(memory, name):
            pass
        case events.Finished(t) | events.Contended(t) if landing_queue.is_cancelled(memory, t):
            landing_queue.remove(step, t)
        case events.LandingEvent():
            landing_queue.react(step, event)
        case events.PlanAmended():
            amendments.take_effect(step, event)
            syncing.note_amendment(step, event.outcome)
            _record_pool(step)
        case events.Noted():
            _note(step, event.fact)
        case events.Prepared():
            memory.busy.discard(event.task)
            scheduling.confirm_launch(step, memory.preparing.pop(event.task))
        case events.Finished():
            _free(step, event.task)
            if event.staged:
                step.record(facts.Staged(task=event.task, work=event.staged))
            _note(step, event.fact)
        case events.Contended():
            _free(step, event.task)
            _wait_out(step, event)
        case events.LaneEnded():
            task = state.tasks[event.task]
            assert task.lane is not None
            lanes.end(step, task, task.lane, event.result)
        case events.BranchTouched():
            memory.survey_due = True
        case events.Surveyed():
            branch.take_survey(step, event)
        case events.BaseSeen():
            syncing.take(step, event)
        case events.PullRequestSeen():
            following.take(step, event)
        case events.Unsurveyed():
            branch.try_again(step)
            _note(step, facts.Warned(text=event.reason))


def _begin(step: Step, stamped: str | None) -> None:
    state = step.state
    assert state.lead is not None
    step.deliver()
    _record_pool(step)
    running = list(state.lanes())
    notice = f"The lead is now {state.lead.address}, epoch {state.epoch}. Carry on with your task."
    # On another machine, the addresses in the stamped notice would name other panes.
    away = [task.id for task, lane in running if stamped and lane.launch.host != state.lead.host]
    here = [task.id for task, _ in running if task.id not in away]
    messages.tell(step, f"lead-{state.epoch}", here, notice, stamped)
    messages.tell(step, f"lead-{state.epoch}-away", away, notice)
    accounts = [*(lane.account for _, lane in running), pool.lead_account(state)]
    pool.refresh(step, filter(None, accounts))
    if state.idle_takeovers >= TAKEOVER_LIMIT and not state.paused:
        needs = (
            f"the lead was lost {state.idle_takeovers} times with no progress in between; see "
            "`swarmlead logs`, then run again"
        )
        step.record(facts.Blocked(escalation="C5", needs=needs))
        step.record(facts.Paused(halted=True))


def _record_pool(step: Step) -> None:
    if (declared := tuple(map(str, step.state.lanes_per_account))) != step.state.pool:
        step.record(facts.Pool(accounts=declared))


def _read(step: Step, letter: letters.Letter) -> None:
    state = step.state
    match letter:
        case letters.Say():
            lanes.hear_from(step, letter.sender)
            messages.relay(step, letter)
        case letters.Signal():
            lanes.take_signal(step, letter)
        case letters.FromHost():
            lanes.take_host_report(step, letter)
        case letters.Go() if not letter.sender:
            step.record(letter.fact())
        case letters.SetCap():
            step.record(letter.cap.model_copy(update={"letter": letter.id}))
        case letters.Steer() if letter.kind == "answer" or not letter.sender:
            step.record(letter.fact(state))
            # The developer may have mended the base for a sync that is blocked.
            if syncing.open_sync(state):
                step.memory.base.look_at = 0
        case letters.LeadRequest(kind="pause"):
            if letter.epoch >= state.claimed_epoch and not state.paused:
                step.record(facts.Paused(letter=letter.id))
        case letters.LeadRequest() if letter.epoch == state.epoch:
            step.memory.request = letter


def _free(step: Step, task: str) -> None:
    landing_queue.remove(step, task)
    step.memory.busy.discard(task)
    step.memory.following.discard(task)
    step.memory.preparing.pop(task, None)


def _note(step: Step, fact: facts.Fact) -> None:
    state = step.state
    match fact:
        case facts.Warned() if fact.text in state.warnings:
            return
        case facts.Intent() if fact == state.last_intent:
            # An earlier intent is recorded again, because the latest that lands is delivered.
            return
        case facts.Host():
            step.record(fact)
            _record_pool(step)
            return
        case facts.Published() | facts.Unpublished() | facts.Followed():
            step.memory.publishing, step.memory.survey_due = False, True
            if isinstance(fact, facts.Unpublished) and state.is_proposed and not fact.escalation:
                # Someone may have pushed to the pull request.
                syncing.look(step)
        case facts.Landed() | facts.Rejected():
            # No agent is started, and nothing is called done, on a branch that has lost work.
            step.memory.survey_due = True
            syncing.note_landing(step, state.tasks[fact.task])
        case facts.Waiting():
            if fact.task in step.memory.following:
                # A child that is stuck must not keep its parent from parking.
                (step.memory.busy.discard if fact.reason else step.memory.busy.add)(fact.task)
            elif fact.for_developer:
                step.memory.retry_at[fact.task] = step.now + RECHECK_SECONDS
            known = state.tasks[fact.task].waiting
            if (known and known.reason) == fact.reason:
                return
        case facts.Accepted() if handoff := state.tasks[fact.task].handoff:
            step.record(fact)
            step.do(commands.Retire(handoff.author))
            return
    step.record(fact)


def _wait_out(step: Step, event: events.Contended) -> None:
    _note(step, facts.Waiting(task=event.task, reason=event.reason))
    if event.account:
        step.memory.taken_until[event.account] = step.now + event.retry_in
        return
    step.memory.retry_at[event.task] = step.now + event.retry_in
    waiting = step.state.tasks[event.task].waiting
    in_this_term = waiting and waiting.epoch == step.state.epoch
    if waiting and in_this_term and step.now - waiting.at > _LONGEST_CONTENTION:
        step.record(facts.Blocked(task=event.task, escalation="C5", needs=event.reason))


def _reconcile(step: Step) -> None:
    state = step.state
    pool.record_verdicts(step)
    messages.close_orphaned_asks(step)
    if state.requests:
        amendments.advance(step)
    # A request that has to wait is left to the next lead, so that it cannot hold up `stop`.
    if not step.memory.amending and (leaving := succession.departure(step)):
        step.memory.over = True
        step.do(leaving)
        return
    for task, lane in list(state.lanes()):
        lanes.supervise(step, task, lane)
    if state.requests:
        return
    landing_queue.advance(step)
    if not state.paused or state.done:
        branch.look(step)
    if state.paused or branch.is_awaited(step):
        return
    if not state.frontier.all_closed:
        syncing.advance(step)
        scheduling.advance(step)
    elif state.publishing and branch.is_known(step):
        scheduling.publish(step)
    elif state.following and not state.without_agents:
        following.advance(step)
    if state.without_agents and not step.memory.over and _is_idle(step):
        step.memory.over = True
        step.do(commands.Release("paused"))


def _is_idle(step: Step) -> bool:
    state, memory = step.state, step.memory
    has_job = memory.busy or memory.publishing or memory.surveying or memory.base.looking
    return not (has_job or state.done or any(state.lanes()))
