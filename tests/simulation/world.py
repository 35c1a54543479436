"""Everything outside the lead, in memory: records, a repository, hosts, accounts and agents."""

import asyncio
import itertools
import random
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import anyio

from capacity import Account, Reading
from orchestrator.core.rules import Rules, TaskRule, account_named
from orchestrator.keeper.main import without_sandbox
from orchestrator.mail.spool import Spool
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.model.mail import LEAD
from orchestrator.plan.layout import Layout, marker_file
from orchestrator.plan.records import LeadStatus
from orchestrator.settings.model import FINAL_TASK
from orchestrator.system.files import write_json
from orchestrator.system.sandbox import CANNOT_START, NOT_STARTED
from orchestrator.system.sandbox.kinds import NoSandbox, Opening
from tests.simulation.machine import Process, VirtualLoop, virtual_machine

ACCOUNTS = [Account("claude", "a"), Account("claude", "b"), Account("codex", "c")]
WINDOW = 5 * 3600
STEP_SECONDS = 120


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


class Host:
    """It has its own epoch file and fence. The hosts share their mail and their lanes' folders."""

    def __init__(self, root, name):
        folder = root / f"{name}/.dwp/plans/PLAN_001_sim"
        about = {"name": "sim", "token": "sim", "base": "base", "base_name": "main", "host": name}
        places = {"home": str(root / "home"), "repo": str(folder.parents[2])}
        write_json(marker_file(folder), {"format": 1, **about, **places})
        self.name, self.layout = name, Layout(folder)
        self.layout.lanes = root / "lanes"
        self.cut_off_at = None
        # By task, these are the edits in its workspace, and the work that it last sent or took.
        self.worktrees, self.agreed, self.given_up = defaultdict(list), {}, set()
        self.checkpoints = {}


@dataclass
class Attempt:
    launch: object
    host: Host
    agent: Process = field(default_factory=Process)
    keeper_gone: anyio.Event = field(default_factory=anyio.Event)
    stop: str | None = None
    result: AttemptResult | None = None

    pid = 1

    def alive(self):
        return not self.keeper_gone.is_set()


class World:
    longest_gate, failing_gates = 600, 0.25

    def __init__(self, seed, hosts=1):
        self.random, self.loop, self.slept = random.Random(seed), VirtualLoop(), 0.0
        self._order, self._names = itertools.count(), [f"host{n}" for n in range(hosts)]
        self.rules, self.steps_needed = self._plan()
        self.quotas = {
            account: Quota(
                self.random.uniform(20, 100),
                self.now + self.random.uniform(600, WINDOW),
                self.random.choice([1, 3, 8]),
            )
            for account in self.rules.lanes_per_account
        }
        self.askable, self.calm, self.shared = frozenset(self.quotas), False, hosts > 1
        self.epoch, self.lease, self.journal, self.status = 0, None, [], LeadStatus()
        self.acknowledged, self.attempts, self.packets, self.passes = [], {}, {}, {}
        # These are the edits that must land, by task, and the work that hosts have handed in.
        self.written, self.works, self.hand_ins = defaultdict(set), {}, {}
        self.commits, self.parents, self.head = {"base": frozenset()}, {}, "base"
        self.broken, self.faults, self.outages = defaultdict(list), Counter(), {}
        self.base, self.base_at_last_landing, self.base_is_unknown = ["base"], "base", False
        # These are the tasks of the plan as it began, and the added ones by their request.
        self.declared, self.added = list(self.steps_needed)[:-1], {}
        self.without_sandbox, self.saved_facts = set(), 0

    def run(self, main):
        """Run `main`, and end every process when it returns."""

        async def run():
            async with anyio.create_task_group() as self._group:
                await main()
                for process in self._processes:
                    process.kill()

        with tempfile.TemporaryDirectory() as root, virtual_machine(self):
            self.hosts = [Host(Path(root), name if self.shared else None) for name in self._names]
            self.spool, self._processes = Spool(self.hosts[0].layout.mail), []
            with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
                runner.run(run())

    @property
    def now(self):
        return 1e9 + self.loop.time() + self.slept

    def chance(self, probability):
        """Return whether bad luck strikes. It stops when the faults do."""
        return not self.calm and self.random.random() < probability

    def strikes(self, fault, probability):
        """As `chance`, and count the fault."""
        self.faults[fault] += (has_struck := self.chance(probability))
        return has_struck

    def is_out(self, what, fault):
        """Return whether `what` is out of order now, and then count the fault."""
        self.faults[fault] += (is_out := self.loop.time() < self.outages.get(what, 0))
        return is_out

    def start_sandbox(self, user):
        if self.is_out("sandbox", f"no sandbox for a {user}"):
            (opening := Opening()).feed(f"{CANNOT_START}No space left on device".encode())
            opening.require_sandbox(NOT_STARTED)

    def put_task(self, rule):
        """Add a task before the last one, which then needs it, or replace its rule."""
        *tasks, final = (each for each in self.rules.tasks if each.id != rule.id)
        final = replace(final, needs=(*(each.id for each in tasks), rule.id))
        self.rules = replace(self.rules, tasks=(*tasks, rule, final))
        self.steps_needed.setdefault(rule.id, 0)

    def spawn(self, work, process=None):
        self._processes.append(process := process or Process())
        self._group.start_soon(process.run, work)
        return process

    def later(self, seconds, action):
        async def wait():
            await asyncio.sleep(seconds)
            action()

        self.spawn(wait)

    def branch(self):
        commits = [self.head]
        while commits[-1] in self.parents:
            commits.append(self.parents[commits[-1]])
        return commits

    def post(self, kind, **fields):
        letter = self.spool.post(kind, id=f"{next(self._order):016x}", **fields)
        if kind in ("notice", "ask", "cap", "answer", "retry"):
            self.acknowledged.append(letter)
        if kind != "signal" and self.chance(0.1):
            again = self.random.uniform(0, 900)
            self.later(again, lambda: self.spool.post(kind, id=letter, **fields))

    def reading(self, account):
        quota = self.quotas[account].at(self.now)
        return Reading(max(quota.free, 0), quota.resets_at)

    def start(self, launch, host):
        self.broken["one_writer"] += [
            f"{launch.address} started beside {each.launch.address}"
            for each in self.attempts.values()
            if (each.launch.task, each.host) == (launch.task, host) and not each.agent.dead
        ]
        attempt = self.attempts[launch.address] = Attempt(launch, host)
        rule = next(each for each in self.rules.tasks if each.id == launch.task)
        if any(not self.commits[tip] <= set(host.worktrees[rule.id]) for _, tip in rule.merges):
            self.broken["base"].append(f"{launch.address} started without the merge")

        async def agent():
            try:
                self.start_sandbox("lane")
            except NoSandbox as error:
                self.without_sandbox.add(launch.address)
                self.end(attempt, without_sandbox(error))
                return
            self.end(attempt, await (self._review if launch.review else self._work)(attempt))

        self.spawn(agent, attempt.agent)
        return attempt

    def end(self, attempt, result):
        """The agent exits. Only a living keeper writes that down."""
        attempt.agent.kill()
        if attempt.alive():
            attempt.result = result
            attempt.keeper_gone.set()

    def say(self, attempt, kind, **fields):
        if attempt.host.cut_off_at is None:
            self.post(kind, sender=attempt.launch.address, **fields)

    async def _work(self, attempt):
        task, account = attempt.launch.task, account_named(attempt.launch.account)
        while self.progress(attempt.host.worktrees[task], task) < self.steps_needed[task]:
            await asyncio.sleep(STEP_SECONDS * self.random.uniform(0.5, 1.5))
            quota = self.quotas[account].at(self.now)
            quota.free -= quota.cost
            if quota.free < 0:
                return AttemptResult(Ending.USAGE_LIMIT, resets_at=quota.resets_at)
            self.edit(attempt.host, task, "work")
            signal = {"headroom": quota.free, "resets_at": quota.resets_at}
            signal |= {"context_pct": 70} if self.chance(0.03) else {}
            if attempt.alive():
                self.say(attempt, "signal", signal=signal)
            if self.chance(0.3):
                others = [LEAD, *(name for name in self.declared if name != task)]
                kind, to = self.random.choice(["notice", "ask"]), self.random.choice(others)
                self.say(attempt, kind, to=to, text="hello")
            await asyncio.sleep(1)
            if attempt.stop:
                return AttemptResult(Ending.STOPPED, interrupted=True)
            if self.chance(0.01):
                self.say(attempt, "notice", to=LEAD, text="blocked C3 which?")
                return AttemptResult(Ending.DONE)
            if self.chance(0.08):
                bad = ("crash", "overload", "context_full", "stalled", "done")
                return AttemptResult(Ending(self.random.choice(bad)))
        if self.random.random() < 0.5:
            self.say(attempt, "notice", to=LEAD, text="done")
        await asyncio.sleep(1)
        return AttemptResult(Ending.DONE)

    async def _review(self, attempt):
        await asyncio.sleep(60)
        if not self.chance(0.1):
            verdict = "critical: no" if self.chance(0.2) else "clean"
            self.say(attempt, "notice", to=LEAD, text=f"REVIEW: {verdict}")
        return AttemptResult(Ending.DONE)

    def edit(self, host, task, kind):
        host.worktrees[task].append(edit := (task, kind, next(self._order)))
        # In a shared plan, an edit is safe only once its host has handed it in.
        if not self.shared:
            self.written[task].add(edit)

    @staticmethod
    def progress(edits, task):
        return sum(edit[:2] == (task, "work") for edit in edits)

    def _plan(self):
        names = [f"T-{number}" for number in range(self.random.randint(3, 7))]
        tasks = [
            TaskRule(
                name,
                needs=tuple(self.random.sample(names[:n], self.random.randint(0, min(n, 1)))),
                delegable=self.random.random() < 0.8,
                locks=frozenset(["db"] * (self.random.random() < 0.2)),
                protocol_change=self.random.random() < 0.15,
            )
            for n, name in enumerate(names)
        ]
        seats = {each: 1 if each.exclusive else self.random.randint(1, 2) for each in ACCOUNTS}
        lanes, gates = self.random.choices([1, 2, 3, 4, 4], k=2)
        roles = ("gates_first", "checks_all", "reviews_all", "ends_plan")
        final = TaskRule(FINAL_TASK, tuple(names), delegable=False, **dict.fromkeys(roles, True))
        interval = self.random.choice([300, 1800])
        rules = Rules("sim", (*tasks, final), seats, lanes, gates, sync_interval=interval)
        return rules, {**{name: self.random.randint(1, 4) for name in names}, FINAL_TASK: 0}
