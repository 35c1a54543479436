"""One seeded history: faults strike for a while, and then the plan must finish."""

from collections import Counter

from orchestrator.core import facts
from orchestrator.core.state import State
from orchestrator.views.audit.checker import AuditInput, violations
from tests.simulation.lead import CONTRACT, Lead
from tests.simulation.world import Owner, World

LEASE = 4
# A calm plan needs far fewer.
MOST_CALM_STEPS = 100_000


def is_replay(state, journal):
    replayed = State(state.rules, journal)
    return replayed.frontier == state.frontier and vars(replayed) == vars(state)


class History:
    def __init__(self, seed, without=None):
        self.world, self.without = World(seed), without
        self.random, self.faults = self.world.random, Counter()
        self.fault_rate = self.random.choice([0.003, 0.01, 0.03])
        self.stormy_steps = self.random.randint(100, 2500)
        self.lead, self.others = Lead(self.world, "claim", without), Owner()
        self._replacing = self._answering = False

    def run(self):
        """Give what went wrong, by rule."""
        world = self.world
        for number in range(self.stormy_steps + MOST_CALM_STEPS):
            world.calm = number >= self.stormy_steps
            self._keep_going()
            if world.idle or self._released() == "done":
                break
            world.advance()
            if world.chance(self.fault_rate):
                fault = self.random.choice(_FAULTS)
                self.faults[fault.__name__.strip("_")] += bool(fault(self))
        # What a frozen lead does when it wakes is part of the history.
        for _ in range(200):
            world.idle or world.advance()
        found = violations(self._evidence())
        found["one_writer"] += world.overlaps
        if self._released() != "done":
            found["progress"].append(f"it did not finish; it ends in {world.journal[-3:]}")
        if world.calm and not is_replay(self._last_state(), world.journal):
            found["progress"].append("a replay of the journal is not the lead's state")
        return {rule: lines for rule, lines in found.items() if lines}

    def _last_state(self):
        if isinstance(last := self.world.journal[-1], facts.Released):
            self.lead.state.apply(last)
        return self.lead.state

    def _released(self):
        last = self.world.journal[-1]
        return last.why if isinstance(last, facts.Released) else None

    def _keep_going(self):
        """What deputies and the developer do."""
        lead = self.lead
        if (lead.dead or lead.frozen) and not self._replacing and self._released() != "done":
            self._replacing = True
            self.world.spawn(self.others, self._replace(lead))
        if lead.state.parked and lead.state.escalations() and not self._answering:
            self._answering = True
            self.world.spawn(self.others, self._answer(), self.random.uniform(60, 3600))

    def _replace(self, lead):
        last = self.world.journal[-1]
        how = "handover" if isinstance(last, facts.Handover) else "takeover"
        how = "claim" if self._released() else how
        yield LEASE if lead.frozen else 600 if how == "claim" else 0.2
        if (lead.dead or lead.frozen) and self._released() != "done":
            self.lead = Lead(self.world, "claim" if self._released() else how, self.without)
        self._replacing = False

    def _answer(self):
        for escalation in self.lead.state.escalations():
            if escalation.task:
                self.world.post("answer", task=escalation.task, text="go on")
        yield 60
        self._answering = False

    def _later(self, seconds, action):
        def process():
            yield seconds
            action()

        self.world.spawn(self.others, process())

    def _running_lane(self):
        lanes = [lane for lane in self.world.lanes.values() if lane.writing]
        return self.random.choice(lanes) if lanes else None

    def _kill_lead(self):
        was_alive, self.lead.dead = not self.lead.dead, True
        return was_alive

    def _freeze_lead(self):
        lead = self.lead
        if not (lead.dead or lead.frozen):
            lead.frozen = True
            self._later(self.random.choice([1, 5, 30, 900]), lambda: self.world.thaw(lead))
            return True
        return False

    def _kill_keeper(self):
        if lane := self._running_lane():
            lane.keeper.dead = True
            self.world.wake(lane.waiters)
        return lane

    def _sleep(self):
        self.world.slept += 8 * 3600
        self.lead.notice_wall_time()
        return True

    def _cap(self):
        profile = self.random.choice(list(self.world.quotas)).profile
        self.world.post("cap", cap={"profile": profile, "percent": self.random.choice([0, 8, 20])})
        self._later(1800, lambda: self.world.post("cap", cap={"profile": profile}))
        return True

    def _drain_quota(self):
        """Someone else uses the account."""
        self.random.choice(list(self.world.quotas.values())).at(self.world.now).free = 0
        return True

    def _edit_by_hand(self):
        waiting = [
            task.id for task in self.lead.state.tasks.values() if task.handoff and not task.lane
        ]
        if waiting and self.lead.epoch == self.world.epoch:
            self.world.edit(self.random.choice(waiting), "by hand")
        return waiting

    def _steer(self):
        self.world.post(
            self.random.choice(["pause", "handover", "release"]), epoch=self.world.epoch
        )
        return True

    def _evidence(self):
        world = self.world
        landed = world.commits[world.branch[-1]]
        closed = {fact.task for fact in world.journal if isinstance(fact, facts.Landed)}
        return AuditInput(
            history=world.journal,
            tasks=list(world.worktrees),
            done_before=(),
            on_branch=world.branch,
            passes=world.passes,
            criteria={(CONTRACT, task): ["gate"] for task in world.worktrees},
            writers=[address for address, lane in world.lanes.items() if lane.writing],
            mail=world.mail,
            acknowledged=world.acknowledged,
            spooled=[letter.id for letter in world.spool],
            lost={
                task: f"{len(missing)} edits did not land"
                for task in closed
                if (missing := set(world.written[task]) - landed)
            },
            led=not self.lead.dead,
            now=world.now,
        )


_FAULTS = [
    *[History._kill_lead] * 3,
    *[History._freeze_lead] * 2,
    History._kill_keeper,
    History._sleep,
    History._cap,
    History._drain_quota,
    History._edit_by_hand,
    History._steer,
]
