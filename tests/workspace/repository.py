"""A developer's repository, with the workspaces of one task and no lead."""

import os
import subprocess
from functools import cached_property

from orchestrator.model.preparation import Preparation
from orchestrator.plan.layout import Layout
from orchestrator.settings.model import Settings
from orchestrator.system.git import Git
from orchestrator.workspace.access import WorkspaceAccess
from orchestrator.workspace.workspaces import Workspaces
from tests.support.swarm import Project, account, task

TASK = "T-a"


class Repository(Project):
    """One task's workspaces, used without a lead. The plan starts when they are first needed."""

    copied = ()

    def enter(self, monkeypatch):
        """Give this process the variables and the folder that a command would have."""
        # The git under test is the first on the PATH that pytest was given.
        self.env["PATH"] = os.environ["PATH"]
        for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
            monkeypatch.delenv(name, raising=False)
        for name, value in self.env.items():
            if name != self.marker:
                monkeypatch.setenv(name, value)
        monkeypatch.chdir(self.repo)
        return self

    @cached_property
    def layout(self):
        self.git("branch", "swarm/demo")
        (folder := self.repo / ".dwp/plans/demo").joinpath("swarm").mkdir(parents=True)
        base = self.git("rev-parse", "HEAD").strip()
        return Layout.create(folder, {"name": "demo", "base": base, "base_name": "main"})

    @cached_property
    def workspaces(self):
        git = Git(self.repo)

        def move_refs(*lines):
            git("update-ref", "--stdin", stdin="".join(f"{line}\n" for line in lines))

        return Workspaces(
            self.layout, git, Preparation(copied=self.copied), move_refs, self.warnings.append
        )

    @cached_property
    def warnings(self):
        return []

    @property
    def lane(self):
        return self.workspaces.lane(TASK)

    def sh(self, script, cwd, env=None):
        return subprocess.check_output(
            ["sh", "-ec", script], cwd=cwd, env=env or self.env, text=True
        )

    def attempt(self, script, setup=None):
        """Run `setup` and then an agent's script, as a keeper does, and save the work."""
        self.workspaces.ensure(TASK)
        if setup:
            self.lane.disown_changes()
            self.sh(setup, self.lane.path)
            self.lane.own_changes()
        self.sh(script, self.lane.path)
        return self.workspaces.checkpoint(TASK)

    def changed(self, work):
        return self.git("diff", "--name-only", work.start, work.commit).split()

    def for_checks(self, commit=None):
        workspace = self.workspaces.for_checks(self.layout.landing_trees / "check")
        workspace.hold(commit or self.workspaces.head())
        return workspace

    def access(self, **settings):
        document = {
            "name": "demo",
            "goal": "Make some files",
            "agents": {"local": {"command": ["true"]}},
            "accounts": [account("w1")],
            "tasks": [task("a")],
        }
        settings = Settings.model_validate(document | settings)
        return WorkspaceAccess(self.workspaces.source, settings, self.env, (), self.layout.home)

    def gate(self, access, workspace, command):
        """Its exit code and output."""
        said, runner = bytearray(), access.runner(workspace.path, {})
        code = runner.run(command, cwd=workspace.path, env=self.env, timeout=60, output=said.extend)
        return code, said.decode()
