"""The plan as its facts describe it. Replaying the journal gives the state that wrote it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from capacity import Account, Cap, Reading
from orchestrator.core import facts, reports
from orchestrator.core.additions import Addition
from orchestrator.core.burn import Meter
from orchestrator.core.rules import Rules, TaskRule, account_named
from orchestrator.core.tasks import Frontier, Lane, Task
from orchestrator.core.transitions import (
    amend_task,
    apply_to_task,
    move_tasks,
    owe_final_review,
    recognise_landing,
)
from orchestrator.model.attempts import ACCOUNT_PROBLEMS, Ending
from orchestrator.model.mail import LEAD, Mail

# A lead that lasted this long did not die of the plan's state.
_HEALTHY_TERM = 600


class Delivery(NamedTuple):
    order: int
    mailbox: str
    message: facts.Message
    attempt: int | None

    @property
    def mail(self) -> Mail:
        return Mail(**self.message.model_dump(include=set(Mail._fields)), attempt=self.attempt)


class State:
    def __init__(self, rules: Rules, history: Iterable[facts.Fact] = ()) -> None:
        self.rules = rules
        self.tasks = {rule.id: _as_declared(rule) for rule in rules.tasks}
        self._frontier: Frontier | None = None
        self.lead: facts.Lead | None = None
        self.claimed_epoch, self.claimed_at = 0, 0.0
        self.successor: str | None = None
        self.handover: facts.Handover | None = None
        self.released: facts.Released | None = None
        self.paused: facts.Paused | None = None
        self.parked: facts.Parked | None = None
        self.idle_takeovers = 0
        self.plan_escalation: facts.Blocked | None = None
        self.hosts: dict[str, facts.Host] = {}
        # This many lanes may share each account that is on offer now.
        self.lanes_per_account: Mapping[Account, int] = rules.lanes_per_account
        self.superseded: list[facts.Launch] = []
        self.pool: tuple[str, ...] = ()
        self.capacity: dict[Account, facts.Capacity] = {}
        self.meters: dict[Account, Meter] = {}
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
        self.requests: dict[str, facts.Requested] = {}
        self.last_intent: facts.Intent | None = None
        # This is the intent of the last commit that landed.
        self.proven: facts.Intent | None = None
        # This is the last change that others made to the branch, until all gates have passed on it.
        self.moved: facts.Moved | None = None
        # All gates last passed on `checked`, and are due to run on `_checking`.
        self.checked: str | None = None
        self._checking: str | None = None
        self.published: facts.Published | None = None
        self.unpublished: list[facts.Unpublished] = []
        self.is_proposed = False
        # This was last proposed, and the developer has changed nothing since.
        self.proposal: facts.Published | None = None
        self.followed: facts.Followed | None = None
        # The pull request was green at this commit, so that may be tagged.
        self.green: str | None = None
        # Its checks have failed at these commits since the developer's last `retry`.
        self.failed_commits: list[str] = []
        self.without_agents = False
        # Lanes have found these things out about the repository. Each has its task.
        self.learned: dict[str, str] = {}
        self.go_ahead: facts.GoAhead | None = None
        for fact in history:
            self.apply(fact)

    def become(self, other: "State") -> None:
        """Take over a replay under new rules, because the shell's jobs refer to this object."""
        vars(self).update(vars(other))

    @property
    def epoch(self) -> int:
        return self.lead.epoch if self.lead else 0

    @property
    def frontier(self) -> Frontier:
        self._frontier = self._frontier or Frontier.of(self.tasks, self.rules.rank)
        return self._frontier

    @property
    def done(self) -> bool:
        return self.frontier.all_closed and not (self.publishing or self.following)

    @property
    def following(self) -> bool:
        is_open = self.published and self.published.is_followed and not self.followed
        return bool(is_open) and self.frontier.all_closed

    @property
    def may_get_comments(self) -> bool:
        """Whether the plan is done, and its pull request was still open when last seen."""
        is_open = self.followed and self.followed.outcome in ("green", "unchecked")
        return bool(is_open and self.published and self.published.is_followed)

    @property
    def final_review(self) -> Task | None:
        return self.tasks.get(self.rules.final_review or "")

    def additions(self) -> Iterator[tuple[Task, Addition]]:
        return ((self.tasks[each.id], each) for each in self.rules.additions)

    @property
    def publishing(self) -> bool:
        owed = self.rules.publishes and self.proven and not self.published
        return bool(owed) and self.frontier.all_closed

    def delegable(self, task: Task) -> bool:
        """Return whether the task may run beside others. A child plan runs one task at a time."""
        return task.delegable and self.go_ahead is None

    def has_history(self, name: str) -> bool:
        if (task := self.tasks.get(name)) is None:
            return False
        return bool(task.is_worked or task.landing.intended or task.child.started or task.closed)

    def lanes(self) -> Iterator[tuple[Task, Lane]]:
        return ((task, task.lane) for task in self.frontier.begun if task.lane)

    def launches_in_use(self) -> list[facts.Launch]:
        """Return the lanes that run, and those whose packet no successor has accepted yet."""
        tasks = (task for task in self.tasks.values() if not task.skipped)
        authors = (task.handoff.author for task in tasks if task.handoff)
        return [*(lane.launch for _, lane in self.lanes()), *authors]

    def spent_panes(self, runs_here: Callable[[facts.Launch], bool]) -> list[facts.Opened]:
        in_use = {launch.address for launch in self.launches_in_use()}
        spent = (opened for lane, opened in self.opened.items() if lane not in in_use)
        return [opened for opened in spent if runs_here(self.launches[opened.lane])]

    def open_needs(self, task: Task) -> list[str]:
        return [need for need in task.rule.needs if not self.tasks[need].closed]

    def rival(self, task: Task, busy: Collection[str] = ()) -> tuple[Task, str] | None:
        """Return another task that holds one of this task's locks, and the lock's name."""
        if not task.rule.locks:
            return None
        for other in (*self.frontier.begun, *filter(None, map(self.tasks.get, busy))):
            # Work that waits to land goes before a new lane, because its gates need the lock too.
            queued = task.phase != "landing" and self.awaits_landing(other)
            shared = task.rule.locks & other.rule.locks
            if shared and other is not task and (other.lane or other.id in busy or queued):
                return other, min(shared)
        return None

    def awaits_landing(self, task: Task) -> bool:
        worked = (task.phase == "landing" or task.review.proposal) and task.is_worked
        return bool(worked and not task.needs_developer and not self.open_needs(task))

    def at_work(self) -> list[Task]:
        """Return the tasks that have a lane, or work that waits for a review or for its landing."""
        return [task for task in self.frontier.begun if task.lane or self.awaits_landing(task)]

    def meter(self, account: Account) -> Meter:
        return self.meters.get(account, Meter())

    def escalations(self) -> list[facts.Blocked]:
        of_tasks = (task.escalation for task in self.tasks.values())
        found = (self.plan_escalation, *self.account_escalations.values(), *of_tasks)
        return [escalation for escalation in found if escalation]

    def apply(self, fact: facts.Fact) -> None:
        if fact.letter:
            self.seen_ids.add(fact.letter)
        progress = isinstance(fact, facts.Launch | facts.End | facts.Landed | facts.Rejected)
        if isinstance(fact, facts.Amended | facts.Published):
            self.idle_takeovers = 0
        if progress and not self.paused:
            self.idle_takeovers, self.parked, self.plan_escalation = 0, None, None
        match fact:
            case facts.Retry(task=facts.FINISH):
                self._publish_again()
                self.failed_commits.clear()
                self.proposal = None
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
            case facts.Host():
                self._apply_host(fact)
            case facts.Pool():
                self.pool = fact.accounts
            case facts.Capacity():
                self._take_reading(account_named(fact.account), fact)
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
                if task := self.tasks.get(name):
                    task.escalation, task.steering.asked = fact, task.lane is not None
                    task.begun, self._frontier = True, None
            case facts.Blocked():
                self.plan_escalation = fact
            case facts.Moved():
                self._follow_branch(fact)
            case facts.Restored():
                for name, commit in fact.landed.items():
                    if name in self.tasks and not self.tasks[name].closed:
                        recognise_landing(self.tasks[name], commit)
                self._frontier = None
            case facts.Published():
                self.published, self.is_proposed = fact, fact.pull_request is not None
                self.proposal = fact if fact.is_followed else None
                self.followed = None if fact.is_followed else self.followed
            case facts.Followed():
                self._end_following(fact)
            case facts.Unpublished():
                self.unpublished.append(fact)
            case facts.GoAhead():
                self.go_ahead = fact
            case facts.Requested(letter=str(request)):
                self.requests[request] = fact
            case facts.Amended():
                self._amend(fact)
            case facts.Declined():
                self._answer_request(fact.request, f"Your request was declined: {fact.reason}.")
            case facts.Message():
                self._post(fact)

    def _begin_term(self, lead: facts.Lead) -> None:
        if lead.how == "claim":
            # The developer is back, and may have mended what stopped the swarm.
            self.claimed_epoch, self.idle_takeovers = lead.epoch, 0
            self.paused = self.parked = None
            self.claimed_at = lead.at
            self.unpublished.clear()
            self.without_agents = bool(lead.without_agents)
            if self.may_get_comments and not self.without_agents:
                self.followed = None
            if self.plan_escalation and self.plan_escalation.escalation != "C7":
                self.plan_escalation = None
            self.warnings.clear()
            self._lift_bars()
        elif lead.how == "takeover" and not lead.asked and not lead.outage:
            lasted = self.lead is not None and lead.at - self.lead.at > _HEALTHY_TERM
            self.idle_takeovers = 1 if lasted else self.idle_takeovers + 1
        self.lead = lead
        self.successor = self.handover = self.released = None

    def _apply_host(self, host: facts.Host) -> None:
        """Note a host's offer. An account that several hosts offer counts once."""
        self.hosts[host.name] = host
        offers = [each.accounts for each in self.hosts.values() if each.present]
        self.lanes_per_account = {
            account_named(name): max(offer.get(name, 0) for offer in offers)
            for offer in offers
            for name in offer
        }

    def _take_reading(self, account: Account, fact: facts.Capacity) -> None:
        self.capacity[account] = fact
        reading = Reading(fact.headroom, fact.resets_at)
        self.meters[account] = self.meter(account).with_reading(reading, fact.at)

    def _count_lanes(self, before: Lane | None, after: Lane | None, at: float) -> None:
        for lane, change in ((before, -1), (after, 1)):
            if lane and before is not after:
                self.meters[lane.account] = self.meter(lane.account).with_lanes(change, at)

    def _lift_bars(self) -> None:
        self.barred.clear()
        self.account_escalations.clear()

    def _apply_to_task(self, task: Task, fact: facts.TaskFact) -> None:
        """Apply a fact about a task to the plan as a whole, and then to the task."""
        match fact:
            case facts.Launch():
                self.launches[fact.address] = fact
            case facts.Opened() if task.lane:
                self.opened[fact.lane], self.launch_at_pane[fact.address] = fact, task.lane.launch
            case facts.Shown() if task.lane:
                self.launch_at_pane[fact.address] = task.lane.launch
                if task.lane.dialog and not fact.dialog:
                    self.parked = None
            case facts.End() if task.lane:
                self._charge_account(task.lane, fact)
                if fact.withheld == "superseded":
                    self.superseded.append(task.lane.launch)
            case facts.Intent():
                self.last_intent = fact
            case facts.Landed() if task.landing.intent:
                # A task that waited for a sign-off is recorded later than it landed.
                if self.proven is None or task.landing.intent.at >= self.proven.at:
                    self.proven = task.landing.intent
            case facts.Waiting(reason=None) | facts.ChildDone() if task.awaits_child:
                self.parked = None
            case facts.Retry() | facts.Answer(relayed_by=None):
                self.parked = None
                self._lift_bars()
        if isinstance(fact, facts.Landed) and (final := self.final_review) and final is not task:
            owe_final_review(final)
        before, lane = (task.begun, task.closed), task.lane
        apply_to_task(task, fact, self.rules)
        self._count_lanes(lane, task.lane, fact.at)
        task.begun = True
        if before != (True, task.closed):
            self._frontier = None
        if isinstance(fact, facts.Landed) and task.rule.checks_all:
            self.checked, self._checking, self.moved = fact.commit, None, None
        elif isinstance(fact, facts.Landed) and self._checking and self.frontier.all_closed:
            self.checked, self._checking, self.moved = self._checking, None, None

    def _follow_branch(self, moved: facts.Moved) -> None:
        move_tasks(self.tasks, moved)
        self.moved, self._frontier = moved, None
        if moved.lost:
            # That commit has work that the developer may not want any more.
            self.proven = None
        if moved.recheck:
            self._checking = moved.head
            if self.unpublished:
                self.plan_escalation = None
                self.unpublished.clear()
        if moved.found or moved.recheck:
            self.parked = None

    def _charge_account(self, lane: Lane, end: facts.End) -> None:
        if end.tokens is not None:
            self.tokens = (self.tokens or 0) + end.tokens
        if end.cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + end.cost_usd
        # Other tasks can use an account that only lacks this task's own model.
        only_this_task = end.ending is Ending.MODEL and lane.launch.model
        if end.next != "land" and end.ending in ACCOUNT_PROBLEMS and not only_this_task:
            self.barred[lane.account] = end
        elif end.reason == "usage_limit" and end.resets_at:
            self.resting_until[lane.account] = end.resets_at

    def _amend(self, amended: facts.Amended) -> None:
        added = amended.added
        news = f"{added.id} will do that" if added else "you may now change those paths too"
        self._answer_request(amended.request, f"Your request was granted: {news}.")
        if added and added.origin == "checks":
            self.failed_commits += added.answers
        self._publish_again()
        if not amended.by_lead:
            self._lift_bars()
            self.proposal = self.green = None
        for task in self.tasks.values():
            amend_task(task, amended)
            task.begun = task.begun or task.phase != "pending"
        self._frontier = None

    def _answer_request(self, name: str, text: str) -> None:
        request = self.requests.pop(name, None)
        task = self.tasks.get(request.task or "") if request else None
        if request and task and task.lane and task.lane.launch.address == request.by:
            task.lane.outcomes[name] = text

    def _end_following(self, followed: facts.Followed) -> None:
        self.followed, self.parked, self.plan_escalation = followed, None, None
        if self.published and self.rules.tags and followed.outcome != "closed":
            self.green, self.published = self.published.commit, None
        elif self.published is None:
            # It has ended during a round, which is then not delivered.
            self.published = self.proposal

    def _publish_again(self) -> None:
        self.published = self.parked = self.plan_escalation = None
        self.unpublished.clear()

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
        report = (reports.read_verdict if lane.launch.review else reports.read_report)(message.text)
        if report and report.verdict and lane.account.agent in self.rules.answering:
            return
        if not lane.launch.review:
            sender.past.invariants |= reports.read_invariants(message.text)
        if lane.opened and message.reply_to == lane.opened.ask:
            # Any answer to a brief counts as a claim that the work is done.
            lane.replied, report = True, report or lane.report or reports.Report("done")
        elif message.kind != "notice":
            return
        text = reports.without_capacity_line(message.text)
        if report and (report.stop != "blocked" or report.escalation):
            lane.report = report
        elif report:
            sender.past.own_question = report.needs
        elif (words := reports.read_commit_message(text)) and not lane.launch.review:
            sender.past.commit_message = words
        elif (note := reports.read_note(text)) and not lane.launch.review:
            if note.is_for_all:
                self.learned[note.text] = sender.id
            else:
                sender.past.note = note.text
        elif reports.missing_from_decision(text) is not None:
            sender.past.own_question = None
            sender.past.decisions.append(text)


def _as_declared(rule: TaskRule) -> Task:
    if rule.finished_before or rule.gates_first:
        return Task(rule, "done" if rule.finished_before else "landing", begun=True)
    return Task(rule, begun=rule.has_child)
