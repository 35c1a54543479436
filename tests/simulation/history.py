"""One seeded history: faults strike for a while, and then the plan must finish."""

import asyncio
import math
from functools import partial

from orchestrator.core import facts, succession
from orchestrator.core.state import State
from orchestrator.core.succession import LEASE, Bid, Vacancy
from orchestrator.mail.mailbox import Mailbox
from orchestrator.model.mail import LEAD
from orchestrator.views.audit.checker import AuditInput, violations
from tests.simulation import base, cluster, shell, verdict
from tests.simulation.fakes import CONTRACT
from tests.simulation.machine import current
from tests.simulation.world import World

# A calm plan needs far less, even if it has to wait for several resets.
MOST_CALM_SECONDS = 3 * 24 * 3600


def is_replay(state, journal):
    replayed = State(state.rules, journal)
    return replayed.frontier == state.frontier and vars(replayed) == vars(state)


class History:
    """An odd seed has three hosts."""

    def __init__(self, seed):
        self.world = World(seed, hosts=3 if seed % 2 else 1)
        self.random, self.faults = self.world.random, self.world.faults
        self._calm_since = math.inf
        self.lead = self.term = None
        self._state, self._applied = State(self.world.rules), 0

    def run(self):
        """Return what went wrong, by rule."""
        self.world.run(self._run)
        return {rule: lines for rule, lines in self.world.broken.items() if lines}

    def state(self):
        if self._state.rules is not self.world.rules:
            self._state, self._applied = State(self.world.rules), 0
        for fact in self.world.journal[self._applied :]:
            self._state.apply(fact)
        self._applied = len(self.world.journal)
        return self._state

    async def _run(self):
        world = self.world
        world.spawn(self._storm)
        world.spawn(self._answer)
        for host in world.hosts if world.shared else ():
            world.spawn(partial(cluster.Worker(world, host).serve, self.state))
        while not self._is_done() and world.loop.time() < MOST_CALM_SECONDS:
            await self._replace_lead()
            await asyncio.sleep(10)
            if self.lead and not (self.lead.dead or world.broken["records"]):
                world.broken["records"] += verdict.overdue_records(world, self._calm_since)
        # What a frozen lead does when it wakes is part of the history.
        world.calm = True
        await asyncio.sleep(1000)
        self._judge()

    def _is_done(self):
        return self.world.status.released and self.world.status.released.why == "done"

    async def _replace_lead(self):
        """Two deputies race for it, or the developer runs the plan again."""
        world, seen = self.world, self.world.status
        if self.lead and not (self.lead.dead or self.lead.frozen or self._is_cut_off()):
            return
        await asyncio.sleep(600 if seen.released else LEASE)
        if seen.lead is None or seen.released:
            bid = Bid("claim", None)
        elif self.lead.dead or self.lead.frozen or self._is_cut_off():
            bid = succession.bid("deputy", ["deputy"], Vacancy("gone", 0), handover=seen.handover)
        else:
            return
        hosts = [host for host in world.hosts if host.cut_off_at is None]
        for host in self.random.choices(hosts, k=2):
            world.spawn(partial(shell.lead, world, host, bid, seen, self._note_term))

    def _note_term(self, term):
        self.lead, self.term = current(), term

    def _is_cut_off(self):
        return self.world.lease and self.world.lease.is_over()

    async def _answer(self):
        while True:
            await asyncio.sleep(self.random.uniform(60, 3600))
            for escalation in self.state().escalations():
                if escalation.task and escalation.escalation == "C5":
                    self.world.post("retry", task=escalation.task)
                elif escalation.task:
                    self.world.post("answer", task=escalation.task, text="go on")

    async def _storm(self):
        world, apart = self.world, self.random.choice([20, 100, 300])
        # Or few faults would meet the last sync and the last checks.
        if self.random.random() < 0.3:
            world.calm = True
            while sum(not self.state().tasks[name].closed for name in world.declared) > 1:
                await asyncio.sleep(60)
            world.calm = self._is_done()
        for _ in range(self.random.randint(3, 35)):
            await asyncio.sleep(self.random.expovariate(1 / apart))
            if self.lead and not self._is_done():
                fault = self.random.choice(_FAULTS)
                self.faults[fault.__name__[1:].replace("_", " ")] += bool(fault(self))
        # The last freeze or outage is over by then.
        world.calm, self._calm_since = True, world.now + 1000

    def _move_base(self):
        kind = self.random.choice(["clean", "clean", "conflicting", "failing", "red"])
        base.move(self.world, kind)
        self.faults[f"{kind} commit on the base"] += 1
        if kind == "red":
            self.world.later(
                self.random.uniform(60, 3000), lambda: base.move(self.world, "mending")
            )

    def _sync_command(self):
        self._move_base()
        return base.ask_for_sync(self.world, self.state())

    def _begin_outage(self):
        """It counts each time that something runs into it."""
        what = self.random.choice(["sandbox", "sandbox", "work", "records", "fetch"])
        self.world.outages[what] = self.world.loop.time() + self.random.choice([30, 200, 700])

    def _kill_lead(self):
        was_alive = not self.lead.dead
        self.lead.kill()
        return was_alive

    def _freeze_lead(self):
        if self.lead.dead or self.lead.frozen:
            return False
        self.lead.frozen = True
        self.world.later(self.random.choice([1, 5, 30, 900]), self.lead.thaw)
        return True

    def _cut_off_host(self):
        if not self.world.shared or any(host.cut_off_at for host in self.world.hosts):
            return False
        host = self.random.choice(self.world.hosts)
        host.cut_off_at = self.world.now
        self.world.later(self.random.choice([30, 900]), lambda: setattr(host, "cut_off_at", None))
        return True

    def _kill_keeper(self):
        running = [each for each in self.world.attempts.values() if not each.agent.dead]
        if running:
            self.random.choice(running).keeper_gone.set()
        return running

    def _sleep(self):
        self.world.slept += 8 * 3600
        return True

    def _cap(self):
        profile = self.random.choice(list(self.world.quotas)).profile
        self.world.post("cap", cap={"profile": profile, "percent": self.random.choice([0, 8, 20])})
        self.world.later(1800, lambda: self.world.post("cap", cap={"profile": profile}))
        return True

    def _drain_quota(self):
        """Someone else uses the account."""
        self.random.choice(list(self.world.quotas.values())).at(self.world.now).free = 0
        return True

    def _edit_by_hand(self):
        tasks = [] if self.world.shared else self.state().tasks.values()
        if waiting := [task.id for task in tasks if task.handoff and not task.lane]:
            self.world.edit(self.world.hosts[0], self.random.choice(waiting), "by hand")
        return waiting

    def _steer(self):
        kind = self.random.choice(["pause", "handover", "release"])
        self.world.post(kind, epoch=self.world.epoch)
        return True

    def _amend(self):
        task = self.random.choice(self.world.declared)
        if self.random.random() < 0.3:
            self.world.post("apply", task="")
        else:
            self.world.post("skip", task=task)
            self.world.later(
                self.random.choice([1, 300]), lambda: self.world.post("restore", task=task)
            )
        return True

    def _judge(self):
        world, broken = self.world, self.world.broken
        for rule, lines in violations(self._evidence()).items():
            broken[rule] += lines
        intended = {fact.commit for fact in world.journal if isinstance(fact, facts.Intent)}
        unproved = set(world.branch()) - intended - {"base"}
        broken["gates"] += [f"{commit} is on the branch, and never passed" for commit in unproved]
        if not self._is_done():
            broken["progress"].append(f"it did not finish; it ends in {world.journal[-3:]}")
            return
        for rule, lines in verdict.violations(world).items():
            broken[rule] += lines
        if not is_replay(self.term._state, self._recorded_by_the_core()):
            broken["progress"].append("a replay of the journal is not the lead's state")

    def _recorded_by_the_core(self):
        """A lead that leaves records its last warnings and its release by itself."""
        *journal, _ = self.world.journal
        last = []
        while isinstance(journal[-1], facts.Warned):
            last.insert(0, journal.pop())
        return journal + [fact for fact in last if fact.text in self.term._state.warnings]

    def _evidence(self):
        world, mail = self.world, self.world.hosts[0].layout.mail
        closed = {fact.task for fact in world.journal if isinstance(fact, facts.Landed)}
        superseded = self.state().superseded
        return AuditInput(
            history=world.journal,
            tasks=list(world.steps_needed),
            done_before=(),
            on_branch=world.branch(),
            passes=world.passes,
            criteria={(CONTRACT, task): ["gate"] for task in world.steps_needed},
            writers=[
                address
                for address, attempt in world.attempts.items()
                if not attempt.agent.dead and attempt.launch not in superseded
            ],
            mail={
                n: {each.id for each in Mailbox(mail, n).all()} for n in [LEAD, *world.steps_needed]
            },
            acknowledged=world.acknowledged,
            spooled=[path.stem[21:] for path in world.spool.waiting()],
            lost={
                task: f"{len(missing)} edits did not land"
                for task in closed
                if (missing := world.written[task] - world.commits[world.head])
            },
            led=not self.lead.dead,
            now=world.now,
        )


_FAULTS = [
    *[History._kill_lead] * 3,
    *[History._freeze_lead, History._cut_off_host, History._amend] * 2,
    *[History._begin_outage] * 4,
    *[History._move_base] * 2,
    History._sync_command,
    History._kill_keeper,
    History._sleep,
    History._cap,
    History._drain_quota,
    History._edit_by_hand,
    History._steer,
]
