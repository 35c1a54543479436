"""When a swarm asks `ak` about capacity, and how it launches in a profile. `ak` is a stand-in."""

import json
import os
import signal
import time

import pytest

from tests.support.ak_standin import AkStandIn
from tests.support.swarm import account, alive, task

IN_AN_HOUR = int(time.time()) + 3600
# Claude Code's side of the conversation, as far as these tests need it.
CLAUDE_DONE = json.dumps({"type": "result", "is_error": False, "result": "Done."})
CLAUDE_WARNS = json.dumps(
    {"type": "rate_limit_event", "rate_limit_info": {"status": "allowed_warning"}}
)
CLAUDE_AT_95 = json.dumps(
    {
        "type": "rate_limit_event",
        "rate_limit_info": {
            "status": "allowed_warning",
            "rateLimitType": "five_hour",
            "utilization": 0.95,
            "resetsAt": IN_AN_HOUR,
        },
    }
)


@pytest.fixture
def ak(project, tmp_path):
    standin = AkStandIn(tmp_path / "ak")
    project.env = standin.env(project.env)
    return standin


def plan(project, tasks, agent="finish", profiles=("w1",), kind="pi", **settings):
    agents = {kind: {"command": project.script(agent)}}
    pool = [account(profile, kind) for profile in profiles]
    project.write(tasks, agent, **{"agents": agents, "accounts": pool, **settings})


def as_claude(project, body):
    """An agent that speaks for Claude Code. Its stdin stays open, so it reads no brief."""
    path = project.shared / "claude.sh"
    cue = f'cue() {{ until [ -e "{project.shared}/$1" ]; do sleep 0.1; done; }}'
    path.write_text(f"{cue}\n{body}\n")
    return {"command": ["sh", str(path)]}


def used(project):
    return [launch["account"] for launch in project.facts("launch")]


def let_time_pass(project):
    """Until the lead and its keepers have each been through their slowest poll."""
    beats, beat_file = set(), project.folder / "swarm/beat"
    project.wait(lambda: beats.add(beat_file.stat().st_mtime_ns // 10**9) or len(beats) > 6)


def test_twenty_tasks_make_no_call_while_nothing_happens_and_none_for_another_account(project, ak):
    for profile in ("w1", "w2", "private"):
        ak.set_account("pi", profile, 80, resets_at=IN_AN_HOUR)
    ak.set_account("codex", "default", 100)
    tasks = [task(f"t{number}") for number in range(20)]
    plan(project, tasks, "cue go; finish", ("w1", "w2"))
    run = project.start()
    project.wait(lambda: len(list(project.shared.glob("started-*"))) == 2)

    before = ak.calls()
    let_time_pass(project)
    project.cli("status")
    assert ak.calls() == before

    project.cue("go")
    assert project.exit_code(run) == 0
    assert ak.accounts_named() == {"pi@w1", "pi@w2"}
    assert [call for call in ak.calls() if "pi" not in call] == [["--version"]]
    # For each task a reading, a lease and its release; for each account a first look.
    assert len(ak.calls()) <= 3 * 20 + 2 * 2 + 1
    assert [call for call in ak.calls("capacity") if "--max-age" in call] == []
    assert ak.leases() == []


def test_a_parked_swarm_makes_no_call_and_asks_again_at_the_reset(project, ak):
    ak.set_account("pi", "w1", 3, resets_at=IN_AN_HOUR)
    plan(project, [task("a")])
    run = project.start()
    assert project.wait_for("parked")["until"] == IN_AN_HOUR
    let_time_pass(project)
    assert len(ak.calls("capacity")) == 1
    project.cli("stop")
    project.exit_code(run)

    ak.set_account("pi", "w1", 3, resets_at="+5")
    run = project.start()
    project.wait_for("capacity", epoch=2, source="ak")
    ak.set_account("pi", "w1", 100)

    assert project.exit_code(run) == 0
    assert project.facts("capacity", headroom=100)[0]["seq"] < project.facts("launch")[0]["seq"]


def test_a_failed_probe_gives_a_spent_account_no_room(project, ak):
    ak.set_account("pi", "default", 3, resets_at=IN_AN_HOUR)
    plan(project, [task("a")], profiles=["default"])
    project.cli("run", "--no-wait", code=3)
    ak.misbehave("crash", on="capacity")

    project.cli("run", "--no-wait", code=3)

    assert (len(ak.calls("capacity")), used(project)) == (2, [])


def test_capacity_is_checked_before_each_task(project, ak):
    ak.set_account("pi", "w1", 90)
    ak.set_account("pi", "w2", 50)
    plan(project, [task("a"), task("b", ["a"])], "cue go; finish", ("w1", "w2"))
    run = project.start()
    project.marked("started-a-1")

    ak.set_account("pi", "w1", 4, resets_at=IN_AN_HOUR)
    project.cue("go")

    assert project.exit_code(run) == 0
    assert used(project) == ["pi@w1", "pi@w2"]


def test_capacity_is_checked_before_a_handoff_is_accepted(project, ak):
    for profile, headroom in (("w1", 90), ("w2", 80), ("w3", 40)):
        ak.set_account("pi", profile, headroom)
    agent = "cue go; [ $A = 1 ] && exec swarmlead handoff write --next more; finish"
    plan(project, [task("a")], agent, ("w1", "w2", "w3"))
    run = project.start()
    project.marked("started-a-1")

    ak.set_account("pi", "w2", 2, resets_at=IN_AN_HOUR)
    project.cue("go")

    assert project.exit_code(run) == 0
    assert used(project) == ["pi@w1", "pi@w3"]


def test_a_limit_warning_without_a_figure_gets_a_live_reading(project, ak):
    ak.set_account("claude", "w1", 90)
    ak.set_account("pi", "w1", 50)
    claude = as_claude(project, f"cue warn; echo '{CLAUDE_WARNS}'; cue never")
    agents = {"claude": claude, "pi": {"command": project.script("finish")}}
    pool = [account("w1", "claude"), account("w1", "pi")]
    project.write([task("a")], agents=agents, accounts=pool, handoff_grace="0s")
    run = project.start()
    project.wait_for("launch")

    ak.set_account("claude", "w1", 6, resets_at=IN_AN_HOUR)
    project.cue("warn")

    assert project.exit_code(run) == 0
    assert ["capacity", "claude", "@w1", "--json", "--max-age", "0"] in ak.calls()
    assert project.facts("end")[0]["reason"] == "capacity_critical"
    assert used(project) == ["claude@w1", "pi@w1"]


def test_aks_cached_figure_does_not_undo_what_the_agent_revealed(project, ak):
    ak.set_account("claude", "w1", 90, resets_at=IN_AN_HOUR)
    ak.set_account("pi", "w1", 50)
    claude = as_claude(project, f"echo '{CLAUDE_AT_95}'; cue never")
    agents = {"claude": claude, "pi": {"command": project.script("finish")}}
    pool = [account("w1", "claude"), account("w1", "pi")]
    tasks = [task("a"), task("b", ["a"])]
    project.write(tasks, agents=agents, accounts=pool, handoff_grace="0s")

    project.cli("run")

    assert used(project) == ["claude@w1", "pi@w1", "pi@w1"]


@pytest.mark.parametrize(("headroom", "ending"), [(0, "usage_limit"), (60, "crash")])
def test_only_a_reading_turns_a_crash_into_a_limit(project, ak, headroom, ending):
    ak.set_account("pi", "w1", 90)
    plan(project, [task("a")], "cue go; echo usage limit reached; exit 1", max_attempts=1)
    run = project.start("run", "--no-wait")
    project.marked("started-a-1")

    ak.set_account("pi", "w1", headroom, resets_at=IN_AN_HOUR)
    project.cue("go")

    assert project.exit_code(run) == 3
    (end,) = project.facts("end")
    assert (end["ending"], end["charged"]) == (ending, ending == "crash")
    assert end.get("resets_at") == (None if headroom else IN_AN_HOUR)


def test_the_leads_own_account_gets_no_lane(project, ak):
    ak.set_account("pi", "mine", 100)
    ak.set_account("pi", "w1", 40)
    agent = 'mark active "[$AGENTKIT_ACTIVE_ACCOUNT]"; finish'
    plan(project, [task("a"), task("b")], agent, ("mine", "w1"), lead={"account": "self"})

    project.cli("run", env={"AGENTKIT_ACTIVE_ACCOUNT": "pi/@mine"})

    assert ak.calls("capacity")[0] == ["capacity", "--self", "--json"]
    assert project.facts("lead")[0]["account"] == "pi@mine"
    assert used(project) == ["pi@w1"] * 2
    assert project.marked("active") == "[]"


def test_a_lead_that_ak_did_not_launch_has_no_account(project, ak):
    ak.set_account("pi", "w1", 40)
    plan(project, [task("a")], lead={"account": "self"})

    assert "the lead has none" in project.cli("run").stderr

    assert "account" not in project.facts("lead")[0]


def test_a_lead_on_a_critical_account_hands_over(project, ak):
    ak.set_account("claude", "mine", 5, resets_at=IN_AN_HOUR)
    ak.set_account("pi", "w1", 40)
    plan(project, [task("a")], lead={"account": "self"})

    project.cli("run", env={"AGENTKIT_ACTIVE_ACCOUNT": "claude/@mine"})

    assert project.facts("lead")[1]["how"] == "handover"
    assert project.facts("handover")[0]["reason"] == "claude@mine is critical"


def test_capacity_is_checked_before_the_lead_is_accepted(project, ak):
    for profile in ("first", "spent", "fresh"):
        ak.set_account("claude", profile, 90)
    project.write([task("a")], "cue go; finish", lead={"account": "self"})
    first = project.start(env={"AGENTKIT_ACTIVE_ACCOUNT": "claude/@first"})
    project.marked("started-a-1")

    def successors():
        return json.loads(project.cli("lead", "show", "--json").stdout)["successors"]

    (deputy,) = successors()
    for profile in ("spent", "fresh"):
        env = {"AGENTKIT_ACTIVE_ACCOUNT": f"claude/@{profile}"}
        standby = project.start("run", "--standby", env=env)
        project.wait(lambda pid=standby.pid: pid in [each["pid"] for each in successors()])
    ak.set_account("claude", "spent", 1, resets_at=IN_AN_HOUR)
    first.send_signal(signal.SIGSTOP)
    os.kill(deputy["pid"], signal.SIGKILL)
    first.kill()

    assert project.wait_for("lead", epoch=2)["account"] == "claude@fresh"
    assert ["capacity", "claude", "@spent", "--json"] in ak.calls()


@pytest.mark.parametrize("env", [{}, {"EDITOR": "true"}], ids=["plain", "with-other-variables"])
def test_a_built_in_agent_starts_in_its_profile(project, ak, env):
    ak.set_account("claude", "w1", 90)
    claude = as_claude(project, f"echo \"$CLAUDE_CONFIG_DIR\" > a.txt; echo '{CLAUDE_DONE}'")
    project.write(
        [task("a")], agents={"claude": claude}, accounts=[account("w1", "claude", env=env)]
    )

    project.cli("run", env={"CLAUDE_CONFIG_DIR": "/the/shells/login"})

    assert project.landed("a.txt") == ak.home("claude", "w1") + "\n"


def test_a_profile_that_ak_cannot_find_never_runs_on_the_default_login(project, ak):
    claude = as_claude(project, f"touch a.txt; echo '{CLAUDE_DONE}'")
    project.write([task("a")], agents={"claude": claude}, accounts=[account("typo", "claude")])

    project.cli("run", "--no-wait", code=3)

    (escalation,) = project.status()["escalations"]
    assert escalation["class"] == "C2"
    assert "ak cannot say where claude@typo is" in escalation["needs"]
    assert not (project.worktree("a") / "a.txt").exists()
    assert (len(ak.calls("env")), ak.leases()) == (1, [])


@pytest.mark.parametrize("permissions", ["safe", "bypass"])
def test_a_kind_without_a_command_goes_through_ak_run(project, ak, permissions):
    ak.set_account("pi", "w1", 90)
    said = '"$AGENTKIT_ACTIVE_ACCOUNT ${AGENTKIT_PERMISSIONS:-auto}"'
    ak.set_agent("pi", ["sh", "-c", f'echo {said} > a.txt; echo "$0" > half.txt'])
    agents = {"pi": {"permissions": permissions}}
    project.write([task("a")], agents=agents, accounts=[account("w1", "pi")])

    project.cli("run")

    assert project.landed("a.txt") == f"pi/@w1 {'ask' if permissions == 'safe' else 'auto'}\n"
    assert project.landed("half.txt").startswith("# T-a, attempt 1")


def test_a_login_that_ak_run_misses_is_the_developers_to_mend(project, ak):
    ak.set_account("pi", "w1", 90)
    project.write([task("a")], agents=None, accounts=[account("w1", "pi")])

    project.cli("run", "--no-wait", code=3)

    (escalation,) = project.status()["escalations"]
    assert (escalation["class"], "pi is not installed" in escalation["needs"]) == ("C2", True)
    assert [end["charged"] for end in project.facts("end")] == [False]


@pytest.mark.parametrize("fault", ["old", "hang", "nonsense", "crash", "flood", "bad-readings"])
def test_a_faulty_ak_gives_unknown_and_one_warning(project, tmp_path, fault):
    ak = AkStandIn(tmp_path / "ak", "0.5.0" if fault == "old" else "1.0.1")
    for kind in ("pi", "cline"):
        ak.set_account(kind, "default", 90)
    if fault == "bad-readings":
        ak.misbehave("nonsense", on="capacity", text='{"schema": "capacity-v1", "verdict": "ok"}')
    elif fault != "old":
        ak.misbehave(fault)
    agents = {kind: {"command": project.script("finish")} for kind in ("pi", "cline")}
    pool = [account("default", kind) for kind in agents]
    project.write([task(name) for name in "abcd"], agents=agents, accounts=pool)

    done = project.cli("run", env=ak.env(project.env))

    assert (done.stdout + done.stderr).count("going on without its answer") == 1
    assert {each["verdict"] for each in project.status()["accounts"]} == {"unknown"}
    assert not any(map(alive, ak.hung_pids()))


def test_without_ak_a_command_runs_as_unknown_and_ak_run_is_refused(project):
    project.write([task("a")], agents=None, accounts=[account("w1", "pi")])
    assert "needs `ak`" in project.cli("run", code=2).stderr

    plan(project, [task("a")])
    project.cli("run")

    assert project.status()["accounts"][0]["verdict"] == "unknown"
