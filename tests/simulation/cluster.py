"""Fakes of the store and of the hosts that work for a lead elsewhere."""

import asyncio
from contextlib import nullcontext
from types import SimpleNamespace

from orchestrator.cluster import bundles
from orchestrator.cluster.lease import StoreLease
from orchestrator.core import facts
from orchestrator.core.letters import HandIn
from orchestrator.lead.attempts.attempt import Attempts
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.system.wakeup import wake
from tests.simulation.fakes import Fake, Keepers, Runner, Workspaces, nothing, nothing_async


class Lease(StoreLease):
    """It is over once another has been taken, or its host has been cut off."""

    replicate = nothing

    def __init__(self, world, host):
        self.world, self.host, self.exchange, self.ended = world, host, self, False

    def is_over(self):
        self.ended |= self.world.lease is not self or self.host.cut_off_at is not None
        return self.ended

    def end(self):
        self.ended = True

    def hosts(self):
        world = self.world
        accounts = {str(each): lanes for each, lanes in world.rules.lanes_per_account.items()}
        offer = {"accounts": accounts, "in_panes": [], "folder": "/plan", "home": "/home"}
        silences = {each.name: world.now - (each.cut_off_at or world.now) for each in world.hosts}
        return [
            SimpleNamespace(name=name, offer=offer, silent=silent, present=not silent)
            for name, silent in silences.items()
        ]

    def waiting(self):
        return [(*key, letter) for key, letter in self.world.hand_ins.items()]

    def confirm(self, epoch, host, name):
        self.world.hand_ins.pop((host, name), None)


class Transfer(Fake):
    send_commit = nothing

    def unsaved_superseded(self):
        return []

    def retry_while_busy(self, launch, work, starts):
        return work()

    def bring(self, task):
        """A superseded attempt is ended, and its edits are put aside."""
        world, host = self.world, self.host
        lost = (f for f in world.journal if isinstance(f, facts.End) and f.withheld)
        for end in (end for end in lost if end.task == task.id):
            for attempt in world.attempts.values():
                launch = attempt.launch
                is_it = (launch.task, launch.attempt) == (
                    task.id,
                    end.attempt,
                ) and launch.at < end.at
                if is_it and attempt.host is host and attempt.stop != "superseded":
                    world.end(attempt, AttemptResult(Ending.STOPPED))
                    attempt.stop, host.agreed[task.id] = "superseded", "nothing"
        if host.agreed.get(task.id) != task.work.commit:
            host.worktrees[task.id] = list(world.works.get(task.work.commit, ()))
            host.agreed[task.id] = task.work.commit

    def send(self, launch, result):
        if launch.review or launch.address not in self.world.attempts:
            return result
        work = self.host.agreed[launch.task] = f"{launch.number:040x}"
        self.world.works[work] = tuple(self.host.worktrees[launch.task])
        return result._replace(work=work)


class Worker(Fake):
    """Runs this host's lanes with the real `Attempts`, while the lead is on another."""

    starting = adopted = nothing_async

    def __init__(self, world, host):
        super().__init__(world, host, SimpleNamespace(held=nullcontext))
        runner, self._transfer = Runner(world, host, self.fence), Transfer(world, host)
        self._attempts = Attempts(Keepers(Workspaces(world, host, self.fence)), runner, runner)
        self._jobs = {}

    async def serve(self, current_state):
        while True:
            await asyncio.sleep(20)
            lead = self.world.status.lead
            if self.host.cut_off_at is None and lead and lead.host != self.host.name:
                for task, lane in current_state().lanes():
                    self._take_up(lane.launch, task)

    def _take_up(self, launch, task):
        folder, job = self._attempts.keepers.folder(launch), self._jobs.get(launch.address)
        if launch.host != self.host.name or (job and not job.dead):
            return
        if (folder.ticket.exists() or folder.keeper()) and not folder.outcome.exists():
            self._jobs[launch.address] = self.world.spawn(lambda: self._run(launch, task))

    async def _run(self, launch, task):
        result = await self._attempts.run(launch, task, self)
        while self.host.cut_off_at is not None:
            await asyncio.sleep(20)
        attempt = self.world.attempts.get(launch.address)
        if not (attempt and attempt.stop == "superseded"):
            fields = self._transfer.send(launch, result)._asdict()
            letter = HandIn(id="0" * 16, kind="hand_in", sender=launch.address, **fields)
            self.world.hand_ins[self.host.name, launch.address] = letter.model_dump_json()
            wake(self.world.spool.wakeups)

    async def ticket(self, launch, task):
        self._transfer.bring(task)
        return bundles.read_ticket(self._attempts.keepers.folder(launch))
