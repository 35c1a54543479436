"""A project whose commands and lead run in the test's own process, on real git and records.

There is no deputy, keeper or checkpoint of the records, and a run never waits. An agent is its
shell script, run to its end. The sandbox is off unless a test turns it on, and then holds only
checks. tests/swarm has what needs the real processes.
"""

import io
import os
import shlex
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from copy import deepcopy
from functools import partial
from types import SimpleNamespace
from typing import ClassVar
from unittest.mock import patch

import anyio
import pytest

from orchestrator import cli
from orchestrator.app import child_process
from orchestrator.app.starting import ready_plan
from orchestrator.core import commands, facts
from orchestrator.herdr.terminal import HerdrTerminal
from orchestrator.lead.attempts.attempt import Attempts
from orchestrator.lead.attempts.runner import AttemptRunner, lane_folder
from orchestrator.lead.landing.task_checks import TaskChecks
from orchestrator.lead.leadership import Leadership
from orchestrator.lead.term import Term
from orchestrator.lead.term_services import TermServices
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.system.processes import Process
from orchestrator.views.report.markdown import pull_request_parts
from orchestrator.workspace.dependencies import Dependencies
from tests.simulation.fakes import nothing, nothing_async
from tests.support.swarm import Project

NO_DEPUTIES = SimpleNamespace(ensure=list, waiting=list)
GONE = Process(2**22 + 1, "never")


class Bench(Project):
    """A test may set `meanwhile` to a function, which is called with each launch as it works."""

    meanwhile = staticmethod(nothing)
    _stops_before_final = False
    by_repo: ClassVar = {}

    def write(self, tasks, agent="finish", **settings):
        super().write(tasks, agent, **{"sandbox": False, "retry_delay": "1ms", **settings})

    def cli(self, *arguments, code=0, env=None, cwd=None, stdin=""):
        out, err = (io.TextIOWrapper(io.BytesIO(), write_through=True) for _ in range(2))
        if isinstance(stdin, str):
            stdin = io.TextIOWrapper(io.BytesIO(stdin.encode()))
        with (
            patch.multiple(sys, argv=["swarmlead", *map(str, arguments)], stdin=stdin),
            pytest.MonkeyPatch.context() as variables,
            chdir(cwd or self.repo),
            redirect_stdout(out),
            redirect_stderr(err),
            pytest.raises(SystemExit) as ended,
        ):
            # `patch.dict` would empty the environment for a moment, under the lead's threads.
            for name, value in (env or {}).items():
                variables.setenv(name, str(value))
            cli.main()
        said = [stream.buffer.getvalue().decode() for stream in (out, err)]
        assert code in (None, ended.value.code or 0), "\n".join([str(ended.value.code), *said])
        return subprocess.CompletedProcess(arguments, ended.value.code or 0, *said)

    def land(self, **options):
        """Run until only the final task is left, which few tests need."""
        with patch.object(self, "_stops_before_final", True):
            done = self.cli("run", code=3, **options)
        left = [each.id for each in self.state().tasks.values() if not each.closed]
        assert left == ["T-final"], done.stdout
        return done

    def give(self, task):
        """Run the command that a waiting task names, as a person at a terminal."""
        reason = self.task_status(task.removeprefix("T-"))["reason"]
        program, *words = shlex.split(reason.rpartition("; run: ")[2])
        assert program == "swarmlead"
        controller, terminal = os.openpty()
        with os.fdopen(controller, "rb"), os.fdopen(terminal) as stdin:
            os.write(controller, b"yes\n")
            self.cli(*words, stdin=stdin)

    def open(self):
        """Make the plan, and run nothing."""
        with chdir(self.repo):
            return ready_plan(None)[0]

    def state(self):
        return PlanRecords(Layout(self.folder)).state()

    def record(self, *history):
        records = PlanRecords(Layout(self.folder)) if self.folder else self.open()
        for fact in history:
            records.write(fact)
        return records

    def parts(self):
        """Take the lead, and give the parts of its term for a test to call."""
        leadership = Leadership(self.open())
        return self._parts(leadership, take_lead(leadership), nothing, nothing_async)

    def check(self, parts, name="a", script=None):
        """Check a task as a landing would, after `script` has worked on it."""
        task = deepcopy(parts.state.tasks[f"T-{name}"])
        if script:
            parts.local.workspaces.ensure(task.id)
            subprocess.run(["sh", "-ec", script], cwd=self.worktree(name), check=True)
            task.attempts, task.landing.baseline = 1, facts.Baseline(task=task.id, commit="")
        parts.progress.start(task.id)
        proof = TaskChecks(parts.local.slots, task)
        try:
            proof.prepare()
            proof.merge(parts.local.workspaces.head())
            return proof.check(parts.local.plan.ledger.contract_id)
        finally:
            proof.close()

    def _parts(self, leadership, fence, warn, emit):
        terminal = HerdrTerminal(leadership.records, None, no_wait=True, follows_agent=False)
        with patch("orchestrator.lead.lane_services.Attempts", self._attempts(fence)):
            parts = TermServices(leadership, terminal, pull_request_parts, True, fence, warn, emit)
        parts.checkpoints = SimpleNamespace(begin=nothing, save=nothing, keep_up=nothing_async)
        return parts

    def _attempts(self, fence):
        return lambda keepers, _, panes: Attempts(
            keepers, _InlineRunner(fence, self, keepers), panes
        )


def lead(records, options, display=None):
    """Stands in for the process that would lead this plan."""
    bench, leadership = Bench.by_repo[records.layout.repo], Leadership(records)
    told = len(records.history())
    fence = take_lead(leadership, account=options.account, without_agents=options.without_agents)

    async def run():
        term = _TermWithoutFinal if bench._stops_before_final else Term
        await term(records, fence, NO_DEPUTIES, partial(bench._parts, leadership)).run()

    anyio.run(run)
    if display:
        display.show(records.history(told))
    return records.lead_status().released.why


def start_child(repo, go_ahead):
    with chdir(repo):
        return os.fsdecode(child_process.start(go_ahead, no_wait=True))


def take_lead(leadership, **fields):
    me = facts.Lead(how="claim", address="lead", **Process.current()._asdict(), **fields)
    return leadership.take(leadership.records.lead_status(), me, NO_DEPUTIES)


def launch(number=1, account="local@w1", token="t"):
    place = {"address": f"local:{token}:lane{number}", "slot": 1, "delegated": True}
    return facts.Launch(task="T-a", attempt=number, number=number, account=account, **place)


class _TermWithoutFinal(Term):
    def _dispatch(self, command):
        is_final = isinstance(command, commands.Land) and command.subject.rule.checks_all
        super()._dispatch(commands.Release("parked") if is_final else command)


class _InlineRunner(AttemptRunner):
    def __init__(self, fence, bench, keepers):
        super().__init__(fence)
        self._bench, self._workspaces = bench, keepers._workspaces

    def start(self, launch, opened, env):
        lane = lane_folder(self._layout, launch)
        workspace, orders = self._workspaces.lane(launch.task), lane.orders()
        for step, command in orders.steps.items():
            dependencies = Dependencies(workspace.checkout, self._workspaces.preparation)
            note = dependencies.begin(step, orders.tree)
            subprocess.run(command, shell=True, cwd=env["PWD"], env=env, check=True)
            note()
        workspace.own_changes()
        with lane.output.open("wb") as output:
            code = subprocess.run(
                lane.orders().command,
                input=(lane.brief.read_text() + lane.addendum()).encode(),
                cwd=env["PWD"],
                env=env,
                stdout=output,
                stderr=output,
            ).returncode
        self._bench.meanwhile(launch)
        if lane.stop_request():
            lane.write_result(AttemptResult(Ending.STOPPED, interrupted=True))
        else:
            lane.write_result(AttemptResult(Ending.CRASH if code else Ending.DONE))
        return GONE
