"""A plan whose task `a` is attempted, checked and landed in this process, in the real sandbox."""

import subprocess

import pytest

from orchestrator.app.starting import checked_settings
from orchestrator.lead.checks.check_slots import CheckSlots
from orchestrator.lead.checks.task_commands import Rejection
from orchestrator.lead.environment import Environment
from orchestrator.lead.fence import Fence, epoch_blob
from orchestrator.lead.landing.task_checks import TaskChecks
from orchestrator.plan.live_plan import LivePlan
from orchestrator.plan.opening import open_plan
from orchestrator.plan.records import PlanRecords
from orchestrator.system.files import write_json
from orchestrator.system.git import Git
from orchestrator.workspace.workspaces import Workspaces
from tests.support.swarm import task
from tests.workspace.repository import TASK, Repository


class Planned(Repository):
    def begin(self, fields=None, **settings):
        """Open a plan with these fields for its task, which by default may change anything."""
        self.write([task("a", **{"touches": ".", **(fields or {})})], **settings)
        self.open()

    def open(self):
        """Open the plan of `swarm.toml`, as its first lead does."""
        layout = self.layout = open_plan(*checked_settings(None))
        write_json(layout.epoch_file, 1)
        git = Git(self.repo)
        git("update-ref", layout.epoch_ref, epoch_blob(git, 1))
        warn = self.warnings.append
        plan = self.plan = LivePlan(PlanRecords(layout), warn)
        fence = self.fence = Fence(layout, 1)
        self.environment = Environment(plan, fence, ())
        self.workspaces = Workspaces(
            layout, fence.git, plan.settings.preparation, fence.move_refs, warn
        )
        self.slots = CheckSlots(self.environment, self.workspaces)
        self.task = plan.state().tasks[TASK]

    def attempt(self, script):
        """Run `setup` and then an agent's script, each in its sandbox. Give what that printed."""
        access, path = self.environment.access, self.lane.path
        self.workspaces.ensure(TASK)
        if setup := self.plan.settings.setup:
            self.lane.disown_changes()
            self._confined(access.for_commands(path, self.env), setup)
            self.lane.own_changes()
        self.task.attempts += 1
        self.task.past.accounts.append("local@w1")
        return self._confined(access.for_agent(path, [], [], []), script)

    def land(self):
        """Check the work and move the branch. Give the names of the files that have changed."""
        head, proof = self.workspaces.head(), TaskChecks(self.slots, self.task)
        if not self.plan.ledger.started(TASK):
            self.plan.ledger.start(TASK, fingerprint={"revision": head, "dirty": ""})
        try:
            proof.prepare()
            proof.merge(head)
            self.workspaces.land(TASK, proof.check(self.plan.ledger.contract_id).commit, head)
        finally:
            proof.close()
        self.checked_in = proof.slot.path
        return self.git("diff", "--name-only", head, "swarm/demo").split()

    def rejection(self):
        with pytest.raises(Rejection) as raised:
            self.land()
        return raised.value.reason

    def why_kept(self, **options):
        """Remove the lane's workspace after a landing, or give the reason why it stays."""
        made = self.task.landing.baseline.made
        return self.workspaces.remove_if_landed(TASK, made, self.checked_in, **options)

    def _confined(self, policy, script):
        sandbox = self.environment.access.sandbox
        argv, env = sandbox.wrap(policy, ["sh", "-c", script], self.env, "exec")
        return subprocess.check_output(argv, cwd=self.lane.path, env=env, text=True)
