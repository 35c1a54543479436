"""The real core, in a model of the shell that takes the steps of `orchestrator.lead` in order."""

import math

from capacity import Reading
from orchestrator.core import commands, events, facts
from orchestrator.core.state import State
from orchestrator.core.step import step
from orchestrator.core.turn import Memory
from orchestrator.errors import Deposed
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.views.audit.checker import Pass
from tests.simulation.world import Lane, Owner

CONTRACT = "contract"
INSTANT = 0.01


class Lead(Owner):
    """`without` names a safeguard to leave out: `fence`, `acceptance` or `gate`."""

    def __init__(self, world, how, without=None):
        super().__init__()
        self.world, self.without, self.way_out = world, without, None
        world.epoch += 1
        self.epoch = world.epoch
        self._append(facts.Lead(how=how, address=f"lead{self.epoch}", pid=self.epoch, started=""))
        self.state, self.memory = State(world.rules, world.journal), Memory()
        self._locked, self._lock_waiters = False, []
        self._reading, self._reading_waiters = False, []
        self._wake_at = math.inf
        self._spawn(self._begin())

    def notice_wall_time(self):
        """The lead looks at the wall clock every few seconds, and so finds that it has slept."""
        self._spawn(self._alarm(self._wake_at), self.world.random.uniform(0, 5))

    def _spawn(self, process, after=0.0):
        def guarded():
            try:
                yield from process
            except Deposed:
                self.dead = True

        self.world.spawn(self, guarded(), after)

    def _fenced(self, write):
        """A fault may strike on either side of a write, and never inside it."""
        yield INSTANT
        if self.world.epoch != self.epoch and self.without != "fence":
            raise Deposed
        result = write()
        yield INSTANT
        return result

    def _append(self, fact):
        self.world.journal.append(
            fact.model_copy(update={"epoch": self.epoch, "at": self.world.now})
        )

    def _begin(self):
        yield from self._handle(events.SuccessionChanged((events.WaitingLead("deputy"),)))
        yield from self._read_letters()
        yield from self._handle(events.TermStarted(self.world.askable))
        while True:
            yield from self._read_letters()
            if not self.world.spool:
                yield self.world.listeners

    def _read_letters(self):
        world = self.world
        while self._reading:
            yield self._reading_waiters
        self._reading = True
        for letter in list(world.spool):
            yield from self._handle(events.LetterArrived(letter))
            yield from self._fenced(lambda it=letter: it in world.spool and world.spool.remove(it))
        self._reading = False
        world.wake(self._reading_waiters)

    def _handle(self, event):
        while self._locked:
            yield self._lock_waiters
        self._locked = True
        for command in step(self.state, self.memory, event, self.world.now):
            if isinstance(command, commands.Write):
                yield from self._fenced(lambda it=command: self._write(it))
            else:
                self._dispatch(command)
        if self.way_out:
            yield from self._fenced(self._leave)
        self._locked = False
        self.world.wake(self._lock_waiters)

    def _leave(self):
        if isinstance(self.way_out, commands.Release):
            self._append(facts.Released(why=self.way_out.why))
        else:
            self._append(facts.Handover(to=self.way_out.to, reason=self.way_out.reason))
        self.dead = True

    def _write(self, command):
        world = self.world
        match command:
            case commands.Record(fact):
                world.journal.append(fact)
            case commands.Deliver(delivery):
                world.mail.setdefault(delivery.mailbox, set()).add(delivery.message.id)
            case commands.StopLane(launch, reason):
                lane = world.lanes.setdefault(launch.address, Lane(launch))
                lane.stop = reason
                if reason == "pause" and lane.writing and not lane.keeper.dead:
                    world.end(lane, AttemptResult(Ending.STOPPED, interrupted=True))

    def _dispatch(self, command):
        match command:
            case commands.WakeAt(moment):
                if moment != self._wake_at:
                    self._wake_at = moment
                    self._spawn(self._alarm(moment))
            case commands.HandOver() | commands.Release():
                self.way_out = command
            case commands.Probe(account):
                self._spawn(self._probe(account))
            case commands.Survey(works):
                self._spawn(self._survey(works))
            case commands.RunLane(launch, task):
                self._spawn(self._run_lane(launch, task))
            case commands.Prepare() | commands.WritePacket() | commands.Land():
                self._spawn(self._work_on_task(command))

    def _alarm(self, moment):
        while moment == self._wake_at != math.inf:
            if moment <= self.world.now:
                self._wake_at = math.inf
                yield from self._handle(events.Tick())
                return
            yield moment - self.world.now + INSTANT

    def _survey(self, works):
        branch = self.world.branch
        present = tuple(work for work in works if work.landed[-1] in branch)
        missing = tuple(work for work in works if work not in present)
        seen = events.Surveyed(branch[-1], present=present, missing=missing)
        yield INSTANT
        failed = self.world.chance(0.02)
        yield from self._handle(events.Unsurveyed("git failed") if failed else seen)

    def _probe(self, account):
        reading = self.world.reading(account)
        yield self.world.random.uniform(10, 90) if self.world.chance(0.1) else 0.5
        yield from self._handle(
            events.Probed(account, Reading(None) if self.world.chance(0.1) else reading)
        )

    def _work_on_task(self, command):
        world, task = self.world, command.task
        yield 0.2
        if world.chance(0.03):
            event = events.Contended(task, "a git lock is held")
        elif world.chance(0.02):
            event = events.Finished(task, facts.Setback(task=task, reason="git failed"))
        elif isinstance(command, commands.Prepare):
            event = events.Prepared(task)
        elif isinstance(command, commands.WritePacket):
            event = events.Finished(task, (yield from self._write_packet(task)))
        else:
            event = events.Finished(task, (yield from self._land(command.subject)))
        yield from self._handle(event)

    def _write_packet(self, task):
        world = self.world
        path, tree = f"packet-{world.awake}-{task}", tuple(world.worktrees[task])
        yield from self._fenced(lambda: world.packets.update({path: tree}))
        return facts.Packet(task=task, path=path, tree=str(len(tree)))

    def _run_lane(self, launch, task):
        world = self.world
        lane = world.lanes.setdefault(launch.address, Lane(launch))
        if not lane.claimed and lane.result is None:
            if task.handoff and self.without != "acceptance":
                yield from self._accept(launch, task.handoff.packet)
            yield from self._fenced(lambda: lane.claimed or world.start(lane))
        elif not lane.keeper.dead:
            adopted = facts.Adopted(task=task.id, attempt=launch.attempt, keeper=1)
            yield from self._handle(events.Noted(adopted))
        while not lane.keeper.dead:
            yield lane.waiters
        if lane.result is None:
            yield 1
            lane.agent.dead = True
            lost = AttemptResult(Ending.LOST, "its keeper was lost")
            yield from self._fenced(lambda: setattr(lane, "result", lost))
        yield from self._read_letters()
        yield from self._handle(events.LaneEnded(task.id, lane.result))

    def _accept(self, launch, packet):
        while self.world.packets.get(packet) != tuple(self.world.worktrees[launch.task]):
            if packet:
                mismatch = facts.Mismatch(path=packet, differences=("its files differ",))
                yield from self._handle(events.Noted(mismatch))
            fresh = yield from self._write_packet(launch.task)
            yield from self._handle(events.Noted(fresh))
            packet = fresh.path
        accepted = facts.Accepted(task=launch.task, path=packet, by=launch.address)
        yield from self._handle(events.Noted(accepted))

    def _land(self, task):
        world, intent = self.world, task.intent
        while True:
            if intent and (intent.commit in world.branch or (yield from self._move(intent))):
                recorded = {log: world.passes[log]._replace(recorded=True) for log in intent.gates}
                yield from self._fenced(lambda passes=recorded: world.passes.update(passes))
                return facts.Landed(task=task.id, commit=intent.commit)
            head, work = world.branch[-1], world.worktrees[task.id]
            commit = f"{len(world.commits)}+{len(world.branch)}"
            world.commits[commit] = world.commits[head] | frozenset(work)
            logs = []
            if self.without != "gate":
                yield world.random.uniform(1, 60)
                if world.progress(world.commits[commit], task.id) < world.steps_needed[task.id]:
                    return facts.Rejected(task=task.id, reason="its gate failed")
                logs.append(f"{commit}.log")
                world.passes[logs[0]] = Pass(task.id, "gate", False)
            intent = facts.Intent(task=task.id, commit=commit, contract=CONTRACT, gates=tuple(logs))
            if task.rule.protocol_change and task.cleared_by_lane != str(len(work)):
                return facts.Proposed(task=task.id, base=head, work=str(len(work)), intent=intent)
            yield from self._handle(events.Noted(intent))

    def _move(self, intent):
        """A commit's name ends in its place on the branch."""

        def move():
            if fits := intent.commit.endswith(f"+{len(self.world.branch)}"):
                self.world.branch.append(intent.commit)
            return fits

        return (yield from self._fenced(move))
