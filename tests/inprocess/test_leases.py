"""Leases in the store and in `ak`, which is a stand-in."""

import os

import pytest

from capacity import Account
from orchestrator.core import facts
from orchestrator.lead.lanes import leases
from tests.inprocess.bench import launch
from tests.support.leases import addresses, lease_by_hand, lease_calls, owners
from tests.support.swarm import account, task


def on_codex(project, entry, **settings):
    agents = {"codex": {"command": project.script("exit 1")}}
    project.write([task("a")], "exit 1", agents=agents, accounts=[entry], **settings)


def acquire(project, name="w1"):
    parts = project.parts()
    parts.leases.acquire(lane := launch(1, f"codex@{name}", parts.local.plan.layout.token))
    return lane.address


def test_an_exclusive_lease_is_renewed_and_handed_on_without_a_wait(project, ak, monkeypatch):
    def see_it_renewed(lane):
        (first,) = ak.leases()
        assert (first["profile"], first["owner"]) == ("@w1", lane.address)
        project.wait(lambda: ak.leases()[0]["expires_at"] > first["expires_at"])
        project.meanwhile = lambda _: None

    monkeypatch.setattr(leases, "RENEW_EVERY", 0.5)
    ak.set_account("codex", "w1", 90)
    on_codex(project, account("w1", "codex"), max_attempts=2)
    project.meanwhile = see_it_renewed
    project.cli("run", code=3)
    steps = [(step, lane) for lane in addresses(project) for step in ("take", "release")]
    assert (list(dict.fromkeys(lease_calls(ak))), len(steps)) == (steps, 4)
    assert (project.facts("waiting"), ak.leases()) == ([], [])


def test_a_codex_account_that_another_tool_leased_is_left_alone(project, ak):
    ak.set_account("codex", "w1", 90)
    lease_by_hand(ak, "codex", "someone-else")
    on_codex(project, account("w1", "codex"))
    with pytest.raises(leases.AccountTaken, match="ak has leased codex@w1 to someone-else"):
        acquire(project)
    assert owners(ak) == ["someone-else"]


def test_a_lane_goes_where_other_leads_leave_the_most_room(project, ak):
    pool = [account("w1", "codex"), account("w1", "pi"), account("w2", "pi")]
    for entry, headroom in zip(pool, (99, 90, 60), strict=True):
        ak.set_account(entry["agent"], entry["profile"], headroom)
    for kind in ("codex", "pi"):
        lease_by_hand(ak, kind, "another-lead")
    agents = {kind: {"command": project.script("exit 1")} for kind in ("codex", "pi")}
    project.write([task("a")], "exit 1", agents=agents, accounts=pool, max_attempts=1)

    project.cli("run", code=3)

    assert [each["account"] for each in project.facts("launch")] == ["pi@w2"]
    assert (project.facts("waiting"), owners(ak)) == ([], ["another-lead"] * 2)
    assert ak.calls("pick") and all("--owner" in call for call in ak.calls("pick"))


def test_the_plans_own_lease_does_not_count_against_an_account(project, ak):
    ak.set_account("codex", "w1", 90)
    on_codex(project, account("w1", "codex"))
    parts = project.parts()
    parts.leases.acquire(launch(1, "codex@w1", parts.local.plan.layout.token))
    assert parts.leases.pick(Account("codex", "w1")) == (True, 0)


@pytest.mark.parametrize("how", ["with ak", "without ak", "with separate stores"])
def test_two_plans_never_share_a_codex_login(new_project, project, ak, how):
    """Without `ak`, each has its own name for the login."""
    ak.set_account("codex", "w1", 90)
    second = new_project("second")
    (link := project.root / "link").symlink_to(ak.home("codex", "w1"))
    for each, folder in ((project, ak.home("codex", "w1")), (second, str(link))):
        env = {"CODEX_HOME": folder} if how == "without ak" else {}
        on_codex(each, account("w1", "codex", env=env))
    if how != "without ak":
        os.environ.update(ak.env(project.env))
    holder = acquire(project)
    if how == "with separate stores":
        os.environ["SWARMLEAD_STORE"] = str(second.shared / "store")
    words = "ak has leased codex@w1 to" if how == "with separate stores" else "is in use by"
    with pytest.raises(leases.AccountTaken, match=f"{words} {holder}"):
        acquire(second)


def test_plans_in_one_workspace_share_the_seats_of_an_account(new_project):
    held = []
    for project in map(new_project, ["one", "two"]):
        project.write([task("a")], accounts=[account("w1")])
        project.record(facts.GoAhead(parent="hub", workspace="shared"))
        parts = project.parts()
        held.append((parts, launch(token=parts.local.plan.layout.token)))
    (one, first), (two, second) = held
    one.leases.acquire(first)
    with pytest.raises(leases.AccountTaken, match=f"local@w1 is in use by {first.address}"):
        two.leases.acquire(second)
    one.leases.release(first, one.local.fence)
    two.leases.acquire(second)
