"""The order in which tasks are checked and land, and what an amendment does to them."""

from dataclasses import replace

import pytest

from orchestrator.core import commands, events, facts
from orchestrator.core.commands import Amend, CancelLanding, Check, Close, Conclude, Land, StopCheck
from orchestrator.core.events import Checked, Merged, OnBranch, Outdated, Queued
from orchestrator.core.letters import LeadRequest, Steer
from orchestrator.core.rules import TaskRule
from orchestrator.core.state import State
from orchestrator.model.attempts import AttemptResult, Ending
from tests.core.term import Term

NO_CHANGE = {"request": "r", "contract": "c", "affects_all": False}


def queue_of(names="abc", **rules):
    """Return a term in which each task's gates run on the tasks before it, as in `-ab`."""
    tasks = tuple(TaskRule(name, gates_first=True, **rules.get(name, {})) for name in names)
    term = Term([], tasks, max_gates=len(names))
    term.settle("-")
    assert [each.task for each in term.take(Land)] == list(names)
    for name in names:
        term.send(Queued(name))
    for number, name in enumerate(names):
        base = f"-{names[:number]}"
        assert term.take(Check) == [Check(name, base if number else None)]
        term.send(Merged(name, base, base + name))
    return term


def orders(term):
    return term.take((Check, StopCheck, CancelLanding, Conclude, Close, Land))


def request(term):
    term.send(events.LetterArrived(Steer(id="0" * 16, kind="apply", task="")))


def amend(term, rules=None, **fields):
    (order,) = term.take(Amend)
    amended = facts.Amended(**NO_CHANGE | fields | {"request": order.request.letter})
    term.journal.append(amended)
    term.state.become(State(rules or term.state.rules, term.journal))
    term.send(events.PlanAmended(amended))


def test_a_result_counts_only_at_the_front():
    term = queue_of()
    term.send(Checked("c", "-ab", "-abc")), term.send(Checked("b", "-a", "-ab"))
    assert orders(term) == []
    term.send(Checked("a", "-", "-a"))
    assert orders(term) == [Conclude("a", "-")]
    term.send(OnBranch("a"))
    assert orders(term) == [Close("a"), Conclude("b", "-a")]


@pytest.mark.parametrize(("locks", "end_gates"), [((), True), (("db",), False)])
def test_a_failure_restarts_those_behind_it_without_it(locks, end_gates):
    term = queue_of(c={"locks": frozenset(locks)})
    term.send(Checked("b", "-a", None))
    assert orders(term) == [StopCheck("c", end_gates)]
    term.send(Checked("c", "-ab", "-abc"))
    assert orders(term) == [Check("c", "-a")]


def test_a_failure_on_top_of_work_that_never_lands_is_not_recorded():
    term = queue_of("ab")
    term.send(Checked("b", "-a", None)), term.send(Checked("a", "-", None))
    assert orders(term) == [Conclude("a", "-"), Check("b", "-")]


def test_a_pass_that_does_not_land_restarts_those_behind_it():
    term = queue_of("ab")
    term.send(Checked("b", "-a", "-ab")), term.send(Checked("a", "-", "-a"))
    orders(term)
    term.send(events.Contended("a", "a lock"))
    assert orders(term) == [Check("b", None)]


def test_a_branch_that_someone_else_moved_restarts_every_check():
    term = queue_of("ab")
    term.send(Checked("b", "-a", "-ab")), term.send(Checked("a", "-", "-a"))
    orders(term)
    term.send(Outdated("a"))
    term.send(Merged("a", "x", "xa"))
    assert orders(term) == [Check("a", None), Check("b", "xa")]


def test_a_task_that_needs_a_reviewer_is_not_built_on():
    term = queue_of("ab")
    term.send(Checked("a", "-", None)), term.send(Checked("b", "-a", None))
    assert Check("b", "-") in orders(term)


def test_passes_that_no_longer_count_are_gathered_again_on_the_branch():
    term = queue_of("a")
    for event in (Checked("a", "-", "-a"), OnBranch("a"), Outdated("a")):
        term.send(event)
    assert [each.again for each in term.take(Land)] == [True]
    for event in (Queued("a"), Checked("a", "-a", "-a"), OnBranch("a"), Outdated("a")):
        term.send(event)
    assert (term.take(Land), term.state.tasks["a"].retries.setbacks) == ([], 1)


def test_an_amendment_leaves_other_checks_running():
    term = queue_of()
    request(term)
    amend(term, skipped=["c"])
    assert orders(term) == [CancelLanding("c")]
    assert not term.take(commands.Departure)
    term.send(events.Noted(facts.Baseline(task="c", commit="-")))
    term.send(Checked("c", "-ab", "-abc")), term.send(Checked("a", "-", "-a"))
    assert orders(term) == [Conclude("a", "-")]
    assert term.state.tasks["c"].landing.baseline is None


@pytest.mark.parametrize("fields", [{"changed": {"a": "gates"}}, {"affects_all": True}])
def test_a_task_whose_checks_were_amended_is_checked_again(fields):
    term = queue_of("a")
    request(term)
    amend(term, **fields)
    term.settle("-")
    assert orders(term) == [CancelLanding("a")]
    term.send(Checked("a", "-", "-a"))
    assert [each.subject.landing.outdated for each in orders(term)] == [True]


def test_a_task_that_was_removed_leaves_the_queue():
    term = queue_of("ab")
    request(term)
    amend(term, replace(term.state.rules, tasks=term.state.rules.tasks[:1]))
    term.send(events.Finished("b", facts.Setback(task="b", reason="its gate was ended")))
    assert (list(term.memory.landings), term.memory.busy) == (["a"], {"a"})


def test_an_amendment_waits_for_a_landing_that_is_moving_the_branch():
    term = queue_of("ab")
    term.send(Checked("a", "-", "-a")), term.send(Checked("b", "-a", "-ab"))
    orders(term)
    request(term)
    assert not term.take(Amend)
    term.send(OnBranch("a"))
    assert (orders(term), term.take(Amend)) == ([Close("a")], [])
    term.send(events.Finished("a", facts.Landed(task="a", commit="-a")))
    amend(term)
    assert orders(term) == [Conclude("b", "-a")]


def test_more_lanes_wait_for_the_slots_of_running_checks():
    tasks = (TaskRule("a", gates_first=True), TaskRule("b"), TaskRule("c"))
    term = Term([], tasks, max_lanes=1)
    term.settle("-")
    (first,) = term.take(commands.Prepare)
    term.send(events.Prepared(first.task))
    request(term)
    amend(term, replace(term.state.rules, max_lanes=2))
    term.settle("-")
    assert not term.take(commands.Prepare)
    term.send(events.Finished("a", facts.Setback(task="a", reason="git failed")))
    assert [each.launch.slot for each in term.take(commands.Prepare)] == [2]


def test_an_amendment_that_has_to_wait_does_not_hold_up_a_pause():
    term = queue_of("a")
    term.send(Checked("a", "-", "-a"))
    request(term)
    term.send(events.LetterArrived(LeadRequest(id="1" * 16, kind="pause", epoch=1)))
    assert term.take(Amend | commands.Release) == [commands.Release("paused")]


def test_skipping_a_task_between_two_lanes_frees_the_first_ones_account():
    about = {"address": "lane", "account": "claude@one", "slot": 1, "delegated": True}
    launch = facts.Launch(task="a", attempt=1, number=1, **about)
    end = facts.End(task="a", attempt=1, ending="stopped", next="handoff", reason="capacity_low")
    term = Term([launch, end], (TaskRule("a"), TaskRule("b")))
    request(term)
    term.settle("-")
    amend(term, skipped=["a"])
    assert term.take(commands.Retire) == [commands.Retire(launch)]


@pytest.mark.parametrize(("changes_read", "follows"), [(0, "retry"), (1, "land")])
def test_work_lands_only_if_its_agent_has_read_of_the_new_text(changes_read, follows):
    term = Term([], (TaskRule("a"),))
    term.settle("-")
    term.send(events.Prepared("a"))
    request(term)
    amend(term, changed={"a": "brief"}, reworded=["a"])
    term.send(events.LaneEnded("a", AttemptResult(Ending.DONE, changes_read=changes_read)))
    assert [fact.next for fact in term.journal if isinstance(fact, facts.End)] == [follows]
