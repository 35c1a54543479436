"""What the lead asks `ak`, which is a stand-in, and how it selects an account's login."""

import time

import pytest

from capacity import Account
from capacity.ak import Ak
from orchestrator.app.starting import own_account
from orchestrator.lead.attempts.confinement import setup_policy
from orchestrator.plan.logins import Logins
from orchestrator.settings.validation import read_settings
from tests.inprocess.bench import launch
from tests.support.swarm import account, task

IN_AN_HOUR = int(time.time()) + 3600


def plan(project, tasks, agent="finish", profiles=("w1",), kind="pi", **settings):
    agents = {kind: {"command": project.script(agent)}}
    pool = [account(profile, kind) for profile in profiles]
    project.write(tasks, agent, **{"agents": agents, "accounts": pool, **settings})


def test_only_a_reading_turns_a_crash_into_a_limit(project, ak):
    ak.set_account("pi", "w1", 90)
    plan(project, [task("a")], "echo usage limit reached; exit 1")
    project.meanwhile = lambda lane: ak.set_account(
        "pi", "w1", 60 if lane.attempt == 1 else 0, resets_at=IN_AN_HOUR
    )
    project.cli("run", code=3)
    assert [(e["ending"], e["charged"], e.get("resets_at")) for e in project.facts("end")] == [
        ("crash", True, None),
        ("usage_limit", False, IN_AN_HOUR),
    ]


def test_a_lead_that_ak_did_not_launch_has_no_account(project, ak, capsys):
    plan(project, [task("a")], lead={"account": "self"})
    assert own_account(read_settings(project.repo / "swarm.toml")) is None
    assert "the lead has none" in capsys.readouterr().err


@pytest.mark.parametrize("env", [{}, {"EDITOR": "true"}], ids=["plain", "with-other-variables"])
def test_a_built_in_agent_gets_its_profile(project, ak, monkeypatch, env):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", "/the/shells/login")
    ak.set_account("claude", "w1", 90)
    plan(project, [task("a")], kind="claude", accounts=[account("w1", "claude", env=env)])
    logins = Logins(read_settings(project.repo / "swarm.toml"), Ak())
    assert logins.env(Account("claude", "w1"))["CLAUDE_CONFIG_DIR"] == ak.home("claude", "w1")


def test_a_profile_that_ak_cannot_find_never_runs_on_the_default_login(project, ak):
    plan(project, [task("a")], profiles=["typo"], kind="claude")

    project.cli("run", "--no-wait", code=3)

    (escalation,) = project.status()["escalations"]
    assert escalation["class"] == "C2"
    assert "ak cannot say where claude@typo is" in escalation["needs"]
    assert not (project.worktree("a") / "a.txt").exists()
    assert (len(ak.calls("env")), ak.leases()) == (1, [])


def test_ak_run_is_told_to_bypass_where_the_developer_says_so(project, ak):
    ak.set_account("pi", "w1", 90)
    agents = {"pi": {"permissions": "bypass"}}
    project.write([task("a")], agents=agents, accounts=[account("w1", "pi")])
    local, lane = project.parts().local, launch(account="pi@w1")
    local.attempts.keepers.write_orders(lane, None, project.env)
    command = local.attempts.keepers.folder(lane).orders().command
    asking, bypassing = (
        local.environment.ak.run_command(Account("pi", "w1"), project.worktree("a"), bypass=each)
        for each in (False, True)
    )
    assert command == bypassing != asking


def test_an_agent_that_the_developers_opt_out_keeps_from_writing_is_refused(project, ak):
    ak.set_account("cursor", "w1")
    ak.set_in_env_file(AGENTKIT_PERMISSIONS="ask")
    project.write([task("a")], agents=None, accounts=[account("w1", "cursor")])
    assert "cursor@w1 could change no file" in project.cli("run", code=2).stderr


def test_commands_keep_their_xdg_folders_in_a_profile_that_moves_them(project, ak, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", cache := str(project.root / "cache"))
    ak.set_account("opencode", "w1")
    plan(project, [task("a")], kind="opencode", sandbox={})
    environment = project.parts().local.environment
    env = environment.logins.env(Account("opencode", "w1"))
    for_setup = setup_policy(environment, launch(account="opencode@w1"), env).environment(env)
    assert env["XDG_CACHE_HOME"].startswith(ak.home("opencode", "w1"))
    assert (for_setup["XDG_CACHE_HOME"], for_setup.get("XDG_DATA_HOME")) == (cache, None)


def test_the_thresholds_in_aks_env_file_keep_a_lane_off_an_account(project, ak):
    ak.set_account("pi", "w1", 30, resets_at=IN_AN_HOUR)
    ak.set_in_env_file(AGENTKIT_CAPACITY_LOW=60, AGENTKIT_CAPACITY_CRITICAL=40)
    plan(project, [task("a")])
    project.cli("run", "--no-wait", code=3)
    assert (project.status()["accounts"][0]["verdict"], project.facts("launch")) == ("critical", [])


def test_a_faulty_ak_gives_unknown_and_one_warning(project, ak):
    """tests/capacity has each kind of fault."""
    ak.misbehave("crash")
    agents = {kind: {"command": project.script("exit 1")} for kind in ("pi", "cline")}
    pool = [account("default", kind) for kind in agents]
    project.write([task("a")], "exit 1", agents=agents, accounts=pool, max_attempts=1)
    done = project.cli("run", code=3)
    assert (done.stdout + done.stderr).count("going on without its answer") == 1
    assert {each["verdict"] for each in project.status()["accounts"]} == {"unknown"}
    assert project.marked("started-a-1")


def test_without_ak_a_command_runs_as_unknown_and_ak_run_is_refused(project):
    project.write([task("a")], agents=None, accounts=[account("w1", "pi")])
    assert "needs `ak`" in project.cli("run", code=2).stderr

    plan(project, [task("a")], "exit 1", max_attempts=1)
    project.cli("run", code=3)
    assert project.marked("started-a-1")

    assert project.status()["accounts"][0]["verdict"] == "unknown"


def test_thresholds_and_caps_come_from_the_environment(project, monkeypatch):
    project.write([task("a")], accounts=[account("w1"), account("w2")])
    for name, value in {"LOW": "60", "CRITICAL": "40", "CAP": "@w1=35,@w2=55"}.items():
        monkeypatch.setenv(f"AGENTKIT_CAPACITY_{name}", value)
    project.open()
    assert [each["verdict"] for each in project.status()["accounts"]] == ["critical", "low"]


def test_a_bad_cap_is_refused(project):
    project.write([task("a")])
    project.open()
    assert "names no account" in project.cli("cap", "@w9=5", code=2).stderr
    assert "percentage" in project.cli("cap", "@w1=101", code=2).stderr
