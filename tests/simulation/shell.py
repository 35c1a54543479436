"""Puts the real shell together over the fakes: the takeover, the term, its lanes and landings."""

from functools import partial
from types import SimpleNamespace

from orchestrator.cluster.hosts import ClusterHosts
from orchestrator.core import facts
from orchestrator.core.rules import TaskRule
from orchestrator.errors import WrongState
from orchestrator.lead.attempts.attempt import Attempts
from orchestrator.lead.fence import Fence
from orchestrator.lead.landing.landing import Landing
from orchestrator.lead.lanes.lanes import Lanes
from orchestrator.lead.leadership import Hosts, Leadership
from orchestrator.lead.record_checkpoints import RecordCheckpoints
from orchestrator.lead.term import Term
from orchestrator.lead.terminal import Presence
from orchestrator.plan import amending
from orchestrator.system.files import write_json
from orchestrator.system.waiting import in_thread
from tests.simulation import cluster, fakes
from tests.simulation.fakes import nothing, nothing_async

DEPUTIES = SimpleNamespace(
    ensure=lambda: [SimpleNamespace(address="deputy", account=None)], waiting=list
)


class SimulatedLeadership(Leadership):
    _accept = nothing

    def __init__(self, world, host):
        super().__init__(fakes.Records(world, host))
        self.world, self.host = world, host

    def _acquire(self, seen, lead):
        world = self.world
        world.epoch += 1
        world.lease = cluster.Lease(world, self.host) if world.shared else None
        return Fence(self.host.layout, world.epoch, world.lease)

    def _begin(self, fence, seen, lead):
        write_json(self.host.layout.epoch_file, fence.epoch)
        return lead.model_copy(update={"host": self.host.name})


class Services:
    """It has the attributes of `TermServices`."""

    no_wait = False
    leases = SimpleNamespace(
        held=list,
        keep_up=nothing_async,
        **dict.fromkeys(["acquire", "hold_seats", "release", "release_all_but"], nothing),
    )
    hooks = SimpleNamespace(news=nothing, finish=nothing)
    notifications = SimpleNamespace(keep_up=nothing_async, finish=nothing)
    children = SimpleNamespace(pause=nothing)
    presence, spent_panes = Presence(), list

    def __init__(self, world, host, fence, warn, emit):
        self.world, here = world, (world, host, fence)
        plan, runner = fakes.Plan(world, host), fakes.Runner(*here)
        spaces = fakes.Workspaces(*here)
        local = self.local = SimpleNamespace(
            plan=plan,
            fence=fence,
            environment=fakes.Environment(*here),
            workspaces=spaces,
            attempts=Attempts(fakes.Keepers(spaces), runner, runner),
            reload=nothing,
            sweep_checks=nothing,
        )
        state = self.state = plan.state()
        self.progress, self.packets = fakes.Progress(*here), fakes.Packets(*here)
        self.branch, self.checkpoints = fakes.Branch(local), RecordCheckpoints(host.layout, warn)
        self.landing = Landing(local, self.progress, partial(fakes.TaskChecks, spaces), emit)
        delegations = SimpleNamespace(write_brief=nothing, delegate=nothing, close=nothing)
        self.lanes = Lanes(local, state, self.leases, self.packets, delegations, emit)
        self.hosts = Hosts(self.lanes)
        if world.shared:
            self.hosts = ClusterHosts(local, state, self.lanes, cluster.Transfer(*here), emit)

    def amend(self, request):
        state = self.local.plan.state()
        if request.addition:
            return self._add(state, request)
        task = state.tasks.get(request.task)
        if task and (task.phase == "done" or self.progress.is_on_branch(task.landing.intent)):
            return facts.Declined(request=request.letter, reason="it has landed")
        restored = [task.id] if request.kind == "restore" and task.skipped else []
        return facts.Amended(
            request=request.letter,
            contract=fakes.CONTRACT,
            skipped=[task.id] if request.kind == "skip" and not task.skipped else [],
            restored=restored,
            reopened=amending._final_if_run(state) if restored else [],
            affects_all=request.kind == "apply",
        )

    def _add(self, state, request):
        """The contract has the task before the journal does."""
        decided = self.world.added
        if request.letter not in decided:
            try:
                decided[request.letter] = (
                    f"T-sync-{len(decided) + 1}",
                    amending._replaced_sync(state),
                )
            except WrongState as error:
                return facts.Declined(request=request.letter, reason=str(error))
        name, replaced = decided[request.letter]
        self.world.put_task(TaskRule(name))
        self.progress.end_step(name)
        return facts.Amended(
            request=request.letter,
            contract=fakes.CONTRACT,
            skipped=replaced,
            reopened=amending._final_if_run(state),
            affects_all=False,
            by_lead=request.by is not None,
            added=request.addition.model_copy(update={"id": name}),
        )


async def lead(world, host, bid, seen, on_term=nothing):
    """Try to become the lead on `host`, and lead for one term."""
    leadership = SimulatedLeadership(world, host)
    record = facts.Lead(**bid._asdict(), address="deputy", pid=0, started="")
    if fence := await in_thread(partial(leadership.take, seen, record, DEPUTIES)):
        term = Term(leadership.records, fence, DEPUTIES, partial(Services, world, host))
        on_term(term)
        await term.run()
