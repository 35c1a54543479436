"""The core by itself: no I/O, no clock, and a state that its own facts rebuild."""

import ast
import random
from pathlib import Path

import pytest

import orchestrator.core
from capacity import Account, Reading
from orchestrator.core import commands, events, facts
from orchestrator.core.memory import TermMemory
from orchestrator.core.rules import Rules, TaskRule
from orchestrator.core.state import State
from orchestrator.core.step import step
from orchestrator.model.attempts import AttemptResult, Ending
from tests.simulation.history import is_replay

ONE, TWO = Account("claude", "one"), Account("codex", "two")
ENDINGS = [Ending.DONE] * 5 + [
    Ending.CRASH,
    Ending.USAGE_LIMIT,
    Ending.OVERLOAD,
    Ending.CONTEXT_FULL,
]


def test_the_core_imports_no_clock_and_no_io():
    forbidden = {"os", "time", "datetime", "pathlib", "subprocess", "random", "anyio", "ledger"}
    for path in Path(orchestrator.core.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = [getattr(node, "module", None) or alias.name for alias in node.names]
                assert not forbidden & {module.partition(".")[0] for module in modules}, path


class World:
    """Answers the core's commands in a random order, and now and then replaces the lead."""

    def __init__(self, seed):
        self.random, self.now, self.journal = random.Random(seed), 1000.0, []
        names = [f"T-{number}" for number in range(10)]
        tasks = [
            TaskRule(name, tuple(self.random.sample(names[:n], min(n, 1))), delegable=n % 4 > 0)
            for n, name in enumerate(names)
        ]
        self.rules = Rules("t", tuple(tasks), {ONE: 2, TWO: 1}, max_lanes=3, max_attempts=99)
        self.epoch, self.released = 0, None
        self.new_lead()

    def new_lead(self):
        self.epoch += 1
        lead = facts.Lead(how="handover", address="a", pid=1, started="", epoch=self.epoch)
        self.journal.append(lead)
        stored = [facts.Fact.parse(fact.statement()) for fact in self.journal]
        self.state, self.memory, self.open = State(self.rules, stored), TermMemory(), []
        self.send(events.TermStarted(frozenset([TWO])))

    def send(self, event):
        for command in step(self.state, self.memory, event, self.now):
            match command:
                case commands.Record(fact):
                    self.journal.append(fact)
                case commands.WakeAt(moment):
                    self.wake_at = moment
                case commands.Release(why):
                    self.released = why
                case commands.Retire():
                    pass
                case _ if isinstance(command, commands.Effect):
                    self.open.append(command)

    def advance(self):
        if not self.open:
            assert self.wake_at < float("inf"), "nothing runs, and nothing will wake the lead"
            self.now = self.wake_at
            return self.send(events.Tick())
        self.now += 1
        match self.open.pop(self.random.randrange(len(self.open))):
            case commands.Probe(account):
                reading = Reading(self.random.choice([None, 5, 20, 80, 90]), self.now + 500)
                self.send(events.Probed(account, reading))
            case commands.Survey(works):
                self.send(events.Surveyed("c", present=works))
            case commands.Prepare(_, launch):
                self.send(events.Prepared(launch.task))
            case commands.RunLane(launch, task):
                if task.handoff:
                    self.send(events.Noted(facts.Accepted(task=task.id, path="p", by="b")))
                self.send(events.LaneEnded(task.id, AttemptResult(self.random.choice(ENDINGS))))
            case commands.WritePacket() as command:
                packet = facts.Packet(task=command.task, path="p", tree=str(self.now))
                self.send(events.Finished(command.task, packet))
            case commands.Land(task=task):
                intent = facts.Intent(task=task, commit="c", contract="", gates=())
                self.send(events.Noted(intent))
                passed, failed = (
                    facts.Landed(task=task, commit="c"),
                    facts.Rejected(task=task, reason="r"),
                )
                self.send(events.Finished(task, self.random.choice([passed, passed, failed])))
        return None


@pytest.mark.parametrize("seed", range(25))
def test_any_order_of_outcomes_keeps_the_limits_and_ends_the_plan(seed):
    world = World(seed)
    for _ in range(2000):
        world.new_lead() if world.random.random() < 0.03 else world.advance()
        lanes = list(world.state.lanes())
        assert len(lanes) <= 3
        assert sum(lane.account == TWO for _, lane in lanes) <= 1
        assert sum(not lane.launch.delegated for _, lane in lanes) <= 1
        assert not any(world.state.open_needs(task) for task, _ in lanes)
        if world.released:
            break
    assert world.released == "done"
    assert is_replay(world.state, world.journal)
