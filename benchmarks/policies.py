"""`python -m benchmarks.policies`: what a handoff before the limit buys, in simulation.

The real lead runs each policy, on the same plans, step lengths and quotas, with no other fault.
A step that meets the limit is lost. Any successor spends one step on reading in, notes or none.
Readings are whole percents, and a lane that is told to stop spends time and quota on its notes.
It exits 1 unless handing off finishes sooner than reacting, and loses less work, in each pool.
"""

import asyncio
import random
import statistics
import sys

from capacity import Reading
from orchestrator.core.rules import Rules, TaskRule, account_named
from orchestrator.core.succession import Bid
from orchestrator.model.attempts import AttemptResult, Ending
from tests.simulation import shell
from tests.simulation.machine import Process
from tests.simulation.world import ACCOUNTS, STEP_SECONDS, World

PLANS, TASKS = 100, 12
POLICIES = {"stop": "Stop at the limit", "react": "React after it", "ours": "Hand off before it"}
# The percent of an account's window that one step takes.
POOLS = {"Roomy": 1, "Tight": 3}
# Writing notes takes this share of a step.
NOTES = 0.25


class Night(World):
    longest_gate, failing_gates = 60, 0

    def __init__(self, seed, policy, cost):
        super().__init__(seed)
        self.seed, self.policy, self.calm = seed, policy, True
        self.askable = self.askable if policy == "ours" else frozenset()
        self.lost = self.reading_in = 0.0
        for quota in self.quotas.values():
            quota.cost = cost

    def _plan(self):
        names = [f"T-{number}" for number in range(TASKS)]
        tasks = tuple(
            TaskRule(name, tuple(self.random.sample(names[:n], self.random.randint(0, min(n, 2)))))
            for n, name in enumerate(names)
        )
        rules = Rules("sim", tasks, dict.fromkeys(ACCOUNTS, 1), max_lanes=3, max_gates=3)
        return rules, {name: self.random.randint(5, 15) for name in names}

    async def _work(self, lane):
        task, account = lane.launch.task, account_named(lane.launch.account)
        is_new_to_it = bool(lane.host.worktrees[task])
        while (done := len(lane.host.worktrees[task])) < self.steps_needed[task]:
            length = STEP_SECONDS * random.Random(f"{self.seed} {task} {done}").uniform(0.5, 1.5)
            await asyncio.sleep(length)
            quota = self.quotas[account].at(self.now)
            quota.free -= quota.cost
            if quota.free < 0:
                self.lost += length
                if self.policy != "stop":
                    return AttemptResult(Ending.USAGE_LIMIT, resets_at=quota.resets_at)
                await asyncio.sleep(quota.resets_at - self.now)
                continue
            if is_new_to_it:
                self.reading_in, is_new_to_it = self.reading_in + length, False
            else:
                self.edit(lane.host, task, "work")
            if self.policy == "ours":
                self._report(lane, account)
            await asyncio.sleep(1)
            if lane.stop and len(lane.host.worktrees[task]) < self.steps_needed[task]:
                return await self._write_notes(lane, account)
        return AttemptResult(Ending.DONE)

    async def _write_notes(self, lane, account):
        await asyncio.sleep(NOTES * STEP_SECONDS)
        quota = self.quotas[account].at(self.now)
        quota.free -= NOTES * quota.cost
        if quota.free < 0:
            self.lost += NOTES * STEP_SECONDS
            return AttemptResult(Ending.USAGE_LIMIT, resets_at=quota.resets_at)
        self._report(lane, account)
        await asyncio.sleep(1)
        return AttemptResult(Ending.STOPPED, interrupted=True)

    def reading(self, account):
        exact = super().reading(account)
        return Reading(round(exact.headroom), exact.resets_at)

    def _report(self, lane, account):
        read = self.reading(account)
        self.say(lane, "signal", signal={"headroom": read.headroom, "resets_at": read.resets_at})

    def lead(self):
        async def to_the_end():
            bid = Bid("claim", None)
            await Process().run(lambda: shell.lead(self, self.hosts[0], bid, self.status))
            self.finish = self.loop.time()

        self.run(to_the_end)
        assert self.journal[-1].why == "done"
        return self


def means(policy, cost, plans):
    nights = [Night(seed, policy, cost).lead() for seed in range(plans)]
    return [
        statistics.mean(getattr(night, figure) for night in nights) / 60
        for figure in ("finish", "lost", "reading_in")
    ]


def main(plans=PLANS):
    """Print the figures, and return whether a target was missed."""
    print(f"Simulated: means of {plans} plans, in minutes")
    missed = False
    for pool, cost in POOLS.items():
        finish, lost = {}, {}
        for policy, name in POLICIES.items():
            finish[policy], lost[policy], reading_in = means(policy, cost, plans)
            figures = f"finish {finish[policy]:.0f}, lost {lost[policy]:.1f}"
            print(f"{pool}, {name}: {figures}, reading in {reading_in:.1f}", flush=True)
        ratio = finish["ours"] / finish["react"]
        is_met = ratio < 1 and lost["ours"] < lost["react"]
        verdict = f"{'met' if is_met else 'MISSED'}: below 1, with less work lost"
        print(f"{pool}, handing off / reacting: {ratio:.3f} ({verdict})", flush=True)
        missed = missed or not is_met
    return missed


if __name__ == "__main__":
    sys.exit(main())
