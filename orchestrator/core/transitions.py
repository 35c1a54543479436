"""Applies each fact to the task that it is about."""

from collections.abc import Mapping

from orchestrator.core import facts
from orchestrator.core.reports import HANDOFF_REASONS
from orchestrator.core.rules import Rules, account_named
from orchestrator.core.tasks import Handoff, Lane, Task
from orchestrator.model.attempts import ACCOUNT_PROBLEMS, Ending

LONGEST_DELAY = 900


def apply_to_task(task: Task, fact: facts.TaskFact, rules: Rules) -> None:
    match fact:
        case facts.Launch():
            task.phase, task.attempts, task.lane = "running", fact.attempt, Lane(fact)
            task.waiting, task.landing.intent, task.landing.claimed = None, None, fact.review
            task.landing.only_gates = task.landing.by_hand = False
            task.landing.waived = task.landing.waived if fact.review else frozenset()
            task.past.invariants = task.past.invariants if fact.review else frozenset()
            task.past.accounts += [] if fact.review else [fact.account]
            task.past.vendors += [] if fact.review else [account_named(fact.account).vendor]
        case facts.Opened() if task.lane:
            task.lane.opened = fact
            task.lane.pane = facts.Shown(task=fact.task, address=fact.address)
        case facts.Shown() if task.lane:
            if task.lane.dialog and not fact.dialog:
                task.escalation = None
            task.lane.pane = fact
        case facts.Seen() if task.lane:
            task.lane.seen = fact
            task.past.denied = task.past.denied if task.lane.launch.review else fact.denied
        case facts.Stop() if task.lane:
            task.lane.stop = fact
        case facts.End() if task.lane:
            _end_lane(task, task.lane, fact, rules)
        case facts.Packet() if task.handoff:
            if task.handoff.packet is None and task.handoff.reason != "usage_limit":
                if fact.tree == task.past.packet_tree:
                    _set_back(task, "its lanes keep handing off with nothing changed", fact.at)
                else:
                    task.retries.setbacks = 0
            task.handoff.packet, task.past.packet_tree = fact.path, fact.tree
        case facts.Accepted():
            task.handoff, task.past.packet = None, fact.path
        case facts.Baseline():
            task.landing.baseline = fact
        case facts.Flaky():
            names = (*task.landing.flaky, *(fact.tests or [fact.command]))
            task.landing.flaky = tuple(dict.fromkeys(names))
        case facts.Staged():
            task.work.commit, task.landing.is_staged = fact.work, True
        case facts.Rejected():
            _reject(task, fact, rules)
        case facts.Proposed():
            task.phase, task.review.proposal = "pending", fact
            task.waiting = task.landing.intent = None
            task.landing.outdated = False
        case facts.Reviewed():
            _take_review(task, fact, rules)
        case facts.Intent():
            task.landing.intent, task.waiting, task.landing.outdated = fact, None, False
            task.landing.intended.append(fact.commit)
        case facts.Landed():
            task.phase, task.waiting, task.escalation = "done", None, None
            if not task.landing.only_gates:
                _note_evidence(task)
                task.landing.landed += (fact.commit,)
                task.landing.found_in = None
            task.landing.claimed = task.landing.only_gates = task.landing.by_hand = False
            task.landing.sent_back = None
        case facts.Waived() if waivable := task.waivable:
            task.landing.waived |= {waivable}
            task.phase, task.review.proposal, task.landing.rejection = "landing", None, None
            task.landing.claimed, task.handoff = True, None
            _start_afresh(task, fact.at)
        case facts.Child():
            task.child.started = fact
        case facts.Milestone():
            task.child.milestones.add(fact.text)
        case facts.ChildDone():
            task.child.pin, task.waiting, task.retries.setbacks = fact.pin, None, 0
        case facts.Waiting():
            task.waiting = fact if fact.reason else None
        case facts.Setback():
            _set_back(task, fact.reason, fact.at)
        case facts.Answer():
            _take_answer(task, fact)
        case facts.Retry():
            if task.escalation and not (task.lane or task.landing.intent or task.review.proposal):
                # The developer may have mended its child, which then has a new version.
                task.child.pin = None
            _take_from_developer(task)
            _forget_lost_work(task)
            _start_afresh(task, fact.at)


def _note_evidence(task: Task) -> None:
    landing, verdict = task.landing, task.review.verdict
    evidence = landing.intent.evidence if landing.intent else None
    if landing.closed_by and not landing.claimed:
        # Only its gates have run again.
        return
    is_reviewed = bool(verdict and verdict.state == "clean")
    # Work that has changed nothing gets no verdict, not even "missing".
    landing.unreviewed |= bool(verdict) and not (is_reviewed or "review" in landing.waived)
    # An earlier landing is still on the branch, with all that makes it doubtful.
    if landing.landed and evidence and landing.evidence:
        altered = (*landing.evidence.changed_checks, *evidence.changed_checks)
        evidence = evidence.model_copy(update={"changed_checks": tuple(dict.fromkeys(altered))})
    landing.evidence = evidence
    was_accepted = landing.landed and landing.closed_by == "accepted" and not task.rule.reviews_all
    if landing.waived or was_accepted:
        landing.closed_by = "accepted"
    elif evidence and evidence.proof:
        landing.closed_by = "proved"
    else:
        landing.closed_by = "reviewed" if is_reviewed else "gates"


def move_tasks(tasks: Mapping[str, Task], moved: facts.Moved) -> None:
    for task in filter(None, map(tasks.get, moved.lost)):
        task.landing.lost_while = "landing" if task.landing.only_gates else task.phase
        task.landing.found_in = None
        task.phase = "landing" if task.phase == "done" or task.landing.only_gates else task.phase
        task.landing.intent = task.waiting = None
    for task in filter(None, map(tasks.get, moved.found)):
        task.landing.found_in = moved.head
        if task.landing.lost_while:
            task.phase = task.landing.lost_while
            task.landing.lost_while = task.escalation = None
    for task in filter(None, map(tasks.get, moved.recheck)):
        task.phase, task.landing.only_gates = "landing", True
        task.landing.intent = task.review.proposal = None
        owe_final_review(task)
        _start_afresh(task, moved.at)


def owe_final_review(task: Task) -> None:
    """What the developer has accepted was the branch as it was then."""
    if task.rule.reviews_all:
        task.landing.waived -= {"review"}


def recognise_landing(task: Task, commit: str) -> None:
    """Note a landing whose records were lost. The task's gates must pass again."""
    task.landing.landed += (commit,)
    task.landing.only_gates = task.begun = True
    task.landing.intended.append(commit)
    task.landing.intent = task.review.proposal = None
    task.handoff = task.escalation = task.waiting = None
    task.phase = "running" if task.lane else "landing"


def _forget_lost_work(task: Task) -> None:
    """Stop looking for work that left the branch, because the developer has decided about it."""
    if task.lost:
        task.landing.claimed = task.landing.claimed or task.phase == "landing"
        task.landing.landed, task.landing.lost_while, task.landing.only_gates = (), None, False


def _take_from_developer(task: Task) -> None:
    """Let an agent go on with work that the developer did by hand, and that was refused."""
    task.landing.by_hand = task.landing.by_hand and task.phase == "landing"


def amend_task(task: Task, amended: facts.Amended) -> None:
    if not amended.by_lead:
        # Its last agent's brief may no longer hold.
        task.past.finished = None
    _adjust(task, amended)
    task.steering.goes_without = amended.goes_without.get(task.id, ())
    task.landing.outdated = task.landing.outdated or amended.affects(task.id)
    if task.id in amended.changed and task.phase != "done":
        _take_edit(task, amended)
    awaits_review = task.review.proposal or task.retries.failed_reviews
    if task.id in amended.skipped:
        _forget_lost_work(task)
        task.landing.landed, task.landing.only_gates = (), False
        task.skipped, task.escalation, task.waiting, task.review.proposal = True, None, None, None
        task.phase, task.landing.intent = "running" if task.lane else "skipped", None
    elif task.id in amended.sent_back or task.id in amended.by_hand:
        _take_up_again(task, amended)
    elif task.id in amended.restored or task.id in amended.reopened:
        task.skipped, task.dropped_by, task.landing.intent = False, None, None
        owe_final_review(task)
        if not task.lane:
            has_work = task.id in amended.reopened or task.rule.gates_first or task.landing.claimed
            task.phase, task.review.proposal = "landing" if has_work else "pending", None
        _start_afresh(task, amended.at)
    elif amended.by_lead:
        return
    elif task.retries.without_model and not task.steering.asked:
        # The amendment may have corrected the model in its agent's settings.
        _start_afresh(task, amended.at)
    elif awaits_review and task.escalation and not task.steering.asked:
        # It lacked a working reviewer, which any amendment may have supplied.
        task.escalation, task.retries.failed_reviews, task.retries.not_before = None, 0, 0


def _adjust(task: Task, amended: facts.Amended) -> None:
    adjustments, added = task.adjustments, amended.added
    adjustments.granted += amended.granted.get(task.id, ())
    if added and task.id in amended.waiting:
        adjustments.needs += (added.id,)
    if added and added.of == task.id and added.origin == "split":
        adjustments.parts += (added,)
    if added and added.of == task.id and added.origin == "drop":
        task.dropped_by = added.id


def _take_up_again(task: Task, amended: facts.Amended) -> None:
    landing, words = task.landing, amended.sent_back.get(task.id)
    if words and task.phase != "done":
        _take_answer(task, facts.Answer(task=task.id, text=words, at=amended.at))
        if not task.lane or task.lane.launch.review:
            _withdraw_claim(task)
        return
    if task.phase == "done":
        # What was found out about it holds for the change that has landed.
        landing.baseline = task.review.verdict = None
        task.review.cleared_by_command = task.review.cleared_by_lane = None
        landing.sent_back = words or ""
    _forget_lost_work(task)
    landing.intent = landing.rejection = task.review.proposal = task.handoff = None
    landing.by_hand = landing.claimed = words is None
    # The developer needs no reviewer's word for their own work.
    landing.waived = frozenset(["review"] if words is None and not task.rule.reviews_all else [])
    task.phase, landing.only_gates = "pending" if words else "landing", False
    task.steering.answers += [facts.Answer(task=task.id, text=words)] if words else []
    _start_afresh(task, amended.at)


def _take_edit(task: Task, amended: facts.Amended) -> None:
    change, reworded = amended.changed[task.id], task.id in amended.reworded
    # What blocked it may be just what was edited. A question stays open, though.
    if (reworded or not task.steering.asked) and not task.lost:
        _start_afresh(task, amended.at)
    task.landing.baseline = task.review.cleared_by_command = task.review.cleared_by_lane = None
    task.steering.changes.append(change)
    if task.lane and not task.lane.launch.review:
        task.lane.changes.append(change)
        task.lane.reworded = task.lane.reworded or reworded
    elif reworded and task.attempts:
        _withdraw_claim(task)


def _withdraw_claim(task: Task) -> None:
    """Give finished work back to a lane, which has yet to read what the developer wants."""
    task.review.proposal, task.landing.intent, task.landing.claimed = None, None, False
    if not task.skipped:
        task.phase = "running" if task.lane else "pending"


def _start_afresh(task: Task, moment: float) -> None:
    task.retries.afresh_at = moment
    task.escalation = task.waiting = None
    task.retries.failures = task.retries.setbacks = task.retries.failed_reviews = 0
    task.retries.not_before, task.retries.without_model = 0, {}
    if task.lane and task.lane.report and task.lane.report.escalation:
        task.lane.report = None


def _take_answer(task: Task, answer: facts.Answer) -> None:
    task.steering.answers.append(answer)
    if answer.relayed_by or task.closed:
        return
    if (lane := task.lane) and not lane.launch.review:
        lane.instructions.add(len(lane.changes))
        lane.changes.append(answer.text)
        lane.reworded = True
    _take_from_developer(task)
    _forget_lost_work(task)
    stuck = task.escalation and not (task.lane or task.landing.intent or task.rule.laneless)
    if stuck and not task.lacks_merge and (task.phase == "landing" or task.review.proposal):
        # An answer is for an agent to read.
        task.phase, task.review.proposal = "pending", None
    _start_afresh(task, answer.at)


def _reject(task: Task, rejection: facts.Rejected, rules: Rules) -> None:
    task.phase = "landing" if task.rule.laneless or task.lacks_merge else "pending"
    task.landing.rejection, task.retries.trouble = rejection, rejection.reason
    if rejection.unsteady and rejection.unsteady not in task.landing.unsteady:
        task.landing.unsteady += (rejection.unsteady,)
    task.waiting = task.landing.intent = task.review.proposal = None
    if (task.landing.claimed and not task.landing.by_hand) or task.phase == "landing":
        task.past.failures += 1
        _charge(task, rejection.at, rules)
    task.landing.claimed = False


def _take_review(task: Task, review: facts.Reviewed, rules: Rules) -> None:
    earlier, task.review.verdict = task.review.verdict, review
    if task.rule.reviews_all and earlier and earlier.work != review.work:
        # The branch may return to a change that was clean, but that verdict is no longer the last.
        task.review.cleared_by_command = task.review.cleared_by_lane = None
    if review.state in ("error", "incomplete"):
        task.retries.failed_reviews += 1
        task.retries.trouble = review.findings
        task.retries.not_before = review.at + delay(rules.retry_delay, task.retries.failed_reviews)
        return
    task.retries.failed_reviews, task.review.approved = 0, review.approved
    if review.state == "critical":
        reason = f"its review is critical: {review.findings or 'no finding was given'}"
        rejected = facts.Rejected(
            task=task.id, reason=reason, log=review.log, waivable="review", at=review.at
        )
        _reject(task, rejected, rules)
    elif review.by == facts.BY_COMMAND:
        task.review.cleared_by_command = review.work
    elif review.state == "clean":
        # It may have become a protocol change while its own vendor reviewed it.
        own = account_named(review.by or "").vendor in task.past.vendors[-1:]
        task.phase, task.review.proposal = "landing", None
        task.review.cleared_by_lane = None if own and task.rule.protocol_change else review.work


def _end_lane(task: Task, lane: Lane, end: facts.End, rules: Rules) -> None:
    task.lane, task.past.denied = None, task.past.denied if lane.launch.review else end.denied
    if lane.dialog:
        task.escalation = None
    if end.work or end.withheld:
        task.work.commit, task.work.host = end.work or task.work.commit, lane.launch.host
        task.work.stranded = end.withheld == "stranded"
    if not lane.launch.review:
        task.past.finished = lane.launch if end.next == "land" else None
    lands = end.next == "land" or task.landing.only_gates
    task.phase = "skipped" if task.skipped else "landing" if lands else "pending"
    if lands:
        task.landing.rejection = task.retries.trouble = None
        task.retries.setbacks, task.retries.outages, task.landing.claimed = 0, 0, True
    elif end.charged:
        task.retries.trouble = end.detail
        task.past.failures += end.ending is not Ending.SETUP_FAILED
        _charge(task, end.at, rules)
    elif end.ending is Ending.MODEL and lane.launch.model:
        task.retries.without_model[lane.account] = f"{lane.launch.model}: {end.detail}"
    elif end.ending in ACCOUNT_PROBLEMS:
        task.past.capped = lane.account if end.capped else task.past.capped
    elif reason := next((each for each in HANDOFF_REASONS if each == end.reason), None):
        task.handoff = None if lane.launch.review else Handoff(lane.launch, reason)
        if reason == "usage_limit" and end.resets_at:
            task.past.limited = (lane.account.vendor, end.resets_at)
    elif end.ending is Ending.OVERLOAD:
        task.retries.outages += 1
        task.retries.trouble = f"its vendor is overloaded: {end.detail}"
        task.retries.not_before = end.at + delay(max(rules.retry_delay, 1), task.retries.outages)
    elif end.ending is Ending.REFUSED:
        task.past.delegation_refused = True
    elif end.reason is None:
        _set_back(task, end.detail, end.at)


def _charge(task: Task, moment: float, rules: Rules) -> None:
    task.retries.failures += 1
    task.retries.not_before = moment + delay(rules.retry_delay, task.retries.failures)


def _set_back(task: Task, reason: str, moment: float) -> None:
    task.retries.setbacks += 1
    task.retries.trouble = reason
    task.retries.not_before = moment + delay(0.5, task.retries.setbacks)


def delay(first: float, count: int) -> float:
    return min(first * 2.0 ** min(count - 1, 30), max(first, LONGEST_DELAY))
