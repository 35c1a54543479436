"""Fakes of what the real shell stands on. Each write goes through the real fence."""

from collections import defaultdict
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

from capacity import Reading
from orchestrator.core import events, facts
from orchestrator.core.evidence import WholeChange
from orchestrator.core.rules import TaskRule
from orchestrator.core.state import State
from orchestrator.errors import CommandError
from orchestrator.lead.attempts import keepers
from orchestrator.lead.attempts.runner import lane_folder
from orchestrator.lead.branch_watch import BranchWatch
from orchestrator.lead.checks.job import Stopped
from orchestrator.lead.checks.task_commands import Rejection, Undecidable
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.plan.records import PlanRecords, status_after
from orchestrator.system.git import GitBusy, GitError
from orchestrator.views.audit.checker import Pass
from orchestrator.workspace import workspaces
from tests.simulation import base as base_branch
from tests.simulation.machine import Killed, current, move_checkpoint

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
        if self.world.strikes("killed in a call", 0.01):
            raise Killed
        if self.world.strikes("git failed", 0.02):
            raise self.world.random.choice([GitBusy, GitError])(("status",), "bad luck")

    def write(self, work):
        self.fence.write(work)
        if self.world.strikes("killed in a call", 0.01):
            raise Killed

    def end_step(self, task):
        """A sync is rare, so its steps are deadlier."""
        if task.startswith("T-sync") and self.world.strikes("killed in a sync", 0.1):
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
        if isinstance(fact, facts.Landed) and fact.task in world.declared:
            world.base_at_last_landing, world.base_is_unknown = world.base[-1], False
        if added := getattr(fact, "added", None):
            world.put_task(TaskRule(added.id, gates_first=True, addition=added))
        subject = added or getattr(fact, "addition", None)
        self.end_step(subject.id if subject else getattr(fact, "task", None) or "")


class Plan(Fake):
    ledger, contract = Records.ledger, SimpleNamespace(checks_as_in=lambda *_: True)
    settings = SimpleNamespace(
        **base_branch.SETTINGS,
        checkpoint_interval=200,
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


class Workspaces(Fake, workspaces.Workspaces):
    """The real one decides when a checkpoint is made, and which one lands. A tree is its edits."""

    def __init__(self, world, host, fence):
        super().__init__(world, host, fence)
        self.git = base_branch.Git(world, self.take)
        self._handed_in, self._locks = {}, defaultdict(nullcontext)

    def lane(self, task):
        edits = partial(tuple, self.host.worktrees[task])
        return SimpleNamespace(exists=True, work=edits, own_changes=nothing)

    def last_checkpoint(self, task):
        return self.host.checkpoints.get(task, workspaces.Checkpoint("", (), ""))

    def start_from(self, task, tree, start):
        work = self._save(task, tree, start)
        self.host.worktrees[task], self.world.works[work.commit] = list(tree), tree
        return work

    def _behind(self, task):
        return SimpleNamespace(exists=nothing)

    def _save(self, task, tree, start):
        work = workspaces.Checkpoint(f"{task}-on-{start}-{len(tree)}", tree, start)
        move = partial(self.host.checkpoints.update, {task: work})
        move_checkpoint(self.world, "work", self.fence.held, move)
        return work

    def head(self):
        return self.world.head

    def ensure(self, task):
        self.take(0.2)

    def land(self, task, commit, base):
        self.take(0.1)
        if self.world.head != base:
            raise GitError(("update-ref",), "the branch is elsewhere")
        self.write(lambda: setattr(self.world, "head", commit))
        self.end_step(task)


class TaskChecks(Fake):
    slot = SimpleNamespace(path=None)
    close, tested_as = nothing, None

    def __init__(self, spaces, task):
        super().__init__(spaces.world, spaces.host)
        self.task, self.findings, self.stopped, self._workspaces = task, [], False, spaces
        self.tip = None if task.landing.only_gates else dict(task.rule.merges).get(None)

    def begin_job(self):
        self.stopped = False

    def stop_job(self, end_gates):
        self.stopped = True

    def cancel(self):
        self.stopped = True

    def prepare(self):
        self.take(1)
        task = self.task
        has_none = task.lacks_merge or task.landing.only_gates
        self.work = frozenset(() if has_none else self._workspaces.work_to_land(task.id).tree)
        if not has_none and self.work != set(self.host.worktrees[task.id]):
            self.world.broken["work"].append(f"{task.id} is checked on a stale checkpoint")
        self.end_step(task.id)
        is_cleared = self.task.review.cleared_by_lane == str(len(self.work))
        self.needs_review = self.task.rule.protocol_change and not is_cleared

    def merge(self, base):
        world = self.world
        self.take(0.2)
        self.end_step(self.task.id)
        self.commit, self.troubles = base, set()
        if self.tip and not world.progress(self.work, self.task.id):
            self.troubles = base_branch.troubles(world, self.tip, base)
            world.steps_needed[self.task.id] |= bool(self.troubles)
        if "conflicting" in self.troubles:
            raise Rejection("the merge has conflicts")
        if not self.task.rule.checks_all:
            self.commit, theirs = f"{len(world.commits):040x}", world.commits[self.tip or base]
            world.commits[self.commit] = world.commits[base] | theirs | self.work
            world.parents[self.commit] = base
        return None if self.needs_review else self.commit

    def stage_merge(self, base):
        if not (self.tip and self.task.lacks_merge):
            return None
        tree = tuple(sorted(self.world.commits[self.tip]))
        staged = self._workspaces.start_from(self.task.id, tree, base)
        self.end_step(self.task.id)
        return staged.commit

    def check(self, contract):
        if self.stopped:
            raise Stopped
        task, commit = self.task.id, self.commit
        whole = WholeChange(since="base") if self.task.rule.reviews_all else None
        gates = self.pass_gates()
        intent = facts.Intent(task=task, commit=commit, contract=contract, gates=gates, whole=whole)
        if self.needs_review:
            base = self.world.parents[commit]
            return facts.Proposed(task=task, base=base, work=str(len(self.work)), intent=intent)
        return intent

    def pass_gates(self):
        world, task = self.world, self.task.id
        world.start_sandbox("check")
        self.take(world.random.uniform(1, world.longest_gate))
        self.end_step(task)
        if "red" in self.troubles:
            raise Undecidable("the base itself is broken")
        is_short = world.progress(world.commits[self.commit], task) < world.steps_needed[task]
        is_unlucky = task in world.declared and world.random.random() < world.failing_gates
        if self.troubles or is_unlucky or (is_short and task in world.declared):
            raise Rejection("its gate failed")
        world.passes[log := f"{task}-{len(world.passes)}.log"] = Pass(task, "gate", False)
        return (log,)


class Progress(Fake):
    before_launch = before_moving = count_dispatch = start = nothing

    def is_on_branch(self, intent):
        return bool(intent) and intent.commit in self.world.branch()

    def can_reuse(self, intent, base):
        return base in (intent.commit, self.world.parents.get(intent.commit))

    def moved_by_others(self, head):
        return []

    def reject(self, task, rejection):
        return facts.Rejected(task=task, reason=rejection.reason)

    def complete(self, task, intent, _):
        passes = self.world.passes
        recorded = {log: passes[log]._replace(recorded=True) for log in intent.gates}
        self.write(lambda: passes.update(recorded))
        self.end_step(task.id)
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


class Keepers(Fake, keepers.Keepers):
    """The real one saves the work, while an agent runs and when it has ended."""

    environment = check_out = write_orders = _tear_down = nothing

    def __init__(self, spaces):
        super().__init__(spaces.world, spaces.host)
        self._plan, self._workspaces = Plan, spaces

    def folder(self, launch):
        folder = lane_folder(self.host.layout, launch)
        attempt = self.world.attempts.get(launch.address)
        folder.keeper = lambda: attempt if attempt and attempt.host is self.host else None
        return folder

    async def _watch(self, launch, keeper):
        await keeper.keeper_gone.wait()

    def stop(self, command):
        if attempt := self.world.attempts.get(command.launch.address):
            attempt.stop = command.reason
            if command.reason in ("pause", "amended") and attempt.host.cut_off_at is None:
                self.world.end(attempt, AttemptResult(Ending.STOPPED, interrupted=True))

    def conclude(self, launch, task, failure):
        if (attempt := self.world.attempts.get(launch.address)) is None:
            # The real one claims the attempt, so that no keeper can.
            self.host.given_up.add(launch.address)
            return failure
        attempt.agent.kill()
        if not launch.review:
            self.clear_up(launch)
        return attempt.result or AttemptResult(Ending.LOST, "its keeper was lost")


class Runner(Fake):
    open = close = nothing

    def start(self, launch, opened, env):
        self.take(0.2)
        with self.fence.held():
            if launch.address in self.host.given_up:
                raise CommandError("the attempt was given up")
            return self.world.attempts.get(launch.address) or self.world.start(launch, self.host)


class Branch(Fake, BranchWatch):
    """The real one looks at the base."""

    keep_watch = nothing_async

    def __init__(self, local):
        super().__init__(local.workspaces.world, local.workspaces.host)
        self._plan, self._environment = local.plan, local.environment
        self._workspaces = local.workspaces

    def survey(self, asked):
        if self.world.chance(0.02):
            return events.Unsurveyed("git failed")
        branch = self.world.branch()
        present = tuple(work for work in asked.works if work.landed[-1] in branch)
        missing = tuple(work for work in asked.works if work not in present)
        return events.Surveyed(branch[0], present=present, missing=missing)
