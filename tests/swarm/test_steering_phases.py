"""`apply`, `skip` and `retry` where a task is past its lane, and in a plan that DWP wrote."""

from tests.ledger import plans
from tests.support.swarm import account, alive, assert_valid_records, task
from tests.swarm.test_existing_plans import adopt, give, point_at
from tests.swarm.test_review import CLEAN, vendors_used, with_reviewer

HELD_REVIEW = f"mark reviewing; cue go; {CLEAN}"
SIGNED = {"AC-a": {"accepted_evidence": ["asserted"]}}


def test_a_finished_task_whose_new_gate_fails_has_all_its_attempts(project):
    project.write([task("a")], max_attempts=1)
    project.cli("run")
    project.write([task("a", gates=["grep 2 a.txt"])], "echo 2 >> a.txt", max_attempts=1)
    project.cli("apply")
    project.cli("run", "--no-wait")
    assert project.landed("a.txt") == "a\n2\n"


def test_editing_the_gate_that_blocks_the_final_task_ends_the_plan(project):
    script = "[ $T = final ] || finish"
    after = task("b", ["a"])
    project.write([task("a", gates=["test ! -f b.txt"]), after], script, max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    assert "edit the gate that fails" in project.cli("skip", "final", code=3).stderr
    project.write([task("a"), after], script, max_attempts=1)
    project.cli("apply")
    project.cli("run", "--no-wait")
    assert project.task_status("final")["attempts"] == 1


def test_adding_the_vendor_that_a_review_lacks_unblocks_it(project):
    tasks = [task("a", protocol_change=True)]
    with_reviewer(project, tasks, CLEAN, vendors=["one"])
    assert "add such an account" in project.cli("run", "--no-wait", code=3).stdout
    with_reviewer(project, tasks, CLEAN)
    project.cli("apply")
    project.cli("run", "--no-wait")
    assert vendors_used(project) == [("one", False), ("two", True)]


def test_apply_says_what_stays_blocked_and_a_mended_review_is_tried_again(project):
    tasks, script = [task("a"), task("b")], "[ $T = b ] || finish"
    project.write(tasks, script, review="no-such-reviewer", max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    project.write(tasks, script, review="true", max_attempts=1)
    assert "still blocked: T-b; see `swarmlead status`" in project.cli("apply").stdout
    project.cli("run", "--no-wait", code=3)
    assert project.task_status()["state"] == "done"


def test_a_review_command_that_is_applied_under_review_holds(project):
    with_reviewer(project, [task("a")], HELD_REVIEW, review="lane", max_attempts=1)
    run = project.start("run", "--no-wait")
    project.marked("reviewing")
    review = {"lane": True, "command": "echo a leak; false"}
    with_reviewer(project, [task("a")], HELD_REVIEW, review=review, max_attempts=1)
    project.cli("apply")
    project.cue("go")
    assert project.exit_code(run) == 3
    assert "a leak" in project.task_status()["reason"]
    assert not project.facts("landed")


def test_what_becomes_a_protocol_change_under_review_needs_another_vendor(project):
    with_reviewer(project, [task("a")], HELD_REVIEW, vendors=["one"], review="lane")
    run = project.start("run", "--no-wait")
    project.marked("reviewing")
    tasks = [task("a", protocol_change=True)]
    with_reviewer(project, tasks, HELD_REVIEW, vendors=["one"], review="lane")
    project.cli("apply")
    project.cue("go")
    assert project.exit_code(run) == 3
    assert "a reviewer of another vendor" in project.task_status()["reason"]


def test_a_task_that_is_skipped_under_review_comes_back_to_its_review(project):
    with_reviewer(project, [task("a")], HELD_REVIEW, review="lane")
    run = project.start()
    reviewer = project.marked("reviewing")
    project.cli("skip", "a")
    assert project.exit_code(run) == 0
    assert not alive(reviewer) and not project.facts("landed")
    project.cli("clean")
    assert project.worktree("a").exists() and not (project.home / "reviews/T-a").exists()
    project.cue("go")
    project.cli("retry", "a")
    project.cli("run", "--no-wait")
    assert [review for _, review in vendors_used(project)] == [False, True, True]
    assert_valid_records(project)


def test_a_lane_leaves_an_account_that_is_removed(project):
    script = "[ $SWARMLEAD_PROFILE = w1 ] && echo x > half.txt && mark working && cue never; finish"
    teardown = f"echo $SWARMLEAD_SLOT >> {project.shared}/undone"
    project.write([task("a")], script, teardown=teardown)
    run = project.start()
    agent = project.marked("working")
    project.write([task("a")], script, teardown=teardown, accounts=[account("w2")])
    project.cli("apply")
    assert project.exit_code(run) == 0
    assert not alive(agent) and project.landed("half.txt") == "x\n"
    assert project.marked("undone").split().count("1") == 2
    assert project.task_status()["failures"] == 0


def test_in_a_dwp_plan_retry_brings_back_the_order_that_skip_took_away(project):
    tasks = [plans.task("a"), plans.task("b", needs=["a"]), plans.task("c", needs=["b"])]
    adopt(project, tasks, '[ -e "$S/mended" ] && finish', {"max_attempts": 1})
    project.cli("run", "--no-wait", code=3)
    project.cli("skip", "b"), project.cli("skip", "a")
    project.cli("run", "--no-wait", code=3)
    assert "not there to build on\n\n- T-b" in project.brief("c")
    for name in "bac":
        project.cli("retry", name)
    assert [project.task_status(n)["reason"] for n in "bc"] == ["needs T-a", "needs T-a, T-b"]
    project.cue("mended")
    project.cli("run", "--no-wait")
    assert [each["task"] for each in project.facts("landed")] == ["T-a", "T-b", "T-c"]
    assert_valid_records(project)


def test_a_retry_that_would_close_a_cycle_is_declined(project):
    ledger = adopt(project, agent="false", settings={"max_attempts": 1})
    project.cli("run", "--no-wait", code=3)
    project.cli("skip", "a")
    tasks = [plans.task("a", needs=["b"]), plans.task("b")]
    live = type(ledger)(ledger.folder)
    live.amend(live.contract | {"tasks": tasks}, authority="me", reason="The other way round.")
    assert "nothing was changed" in project.cli("retry", "a", code=4).stderr
    project.cli("run", "--no-wait", code=3)


def test_skipping_in_place_of_a_sign_off_publishes_nothing_and_hides_nothing(project):
    ledger = adopt(project, criteria=SIGNED, settings={"finish": {"tag": "v1"}})
    project.cli("run", "--no-wait", code=3)
    assert "[finish] would deliver it" in project.cli("skip", "a", code=4).stderr
    point_at(project, ledger.folder)
    project.cli("apply")
    assert "its change is on swarm/demo already" in project.cli("skip", "a").stdout
    assert "T-a was skipped, but its change had landed" in project.cli("run").stdout
    assert "T-a was skipped, but its change had landed" in project.cli("report").stdout

    project.cli("retry", "a")
    project.cli("run", "--no-wait", code=3)
    give(project, "T-a")
    project.cli("run", "--no-wait")
    assert project.task_status()["attempts"] == 1
