"""What the core makes of a survey of the branch, and of denials."""

from orchestrator.core import commands, events, facts
from orchestrator.core.rules import TaskRule
from orchestrator.model.attempts import Ending
from tests.core.term import A, Term, landing

BOTH = [*landing("T-a", "a"), *landing("T-b", "b")]
FINISHED = [*BOTH, *landing("T-final", "b")]


DONE = [commands.Release("done")]


def test_a_plan_is_done_only_after_a_survey_and_records_nothing_of_an_untouched_branch():
    term = Term(FINISHED)
    assert not term.take(commands.Release)
    term.see("b")
    assert term.todo == DONE
    assert not any(isinstance(fact, facts.Moved) for fact in term.journal)


def test_a_rewritten_branch_needs_only_the_final_gates():
    term = Term(FINISHED)
    term.see("x", rewritten=["T-a", "T-b"], unchecked=["x"])
    assert term.land("x") == {"T-final": True}
    term.see("x")
    assert (term.todo, term.blocked(), term.state.moved) == (DONE, [], None)
    assert term.state.tasks["T-a"].landing.found_in == "x"


def test_lost_work_is_escalated_once_and_landed_again_only_when_asked():
    term = Term(FINISHED)
    term.see("a", missing=["T-b"])
    term.send(events.BranchTouched())
    term.see("a", missing=["T-b"])
    assert (term.todo, term.blocked()) == ([], ["T-b"])
    assert term.state.parked and not term.state.done
    term.send(events.Noted(facts.Retry(task="T-b")))
    assert term.land("b2") == {"T-b": False}
    term.see("b2")
    assert term.land("b2") == {"T-final": True}
    term.see("b2")
    assert term.todo == DONE


def test_an_edit_of_a_lost_task_does_not_put_it_back():
    lost = [facts.Moved(head="a", lost=("T-b",), recheck=("T-final",))]
    lost += [facts.Amended(request="r", contract="", changed={"T-b": "its gates"})]
    term = Term([*FINISHED, *lost])
    term.see("a", missing=["T-b"])
    assert (term.todo, term.blocked()) == ([], ["T-b"])


def test_work_that_the_developer_puts_back_is_done_again():
    term = Term(FINISHED)
    term.see("a", missing=["T-b"])
    term.send(events.BranchTouched())
    term.see("b")
    assert term.state.tasks["T-b"].phase == "done" and not term.state.escalations()
    assert term.land("b") == {"T-final": True}


def test_a_failed_final_run_starts_no_agent_for_work_that_was_taken_away():
    term = Term(BOTH, retry_delay=0)
    term.see("b")
    term.take(commands.Land)
    term.send(events.Finished("T-final", facts.Rejected(task="T-final", reason="a gate failed")))
    term.see("a", missing=["T-b"])
    assert (term.todo, term.blocked()) == ([], ["T-b"])
    term.send(events.BranchTouched())
    term.see("b")
    assert term.land("b") == {"T-final": True}


def test_a_change_during_the_last_survey_is_surveyed_too():
    term = Term(FINISHED)
    term.send(events.BranchTouched())
    term.see("b")
    assert not term.take(commands.Release)
    term.see("x", unchecked=["x"])
    assert term.land("x") == {"T-final": True}


def test_a_plan_without_a_final_task_runs_all_its_gates_again_at_its_end():
    term = Term(landing("T-a", "a"), (A, TaskRule("T-b", gates_first=True)))
    term.see("x", unchecked=["x"])
    assert term.land("b") == {"T-b": False}
    term.see("b", unchecked=["x"])
    assert term.land("b") == {"T-a": True, "T-b": True}
    term.settle("b")
    assert (term.todo, term.state.checked) == (DONE, "b")


def test_only_a_checked_head_is_published():
    term = Term(FINISHED, publishes=True)
    term.see("x", unchecked=["x"])
    assert not term.take(commands.Publish)
    term.land("x")
    term.see("x")
    assert term.todo == [commands.Publish("x")]


def test_what_the_developer_adds_to_a_delivered_plan_is_checked_and_not_pushed():
    term = Term([*FINISHED, facts.Published(commit="b")], publishes=True)
    term.see("x", unchecked=["x"])
    term.land("x")
    term.see("x")
    assert term.todo == DONE


def test_work_that_was_given_up_is_not_published():
    given_up = [facts.Moved(head="base", lost=("T-a",))]
    given_up += [facts.Amended(request="r", contract="", skipped=("T-a",))]
    term = Term([*landing("T-a", "a"), *given_up], (A,), publishes=True)
    term.see("base")
    assert term.todo == DONE


def test_a_deleted_branch_leaves_a_finished_plan_done_and_is_not_published():
    finished, owed = Term(FINISHED), Term(FINISHED, publishes=True, branch="swarm/x")
    finished.see(None), owed.see(None)
    assert (finished.todo, owed.todo) == (DONE, [])
    assert "git branch swarm/x b" in owed.state.plan_escalation.needs


def test_a_survey_that_fails_holds_up_only_the_end():
    working, finished = Term([]), Term(FINISHED)
    for term in (working, finished):
        term.take(commands.Survey)
        term.send(events.Unsurveyed("git failed"))
    assert working.take(commands.Prepare) and not finished.todo
    finished.now += 5
    finished.send(events.Tick())
    finished.see("b")
    assert finished.todo == DONE


def test_an_escalation_names_what_was_denied_and_the_setting_that_grants_it():
    place = {"address": "lane", "account": "claude@one", "slot": 1, "delegated": True}
    ending = {"ending": Ending.CRASH, "next": "retry", "charged": True, "detail": "it gave up"}
    history = [
        facts.Launch(task="T-a", attempt=1, number=1, **place),
        facts.End(task="T-a", attempt=1, denied=("Bash(npm ci)",), **ending),
    ]
    term = Term(history, (A,), max_attempts=1)
    term.see("base")
    task = term.state.tasks["T-a"]
    for words in ("Bash(npm ci)", "`allow`", "[agents.claude]", "it gave up"):
        assert words in task.escalation.needs
    assert task.past.accounts == ["claude@one"]
