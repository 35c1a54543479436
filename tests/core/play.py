"""Plays the shell for the core. Surveys, readings, launches and packets succeed at once, and a
test says what the lanes and the developer do, and how checks end.
"""

import itertools
from dataclasses import replace

from capacity import Reading
from orchestrator.core import commands, events, facts
from orchestrator.core.letters import LETTERS
from orchestrator.core.memory import TermMemory
from orchestrator.core.rules import Rules, TaskRule, account_named
from orchestrator.core.state import State
from orchestrator.core.step import step
from orchestrator.model.attempts import AttemptResult, Ending
from tests.simulation.history import is_replay

START = 1000
IN_AN_HOUR = START + 3600


class Play:
    def __init__(self, tasks="a", pool=("pi@w1",), readings=(), lead=None, seats=1, **rules):
        """`readings` has the headroom of each account that `ak` knows. It resets in an hour."""
        tasks = tuple(TaskRule(each) if isinstance(each, str) else each for each in tasks)
        seats = dict.fromkeys(map(account_named, pool), seats)
        self.rules = Rules("t", tasks, seats, **{"retry_delay": 0, "max_gates": 4, **rules})
        self.readings, self.journal, self.given, self.now = dict(readings), [], [], START
        self._ids = (f"{number:016x}" for number in itertools.count())
        self.new_lead("claim", lead)

    def new_lead(self, how="takeover", account=None, asked=False):
        who = {"address": "lead", "pid": 1, "started": "", "account": account, "asked": asked}
        epoch = len(self.facts(facts.Lead)) + 1
        self.journal.append(facts.Lead(how=how, epoch=epoch, at=self.now, **who))
        self.state, self.memory = State(self.rules, self.journal), TermMemory()
        self.send(events.TermStarted(frozenset(map(account_named, self.readings))))

    def send(self, event):
        line = [event]
        while line:
            for command in step(self.state, self.memory, line.pop(0), self.now):
                self.given.append(command)
                line += filter(None, [self._answer(command)])
        assert is_replay(self.state, self.journal)

    def _answer(self, command):
        match command:
            case commands.Record(fact):
                self.journal.append(fact)
            case commands.Survey(works):
                return events.Surveyed("head", works)
            case commands.Probe(account):
                headroom = self.readings[str(account)]
                return events.Probed(account, Reading(headroom, headroom and IN_AN_HOUR))
            case commands.Prepare(_, launch):
                return events.Prepared(launch.task)
            case commands.WritePacket(task=task):
                return events.Finished(task, facts.Packet(task=task, path="p", tree="unchanged"))
            case commands.RunLane(launch, task) if task.handoff:
                return events.Noted(facts.Accepted(task=task.id, path="p", by=launch.address))
        return None

    def wait(self, seconds):
        self.now += seconds
        self.send(events.Tick())

    def post(self, kind, **fields):
        letter = LETTERS.validate_python({"id": next(self._ids), "kind": kind, **fields})
        self.send(events.LetterArrived(letter))
        return letter.id

    def say(self, task, text, to="lead", kind="notice", **fields):
        return self.post(kind, sender=self.address(task), to=to, text=text, **fields)

    def signal(self, task, **signal):
        self.post("signal", sender=self.address(task), signal=signal)

    def cap(self, profile, percent):
        self.post("cap", cap={"profile": profile, "percent": percent})

    def amend(self, rules=None, **outcome):
        """`rules` has the fields of the rules that the amendment changes."""
        request = self.post("apply", task="")
        amended = facts.Amended(request=request, contract="", affects_all=False, **outcome)
        self.journal.append(amended)
        self.rules = replace(self.rules, **rules or {})
        self.state.become(State(self.rules, self.journal))
        self.send(events.PlanAmended(amended))

    def end(self, task="a", ending="done", **fields):
        was_stopped = ending == "stopped"
        result = AttemptResult(Ending(ending), interrupted=was_stopped, **fields)
        self.send(events.LaneEnded(task, result))

    def conclude(self, fact):
        """End the task's landing with this fact."""
        assert fact.task in self.memory.landings
        self.send(events.Finished(fact.task, fact))

    def land(self, task="a"):
        """End its lane if it has one, and pass its checks."""
        if self.task(task).lane:
            self.end(task)
        self.send(events.Noted(facts.Intent(task=task, commit="head", contract="", gates=())))
        self.conclude(facts.Landed(task=task, commit="head"))

    def task(self, name="a"):
        return self.state.tasks[name]

    def address(self, task):
        return self.task(task).lane.launch.address

    def facts(self, kind):
        return [fact for fact in self.journal if isinstance(fact, kind)]

    def commands(self, kind):
        return [command for command in self.given if isinstance(command, kind)]

    def running(self):
        return [task.id for task, _ in self.state.lanes()]

    def used(self):
        return [launch.account for launch in self.facts(facts.Launch)]

    def mail(self, mailbox):
        return [each.message.text for each in self.state.deliveries if each.mailbox == mailbox]
