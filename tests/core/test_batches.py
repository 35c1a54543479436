"""Which landings share a run of the tests, and how many tasks are at work."""

import pytest

from orchestrator.core import commands, events
from orchestrator.core.batches import Candidate, bisect, next_batch, speaks_for_all
from orchestrator.core.results import RunResult
from orchestrator.core.rules import TaskRule
from tests.core.play import Play


def line(*pairs):
    return [Candidate(*pair) for pair in pairs]


@pytest.mark.parametrize(
    ("waiting", "free", "commits"),
    [
        (line("01", "12", "23"), 1, "123"),
        (line("23", "01", "12"), 1, "123"),
        (line("01", "12", "23"), 3, "1"),
        (line("01", "12"), 0, ""),
        (line("01", "23"), 1, "1"),
        (line("01", ("1", "2", 1), "23"), 1, "1"),
        (line(("0", "x", 1), "01", "12"), 1, "x"),
    ],
)
def test_the_next_batch(waiting, free, commits):
    assert "".join(each.commit for each in next_batch(waiting, free)) == commits


def test_a_failed_batch_is_tested_in_halves():
    batch = line("01", "12", "23", "34", "45")
    bisect(batch)
    assert [next_batch(batch[start:], 1) for start in (0, 2, 4)] == [
        batch[:2],
        batch[2:4],
        batch[4:],
    ]


def result(failure=None, rewritten=(), **tests):
    return RunResult("t", failure, tests=tests, rewritten=rewritten)


@pytest.mark.parametrize(
    ("before", "after", "speaks"),
    [
        (result(a="passed"), result(a="passed", b="passed"), True),
        (result("1", a="passed", b="failed"), result("1", a="passed", b="failed"), True),
        (result(a="passed"), result("1", a="passed", b="failed"), False),
        (result(a="passed"), result("1", a="passed"), False),
        (result(a="passed", b="passed"), result(a="passed", b="skipped"), False),
        (result("1", a="passed", b="failed"), result(a="passed", b="passed"), False),
        (result(a="passed"), result(rewritten=["x"], a="passed"), False),
        (result(a="passed"), result(a="passed", b="skipped"), False),
        (result("1"), result("1"), False),
    ],
)
def test_one_run_speaks_for_all_only_if_nothing_differs(before, after, speaks):
    assert speaks_for_all(before, after) is speaks


def merged_batch():
    play = Play("ab", seats=2)
    for name, base in (("a", "head"), ("b", "a")):
        play.end(name)
        play.send(events.Queued(name))
        play.send(events.Merged(name, base, name))
    play.send(events.Checked("a", "head", "a", tested_as="b"))
    assert not play.commands(commands.Conclude)
    return play


def test_a_batch_lands_once_its_last_task_has_passed():
    play = merged_batch()
    play.send(events.Checked("b", "a", "b", tested_as="b"))
    assert play.commands(commands.Conclude) == [commands.Conclude("a", "head")]


def test_a_task_is_checked_again_if_another_of_its_batch_fails():
    play = merged_batch()
    play.send(events.Checked("b", "a", None))
    assert play.commands(commands.Check)[2:] == [commands.Check("a", "head", same=True)]
    assert not play.commands(commands.Conclude)


def test_lanes_pause_while_landings_are_behind():
    play = Play("abcdef", seats=2, max_lanes=2, max_gates=1)
    for name in "abc":
        play.end(name)
    assert not any(play.state.lanes())
    play.land("a")
    assert [task.id for task, _ in play.state.lanes()] == ["d"]


def test_a_task_that_may_change_any_file_works_alone():
    play = Play([TaskRule("x", delegable=False, works_alone=True), *"ab"], seats=3)
    play.end("x")
    assert not any(play.state.lanes())
    play.land("x")
    assert [task.id for task, _ in play.state.lanes()] == ["a", "b"]
