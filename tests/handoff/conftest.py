import os
import subprocess

import pytest

import handoff


class Desk:
    """A real repository with a plan folder inside it."""

    def __init__(self, root):
        self.checkout = root
        self.plan = root / ".dwp" / "plans" / "PLAN_001_demo"
        self.folder = self.plan / "analysis_results" / "handoff"
        self.plan.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")
        self.commit("app.py")

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        command = ["git", "-C", self.checkout, *identity, *arguments]
        return subprocess.check_output(command, text=True, stderr=subprocess.PIPE).strip()

    def commit(self, name):
        (self.checkout / name).write_text(f"# {name}\n")
        self.git("add", name)
        self.git("commit", "-qm", f"Add {name}")

    def fields(self, **changes):
        return {
            "task": "T-a",
            "reason": "capacity_critical",
            "next": ["finish the parser"],
            "from": {"pane": "local:a:1"},
            **changes,
        }

    def write(self, options=None, **changes):
        options = {"contract_id": "c1", **(options or {})}
        return handoff.write_packet(self.plan, self.checkout, self.fields(**changes), **options)

    def accept(self, **options):
        options = {"pane": "local:a:2", "contract_id": "c1", **options}
        return handoff.accept_packet(self.plan, self.checkout, **options)

    def records(self):
        return {path: path.read_bytes() for path in self.plan.rglob("*") if path.is_file()}


@pytest.fixture
def make_desk(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    return lambda name: Desk(tmp_path / name)


@pytest.fixture
def desk(make_desk):
    return make_desk("project")
