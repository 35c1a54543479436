"""What `check` and `run` find out about the repository and the machine before any agent starts."""

import os

import pytest

from orchestrator.app.starting import ready_plan
from orchestrator.cli.commands.setup import check
from orchestrator.core.facts import Blocked
from orchestrator.errors import BadInput
from orchestrator.system.sandbox import kinds
from tests.support.swarm import task


def refusal(project):
    """What `run` says as it refuses to make the plan."""
    with pytest.raises(BadInput) as raised:
        ready_plan(None)
    assert project.folder is None
    return str(raised.value)


@pytest.fixture
def _without_namespaces(monkeypatch):
    ask = kinds.why_unusable

    def why_unusable(name, *others, **options):
        return "it is forbidden" if name != "landlock" else ask(name, *others, **options)

    monkeypatch.setattr(kinds, "why_unusable", why_unusable)


@pytest.mark.usefixtures("_without_namespaces")
def test_a_sandbox_that_cannot_start_stops_check_and_run_with_the_remedy(project):
    project.write([task("a")], sandbox={"network": False})
    said = refusal(project)
    assert "no sandbox can start" in said and "`sandbox = false`" in said
    with pytest.raises(BadInput, match="no sandbox can start"):
        check()
    project.write([task("a")], sandbox=False)
    ready_plan(None)


@pytest.mark.usefixtures("_without_namespaces")
@pytest.mark.parametrize("sandbox", [True, False])
def test_without_mounts_an_npm_link_is_refused(project, install, sandbox):
    if sandbox and (problem := kinds.why_unusable("landlock")):
        pytest.skip(problem)
    project.commit({"package.json": "{}\n"})
    (modules := project.root / "global/node_modules").mkdir(parents=True)
    (modules / "mine").symlink_to(project.repo)
    install("npm", f"echo {modules}")
    project.write([task("a")], sandbox=sandbox)
    assert "npm unlink --global mine" in refusal(project)


def test_a_setup_that_cannot_work_on_the_base_stops_run(project):
    project.write([task("a")], setup="echo No such package.; exit 7")
    said = refusal(project)
    assert "exits with 7" in said and "No such package." in said


def test_a_workdir_that_the_base_lacks_is_refused(project):
    project.write([task("a")], workdir="packages/gone")
    assert "workdir" in refusal(project)


def test_a_linked_plan_folder_is_refused(project):
    (project.root / "elsewhere").mkdir()
    (project.repo / ".dwp").symlink_to(project.root / "elsewhere")
    project.write([task("a")])
    assert "behind a link" in refusal(project)
    assert not list((project.root / "elsewhere").iterdir())


def test_the_developers_own_plans_stay_visible_to_git(project):
    project.commit({".dwp/plans/PLAN_001_mine/README.md": "Mine.\n"})
    project.write([task("a")])
    ready_plan(None)
    (project.repo / ".dwp/plans/PLAN_001_mine/new.md").write_text("New.\n")
    untracked = project.git("status", "--porcelain").split()[1::2]
    assert untracked == [".dwp/plans/PLAN_001_mine/new.md", "swarm.toml"]


def test_check_leaves_the_index_alone_and_says_what_will_surprise(project, monkeypatch, capsys):
    (project.repo / "agent.sh").write_text("true\n")
    tasks = [task("a", brief="Connect as hunter2hunter2.")]
    project.write(tasks, agents={"local": {"command": ["sh", "agent.sh"]}})
    os.utime(project.repo / "README.md", (1, 1))
    index = (project.repo / ".git/index").read_bytes()
    monkeypatch.setenv("DB_PASSWORD", "hunter2hunter2")
    assert check() == 0
    said = capsys.readouterr().out
    for part in ("agent.sh", "value of DB_PASSWORD"):
        assert part in said
    assert (project.repo / ".git/index").read_bytes() == index


def test_check_shows_an_open_escalation(project, capsys):
    project.write([task("a")])
    records, _ = ready_plan(None)
    records.write(Blocked(task="T-a", escalation="C4", needs="Look at its log."))
    assert check() == 0
    assert "T-a needs you (C4)" in capsys.readouterr().out
    assert project.status()["tasks"][-1]["state"] == "pending"
