import json

import pytest

from ledger import Blocker, LedgerError, Refused
from tests.ledger.plans import task

DOWN = {"reason": "The service is down.", "needs": "A restart", "class": "C3"}


@pytest.fixture
def plan(make_plan):
    return make_plan(task("a"), task("b", needs=["a"]), task("c"), generation=8)


def block(plan, name="T-a", **changes):
    details = {"reason": DOWN["reason"], "needs": DOWN["needs"], "escalation": "C3"}
    return plan.ledger.block(name, **details | changes)


def stored(plan):
    return json.loads((plan.folder / "state.json").read_text())


def refused(plan, words, reason):
    before = plan.types()
    result = plan.cli(*words)
    assert (result.code, plan.types()) == (5, [*before, "refusal"])
    assert reason in result.err
    assert (plan.last()["subject"], plan.last()["stage"]) == (f"{words[0]} {words[2]}", "authorize")


def test_a_blocker_keeps_its_task_from_completing_whatever_passes(plan):
    plan.ledger.start("T-a")
    since = block(plan)["ts"]
    assert plan.finish("a").passed
    expected = Blocker("T-a", DOWN["reason"], "A restart", "C3", "human", since)
    assert plan.open().blocker() == expected
    assert plan.ledger.status("T-a") == "blocked"
    assert plan.cli("complete", "--task", "T-a").code == 4
    assert "needs: A restart" in plan.last()["reason"]
    assert "unblock" in plan.ledger.context("T-a")["next_action"]["action"]
    event = plan.ledger.unblock("T-a", note="Restarted.", authority="Ada")
    assert (event["actor"], event["note"]) == ({"kind": "human", "identity": "Ada"}, "Restarted.")
    assert (plan.ledger.blocker(), plan.ledger.status("T-a")) == (None, "completed")


def test_a_blocker_holds_its_chain_and_not_the_plan(plan):
    block(plan)
    assert (plan.ledger.status("T-a"), plan.ledger.started("T-a")) == ("blocked", False)
    assert (plan.ledger.holds(), plan.ledger.needs("T-c")) == ([], [])
    assert plan.finish("c").passed
    with pytest.raises(Refused, match="prerequisites"):
        plan.ledger.start("T-b")
    (need,) = plan.ledger.needs()
    assert (need.kind, need.task, need.blocks) == ("blocker", "T-a", "start")
    plan.give(need)
    assert (plan.ledger.needs(), plan.ledger.status("T-a")) == ([], "pending")


def test_the_snapshot_shows_a_blocker_at_once_and_keeps_its_first_time(plan):
    first = "2026-01-02T03:04:05Z"
    raised = {"task": "T-a", "action": "raised", "resolver": "lead", "ts": first}
    plan.append_unchecked("blocker", DOWN | raised)
    block(plan, needs="A login", escalation="C2")
    changed = {"task": "T-a", "since": first, "needs": "A login", "class": "C2"}
    assert stored(plan)["blocker"] == DOWN | changed
    assert [item["status"] for item in stored(plan)["tasks"]] == ["blocked", "pending", "pending"]
    plan.ledger.roll()
    plan.open().unblock("T-a")
    assert stored(plan)["blocker"] is None
    since = block(plan)["ts"]
    assert stored(plan)["blocker"]["since"] == since != first


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"class": "C8"}, "class: Input should be"),
        ({"needs": "One\nTwo"}, "one line"),
        ({"needs": " "}, "blank"),
        ({"needs": "x" * 501}, "at most 500"),
        ({"reason": "x" * 1001}, "at most 1000"),
        ({"resolver": "brain"}, "resolver: Input should be"),
        ({"resolver": None}, "must not be null"),
        ({"action": "resolved"}, "no field 'action'"),
        *(({"resolver": "lead", "class": f"C{n}"}, "only a person") for n in (1, 2, 5, 6)),
    ],
)
def test_a_malformed_blocker_is_refused_on_the_record(plan, changes, reason):
    refused(plan, ["block", "--task", "T-a", "--json", DOWN | changes], reason)


def test_only_one_unfinished_task_is_blocked_at_a_time(plan):
    refused(plan, ["block", "--task", "T-a", "--json", {"class": "C1"}], "must have the fields")
    refused(plan, ["block", "--task", "T-nope", "--json", DOWN], "no task 'T-nope'")
    plan.finish("c")
    refused(plan, ["block", "--task", "T-c", "--json", DOWN], "already completed")
    assert plan.cli("block", "--task", "a", "--json", DOWN | {"resolver": "lead"}).code == 0
    refused(plan, ["block", "--task", "T-b", "--json", DOWN], "T-a is blocked")
    refused(plan, ["unblock", "--task", "T-b"], "T-b is not blocked")
    assert plan.ledger.blocker().resolver == "lead"


def test_no_append_raises_or_resolves_a_blocker(plan):
    block(plan)
    with pytest.raises(Refused, match="only by `block` and `unblock`"):
        plan.ledger.append("blocker", {"task": "T-a", "action": "resolved"})


def test_a_blocker_needs_a_v8_plan(make_plan):
    plan = make_plan(generation=7)
    refused(plan, ["block", "--task", "T-a", "--json", DOWN], "needs a v8 contract")
    refused(plan, ["unblock", "--task", "T-a"], "needs a v8 contract")
    plan.append_unchecked("blocker", DOWN | {"task": "T-a", "action": "raised"})
    with pytest.raises(LedgerError, match="needs a v8 contract"):
        plan.open()


def test_a_blocked_task_is_not_amended_away_but_one_that_was_can_be_unblocked(plan):
    block(plan, "T-c")
    with pytest.raises(Refused, match="while it is blocked"):
        plan.amend(lambda draft: draft["tasks"].pop())
    plan.ledger.unblock("T-c")
    plan.amend(lambda draft: draft["tasks"].pop())
    plan.append_unchecked("blocker", DOWN | {"task": "T-c", "action": "raised"})
    plan.ledger.unblock("T-c")
    assert plan.ledger.blocker() is None


def test_the_progress_header_follows_the_records_and_keeps_the_rest(plan):
    path, notes = plan.folder / "PROGRESS.md", b"## Notes\r\n\r\nNeeds: caf\xe9\n"
    path.write_bytes(b"# Progress\n\nGoal: Ship it.\nNext action: Old\n\n" + notes)

    def header(next_action):
        plan.ledger.update_progress(next_action)
        title, lines, rest = path.read_bytes().split(b"\n\n", 2)
        assert (title, rest) == (b"# Progress", notes)
        return lines.decode().splitlines()

    block(plan, "T-c")
    assert header("Ask\nAda") == [
        "Goal: Ship it.",
        "Current task: T-c - Make c (blocked)",
        "Next action: Ask Ada",
        "Needs: C3 (human): A restart",
    ]
    plan.ledger.unblock("T-c")
    plan.finish("a")
    _, current, action, needs = header("x" * 400)
    assert (current, needs) == ("Current task: T-b - Make b (pending)", "Needs: none")
    assert len(action.removeprefix("Next action: ")) == 300
    plan.finish("b")
    plan.finish("c")
    assert header("Merge")[1] == "Current task: none - plan complete"


def test_only_a_v8_plan_gets_a_progress_header(plan, make_plan):
    older = make_plan(generation=7)
    for each in (plan, older):
        each.ledger.update_progress("Begin")
    assert "\n\nGoal: Files exist.\n" in (plan.folder / "PROGRESS.md").read_text()
    assert not (older.folder / "PROGRESS.md").exists()
    with pytest.raises(LedgerError, match="must not be blank"):
        plan.ledger.update_progress(" ")
