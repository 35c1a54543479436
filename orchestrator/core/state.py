"""The plan as its facts describe it. Replaying the journal gives the state that wrote it."""

from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from capacity import Account, Cap
from orchestrator.agents.driver import Ending
from orchestrator.core import facts
from orchestrator.core.reports import Report, read_report, read_verdict
from orchestrator.core.rules import Rules, TaskRule, account_named
from orchestrator.core.tasks import Handoff, Lane, Task
from orchestrator.mail.mailbox import LEAD

LONGEST_DELAY = 900
# A lead that lasted this long did not die of the plan's state.
_HEALTHY_TERM = 600


class Delivery(NamedTuple):
    order: int
    mailbox: str
    message: facts.Message
    attempt: int | None


class State:
    def __init__(self, rules: Rules, history: Iterable[facts.Fact] = ()) -> None:
        self.rules = rules
        self.tasks = {rule.id: Task(rule, _first_phase(rule)) for rule in rules.tasks}
        self.lead: facts.Lead | None = None
        self.claimed_epoch = 0
        self.successor: str | None = None
        self.handover: facts.Handover | None = None
        self.released: facts.Released | None = None
        self.paused: facts.Paused | None = None
        self.parked: facts.Parked | None = None
        self.idle_takeovers = 0
        self.plan_escalation: facts.Blocked | None = None
        self.capacity: dict[Account, facts.Capacity] = {}
        self.caps: dict[tuple[str | None, str], Cap] = {}
        self.resting_until: dict[Account, float] = {}
        self.barred: dict[Account, facts.End] = {}
        self.account_escalations: dict[Account, facts.Blocked] = {}
        self.launches: dict[str, facts.Launch] = {}
        self.opened: dict[str, facts.Opened] = {}
        self.launch_at_pane: dict[str, facts.Launch] = {}
        self.tokens: int | None = None
        self.cost_usd: float | None = None
        self.seen_ids: set[str] = set()
        self.warnings: set[str] = set()
        self.deliveries: list[Delivery] = []
        self.open_asks: dict[str, facts.Message] = {}
        for fact in history:
            self.apply(fact)

    @property
    def epoch(self) -> int:
        return self.lead.epoch if self.lead else 0

    @property
    def done(self) -> bool:
        return all(task.phase == "done" for task in self.tasks.values())

    def lanes(self) -> Iterator[tuple[Task, Lane]]:
        return ((task, task.lane) for task in self.tasks.values() if task.lane)

    def launches_in_use(self) -> list[facts.Launch]:
        """Those that run, and those whose packet no successor has accepted yet."""
        authors = (task.handoff.author for task in self.tasks.values() if task.handoff)
        return [*(lane.launch for _, lane in self.lanes()), *authors]

    def open_needs(self, task: Task) -> list[str]:
        return [need for need in task.rule.needs if self.tasks[need].phase != "done"]

    def rival(self, task: Task, busy: Collection[str] = ()) -> tuple[Task, str] | None:
        """Another task that has one of this one's locks, with the lock's name."""
        for other in self.tasks.values() if task.rule.locks else ():
            # Work that waits to land goes before a new lane, because its gates need the lock too.
            queued = task.phase != "landing" and self.awaits_landing(other)
            shared = task.rule.locks & other.rule.locks
            if shared and other is not task and (other.lane or other.id in busy or queued):
                return other, min(shared)
        return None

    def awaits_landing(self, task: Task) -> bool:
        stuck = task.needs_developer or self.open_needs(task)
        return bool((task.phase == "landing" or task.proposal) and task.attempts and not stuck)

    def escalations(self) -> list[facts.Blocked]:
        of_tasks = (task.escalation for task in self.tasks.values())
        found = (self.plan_escalation, *self.account_escalations.values(), *of_tasks)
        return [escalation for escalation in found if escalation]

    def apply(self, fact: facts.Fact) -> None:
        if fact.letter:
            self.seen_ids.add(fact.letter)
        progress = isinstance(fact, facts.Launch | facts.End | facts.Landed | facts.Rejected)
        if progress and not self.paused:
            self.idle_takeovers, self.parked, self.plan_escalation = 0, None, None
        match fact:
            case facts.TaskFact(task=name):
                if name in self.tasks:
                    self._apply_to_task(self.tasks[name], fact)
            case facts.Lead():
                self._begin_term(fact)
            case facts.Successor():
                self.successor = fact.address
            case facts.Handover():
                self.handover = fact
            case facts.Paused():
                self.paused = fact
            case facts.Parked():
                self.parked = fact
            case facts.Released():
                self.released = fact
            case facts.Capacity():
                self.capacity[account_named(fact.account)] = fact
            case facts.Capped(percent=int(percent)):
                self.caps[fact.prefix, fact.profile] = Cap(fact.profile, percent, fact.prefix)
            case facts.Capped():
                for prefix, profile in list(self.caps):
                    if profile == fact.profile and fact.prefix in (None, prefix):
                        del self.caps[prefix, profile]
            case facts.Warned():
                self.warnings.add(fact.text)
            case facts.Blocked(account=str(account)):
                self.account_escalations[account_named(account)] = fact
            case facts.Blocked(task=str(name)):
                if name in self.tasks:
                    self.tasks[name].escalation = fact
            case facts.Blocked():
                self.plan_escalation = fact
            case facts.Message():
                self._post(fact)

    def _begin_term(self, lead: facts.Lead) -> None:
        if lead.how == "claim":
            # The developer is back, and may have mended what stopped the swarm.
            self.claimed_epoch, self.idle_takeovers = lead.epoch, 0
            self.paused = self.parked = None
            if self.plan_escalation and self.plan_escalation.escalation != "C7":
                self.plan_escalation = None
            self.warnings.clear()
            self._lift_bars()
        elif lead.how == "takeover" and not lead.asked:
            lasted = self.lead is not None and lead.at - self.lead.at > _HEALTHY_TERM
            self.idle_takeovers = 1 if lasted else self.idle_takeovers + 1
        self.lead = lead
        self.successor = self.handover = self.released = None

    def _lift_bars(self) -> None:
        self.barred.clear()
        self.account_escalations.clear()

    def _apply_to_task(self, task: Task, fact: facts.TaskFact) -> None:
        match fact:
            case facts.Launch():
                self.launches[fact.address] = fact
                task.phase, task.attempts, task.lane = "running", fact.attempt, Lane(fact)
                task.waiting = task.intent = None
                task.vendors += [] if fact.review else [account_named(fact.account).vendor]
            case facts.Opened() if task.lane:
                task.lane.opened = self.opened[fact.lane] = fact
                self._apply_to_task(task, facts.Shown(task=fact.task, address=fact.address))
            case facts.Shown() if task.lane:
                if task.lane.dialog and not fact.dialog:
                    task.escalation = self.parked = None
                task.lane.pane, self.launch_at_pane[fact.address] = fact, task.lane.launch
            case facts.Seen() if task.lane:
                task.lane.seen = fact
                task.denied = task.denied if task.lane.launch.review else fact.denied
            case facts.Stop() if task.lane:
                task.lane.stop = fact
            case facts.End() if task.lane:
                self._end_lane(task, task.lane, fact)
            case facts.Packet() if task.handoff:
                if task.handoff.packet is None and task.handoff.reason != "usage_limit":
                    if fact.tree == task.packet_tree:
                        _set_back(task, "its lanes keep handing off with nothing changed", fact.at)
                    else:
                        task.setbacks = 0
                task.handoff.packet, task.packet_tree = fact.path, fact.tree
            case facts.Accepted():
                task.handoff, task.packet = None, fact.path
            case facts.Rejected():
                self._reject(task, fact)
            case facts.Proposed():
                task.phase, task.proposal, task.waiting, task.intent = "pending", fact, None, None
            case facts.Reviewed():
                self._take_review(task, fact)
            case facts.Intent():
                task.intent, task.waiting = fact, None
                task.intended.append(fact.commit)
            case facts.Baseline():
                task.baseline = fact
            case facts.Landed():
                task.phase, task.waiting, task.escalation = "done", None, None
            case facts.Waiting():
                task.waiting = fact if fact.reason else None
            case facts.Setback():
                _set_back(task, fact.reason, fact.at)
            case facts.Answer(relayed_by=str()):
                task.answers.append(fact)
            case facts.Retry() | facts.Answer():
                task.answers += [fact] if isinstance(fact, facts.Answer) else []
                stuck_landing = task.phase == "landing" and task.escalation and not task.intent
                stuck_review = task.proposal and task.escalation and not task.lane
                if (stuck_landing or stuck_review) and isinstance(fact, facts.Answer):
                    # An answer is for an agent to read.
                    task.phase, task.proposal = "pending", None
                task.escalation = task.waiting = self.parked = None
                task.not_before = task.failures = task.setbacks = task.failed_reviews = 0
                if task.lane:
                    task.lane.report = None
                self._lift_bars()

    def _reject(self, task: Task, rejection: facts.Rejected) -> None:
        task.phase, task.rejection, task.trouble = "pending", rejection, rejection.reason
        task.waiting = task.intent = task.proposal = None
        if task.attempts:
            self._charge(task, rejection.at)

    def _take_review(self, task: Task, review: facts.Reviewed) -> None:
        task.review = review
        if review.state in ("error", "incomplete"):
            task.failed_reviews += 1
            task.trouble = review.findings
            task.not_before = review.at + _delay(self.rules.retry_delay, task.failed_reviews)
            return
        task.failed_reviews = 0
        if review.state == "critical":
            reason = f"its review is critical: {review.findings or 'no finding was given'}"
            self._reject(task, facts.Rejected(task=task.id, reason=reason, at=review.at))
        elif review.by == facts.BY_COMMAND:
            task.cleared_by_command = review.work
        elif review.state == "clean":
            task.phase, task.proposal, task.cleared_by_lane = "landing", None, review.work

    def _end_lane(self, task: Task, lane: Lane, end: facts.End) -> None:
        task.lane, task.denied = None, task.denied if lane.launch.review else end.denied
        if lane.dialog:
            task.escalation = None
        task.phase = "landing" if end.next == "land" else "pending"
        if end.tokens is not None:
            self.tokens = (self.tokens or 0) + end.tokens
        if end.cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + end.cost_usd
        if end.next == "land":
            task.queued_at, task.rejection, task.trouble = end.at, None, None
            task.setbacks = task.outages = 0
        elif end.charged:
            task.trouble = end.detail
            self._charge(task, end.at)
        elif end.ending in (Ending.LOGIN, Ending.BILLING):
            self.barred[lane.account] = end
        elif end.reason in ("capacity_critical", "capacity_low", "context_pressure", "usage_limit"):
            task.handoff = None if lane.launch.review else Handoff(lane.launch, end.reason)
            if end.reason == "usage_limit" and end.resets_at:
                self.resting_until[lane.account] = end.resets_at
                task.limited = (lane.account.vendor, end.resets_at)
        elif end.ending is Ending.OVERLOAD:
            task.outages += 1
            task.trouble = f"its vendor is overloaded: {end.detail}"
            task.not_before = end.at + _delay(max(self.rules.retry_delay, 1), task.outages)
        elif end.ending is Ending.REFUSED:
            task.delegation_refused = True
        elif end.reason is None:
            _set_back(task, end.detail, end.at)

    def _charge(self, task: Task, moment: float) -> None:
        task.failures += 1
        task.not_before = moment + _delay(self.rules.retry_delay, task.failures)

    def _post(self, message: facts.Message) -> None:
        self.seen_ids.add(message.id)
        if message.refused or message.stale:
            return
        if message.sender_task:
            self.idle_takeovers = 0
        if message.kind == "ask":
            self.open_asks[message.id] = message
        self.open_asks.pop(message.reply_to or "", None)
        for name in message.to:
            recipient = self.tasks.get(name)
            attempt = recipient.attempts if recipient and message.this_attempt else None
            self.deliveries.append(Delivery(len(self.deliveries), name, message, attempt))
        sender = self.tasks.get(message.sender_task or "")
        if not (sender and (lane := sender.lane) and message.to == (LEAD,)):
            return
        report = (read_verdict if lane.launch.review else read_report)(message.text)
        if lane.opened and message.reply_to == lane.opened.ask:
            # Whatever else it says, the answer to a brief is a claim to be through.
            lane.replied, report = True, report or lane.report or Report("done")
        elif message.kind != "notice":
            return
        if report and (report.stop != "blocked" or report.escalation):
            lane.report = report


def _first_phase(rule: TaskRule) -> Literal["pending", "landing", "done"]:
    return "done" if rule.finished_before else "landing" if rule.gates_first else "pending"


def _set_back(task: Task, reason: str, moment: float) -> None:
    task.setbacks += 1
    task.trouble = reason
    task.not_before = moment + _delay(0.5, task.setbacks)


def _delay(first: float, count: int) -> float:
    return min(first * 2.0 ** min(count - 1, 30), max(first, LONGEST_DELAY))
