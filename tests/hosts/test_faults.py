"""Three hosts finish a plan, whatever is lost on the way."""

import time

import pytest

from tests.support.swarm import alive, assert_valid_records, task

pytestmark = [pytest.mark.postgres, pytest.mark.timeout(400)]

NAMES = [f"t{number}" for number in range(6)]
TASKS = [task("t0"), *(task(name, ["t0"]) for name in NAMES[1:4])]
TASKS += [task(name, NAMES[1:4]) for name in NAMES[4:]]
# Each of the three tasks in the middle does its work, says where it is, and waits for `go`.
AGENT = """
echo "$T by $WHERE, attempt $A" > "$T.txt"
case $T in t4|t5) cue end ;; esac
if [ $T != t0 ] && [ ! -e "$S/go" ]; then
    mark "held-$WHERE" "$T $$"; cue go
    swarmlead notify lead "from $WHERE"
fi
"""


def under_way(team, **settings):
    """One task has landed, and each host has a lane at work."""
    hosts = team.plan("abc", TASKS, AGENT, **settings)
    processes = team.begin(*hosts)
    held = {host.name: host.marked(f"held-{host.name}").split() for host in hosts}
    return hosts, processes, held


def assert_finished(team, hosts, processes):
    hosts[0].cue("end")
    hosts[0].wait_for("landed", task="T-final")
    assert [hosts[0].exit_code(each) for each in processes] == [0] * len(processes)
    head = team.in_remote("rev-parse", "swarm/demo")
    for host in hosts:
        host.audit()
        assert host.git("rev-parse", "swarm/demo") == head
        assert host.events() == hosts[0].events()
        assert host.git("status", "--porcelain") == "?? swarm.toml\n"
        host.wait(lambda host=host: not host.processes())
    files = team.in_remote("ls-tree", "--name-only", "swarm/demo").split()
    assert set(files) == {"README.md", *(f"{name}.txt" for name in NAMES)}
    assert {launch["host"] for launch in hosts[0].facts("launch")} == set("abc")
    assert not hosts[0].facts("blocked") and not hosts[0].facts("rejected")
    assert_valid_records(hosts[0])


def test_the_leads_host_is_lost_with_its_disk(team):
    (a, b, c), (_, *joins), held = under_way(team, hosts={"lease": 8})
    landed = [fact["commit"] for fact in a.facts("landed")]
    team.network.cut("a")
    a.lose()

    lead = b.wait_for("lead", epoch=2)
    assert (lead["host"], lead["reason"]) == ("b", "the lease of a ended")
    b.wait_for("adopted", task=f"T-{held['b'][0]}")
    b.cue("go")
    assert_finished(team, [b, c], joins)
    assert [fact["commit"] for fact in b.facts("landed")][: len(landed)] == landed
    (lost,) = b.facts("end", withheld="superseded")
    assert lost["task"] == f"T-{held['a'][0]}" and not lost["charged"]
    for name in "bc":
        assert b.landed(f"{held[name][0]}.txt").endswith(f"by {name}, attempt 1\n")


def test_a_partition_that_heals(team):
    (a, b, c), processes, held = under_way(team, hosts={"lease": 8})
    late, cut_at = held["a"][0], time.time()
    team.network.cut("a")
    superseded = b.wait_for("end", task=f"T-{late}", withheld="superseded")
    assert superseded["at"] - cut_at >= 8 - 1.5, "its last sign of life is a round before the cut"
    assert alive(held["a"][1])
    assert [fact["epoch"] for fact in a.facts("lead")] == [1]

    # Its agent now finishes, and its host can tell nobody.
    a.cue("go")
    a.wait(lambda: not alive(held["a"][1]))
    b.wait_for("landed", task=f"T-{late}")
    team.network.heal("a")
    kept = b.wait(lambda: [w for w in b.facts("warned") if "superseded" in w["text"]])[0]
    assert_finished(team, [a, b, c], processes)
    assert a.landed(f"{late}.txt").endswith("attempt 2\n")
    ref = kept["text"].split()[-3]
    assert a.git("show", f"{ref}:{late}.txt") == f"{late} by a, attempt 1\n"
    (message,) = b.facts("message", sender_task=f"T-{late}")
    assert message["stale"]


def test_a_database_restart(team):
    (a, b, c), processes, held = under_way(team, hosts={"lease": 6})
    team.server.stop()
    a.wait(lambda: "stepping down" in (a.home / "lead.log").read_text())
    before = a.events()
    a.cue("go")
    a.wait(lambda: not any(alive(pid) for _, pid in held.values()))
    assert a.events() == before
    team.server.start()

    assert_finished(team, [a, b, c], processes)
    assert [(f["host"], f.get("outage")) for f in a.facts("lead")] == [("a", None), ("a", True)]
    assert len(a.facts("launch")) == len(TASKS)
    said = [fact for fact in a.facts("message") if fact["text"].startswith("from ")]
    assert sorted(fact["text"].split()[1] for fact in said) == ["a", "b", "c"]
    assert not any(fact["stale"] for fact in said)
