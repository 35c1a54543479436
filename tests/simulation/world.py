"""A machine on virtual time: its records, repository, accounts and agents.

A process is a generator that yields the seconds until its next step. Faults strike between steps.
"""

import heapq
import itertools
import random
from dataclasses import dataclass, field

from capacity import Account, Reading
from orchestrator.core.letters import LETTERS
from orchestrator.core.rules import Rules, TaskRule, account_named
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.model.mail import LEAD

ACCOUNTS = [Account("claude", "a"), Account("claude", "b"), Account("codex", "c")]
WINDOW = 5 * 3600
STEP_SECONDS = 120


class Owner:
    """Processes that live, freeze and die together."""

    dead = frozen = False

    def __init__(self):
        self.parked = []


@dataclass
class Quota:
    free: float
    resets_at: float
    # Percent of the window that one step of work takes.
    cost: float

    def at(self, now):
        while now >= self.resets_at:
            self.free, self.resets_at = 100, self.resets_at + WINDOW
        return self


@dataclass
class Lane:
    launch: object
    keeper: Owner = field(default_factory=Owner)
    agent: Owner = field(default_factory=Owner)
    claimed: bool = False
    stop: str | None = None
    result: AttemptResult | None = None
    waiters: list = field(default_factory=list)

    @property
    def writing(self):
        return self.claimed and not self.agent.dead


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.awake, self.slept = 0.0, 0.0
        self._queue, self._order = [], itertools.count()
        self.rules, self.steps_needed = self._plan()
        self.quotas = {
            account: Quota(
                self.random.uniform(20, 100),
                self.now + self.random.uniform(600, WINDOW),
                self.random.choice([1, 3, 8]),
            )
            for account in self.rules.lanes_per_account
        }
        self.askable, self.calm = frozenset(self.quotas), False
        self.epoch, self.journal, self.spool, self.acknowledged = 0, [], [], []
        self.mail, self.lanes, self.packets, self.listeners = {}, {}, {}, []
        self.worktrees = {task.id: [] for task in self.rules.tasks}
        self.written = {task.id: [] for task in self.rules.tasks}
        self.commits, self.branch, self.passes = {"base": frozenset()}, ["base"], {}
        self.overlaps = []

    @property
    def now(self):
        return 1e9 + self.awake + self.slept

    def chance(self, probability):
        """Bad luck, which stops when the faults do."""
        return not self.calm and self.random.random() < probability

    def spawn(self, owner, process, after=0.0):
        heapq.heappush(self._queue, (self.awake + after, next(self._order), owner, process))

    def advance(self):
        """Run one step of one process, and give its owner."""
        self.awake, _, owner, process = heapq.heappop(self._queue)
        if owner.frozen:
            owner.parked.append(process)
        elif not owner.dead and (wait := next(process, None)) is not None:
            if isinstance(wait, list):
                wait.append((owner, process))
            else:
                self.spawn(owner, process, wait)
        return owner

    @property
    def idle(self):
        return not self._queue

    def wake(self, waiters):
        """Resume the processes that yielded this list."""
        while waiters:
            self.spawn(*waiters.pop())

    def thaw(self, owner):
        owner.frozen = False
        self.random.shuffle(owner.parked)
        while owner.parked:
            self.spawn(owner, owner.parked.pop())

    def post(self, kind, **fields):
        letter = LETTERS.validate_python(
            {"id": f"{next(self._order):016x}", "kind": kind, **fields}
        )
        if kind in ("notice", "ask", "cap", "answer"):
            self.acknowledged.append(letter.id)
        self._spool(letter)
        if kind != "signal" and self.chance(0.1):
            self.spawn(Owner(), self._repeat(letter), self.random.uniform(0, 900))

    def reading(self, account):
        quota = self.quotas[account].at(self.now)
        return Reading(max(quota.free, 0), quota.resets_at)

    def start(self, lane):
        task = lane.launch.task
        rivals = [each for each in self.lanes.values() if each.writing and each.launch.task == task]
        self.overlaps += [
            f"{lane.launch.address} started beside {each.launch.address}" for each in rivals
        ]
        lane.claimed = True
        self.spawn(lane.agent, self._agent(lane))

    def end(self, lane, result):
        """The agent exits. Only a living keeper writes that down."""
        lane.agent.dead = True
        if not lane.keeper.dead:
            lane.result, lane.keeper.dead = result, True
            self.wake(lane.waiters)

    def _agent(self, lane):
        work = self._review if lane.launch.review else self._work
        self.end(lane, (yield from work(lane)))

    def _work(self, lane):
        task, account = lane.launch.task, account_named(lane.launch.account)
        me = {"sender": lane.launch.address}
        while self.progress(self.worktrees[task], task) < self.steps_needed[task]:
            yield STEP_SECONDS * self.random.uniform(0.5, 1.5)
            quota = self.quotas[account].at(self.now)
            quota.free -= quota.cost
            if quota.free < 0:
                return AttemptResult(Ending.USAGE_LIMIT, resets_at=quota.resets_at)
            self.edit(task, "work")
            signal = {"headroom": quota.free, "resets_at": quota.resets_at}
            signal |= {"context_pct": 70} if self.chance(0.03) else {}
            if not lane.keeper.dead:
                self.post("signal", signal=signal, **me)
            if self.chance(0.3):
                others = [LEAD, *(name for name in self.worktrees if name != task)]
                kind, to = self.random.choice(["notice", "ask"]), self.random.choice(others)
                self.post(kind, to=to, text="hello", **me)
            yield 1
            if lane.stop:
                return AttemptResult(Ending.STOPPED, interrupted=True)
            if self.chance(0.01):
                self.post("notice", to=LEAD, text="blocked C3 which?", **me)
                return AttemptResult(Ending.DONE)
            if self.chance(0.08):
                bad = (
                    Ending.CRASH,
                    Ending.OVERLOAD,
                    Ending.CONTEXT_FULL,
                    Ending.STALLED,
                    Ending.DONE,
                )
                return AttemptResult(self.random.choice(bad))
        if self.random.random() < 0.5:
            self.post("notice", to=LEAD, text="done", **me)
        yield 1
        return AttemptResult(Ending.DONE)

    def _review(self, lane):
        yield 60
        if not self.chance(0.1):
            verdict = "critical: no" if self.chance(0.2) else "clean"
            self.post("notice", to=LEAD, text=f"REVIEW: {verdict}", sender=lane.launch.address)
        return AttemptResult(Ending.DONE)

    def edit(self, task, kind):
        edit = (task, kind, next(self._order))
        self.worktrees[task].append(edit)
        self.written[task].append(edit)

    @staticmethod
    def progress(edits, task):
        return sum(edit[:2] == (task, "work") for edit in edits)

    def _spool(self, letter):
        self.spool.append(letter)
        self.wake(self.listeners)

    def _repeat(self, letter):
        self._spool(letter)
        yield 0

    def _plan(self):
        names = [f"T-{number}" for number in range(self.random.randint(2, 7))]
        tasks = [
            TaskRule(
                name,
                needs=tuple(self.random.sample(names[:n], self.random.randint(0, min(n, 2)))),
                delegable=self.random.random() < 0.8,
                locks=frozenset(["db"] * (self.random.random() < 0.2)),
                protocol_change=self.random.random() < 0.15,
            )
            for n, name in enumerate(names)
        ]
        seats = {each: 1 if each.exclusive else self.random.randint(1, 2) for each in ACCOUNTS}
        rules = Rules(
            "sim", tuple(tasks), seats, self.random.randint(1, 4), self.random.randint(1, 4)
        )
        return rules, {name: self.random.randint(1, 8) for name in names}
