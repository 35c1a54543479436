"""Hosts that are set up wrongly, or unlike each other."""

import fcntl
import signal

import pytest

from ledger import Ledger
from orchestrator.plan.layout import Layout
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.system.files import locked, write_file
from tests.hosts.test_succession import WAITS, at_work, finish
from tests.support.swarm import account, alive, task

pytestmark = pytest.mark.postgres


def test_another_database_is_refused_on_a_host_that_has_joined(team):
    (a, b), (run, join), _ = at_work(team)
    join.send_signal(signal.SIGINT)
    assert a.exit_code(join) == 130
    other = {"SWARMLEAD_STORE": team.server.new_database("other")}
    for command in (["run"], ["join"], ["lead", "takeover"], ["stop"]):
        done = b.cli(*command, code=2, env=other)
        (line,) = done.stderr.splitlines()
        assert "/other does not know demo" in line and done.stdout == ""
    assert "may be out of date" in b.cli("status", env=other).stderr
    assert team.server.sql("TABLE swarmlead.plans", "other") == []
    finish([a], [run])
    assert len(a.facts("lead")) == 1
    assert "already done; its work is on swarm/demo" in b.cli("run").stdout
    assert b.landed("a.txt") == "a 1\n"
    team.server.sql("DELETE FROM swarmlead.plans")
    b.cli("clean")


@pytest.mark.soak
def test_another_database_is_refused_on_a_host_that_missed_a_takeover(team):
    (a, b), (_, join), _ = at_work(team, hosts={"lease": 6})
    a.close()
    b.wait_for("lead", epoch=2)
    other = {"SWARMLEAD_STORE": team.server.new_database("other")}
    assert "/other does not know demo" in a.cli("run", code=2, env=other).stderr
    finish([b], [join])
    assert len(b.facts("lead")) == 2


def test_a_host_with_another_file_resumes_by_the_plans_settings(team):
    a, b = team.plan("ab", [task("a"), task("b")], WAITS, setup="true")
    b.write(None, WAITS, goal=None, accounts=[account("of-b")], max_lanes=1)
    assert "is valid" in b.cli("check").stdout
    assert "there is no task" not in b.cli("doctor", code=None).stdout
    assert "take part in another host's plan" in b.cli("run", code=2).stderr
    run, join = team.begin(a, b)
    a.marked("at-work-b-1")
    b.cli("lead", "takeover")
    b.cli("stop")
    assert a.exit_code(run) == 130
    assert "there is no task" in b.cli("apply", code=2).stderr
    assert "has edits" not in b.cli("run", "--detach").stderr
    settings = StoredSettings.load(Layout(b.folder)).settings
    assert (settings.setup, settings.max_lanes, len(settings.tasks)) == ("true", 6, 2)
    finish([b], [join])


def test_a_host_that_has_the_branch_checked_out_says_so_and_can_leave(team):
    tasks, only_b = [task("a"), task("b", needs=["a"])], [account("of-b", host="b")]
    a, b = team.plan("ab", tasks, "cue go; finish", accounts=only_b)
    _, join = team.begin(a, b)
    a.marked("started-a-1")
    b.git("switch", "-q", "swarm/demo")
    a.cue("go")
    a.wait(lambda: "T-b cannot start on b yet" in (team.shared / "output-a").read_text())
    assert f"swarm/demo is checked out in {b.repo}; switch away" in a.output
    join.send_signal(signal.SIGINT)
    assert a.exit_code(join) == 130
    join = b.start("join")
    a.close()
    b.wait(lambda: "cannot take the lead yet" in (team.shared / "output-b").read_text())
    b.git("switch", "-q", "main")
    finish([b], [join])


def test_a_remote_that_refuses_our_refs_leaves_no_plan(team):
    (a,) = team.plan("a", [task("a")])
    hook = team.remote / "hooks" / "pre-receive"
    hook.write_text("#!/bin/sh\necho only branches; exit 1\n")
    hook.chmod(0o755)
    assert "allow those refs" in a.cli("run", code=2).stderr
    assert a.folder is None
    hook.unlink()
    a.cli("run")
    assert "trial" not in team.in_remote("for-each-ref")


def test_no_accounts_secret_reaches_the_store(team):
    accounts = [account(f"of-{n}", host=n, env={"X_TOKEN": f"hush-hush-{n}-1234"}) for n in "ab"]
    agent = 'echo "$T has $X_TOKEN"; [ $A = 1 ] && exit 1; mark "at-work-$T"; cue go; finish'
    a, b = team.plan("ab", [task("a"), task("b")], f"cue begin; {agent}", accounts=accounts)
    processes = team.begin(a, b)
    a.cue("begin")
    a.marked("at-work-a"), a.marked("at-work-b")
    b.cli("lead", "takeover")
    finish([b, a], processes)
    stored = dict(team.server.sql("SELECT path || start, content FROM swarmlead.files"))
    assert not [path for path, content in stored.items() if b"hush-hush" in (content or b"")]
    outputs = [content for path, content in stored.items() if "/output.log" in path]
    assert len(outputs) == 4 and all(b"has <redacted>" in each for each in outputs)


def test_apply_keeps_the_grant_that_sharing_needs(team):
    (a,) = team.plan("a", [task("a")], WAITS, finish={"push": True})
    processes = team.begin(a)
    a.write([task("a")], WAITS, accounts=[account("of-a")])
    a.cli("apply")
    assert "network_access" in Ledger(a.folder).contract["permissions"]["granted"]
    finish([a], processes)


def test_without_the_driver_the_records_can_still_be_read(team):
    (a,) = team.plan("a", [task("a")])
    a.cli("run")
    a.wait(lambda: not a.processes())
    (a.root / "psycopg.py").write_text("raise ImportError")
    env = {"PYTHONPATH": str(a.root)}
    for command, code in (("audit", 0), ("run", 2)):
        assert "install swarmlead[postgres]" in a.cli(command, code=code, env=env).stderr


@pytest.mark.soak
def test_a_host_that_leaves_while_cut_off_stops_its_agents(team):
    (a, b), (run, join), agents = at_work(team, hosts={"lease": "10m"})
    team.network.cut("b")
    a.wait_for("host", name="b", present=False)
    join.send_signal(signal.SIGINT)
    assert a.exit_code(join) == 130 and not alive(agents["b"])
    team.network.heal("b")
    finish([a, b], [run, b.start("join")])
    assert a.landed("b.txt").startswith("b 1\n")
    assert not a.facts("end", charged=True)


def test_stop_ends_a_superseded_agent_on_a_host_whose_member_died(team):
    (a, b), (run, join), agents = at_work(team, hosts={"lease": 6})
    join.kill()
    a.wait_for("end", withheld="superseded")
    b.cli("stop")
    assert a.exit_code(run) == 130 and not alive(agents["b"])


@pytest.mark.soak
def test_a_host_that_is_slow_to_take_the_records_is_not_silent(team):
    (a, b), processes, _ = at_work(team, hosts={"lease": 6})
    ((began,),) = team.server.sql("SELECT now()::text")
    later = f"SELECT 1 FROM swarmlead.hosts WHERE name = 'b' AND seen - '7s'::interval > '{began}'"
    with locked(Layout(b.folder).fence_file, fcntl.LOCK_SH):
        write_file(a.folder / "news", "It waits for the lock.")
        a.wait(lambda: team.server.sql(later))
        assert not (b.folder / "news").exists()
    finish([a, b], processes)
    assert not a.facts("end", withheld="superseded")
