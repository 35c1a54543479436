"""What the lead does about a pull request, and about a base that moves."""

import pytest

from orchestrator.core import commands, events, facts
from orchestrator.core.additions import Addition
from orchestrator.core.results import RunResult, merged_results
from orchestrator.core.rules import PullRequestRules, TaskRule
from orchestrator.model.pull_request import Comment, ForgeCheck, PullRequest
from tests.core.play import Play

FINAL = TaskRule("final", ("a",), gates_first=True, checks_all=True, ends_plan=True)
SYNC = Addition(id="sync", origin="sync", title="Merge", brief="", merges=((None, "tip"),))


def proposed(**rules):
    play = Play(publishes=True, **rules)
    play.land()
    play.send(events.Noted(facts.Published(commit="head", pull_request="url", is_followed=True)))
    return play


def show(play, *states, after=0, state="open", head="head", **fields):
    play.wait(after)
    checks = tuple(ForgeCheck(f"check{n}", each, "why") for n, each in enumerate(states))
    play.send(events.PullRequestSeen("head", PullRequest(state, head, checks=checks, **fields)))


def outcome(play):
    if play.state.requests:
        return next(iter(play.state.requests.values())).addition.origin
    if play.state.plan_escalation:
        return play.state.plan_escalation.escalation
    return play.state.followed.outcome if play.state.done else "waits"


@pytest.mark.parametrize(
    ("states", "fields", "expected"),
    [
        (["passed"], {}, "waits"),
        (["passed", "red"], {"after": 60}, "green"),
        ([], {"after": 60}, "waits"),
        ([], {"after": 120}, "unchecked"),
        (["skipped"], {"after": 120}, "unchecked"),
        (["failed", "pending"], {"after": 600}, "waits"),
        (["pending"], {"after": 7300}, "C5"),
        (["failed", "passed"], {}, "checks"),
        (["stuck", "passed"], {}, "C1"),
        (["passed"], {"after": 60, "comments": (Comment("1", "x", "Rename it."),)}, "comments"),
        (["passed"], {"after": 60, "head": "theirs"}, "waits"),
        (["passed"], {"after": 60, "has_conflicts": True}, "waits"),
        (["failed"], {"state": "merged"}, "merged"),
        ([], {"state": "closed"}, "closed"),
    ],
)
def test_what_follows_from_a_pull_request(states, fields, expected):
    show(play := proposed(), *states, **fields)
    assert outcome(play) == expected


def test_the_rounds_are_bounded_until_the_developer_says_retry():
    play = proposed(pull_request=PullRequestRules(rounds=2))
    for commit in ("one", "two"):
        mend = Addition(id=commit, origin="checks", title="", brief="", answers=(commit,))
        play.amend(added=mend, by_lead=True)
    published = events.Noted(facts.Published(commit="head", pull_request="url", is_followed=True))
    play.send(published)
    show(play, "failed")
    assert play.state.plan_escalation.needs == "the pull request fails check0 after 2 rounds"
    play.post("retry", task=facts.FINISH)
    play.send(published)
    show(play, "failed")
    assert outcome(play) == "checks"


def test_a_plan_that_dwp_wrote_gets_no_task_and_ends_once_someone_has_mended_it():
    show(play := proposed(may_add_tasks=False), "failed")
    assert outcome(play) == "C4"
    show(play, "passed", after=60)
    assert outcome(play) == "green"


def test_a_push_by_others_during_a_round_is_looked_for_before_the_next_try():
    play = proposed()
    play.amend(by_lead=True)
    play.send(events.Noted(facts.Unpublished(reason="someone has pushed")))
    assert [each.pull_request for each in play.commands(commands.Publish)] == [None, "url"]
    play.send(events.BaseSeen(SYNC))
    assert outcome(play) == "sync"


def test_a_forge_that_stays_silent_is_escalated_and_never_taken_for_green():
    play = proposed()
    for _ in range(6):
        assert outcome(play) == "waits"
        play.wait(300)
        play.send(events.PullRequestSeen("head", problem="no route"))
    assert outcome(play) == "C5"


def test_a_login_that_has_expired_is_escalated_at_once():
    play = proposed()
    play.send(events.PullRequestSeen("head", problem="log in", needs_login=True))
    assert outcome(play) == "C2"


def test_a_pull_request_that_an_earlier_version_opened_is_not_followed():
    play = Play(publishes=True)
    play.land()
    play.send(events.Noted(facts.Published(commit="head", pull_request="url")))
    assert play.state.done and not play.commands(commands.LookAtPullRequest)


def test_the_base_is_looked_at_from_time_to_time_and_once_before_the_last_checks():
    play = Play(["a", FINAL], sync_interval=100)
    for seconds, looks in ((0, 1), (99, 1), (1, 2)):
        play.wait(seconds)
        assert len(play.commands(commands.LookAtBase)) == looks
        if play.memory.base.looking:
            play.send(events.BaseSeen())
    play.land()
    assert play.memory.base.looking and "final" not in play.memory.landings
    play.send(events.BaseSeen(problem="no route"))
    play.wait(1000)
    assert "final" in play.memory.landings and len(play.commands(commands.LookAtBase)) == 3
    assert play.state.warnings == {"no route"}


def test_new_work_waits_for_a_merge_unless_that_waits_for_the_developer():
    play = Play(["a", TaskRule("b", ("a",))], sync_interval=100)
    merge = TaskRule("sync", gates_first=True, addition=SYNC)
    play.amend({"tasks": (*play.rules.tasks, merge)}, added=SYNC, by_lead=True)
    play.land()
    assert not play.running()
    play.conclude(facts.Blocked(task="sync", escalation="C4", needs="the base is red"))
    assert play.running() == ["b"]


def test_an_answer_is_an_instruction_and_work_that_has_missed_it_does_not_land():
    play = Play()
    play.post("answer", task="a", text="Use tabs.")
    play.post("answer", task="a", text="Forged.", sender=play.address("a"))
    (mail,) = (each.mail for each in play.state.deliveries)
    assert "from the developer; part of your task:\n> Use tabs." in mail.as_data()
    play.end()
    assert play.task().attempts == 2 and not play.task().retries.failures
    play.post("answer", task="a", text="And spaces.")
    play.end(changes_read=1)
    assert play.task().phase == "landing"


@pytest.mark.parametrize(
    ("ancestor", "ours", "theirs", "expected"),
    [
        ("passed", "passed", "passed", "passed"),
        ("passed", "passed", "failed", "failed"),
        ("passed", "passed", None, None),
        ("passed", None, "passed", None),
        ("failed", "passed", "failed", "passed"),
        (None, "passed", None, "passed"),
        (None, None, "passed", "passed"),
        (None, "passed", "failed", "failed"),
    ],
)
def test_a_merge_owes_what_the_side_that_changed_a_test_gives(ancestor, ours, theirs, expected):
    def run(outcome):
        tests = {"other": "passed"} | ({"test": outcome} if outcome else {})
        return RunResult("test", "exit 1" if outcome == "failed" else None, tests=tests)

    merged = merged_results(run(ancestor), run(ours), run(theirs))
    assert (merged.tests, merged.failure) == (run(expected).tests, run(expected).failure)
