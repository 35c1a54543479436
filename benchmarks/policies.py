"""`python -m benchmarks.policies`: what a handoff before the limit buys, in simulation.

The real lead runs each policy, on the same plans, step lengths and quotas, with no other fault.
A step that meets the limit is lost. Any successor spends one step on reading in, notes or none.
"""

import asyncio
import random
import statistics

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
                signal = {"headroom": quota.free, "resets_at": quota.resets_at}
                self.say(lane, "signal", signal=signal)
            await asyncio.sleep(1)
            if lane.stop and len(lane.host.worktrees[task]) < self.steps_needed[task]:
                return AttemptResult(Ending.STOPPED, interrupted=True)
        return AttemptResult(Ending.DONE)

    def lead(self):
        async def to_the_end():
            bid = Bid("claim", None)
            await Process().run(lambda: shell.lead(self, self.hosts[0], bid, self.status))
            self.finish = self.loop.time()

        self.run(to_the_end)
        assert self.journal[-1].why == "done"
        return self


if __name__ == "__main__":
    print(f"Simulated: means of {PLANS} plans, in minutes")
    for pool, cost in POOLS.items():
        for policy, name in POLICIES.items():
            nights = [Night(seed, policy, cost).lead() for seed in range(PLANS)]
            finish, lost, reading_in = (
                statistics.mean(getattr(night, figure) for night in nights) / 60
                for figure in ("finish", "lost", "reading_in")
            )
            print(
                f"{pool}, {name}: finish {finish:.0f}, lost {lost:.1f}, reading in {reading_in:.1f}"
            )
