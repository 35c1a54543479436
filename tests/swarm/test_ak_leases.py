"""Leases in the store and in `ak`, which is a stand-in."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.ak_standin import AkStandIn
from tests.support.swarm import account, alive, task

# Codex's side of the conversation. It finishes on its cue.
CODEX = """\
import json, os, pathlib, sys, time

shared, task = pathlib.Path(sys.argv[1]), os.environ["SWARMLEAD_TASK"][2:]
# Renamed into place, or a test could read the mark while it is still empty.
(draft := shared / f".{os.getpid()}").write_text(str(os.getpid()))
draft.rename(shared / f"started-{task}-{os.environ['SWARMLEAD_ATTEMPT']}")
for request in map(json.loads, sys.stdin):
    if "id" in request:
        print(json.dumps({"id": request["id"], "result": {"thread": {"id": "t"}}}), flush=True)
    if request["method"] == "turn/start":
        while not (shared / "go").exists():
            time.sleep(0.03)
        pathlib.Path(f"{task}.txt").write_text(os.environ["CODEX_HOME"])
        turn = {"threadId": "t", "turn": {"status": "completed"}}
        print(json.dumps({"method": "turn/completed", "params": turn}), flush=True)
"""


@pytest.fixture
def ak(tmp_path):
    standin = AkStandIn(tmp_path / "ak")
    for kind, profile, headroom in (("pi", "w1", 90), ("pi", "w2", 50), ("codex", "w1", 90)):
        standin.set_account(kind, profile, headroom)
    return standin


def on_pi(project, ak, agent):
    project.env = ak.env(project.env)
    agents = {"pi": {"command": project.script(agent)}}
    pool = [account("w1", "pi"), account("w2", "pi")]
    project.write([task("a")], agent, agents=agents, accounts=pool)


def on_codex(project, entry, tasks="a", **settings):
    (script := project.shared / "codex.py").write_text(CODEX)
    agents = {"codex": {"command": [sys.executable, str(script), str(project.shared)]}}
    project.write([task(name) for name in tasks], agents=agents, accounts=[entry], **settings)


def addresses(project):
    return [launch["address"] for launch in project.facts("launch")]


def owners(ak):
    return [lease["owner"] for lease in ak.leases()]


def lease_calls(ak):
    """What was done to whose lease, in order."""
    calls = (call for call in ak.calls("lease") if "--owner" in call)
    return [
        ("release" if call[1] == "release" else "take", call[call.index("--owner") + 1])
        for call in calls
    ]


def lease_by_hand(ak, kind, owner):
    command = [f"{ak.bin}/ak", "lease", kind, "@w1", "--owner", owner, "--json"]
    return json.loads(subprocess.check_output(command))


def test_a_lease_is_the_lanes_and_ends_with_it(project, ak):
    on_pi(project, ak, "cue go; finish")
    run = project.start()
    project.marked("started-a-1")

    (lease,) = ak.leases()
    assert (lease["profile"], lease["owner"]) == ("@w1", project.status()["lanes"][0]["address"])

    project.cue("go")
    assert (project.exit_code(run), ak.leases()) == (0, [])


def test_a_spent_lease_is_released_after_its_successor_has_one(project, ak):
    agent = "[ $A = 1 ] && exec swarmlead handoff write --next more; cue go; finish"
    on_pi(project, ak, agent)
    project.start()
    project.wait_for("accepted")
    author, successor = addresses(project)

    project.wait(lambda: owners(ak) == [successor])

    assert lease_calls(ak) == [("take", author), ("take", successor), ("release", author)]


def test_an_exclusive_lease_is_handed_from_lane_to_lane_without_a_wait(project, ak):
    project.env = ak.env(project.env)
    on_codex(project, account("w1", "codex"), tasks="abc")
    project.cue("go")

    project.cli("run")

    steps = [(step, lane) for lane in addresses(project) for step in ("take", "release")]
    assert (lease_calls(ak), project.facts("waiting")) == (steps, [])
    assert project.landed("c.txt") == ak.home("codex", "w1")


def test_a_pause_releases_the_leases(project, ak):
    on_pi(project, ak, "cue never")
    run = project.start()
    project.marked("started-a-1")
    assert owners(ak) == addresses(project)

    project.cli("stop")

    assert (project.exit_code(run), ak.leases()) == (130, [])


def test_a_new_lead_renews_the_leases_and_releases_only_its_plans_strays(project, ak):
    on_pi(project, ak, "cue go; finish")
    run = project.start()
    project.marked("started-a-1")
    (lane,) = addresses(project)
    lease_by_hand(ak, "pi", lane.replace(":lane1", ":lane7"))
    lease_by_hand(ak, "pi", "someone-else")

    run.kill()

    project.wait(lambda: lease_calls(ak).count(("take", lane)) == 2)
    project.wait(lambda: sorted(owners(ak)) == [lane, "someone-else"])
    project.cue("go")
    project.wait_for("released", why="done")
    assert owners(ak) == ["someone-else"]


def test_a_lease_is_renewed_while_its_lane_works(project, ak, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import orchestrator.lead.lanes.leases as leases\nleases.RENEW_EVERY = 0.2\n"
    )
    on_pi(project, ak, "cue go; finish")
    run = project.start(env={"PYTHONPATH": f"{tmp_path}:{Path(__file__).parents[2]}"})
    project.marked("started-a-1")
    (first,) = ak.leases()

    project.wait(lambda: ak.leases()[0]["expires_at"] > first["expires_at"])

    project.cue("go")
    assert (project.exit_code(run), ak.leases()) == (0, [])


def test_a_codex_account_that_another_tool_leased_is_left_alone(project, ak):
    project.env = ak.env(project.env)
    lease_by_hand(ak, "codex", "someone-else")
    on_codex(project, account("w1", "codex"))
    project.start()

    assert project.wait_for("waiting")["reason"] == "ak has leased codex@w1 to someone-else"

    project.cli("stop")
    assert (project.facts("launch"), owners(ak)) == ([], ["someone-else"])


@pytest.fixture(params=["with ak", "without ak", "one with ak"])
def rivals(request, new_project, ak):
    """Two repositories on one Codex login. Without `ak`, each has its own name for it."""
    first, second = new_project("first"), new_project("second")
    (link := first.root / "link").symlink_to(ak.home("codex", "w1"))
    by_folder = {first: ak.home("codex", "w1"), second: str(link)}
    with_ak = {"with ak": [first, second], "one with ak": [first]}.get(request.param, [])
    for project, folder in by_folder.items():
        if project in with_ak:
            project.env = ak.env(project.env)
            on_codex(project, account("w1", "codex"))
        else:
            on_codex(project, account(project.repo.name, "codex", env={"CODEX_HOME": folder}))
    return first, second


def assert_they_took_turns(first, second):
    first.cue("go")
    second.cue("go")
    for project in (first, second):
        project.wait_for("released", why="done")
    earlier, later = sorted((first, second), key=lambda each: each.facts("launch")[0]["at"])
    assert earlier.facts("end")[0]["at"] <= later.facts("launch")[0]["at"]


def test_two_leads_that_start_together_never_share_a_codex_account(rivals):
    for project in rivals:
        project.start()

    (waiter,) = rivals[0].wait(lambda: [each for each in rivals if each.facts("waiting")])

    assert waiter.facts("launch") == []
    assert_they_took_turns(*rivals)


def test_a_codex_lane_keeps_its_account_while_nobody_leads_it(rivals):
    first, second = rivals
    run = first.start()
    agent = first.marked("started-a-1")
    (deputy,) = json.loads(first.cli("lead", "show", "--json").stdout)["successors"]
    run.send_signal(signal.SIGSTOP)
    os.kill(deputy["pid"], signal.SIGKILL)
    run.kill()
    first.exit_code(run)

    second.start()

    assert addresses(first)[0] in second.wait_for("waiting")["reason"]
    assert (second.facts("launch"), alive(agent)) == ([], True)
    first.start()
    first.wait_for("adopted")
    assert_they_took_turns(first, second)


def test_with_separate_stores_ak_alone_keeps_them_apart(new_project, ak):
    first, second = new_project("first"), new_project("second")
    for project in (first, second):
        project.env = ak.env(project.env, SWARMLEAD_STORE=str(project.shared / "store"))
        on_codex(project, account("w1", "codex"))
    first.start()
    first.marked("started-a-1")

    second.start()

    assert second.wait_for("waiting")["reason"].endswith(f"to {addresses(first)[0]}")
    assert second.facts("launch") == []
