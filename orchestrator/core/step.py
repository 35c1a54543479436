"""The core's entry point. It reacts to an event, and then does what the state calls for."""

from orchestrator.core import (
    amendments,
    branch,
    commands,
    events,
    facts,
    finishing,
    landing_queue,
    lanes,
    letters,
    messages,
    pool,
    scheduling,
    succession,
)
from orchestrator.core.state import State
from orchestrator.core.turn import Memory, Turn

TAKEOVER_LIMIT = 3
RECHECK_SECONDS = 2
# A git lock that is held this long has been left behind.
_LONGEST_CONTENTION = 600


def step(state: State, memory: Memory, event: events.Event, now: float) -> list[commands.Command]:
    """Update `state` and `memory`. The commands must be carried out in their order."""
    if memory.over:
        return []
    turn = Turn(state, memory, now)
    _react(turn, event)
    if memory.started:
        _reconcile(turn)
        turn.do(commands.WakeAt(turn.wake_at))
    return turn.commands


def _react(turn: Turn, event: events.Event) -> None:
    state, memory = turn.state, turn.memory
    match event:
        case events.TermStarted():
            memory.started, memory.askable, memory.no_wait = True, event.askable, event.no_wait
            _begin(turn, event.lead_notice)
        case events.SuccessionChanged():
            memory.succession = event.candidates
        case events.LetterArrived() if event.letter.id not in state.seen_ids:
            _read(turn, event.letter)
        case events.Probed():
            memory.probing.discard(event.account)
            memory.probed_at[event.account] = turn.now
            pool.take_reading(turn, event.account, event.reading, "ak")
        case events.LimitReached():
            for task, lane in state.lanes():
                lanes.stop(turn, task, lane, "limit")
        case events.Noted(facts.TaskFact(task=name)) if landing_queue.is_cancelled(memory, name):
            pass
        case events.Finished(name) | events.Contended(name) if landing_queue.is_cancelled(
            memory, name
        ):
            landing_queue.remove(turn, name)
        case _ if isinstance(event, events.LandingEvent):
            landing_queue.react(turn, event)
        case events.PlanAmended():
            amendments.take_effect(turn, event)
            _record_pool(turn)
        case events.Noted():
            _note(turn, event.fact)
        case events.Prepared():
            memory.busy.discard(event.task)
            scheduling.confirm_launch(turn, memory.preparing.pop(event.task))
        case events.Finished():
            _free(turn, event.task)
            _note(turn, event.fact)
        case events.Contended():
            _free(turn, event.task)
            _wait_out(turn, event)
        case events.LaneEnded():
            task = state.tasks[event.task]
            assert task.lane is not None
            lanes.end(turn, task, task.lane, event.result)
        case events.BranchTouched():
            memory.survey_due = True
        case events.Surveyed():
            branch.take_survey(turn, event)
        case events.Unsurveyed():
            branch.try_again(turn)
            _note(turn, facts.Warned(text=event.reason))


def _begin(turn: Turn, stamped: str | None) -> None:
    state = turn.state
    assert state.lead is not None
    turn.deliver()
    _record_pool(turn)
    running = list(state.lanes())
    notice = f"The lead is now {state.lead.address}, epoch {state.epoch}. Carry on with your task."
    messages.tell(turn, f"lead-{state.epoch}", (task.id for task, _ in running), notice, stamped)
    accounts = [*(lane.account for _, lane in running), pool.lead_account(state)]
    pool.refresh(turn, filter(None, accounts))
    if state.idle_takeovers >= TAKEOVER_LIMIT and not state.paused:
        needs = (
            f"the lead was lost {state.idle_takeovers} times with no progress in between; see "
            "`swarmlead logs`, then run again"
        )
        turn.record(facts.Blocked(escalation="C5", needs=needs))
        turn.record(facts.Paused(halted=True))


def _record_pool(turn: Turn) -> None:
    if (declared := tuple(map(str, turn.state.lanes_per_account))) != turn.state.pool:
        turn.record(facts.Pool(accounts=declared))


def _read(turn: Turn, letter: letters.Letter) -> None:
    state = turn.state
    match letter:
        case letters.Say():
            lanes.hear_from(turn, letter.sender)
            messages.relay(turn, letter)
        case letters.Signal():
            lanes.take_signal(turn, letter)
        case letters.FromHost():
            lanes.take_host_report(turn, letter)
        case letters.Go() if not letter.sender:
            turn.record(letter.fact())
        case letters.SetCap():
            turn.record(letter.cap.model_copy(update={"letter": letter.id}))
        case letters.Steer() if letter.kind == "answer" or not letter.sender:
            turn.record(letter.fact())
            task = state.tasks.get(letter.task)
            if letter.kind == "answer" and not letter.sender and task and task.lane:
                messages.tell(turn, f"answer-{letter.id}", [task.id], f"Answer: {letter.text}")
        case letters.LeadRequest(kind="pause"):
            if letter.epoch >= state.claimed_epoch and not state.paused:
                turn.record(facts.Paused(letter=letter.id))
        case letters.LeadRequest() if letter.epoch == state.epoch:
            turn.memory.request = letter


def _free(turn: Turn, task: str) -> None:
    landing_queue.remove(turn, task)
    turn.memory.busy.discard(task)
    turn.memory.following.discard(task)
    turn.memory.preparing.pop(task, None)


def _note(turn: Turn, fact: facts.Fact) -> None:
    state = turn.state
    match fact:
        case facts.Warned() if fact.text in state.warnings:
            return
        case facts.Intent() if fact == state.last_intent:
            # An earlier intent is recorded again, because the latest that lands is delivered.
            return
        case facts.Host():
            turn.record(fact)
            _record_pool(turn)
            return
        case facts.Published() | facts.Unpublished():
            turn.memory.publishing, turn.memory.survey_due = False, True
        case facts.Landed() | facts.Rejected():
            # No agent is started, and nothing is called done, on a branch that has lost work.
            turn.memory.survey_due = True
        case facts.Waiting():
            if fact.task in turn.memory.following:
                # A child that is stuck must not keep its parent from parking.
                (turn.memory.busy.discard if fact.reason else turn.memory.busy.add)(fact.task)
            elif fact.for_developer:
                turn.memory.retry_at[fact.task] = turn.now + RECHECK_SECONDS
            known = state.tasks[fact.task].waiting
            if (known and known.reason) == fact.reason:
                return
        case facts.Accepted() if handoff := state.tasks[fact.task].handoff:
            turn.record(fact)
            turn.do(commands.Retire(handoff.author))
            return
    turn.record(fact)


def _wait_out(turn: Turn, event: events.Contended) -> None:
    _note(turn, facts.Waiting(task=event.task, reason=event.reason))
    if event.account:
        turn.memory.taken_until[event.account] = turn.now + event.retry_in
        return
    turn.memory.retry_at[event.task] = turn.now + event.retry_in
    waiting = turn.state.tasks[event.task].waiting
    if (
        waiting
        and waiting.epoch == turn.state.epoch
        and turn.now - waiting.at > _LONGEST_CONTENTION
    ):
        turn.record(facts.Blocked(task=event.task, escalation="C5", needs=event.reason))


def _reconcile(turn: Turn) -> None:
    state = turn.state
    pool.record_verdicts(turn)
    messages.close_orphaned_asks(turn)
    if not state.requests and (leaving := succession.departure(turn)):
        turn.memory.over = True
        turn.do(leaving)
        return
    for task, lane in list(state.lanes()):
        lanes.supervise(turn, task, lane)
    if state.requests:
        amendments.advance(turn)
        return
    landing_queue.advance(turn)
    if not state.paused or state.done:
        branch.look(turn)
    if state.paused or branch.is_awaited(turn):
        return
    if not state.frontier.all_closed:
        scheduling.advance(turn)
    elif state.publishing and branch.is_known(turn):
        finishing.advance(turn)
