"""Review before landing, by a command or by a lane. tests/core has who reviews, and how often."""

from orchestrator.core import facts
from orchestrator.lead.checks.review import review_by_command
from tests.support.reviewers import CLEAN, with_reviewer
from tests.support.swarm import assert_valid_records, task


def statements(project):
    said = (event["statement"] for event in project.events("observation"))
    return [text for text in said if text.startswith("REVIEW:")]


def vendors_used(project):
    return [(each["account"].split("@")[0], each["review"]) for each in project.facts("launch")]


def test_critical_findings_go_back_to_the_lane(project):
    review = 'git diff --quiet $SWARMLEAD_BASE || ! grep "^+.*TODO" "$SWARMLEAD_DIFF"'
    script = '[ $A = 1 ] && echo "TODO: escape it" > a.txt || finish'
    project.write([task("a")], script, review=review, sandbox=None)
    project.land()
    assert "its review is critical: +TODO: escape it" in project.brief("a", 2)
    assert [text.split(":")[1] for text in statements(project)] == [" critical", " clean"]
    assert project.landed("a.txt") == "a\n"
    assert project.parts().progress.before_launch("T-final") is None
    assert_valid_records(project)


def test_a_review_command_is_clean_only_if_it_says_so_and_alters_nothing(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "one"), monkeypatch.setenv("ANTHROPIC_API_KEY", "two")
    project.commit({"a.txt": "a\n"})
    project.write([task("a")], review={"command": "true", "env": "OPENAI_API_KEY"})
    parts = project.parts()
    local, subject = parts.local, parts.state.tasks["T-a"]
    head, altered = local.workspaces.head(), "the reviewer altered the tree: "
    intent = facts.Intent(task="T-a", commit=head, contract="", gates=())
    proposal = facts.Proposed(task="T-a", base=head, work=head, intent=intent)
    with local.slots.taken("T-a", "CHECK") as slot:
        for command, state, findings in (
            ('test "$OPENAI_API_KEY:$ANTHROPIC_API_KEY" = one:', "clean", ""),
            ("echo fixed > a.txt", "error", f"{altered}a.txt"),
            ("touch notes.md", "error", f"{altered}notes.md"),
            ("git checkout -q HEAD^", "error", f"{altered}it left the commit"),
            ("no-such-reviewer", "error", "exited with 127"),
            ("echo 'REVIEW: incomplete'", "error", "REVIEW: incomplete"),
            ("echo '**Review: CRITICAL** a leak'; seq 5000", "critical", "a leak"),
            (r"printf '\033[31mREVIEW: critical\033[0m: a leak'", "critical", "a leak"),
        ):
            review = review_by_command(slot, command, subject, proposal)
            assert review.state == state and findings in review.findings, command


def test_a_reviewer_lane_must_alter_nothing_and_its_findings_go_back(project):
    reviewing = f"""
    [ -e "$S/altered" ] || {{ mark altered; echo better > a.txt; {CLEAN}; exit; }}
    swarmlead notify lead "REVIEW: critical: a.txt:1 is a draft"
    """
    working = "[ $A = 1 ] && echo draft > a.txt"
    with_reviewer(project, [task("a")], reviewing, working, review="lane", max_attempts=2)
    project.cli("run", code=3)
    assert vendors_used(project) == [("one", False), *[("two", True)] * 2, ("one", False)]
    assert "+draft" in (project.shared / "review-a-1").read_text()
    assert project.facts("reviewed")[0]["findings"] == "the reviewer altered the tree: a.txt"
    assert "a.txt:1 is a draft" in project.brief("a", 2)
    assert project.git("rev-parse", "swarm/demo") == project.git("rev-parse", "main")


def test_a_protocol_change_gets_a_lane_of_another_vendor_whatever_review_says(project):
    tasks = [task("a", protocol_change=True)]
    with_reviewer(project, tasks, CLEAN, vendors=["one"], review="true")
    done = project.cli("run", code=3)
    assert "T-a cannot land until the pool has a second vendor" in done.stderr
    assert "add such an account" in done.stdout
    with_reviewer(project, tasks, CLEAN, review="true")
    project.cli("apply")
    project.land()
    assert vendors_used(project) == [("one", False), ("two", True)]
    assert [each["by"] for each in project.facts("reviewed")] == ["command", "two@w1"]


def test_a_review_command_that_is_applied_under_review_holds(project):
    def add_command(lane):
        if lane.review:
            review = {"lane": True, "command": "echo a leak; false"}
            with_reviewer(project, [task("a")], CLEAN, review=review, max_attempts=1)
            project.cli("apply")

    with_reviewer(project, [task("a")], CLEAN, review="lane", max_attempts=1)
    project.meanwhile = add_command
    project.cli("run", code=3)
    assert "a leak" in project.task_status()["reason"]
    assert not project.facts("landed")


def test_clean_removes_the_review_of_a_skipped_task_and_keeps_its_work(project):
    with_reviewer(project, [task("a")], "true", review="lane")
    project.meanwhile = lambda lane: lane.review and project.cli("skip", "a")
    project.cli("run")
    project.cli("clean")
    assert project.worktree("a").exists() and not (project.home / "reviews/T-a").exists()
    assert_valid_records(project)


def test_the_developers_critical_review_is_not_lifted_by_ours(project):
    project.write([task("a")], review="true")
    parts, statement = project.parts(), '{"statement": "REVIEW: critical: stop"}'
    project.cli("ledger", "append", "--type", "observation", "--json", statement)
    project.record(facts.Reviewed(task="T-a", state="clean", by="command"))
    assert "the latest review is critical: stop" in parts.progress.before_launch("T-a").reason
