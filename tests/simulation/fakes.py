"""Fakes of what the real shell stands on. Each write goes through the real fence."""

from types import SimpleNamespace

from capacity import Reading
from orchestrator.core import events, facts
from orchestrator.core.state import State
from orchestrator.lead.attempts.runner import lane_folder
from orchestrator.lead.checks.job import Stopped
from orchestrator.lead.checks.task_commands import Rejection
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.plan.records import PlanRecords, status_after
from orchestrator.system.git import GitBusy, GitError
from orchestrator.views.audit.checker import Pass
from tests.simulation.machine import Killed, current

CONTRACT = "contract"


def nothing(*_, **__):
    return None


async def nothing_async(*_):
    return None


class Fake:
    def __init__(self, world, host, fence=None):
        self.world, self.host, self.fence = world, host, fence

    def take(self, seconds):
        """Spend time in a blocking call, in which the lead may die or git may fail."""
        current().busy += seconds
        if self.world.chance(0.01):
            raise Killed
        if self.world.chance(0.02):
            raise self.world.random.choice([GitBusy, GitError])(("status",), "bad luck")

    def write(self, work):
        self.fence.write(work)
        if self.world.chance(0.01):
            raise Killed


class Records(Fake):
    record = PlanRecords.record

    ledger = SimpleNamespace(project=nothing, contract_id=CONTRACT)

    @property
    def layout(self):
        return self.host.layout

    def lead_status(self):
        return self.world.status

    def write(self, fact):
        world = self.world
        world.journal.append(fact)
        world.status = status_after(world.status, fact)
        if isinstance(fact, facts.End) and fact.work:
            world.written[fact.task] |= set(world.works[fact.work])


class Plan(Fake):
    ledger, contract = Records.ledger, SimpleNamespace(checks_as_in=lambda *_: True)
    settings = SimpleNamespace(
        keep_awake=False,
        is_interactive=nothing,
        hosts=SimpleNamespace(lease=300),
        task=lambda _: SimpleNamespace(transport=None),
    )

    def __init__(self, world, host):
        super().__init__(world, host)
        self.records, self.layout = Records(world, host), host.layout

    def state(self):
        return State(self.world.rules, self.world.journal)


class Environment(Fake):
    redact = staticmethod(str)

    def askable(self, _):
        return self.world.askable

    def reading(self, account, fresh):
        current().busy += self.world.random.uniform(10, 90) if self.world.chance(0.1) else 0.5
        return Reading(None) if self.world.chance(0.1) else self.world.reading(account)


class Workspaces(Fake):
    def head(self):
        return self.world.head

    def ensure(self, task):
        self.take(0.2)

    def land(self, task, commit, base):
        self.take(0.1)
        if self.world.head != base:
            raise GitError(("update-ref",), "the branch is elsewhere")
        self.write(lambda: setattr(self.world, "head", commit))


class TaskChecks(Fake):
    slot = SimpleNamespace(path=None)
    close, stage_merge, tested_as = nothing, nothing, None

    def __init__(self, world, host, task):
        super().__init__(world, host)
        self.task, self.findings, self.stopped = task, [], False

    def begin_job(self):
        self.stopped = False

    def stop_job(self, end_gates):
        self.stopped = True

    def cancel(self):
        self.stopped = True

    def prepare(self):
        self.take(1)
        self.work = frozenset(self.host.worktrees[self.task.id])
        is_cleared = self.task.review.cleared_by_lane == str(len(self.work))
        self.needs_review = self.task.rule.protocol_change and not is_cleared

    def merge(self, base):
        world = self.world
        self.take(0.2)
        self.commit = f"{len(world.commits):040x}"
        world.commits[self.commit], world.parents[self.commit] = (
            world.commits[base] | self.work,
            base,
        )
        return None if self.needs_review else self.commit

    def check(self, contract):
        if self.stopped:
            raise Stopped
        task, commit = self.task.id, self.commit
        intent = facts.Intent(task=task, commit=commit, contract=contract, gates=self.pass_gates())
        if self.needs_review:
            base = self.world.parents[commit]
            return facts.Proposed(task=task, base=base, work=str(len(self.work)), intent=intent)
        return intent

    def pass_gates(self):
        world, task = self.world, self.task.id
        self.take(world.random.uniform(1, world.longest_gate))
        progress = world.progress(world.commits[self.commit], task)
        if progress < world.steps_needed[task] or world.random.random() < world.failing_gates:
            raise Rejection("its gate failed")
        world.passes[log := f"{self.commit}.log"] = Pass(task, "gate", False)
        return (log,)


class Progress(Fake):
    before_launch = before_moving = count_dispatch = start = nothing

    def is_on_branch(self, intent):
        return bool(intent) and intent.commit in self.world.branch()

    def can_reuse(self, intent, base):
        return self.world.parents[intent.commit] == base

    def moved_by_others(self, head):
        return []

    def reject(self, task, rejection):
        return facts.Rejected(task=task, reason=rejection.reason)

    def complete(self, task, intent, _):
        passes = self.world.passes
        recorded = {log: passes[log]._replace(recorded=True) for log in intent.gates}
        self.write(lambda: passes.update(recorded))
        return facts.Landed(task=task.id, commit=intent.commit)


class Packets(Fake):
    def write_for_lead(self, fields):
        return "packet"

    def write_for_lane(self, author, fields):
        self.take(0.2)
        path, tree = f"packet-{len(self.world.packets)}", tuple(self.host.worktrees[author.task])
        self.write(lambda: self.world.packets.update({path: tree}))
        return facts.Packet(task=author.task, path=path, tree=str(len(tree)))

    def accept(self, launch, packet):
        if self.world.packets[packet] != tuple(self.host.worktrees[launch.task]):
            return facts.Mismatch(path=packet, differences=("its files differ",))
        return facts.Accepted(task=launch.task, path=packet, by=launch.address)


class Keepers(Fake):
    environment = check_out = write_orders = nothing

    def folder(self, launch):
        folder = lane_folder(self.host.layout, launch)
        attempt = self.world.attempts.get(launch.address)
        folder.keeper = lambda: attempt if attempt and attempt.host is self.host else None
        return folder

    async def watch(self, launch, keeper):
        await keeper.keeper_gone.wait()

    def stop(self, command):
        if attempt := self.world.attempts.get(command.launch.address):
            attempt.stop = command.reason
            if command.reason in ("pause", "amended") and attempt.host.cut_off_at is None:
                self.world.end(attempt, AttemptResult(Ending.STOPPED, interrupted=True))

    def conclude(self, launch, task, failure):
        if (attempt := self.world.attempts.get(launch.address)) is None:
            return failure
        attempt.agent.kill()
        return attempt.result or AttemptResult(Ending.LOST, "its keeper was lost")


class Runner(Fake):
    open = close = nothing

    def start(self, launch, opened, env):
        self.take(0.2)
        with self.fence.held():
            return self.world.attempts.get(launch.address) or self.world.start(launch, self.host)


class Branch(Fake):
    keep_watch = nothing_async

    def survey(self, asked):
        if self.world.chance(0.02):
            return events.Unsurveyed("git failed")
        branch = self.world.branch()
        present = tuple(work for work in asked.works if work.landed[-1] in branch)
        missing = tuple(work for work in asked.works if work not in present)
        return events.Surveyed(branch[0], present=present, missing=missing)
