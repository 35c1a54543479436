"""Review before landing, by a command or by a lane."""

import pytest

from tests.support.swarm import account, assert_valid_records, task

CLEAN = 'swarmlead notify lead "REVIEW: clean"'


def statements(project):
    said = (event["statement"] for event in project.events("observation"))
    return [text for text in said if text.startswith("REVIEW:")]


def with_reviewer(project, tasks, reviewing, working="finish", vendors=("one", "two"), **settings):
    """Every vendor runs one script, which does `reviewing` in a reviewer's lane."""
    script = f"""
    if [ $SWARMLEAD_ROLE = work ]; then {working}; exit; fi
    cp "$S/brief-$T-$A" "$S/review-$T-$A"
    {reviewing}
    """
    agents = {vendor: {"command": project.script(script)} for vendor in vendors}
    accounts = [account(f"w{n}", vendor) for vendor in vendors for n in (1, 2)]
    project.write(tasks, script, **{"agents": agents, "accounts": accounts, **settings})


def vendors_used(project):
    return [(each["account"].split("@")[0], each["review"]) for each in project.facts("launch")]


def test_without_a_reviewer_that_is_recorded_and_shown(project):
    project.write([task("a")])
    assert "T-a: REVIEW: missing" in project.cli("run").stdout
    assert statements(project) == ["REVIEW: missing: T-a"]
    assert project.task_status()["review"] == "missing"
    assert "REVIEW: missing" in project.cli("status").stdout


def test_critical_findings_go_back_to_the_lane_and_hold_no_other_task(project):
    review = 'git diff --quiet $SWARMLEAD_BASE || ! grep "^+.*TODO" "$SWARMLEAD_DIFF"'
    script = '[ $T$A = a1 ] && echo "TODO: escape it" > a.txt || finish'
    project.write([task("a"), task("b", ["a"])], script, review=review)
    project.cli("run")
    assert "its review is critical: +TODO: escape it" in project.brief("a", 2)
    assert [text.split(":")[1] for text in statements(project)] == [" critical", *[" clean"] * 2]
    assert project.landed("a.txt") == "a\n"
    assert_valid_records(project)


@pytest.mark.parametrize(
    ("command", "state", "reason"),
    [
        ("echo fixed > a.txt", "error", "the reviewer altered the tree: a.txt"),
        ("touch notes.md", "error", "the reviewer altered the tree: notes.md"),
        ("git checkout -q HEAD^", "error", "the reviewer altered the tree: it left the commit"),
        ("no-such-reviewer", "error", "exited with 127"),
        ("echo 'REVIEW: incomplete'", "error", "REVIEW: incomplete"),
        ("echo 'REVIEW: critical: a leak'", "critical", "a leak"),
        ("echo '**Review: CRITICAL** a leak'; seq 5000", "critical", "a leak"),
        (r"printf '\033[31mREVIEW: critical\033[0m: a leak'", "critical", "a leak"),
    ],
)
def test_nothing_lands_without_a_clean_review(project, command, state, reason):
    project.write([task("a")], review=command, max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    status = project.task_status()
    assert (status["state"], status["review"]) == ("blocked", state)
    assert reason in status["reason"]
    assert status["failures"] == (state == "critical")
    assert project.git("rev-parse", "swarm/demo") == project.git("rev-parse", "main")


def test_a_review_command_gets_only_the_credentials_that_are_named(project):
    command = 'test "$OPENAI_API_KEY:$ANTHROPIC_API_KEY" = one:'
    project.write([task("a")], review={"command": command, "env": "OPENAI_API_KEY"})
    project.cli("run", env={"OPENAI_API_KEY": "one", "ANTHROPIC_API_KEY": "two"})


def test_a_reviewer_lane_of_another_vendor_decides(project):
    reviewing = f"""
    grep -qx a a.txt && {CLEAN} || swarmlead notify lead "REVIEW: critical: a.txt:1 is a draft"
    """
    working = "[ $A = 1 ] && echo draft > a.txt || finish"
    with_reviewer(project, [task("a", agent="one")], reviewing, working, review="lane")
    project.cli("run")
    assert vendors_used(project) == [("one", False), ("two", True)] * 2
    assert "+draft" in (project.shared / "review-a-1").read_text()
    assert (
        "a.txt:1 is a draft"
        in (project.folder / "analysis_results").joinpath("delegations/d3-a/brief.md").read_text()
    )
    status = project.task_status()
    assert (status["attempts"], status["review"]) == (2, "clean")
    assert project.facts("reviewed")[-1]["seq"] < project.facts("intent")[0]["seq"]
    assert not list(project.home.glob("reviews/T-*"))
    assert_valid_records(project)


def test_one_vendor_reviews_itself_but_never_a_protocol_change(project):
    tasks = [task("a"), task("wire", protocol_change=True)]
    with_reviewer(project, tasks, CLEAN, vendors=["one"], review="lane")
    result = project.cli("run", "--no-wait", code=3)
    assert "T-wire cannot land until the pool has a second vendor" in result.stderr
    assert project.task_status("a")["state"] == "done"
    assert "a reviewer of another vendor" in project.task_status("wire")["reason"]


def test_a_protocol_change_gets_a_lane_whatever_review_says(project):
    with_reviewer(project, [task("a", protocol_change=True)], CLEAN, review="true")
    project.cli("run")
    assert vendors_used(project) == [("one", False), ("two", True)]
    assert [each["by"] for each in project.facts("reviewed")] == ["command", "two@w1"]


@pytest.mark.parametrize(
    ("reviewing", "reason"),
    [
        (f"echo better > a.txt; {CLEAN}", "the reviewer altered the tree: a.txt"),
        ("swarmlead notify lead done; echo 'REVIEW: clean'", "it gave no verdict"),
    ],
)
def test_a_reviewer_lane_that_fails_costs_the_task_no_attempt(project, reviewing, reason):
    reviewing = f'if [ -e "$S/mended" ]; then {CLEAN}; else {reviewing}; fi'
    with_reviewer(project, [task("a")], reviewing, review="lane", max_attempts=2)
    project.cli("run", "--no-wait", code=3)
    status = project.task_status()
    assert f"its review failed 2 times; the last time: {reason}" in status["reason"]
    assert (status["attempts"], status["failures"]) == (1, 0)
    project.cue("mended")
    project.cli("retry", "a")
    project.cli("run")
    assert project.landed("a.txt") == "a\n"


def test_an_author_cannot_review_itself(project):
    reviewing = 'swarmlead notify lead "REVIEW: critical: no"'
    with_reviewer(
        project, [task("a")], reviewing, f"finish; {CLEAN}", review="lane", max_attempts=1
    )
    project.cli("run", "--no-wait", code=3)
    assert project.task_status()["review"] == "critical"


def test_a_review_outlives_its_lead_and_holds_on_a_later_head(project):
    reviewing = f"[ $T = b ] || {{ mark reviewing; cue go; }}; {CLEAN}"
    working = "[ $T = a ] || cue reviewing; finish"
    with_reviewer(project, [task("a"), task("b")], reviewing, working, review="lane")
    run = project.start()
    project.wait_for("landed", task="T-b")
    assert project.task_status()["state"] == "landing"
    assert [lane["role"] for lane in project.status()["lanes"]] == ["review"]
    run.kill()
    project.wait_for("adopted", task="T-a", epoch=2)
    project.cue("go")
    project.wait_for("released", why="done")
    assert len(project.facts("reviewed", task="T-a")) == 1
    assert len(project.facts("intent", task="T-a")) == 2


def test_the_developers_critical_review_is_not_lifted_by_ours(project):
    project.write([task("a"), task("b", ["a"])], "cue go; finish", review="true")
    run = project.start("run", "--no-wait")
    project.marked("started-a-1")
    statement = '{"statement": "REVIEW: critical: stop"}'
    project.cli("ledger", "append", "--type", "observation", "--json", statement)
    project.cue("go")
    assert project.exit_code(run) == 3
    assert "the latest review is critical: stop" in project.task_status("b")["reason"]


def test_a_finding_that_begins_with_clean_is_no_verdict(project):
    says = 'swarmlead notify lead "REVIEW: clean-up deletes user data"'
    with_reviewer(project, [task("a")], says, review="lane", max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    assert "it gave no verdict" in project.task_status()["reason"]
