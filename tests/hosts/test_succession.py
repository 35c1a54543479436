"""Who leads among hosts, and how they come and go."""

import json
import signal

import pytest

from orchestrator.cluster.remote import Remote
from orchestrator.errors import Deposed
from orchestrator.plan.layout import Layout
from orchestrator.system.git import Git
from tests.support.swarm import account, alive, task

pytestmark = pytest.mark.postgres

WAITS = 'echo "$WHERE $A" >> "$T.txt"; mark "at-work-$T-$A"; cue go'


def at_work(team, names="ab", **settings):
    """Each host has a lane, whose task has its name."""
    hosts = team.plan(names, [task(name) for name in names], WAITS, **settings)
    processes = team.begin(*hosts)
    return hosts, processes, {name: hosts[0].marked(f"at-work-{name}-1") for name in names}


def finish(hosts, processes):
    hosts[0].cue("go")
    assert [hosts[0].exit_code(each) for each in processes] == [0] * len(processes)
    hosts[0].audit()


def test_the_leads_own_host_goes_first(team):
    (_, b), (run, join), _ = at_work(team)
    run.kill()
    assert b.wait_for("lead", epoch=2)["host"] == "a"
    finish([b], [join])
    assert len(b.facts("launch")) == 2


def test_a_takeover_that_is_asked_for_moves_the_lead_and_restarts_no_lane(team):
    (a, b), processes, agents = at_work(team)
    assert "run `apply` on a, which led this plan last" in b.cli("apply", code=4).stderr
    assert "run `ledger` on a" in b.cli("ledger", "project", code=4).stderr
    b.cli("lead", "takeover")
    assert a.wait_for("lead", epoch=2)["host"] == "b"
    assert all(map(alive, agents.values()))
    finish([a, b], processes)
    assert (a.landed("a.txt"), a.landed("b.txt")) == ("a 1\n", "b 1\n")


def test_the_remote_refuses_an_earlier_epoch(team):
    (a, b), processes, _ = at_work(team)
    layout = Layout(a.folder)
    a.git("clone", "-q", team.remote, stale := a.root / "stale")
    remote, git = Remote("origin", "demo", layout.token), Git(stale).with_author()
    remote.fetch(git)
    commit = git("commit-tree", "-p", "HEAD", "-m", "Late", "HEAD^{tree}")
    b.cli("lead", "takeover")
    before = team.in_remote("rev-parse", "swarm/demo")
    assert remote.stamp(git).epoch == 1, "it passes every check on its own side"
    with pytest.raises(Deposed):
        remote.land(git, 1, commit)
    assert team.in_remote("rev-parse", "swarm/demo") == before
    finish([a, b], processes)


def test_a_lead_that_is_cut_off_ends_its_gate_before_another_begins(team):
    wait = f"until [ -e {team.shared}/go ]; do sleep .1; done"
    gate = f"test -f a.txt && echo $$ >> {team.shared}/gates && {wait}"
    a, b = team.plan("ab", [task("a", gates=gate)])
    processes = team.begin(a, b)
    (pid,) = a.wait(lambda: (team.shared / "gates").exists() and a.marked("gates")).split()
    team.network.cut("a")
    b.wait_for("lead", epoch=2)
    assert "stepping down" in (a.home / "lead.log").read_text() and not alive(pid)
    team.network.heal("a")
    finish([a, b], processes)
    assert len(a.facts("launch")) == 1, "its work had been handed in"


@pytest.mark.soak
def test_a_host_that_returns_within_its_lease_keeps_its_attempt(team):
    (a, b), processes, agents = at_work(team, hosts={"lease": "10m"})
    team.network.cut("b")
    a.wait_for("host", name="b", present=False)
    a.cue("go")
    a.wait_for("landed", task="T-a")
    assert "host: b is out of reach" in a.cli("status").stdout
    assert not alive(agents["b"]) and a.task_status("b")["state"] == "running"
    team.network.heal("b")
    finish([a, b], processes)
    assert a.landed("b.txt") == "b 1\n"


def test_a_superseded_agent_that_still_runs_is_ended_and_its_work_kept(team):
    (a, b), processes, agents = at_work(team, hosts={"lease": 6}, lanes=1)
    team.network.cut("b")
    a.wait_for("end", withheld="superseded")
    team.network.heal("b")
    a.marked("at-work-b-2")
    assert not alive(agents["b"])
    finish([a, b], processes)
    assert a.landed("b.txt") == "b 2\n"
    assert b.git("show", "refs/swarmlead/demo/kept/T-b-2:b.txt") == "b 1\n"


def test_a_host_that_leaves_hands_in_its_work(team):
    (a, b), (run, join), agents = at_work(team)
    assert "b already takes part" in b.cli("join", code=4).stderr
    join.send_signal(signal.SIGINT)
    assert a.exit_code(join) == 130
    assert not alive(agents["b"]) and alive(agents["a"]) and not b.processes()
    finish([a], [run])
    assert a.landed("b.txt") == "b 1\na 2\n"
    assert json.loads(b.cli("status", "--json").stdout)["state"] == "done"


def test_any_host_stops_steers_and_resumes(team):
    (a, b), (run, join), agents = at_work(team)
    b.cli("stop")
    assert a.exit_code(run) == 130 and not any(map(alive, agents.values()))
    a.cli("answer", "a", "Said on a, while nobody led.")
    join.send_signal(signal.SIGTERM)
    assert b.exit_code(join) == 130
    a.lose()
    b.cue("go")
    b.cli("run")
    assert "Said on a, while nobody led." in b.brief("a", 2)
    assert (b.landed("a.txt"), b.landed("b.txt")) == ("a 1\nb 2\n", "b 1\nb 2\n")
    b.audit()


def test_a_database_that_is_lost_is_filled_again_by_the_leads_host(team):
    (a, b), processes, _ = at_work(team)
    team.server.sql("DROP DATABASE swarm WITH (FORCE)", "postgres")
    team.server.new_database()
    assert b.wait_for("lead", epoch=2)["host"] == "a"
    finish([b, a], processes)
    assert len(b.facts("launch")) == 2


def test_two_clones_with_one_name_and_one_account_share_its_lanes(team):
    tasks = [task(name) for name in "abc"]
    a, b = team.plan("ab", tasks, WAITS, accounts=[account("w1", lanes=2)])
    assert "start it on one host" in b.cli("join", code=2).stderr
    b.env["SWARMLEAD_HOST"] = "a"
    run = a.start()
    a.wait(lambda: len(a.facts("launch")) == 2)
    assert "take part with `swarmlead join`" in b.cli("run", code=2).stderr
    assert b.folder is None
    assert "this is the host a-2" in b.cli("join", "--detach").stdout
    a.wait_for("host", name="a-2")
    assert len(a.status()["lanes"]) == 2
    finish([a], [run])
    b.wait(lambda: not b.processes())
    said = b.cli("status", env={"SWARMLEAD_STORE": ""})
    assert "done, 4 of 4" in said.stdout and "may be out of date" in said.stderr
