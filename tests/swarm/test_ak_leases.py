"""Leases that outlive a lead, in the store and in `ak`, which is a stand-in."""

import sys

import pytest

from orchestrator.lead.roster import waiters
from orchestrator.plan.layout import Layout
from tests.support.ak_standin import AkStandIn
from tests.support.leases import addresses, lease_by_hand, lease_calls, owners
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
    project.write(
        [task(name) for name in tasks], agents=agents, accounts=[entry], review=False, **settings
    )


def test_a_new_lead_renews_the_leases_and_a_pause_leaves_only_those_of_others(project, ak):
    on_pi(project, ak, "cue go; finish")
    run = project.start()
    project.marked("started-a-1")
    (lane,) = addresses(project)
    lease_by_hand(ak, "pi", lane.replace(":lane1", ":lane7"))
    lease_by_hand(ak, "pi", "someone-else")

    run.kill()

    project.wait(lambda: lease_calls(ak).count(("take", lane)) == 2)
    project.wait(lambda: sorted(owners(ak)) == [lane, "someone-else"])
    project.cli("stop")
    assert owners(ak) == ["someone-else"]


def test_a_codex_lane_keeps_its_account_while_nobody_leads_it(new_project, ak):
    """Only the first has `ak`, and the second has its own name for the login."""
    first, second = new_project("first"), new_project("second")
    first.env = ak.env(first.env)
    on_codex(first, account("w1", "codex"))
    on_codex(second, account("other", "codex", env={"CODEX_HOME": ak.home("codex", "w1")}))
    run = first.start()
    agent = first.marked("started-a-1")
    first.freeze(run)
    waiters(Layout(first.folder))[0].process.kill()
    run.kill()
    first.exit_code(run)

    second.start()

    assert addresses(first)[0] in second.wait_for("waiting")["reason"]
    assert (second.facts("launch"), alive(agent)) == ([], True)
    first.start()
    first.wait_for("adopted")
    assert not second.facts("launch")
    first.cue("go")
    # The login is free once the agent is gone, which may be before its lead has recorded that.
    second.wait_for("launch")
    assert not alive(agent)
    assert (first.wait_for("landed"), first.landed("a.txt"))[1] == ak.home("codex", "w1")
