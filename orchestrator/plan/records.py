"""Reads and writes the swarm's facts in the plan's journal."""

import os
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from capacity import context_limit
from ledger import Ledger, Need, load_config
from orchestrator.agents.registry import BUILT_IN
from orchestrator.core import facts
from orchestrator.core.additions import Addition
from orchestrator.core.rules import PullRequestRules, Rules, TaskRule
from orchestrator.core.state import State
from orchestrator.errors import CommandError
from orchestrator.model import wire
from orchestrator.model.surface import is_records_only
from orchestrator.plan import blockers
from orchestrator.plan.contract import final_review, works_alone
from orchestrator.plan.layout import Layout
from orchestrator.plan.other_writers import IDENTITY, OtherWriters
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.model import FINAL_TASK, Settings
from orchestrator.system.processes import Process
from orchestrator.system.wakeup import journal_wakeups, wake
from orchestrator.text import one_line

VIA = {"headless": "swarmlead", "interactive": "herdr"}
_CATEGORIES = {
    "C1": "new_authority",
    "C2": "new_authority",
    "C3": "missing_intent",
    "C4": "engineering_rescue",
    "C5": "environment_repair",
    "C6": "new_authority",
    "C7": "environment_repair",
}


class LeadStatus(NamedTuple):
    """The latest lead, and what it has said about leaving."""

    lead: facts.Lead | None = None
    successor: str | None = None
    handover: facts.Handover | None = None
    released: facts.Released | None = None
    # If the lead is on another host, this file's time is the end of its lease.
    elsewhere: Path | None = None

    @property
    def process(self) -> Process | None:
        here = self.lead and not self.elsewhere
        return Process(self.lead.pid, self.lead.started) if self.lead and here else None

    @property
    def occupied(self) -> bool:
        if (beat := self.elsewhere) and not self.released:
            return beat.exists() and beat.stat().st_mtime > time.time()
        return bool(self.process and not self.released and self.process.alive())


class PlanRecords:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        own = {via: transport for transport, via in VIA.items()}
        # The wait is short because the fence is held during it.
        self.ledger = Ledger(layout.folder, identity=IDENTITY, lock_timeout=1, own_transports=own)
        self._lock = threading.Lock()
        self._inode: int | None = None
        self._forget()

    def _forget(self) -> None:
        self._facts: list[facts.Fact] = []
        self._status = LeadStatus()
        self.others = OtherWriters(self.layout.folder)
        # These are the versions that children have released, and the token of the parent plan.
        self.pins: dict[str, facts.Pin] = {}
        self.workspace: str | None = None
        # Each host offers this many lanes on each account.
        self.offers: dict[str, dict[str, int]] = {}
        self.added: dict[str, Addition] = {}
        # The lead has granted each task these paths, which the developer has not named for it.
        self.granted: dict[str, tuple[str, ...]] = {}
        self.skipped: frozenset[str] = frozenset()
        self._seq = 0

    def history(self, after: int = 0) -> list[facts.Fact]:
        """Return every fact but the first `after`."""
        with self._lock:
            self._read_on()
            return self._facts[after:]

    def lead_status(self) -> LeadStatus:
        with self._lock:
            self._read_on()
            return self._status

    def read_on(self) -> None:
        """Bring the attributes up to date with the journal."""
        with self._lock:
            self._read_on()

    def state(self, snapshot: StoredSettings | None = None) -> State:
        return self.state_and_length(snapshot)[0]

    def state_and_length(self, snapshot: StoredSettings | None = None) -> tuple[State, int]:
        """Return the state, and the number of facts that it comes from."""
        snapshot = snapshot or StoredSettings.load(self.layout)
        tasks = self.ledger.contract["tasks"]
        # This is read first, so a task that completes meanwhile has its landing in the history.
        completed = {task["id"] for task in tasks if self.ledger.status(task["id"]) == "completed"}
        history = self.history()
        ours = {fact.task for fact in history if isinstance(fact, facts.Launch | facts.Intent)}
        return State(self._rules(snapshot, completed - ours), history), len(history)

    def write(self, fact: facts.Fact) -> None:
        """Append a fact to the journal. The caller holds the fence."""
        if blockers.may_change(self.ledger, fact):
            # This comes first, as it can be repeated if the fact's write has to be.
            (state := self.state()).apply(fact)
            blockers.follow(self.ledger, state, is_ours=self.others.blocker_is_ours)
        if isinstance(fact, facts.Blocked):
            payload = {"category": _CATEGORIES[fact.escalation], "question": fact.needs}
            self.ledger.append("intervention", {"description": fact.statement(), **payload})
        elif isinstance(fact, facts.Answer) and not fact.relayed_by:
            payload = {"category": "missing_intent", "question": f"How should {fact.task} go on?"}
            payload |= {"description": fact.statement(), "resolution": fact.text}
            self.ledger.append("intervention", payload)
        else:
            if isinstance(fact, facts.Reviewed):
                self._state_review(fact)
            self.ledger.observe(fact.statement())
        wake(journal_wakeups(self.layout.mail))

    def record(self, fact: facts.Fact, epoch: int) -> None:
        """Append a fact that does not come from the core. The caller holds the fence."""
        self.write(fact.dated(epoch, time.time()))

    def holds(self, able: Collection[str]) -> list[Need]:
        found = self.ledger.holds(able)
        self.read_on()
        return self.others.holds(found)

    def _state_review(self, review: facts.Reviewed) -> None:
        """Record a review for DWP, unless that would lift another reviewer's critical verdict."""
        self.read_on()
        if not self.others.review_is_critical:
            detail = one_line(f"{review.task} {review.findings}", 1000)
            self.ledger.observe(f"REVIEW: {review.state}: {detail}")

    def _read_on(self) -> None:
        # What a deposed lead wrote on this host, and the store never got, is taken back.
        with suppress(FileNotFoundError):
            if self.layout.host and (inode := self.layout.journal.stat().st_ino) != self._inode:
                self._inode = inode
                self._forget()
        for event in self.ledger.iter_events(self._seq):
            if fact := _fact_in(event):
                self._facts.append(fact)
                self._status = status_after(self._status, fact)
            if isinstance(fact, facts.Lead) and fact.host != self.layout.host:
                self._status = self._status._replace(elsewhere=self.layout.beat_file)
            elif isinstance(fact, facts.Host):
                self.offers = self.offers | {fact.name: fact.accounts}
            elif isinstance(fact, facts.GoAhead):
                self.pins, self.workspace = dict(fact.pins), fact.workspace
            elif isinstance(fact, facts.ChildDone):
                self.pins = self.pins | {fact.task: fact.pin}
            elif isinstance(fact, facts.Amended):
                self._note_amendment(fact)
            self.others.note(event)
            self._seq = event["seq"]

    def _note_amendment(self, amended: facts.Amended) -> None:
        self.skipped = self.skipped.union(amended.skipped).difference(amended.restored)
        self.added = self.added | ({amended.added.id: amended.added} if amended.added else {})
        for task, paths in amended.granted.items():
            self.granted = self.granted | {task: (*self.granted.get(task, ()), *paths)}

    def _passed_before(self, task: dict[str, Any]) -> bool:
        """Return whether the task's gates have passed for someone else, so it needs no agent."""
        gates = {(task["id"], intent["criterion"]) for intent in task.get("gate_intent", ())}
        return bool(gates) and gates <= self.others.passes

    def _rules(self, snapshot: StoredSettings, finished: Collection[str]) -> Rules:
        settings, contract = snapshot.settings, self.ledger.contract
        granted = contract["permissions"]["granted"]
        may_delegate = self.ledger.delegation_problem() is None
        children = {child.task for child in settings.children}
        agents = {name: settings.agent(name) for name in (*BUILT_IN, *settings.agents)}
        may_switch = "model_routing" in granted or not settings.plan

        needed = {need for task in contract["tasks"] for need in task.get("prerequisites", ())}
        reviews_all = final_review(contract) if settings.plan else FINAL_TASK

        def needs(task: dict[str, Any]) -> tuple[str, ...]:
            if task["id"] == reviews_all and settings.plan:
                # DWP runs tasks in their order, so its contracts need not say that this is last.
                return tuple(each["id"] for each in contract["tasks"][:-1])
            return tuple(task.get("prerequisites", ()))

        def rule(task: dict[str, Any]) -> TaskRule:
            name, declared = task["id"], settings.task(task["id"])
            is_final = name == FINAL_TASK and not settings.plan
            changes_nothing = bool(settings.plan) or is_records_only(task["touched_surface"])
            laneless = changes_nothing and (is_final or name in children)
            proved = bool(settings.plan) and self._passed_before(task)
            added = self.added.get(name)
            return TaskRule(
                name,
                needs=needs(task),
                delegable=may_delegate and task.get("parallel_safe", False),
                agent=declared.agent,
                models={a: model for a in agents if (model := declared.model_for(a))},
                locks=frozenset(declared.locks),
                protocol_change=declared.protocol_change,
                lands_alone=bool(declared.compare),
                gates_first=is_final or laneless or proved or bool(added and added.merges),
                addition=added,
                has_child=name in children,
                laneless=laneless,
                finished_before=name in finished,
                checks_all=is_final,
                reviews_all=name == reviews_all,
                ends_plan=name == reviews_all if reviews_all else name not in needed,
                works_alone=not (settings.plan or is_final)
                and works_alone(task["touched_surface"]),
            )

        limits, finish = self.ledger.limits(abilities(self.ledger, settings)), settings.finish
        return Rules(
            token=self.layout.token,
            tasks=tuple(map(rule, contract["tasks"])),
            lanes_per_account={entry.account: entry.lanes for entry in settings.pool()},
            usual_models={name: agent.model for name, agent in agents.items()},
            retry_models={name: agent.retry_models for name, agent in agents.items() if may_switch},
            max_lanes=_most_lanes(settings),
            max_gates=settings.gates_at_once,
            max_attempts=settings.max_attempts,
            retry_delay=settings.retry_delay,
            horizon=settings.horizon,
            context_limit=context_limit(contract),
            thresholds=snapshot.thresholds(),
            safe_point=snapshot.safe_point(),
            caps=snapshot.caps(),
            reviewers=_reviewers(settings),
            answering=settings.answering(),
            publishes=finish.delivers,
            tags=finish.tag is not None,
            pull_request=PullRequestRules(finish.poll, finish.patience, finish.rounds),
            sync_interval=settings.sync_interval if self.layout.base_name else None,
            may_add_tasks=not settings.plan,
            branch=self.layout.branch,
            metered=any(limit.meter and limit.enforced for limit in limits),
        )


def abilities(ledger: Ledger, settings: Settings) -> frozenset[str]:
    """Return the abilities that the host declares, and the meters of the pool's agents."""
    meters = {meter for entry in settings.pool() for meter in settings.kind(entry.agent).meters}
    meters |= {"meter_spend"} if settings.prices else set()
    return frozenset([*meters, *(n for n, has in load_config(ledger.repo).host.items() if has)])


def _reviewers(settings: Settings) -> frozenset[str] | None:
    if settings.review.agent:
        return frozenset([settings.review.agent])
    return None if settings.review.lane else settings.answering()


def _most_lanes(settings: Settings) -> int:
    """Return `max_lanes`, capped by HERDR_PEERS_FANOUT since each pane's brief is an open ask."""
    if settings.uses_panes() and os.environ.get("HERDR_PEERS_FANOUT", "").isdecimal():
        return max(1, min(settings.max_lanes, wire.fanout(os.environ)))
    return settings.max_lanes


def _fact_in(event: dict[str, Any]) -> facts.Fact | None:
    text = event.get("statement") or event.get("description") or ""
    if event["actor"]["identity"] != IDENTITY or not text.startswith(facts.PREFIX):
        return None
    try:
        return facts.Fact.parse(text)
    except (KeyError, ValueError):
        raise CommandError(
            f"event {event['seq']} of the journal is no fact that this swarmlead knows; upgrade it"
        ) from None


def status_after(status: LeadStatus, fact: facts.Fact) -> LeadStatus:
    match fact:
        case facts.Lead():
            return LeadStatus(fact)
        case facts.Successor():
            return status._replace(successor=fact.address)
        case facts.Handover():
            return status._replace(handover=fact)
        case facts.Released():
            return status._replace(released=fact)
        case facts.Moved(lost=(), recheck=()):
            pass
        case facts.Amended() | facts.Moved() if status.released and status.released.why == "done":
            return status._replace(released=status.released.model_copy(update={"why": "paused"}))
    return status
