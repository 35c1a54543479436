"""Drives the core by hand: a test sends events, and takes the commands that come back."""

from capacity import Account
from orchestrator.core import commands, events, facts
from orchestrator.core.memory import TermMemory
from orchestrator.core.rules import Rules, TaskRule
from orchestrator.core.state import State
from orchestrator.core.step import step
from tests.simulation.history import is_replay

A, B = TaskRule("T-a"), TaskRule("T-b")
FINAL = TaskRule("T-final", ("T-a", "T-b"), gates_first=True, checks_all=True)


def landing(task, commit):
    return [
        facts.Intent(task=task, commit=commit, contract="", gates=()),
        facts.Landed(task=task, commit=commit),
    ]


class Term:
    def __init__(self, history, tasks=(A, B, FINAL), **rules):
        lead = facts.Lead(how="claim", address="lead", pid=1, started="", epoch=1)
        self.journal, self.memory, self.todo, self.now = [*history, lead], TermMemory(), [], 1000
        usual = {"lanes_per_account": {Account("claude", "one"): 2}, "max_gates": 2}
        self.state = State(Rules("t", tasks, **usual | rules), self.journal)
        self.send(events.TermStarted())

    def send(self, event):
        for command in step(self.state, self.memory, event, self.now):
            if isinstance(command, commands.Record):
                self.journal.append(command.fact)
            elif not isinstance(command, commands.WakeAt | commands.EndLanding):
                self.todo.append(command)
        assert is_replay(self.state, self.journal)

    def take(self, kind):
        taken = [each for each in self.todo if isinstance(each, kind)]
        self.todo = [each for each in self.todo if each not in taken]
        return taken

    def see(self, head, missing=(), rewritten=(), unchecked=()):
        (survey,) = self.take(commands.Survey)
        gone = tuple(work for work in survey.works if work.task in missing)
        other = tuple(work for work in survey.works if work.task in rewritten)
        rest = tuple(work for work in survey.works if work not in (*gone, *other))
        self.send(events.Surveyed(head, rest, other, gone, tuple(unchecked)))

    def land(self, commit):
        """Pass what is being landed, and give each task's `only_gates`."""
        landed = {each.task: each.subject.landing.only_gates for each in self.take(commands.Land)}
        for task in landed:
            intent, fact = landing(task, commit)
            self.send(events.Noted(intent))
            self.send(events.Finished(task, fact))
        return landed

    def settle(self, head):
        while any(isinstance(each, commands.Survey) for each in self.todo):
            self.see(head)

    def blocked(self):
        return [fact.task for fact in self.journal if isinstance(fact, facts.Blocked)]
