"""Interactive lanes on another host than the lead's."""

from contextlib import closing

import pytest

from tests.herdr.swarm import InHerdr
from tests.support.herdr import HerdrServer
from tests.support.swarm import account, task

pytestmark = pytest.mark.postgres


def test_a_pane_is_addressed_by_its_machine_until_that_leads(team):
    a, b = team.host("a"), team.host("b")
    del b.env["SWARMLEAD_HOST"]
    b.env["HERDR_PEERS_SELF"] = "b"
    accounts = [account("w1", host="b", transport="interactive")]
    body = 'mark pane "$HERDR_PANE_ID"; cue go; finish; answer "All set."'
    for host in (a, b):
        InHerdr.plan(host, [task("a")], body, accounts=accounts)
    with closing(HerdrServer("standin")) as server:
        server.start(b.env)
        run = a.start()
        a.wait_for("host", name="a")
        joins = ["sh", "-c", 'cd "$0" && "$@"', b.repo, *b.enter, "swarmlead", "join"]
        server.run(server.pane, joins)
        pane = a.marked("pane")
        a.wait(lambda: a.status()["lanes"][0].get("pane") == f"b:{pane}")
        assert a.wait_for("opened")["briefer"] == f"b:{server.pane}"

        b.cli("lead", "takeover", env=server.env)
        b.wait(lambda: b.status()["lanes"][0]["pane"] == f"local:{pane}")
        a.cue("go")
        assert a.exit_code(run) == 0
        a.wait(lambda: pane not in {each["pane_id"] for each in server.panes()})
    assert len(a.facts("launch")) == 1
    assert a.facts("message", sender_task="T-a")[0]["text"].startswith("All set.")
    assert a.events("delegation")[0]["via"] == "herdr"
    a.audit()
