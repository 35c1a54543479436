"""What `apply`, `skip` and `retry` do to a plan's contract, its files and its work."""

import json

from orchestrator.core import facts
from orchestrator.mail.mailbox import Mailbox
from tests.ledger import plans
from tests.support.existing_plans import adopt, point_at
from tests.support.swarm import account, assert_valid_records, task

FAILS_B = '[ $T = b -a ! -e "$S/mended" ] && echo draft > b.txt || finish'
B = task("b", gates=["grep -x b b.txt"])
SIGNED = {"AC-a": {"accepted_evidence": ["asserted"]}}


def states(project):
    return {each["id"][2:]: each["state"] for each in project.status()["tasks"]}


def live_contract(project):
    return json.loads(sorted(project.folder.glob("contracts/*.json"))[-1].read_text())


def assert_complete_in_the_ledger(project, *names):
    for name in names:
        project.cli("ledger", "complete", "--task", f"T-{name}")


def test_edits_are_pointed_out_and_shown_and_only_apply_makes_them(project):
    project.write([B, task("gone", ["b"])], "exit 1", max_attempts=1)
    project.cli("run", code=3)
    assert project.status()["unapplied_edits"] == []
    assert "no edits" in project.cli("apply").stdout
    b = {**B, "brief": "Say b.", "gates": ["test -f b.txt"], "touches": "*.txt"}
    project.write([b, task("new", ["b"])], "exit 1", max_attempts=1)

    assert "swarmlead apply" in project.cli("run", code=3).stderr
    assert "swarmlead apply" in project.cli("status").stdout
    assert project.cli("apply", "--dry-run").stdout.splitlines() == [
        "- T-gone",
        "~ T-b brief:",
        "    +Say b.",
        '~ T-b touches: ["b.txt"] -> ["*.txt"]',
        '~ T-b gates: ["grep -x b b.txt"] -> ["test -f b.txt"]',
        "+ T-new",
    ]
    assert not project.events("amendment")

    project.cli("apply")
    assert project.status()["unapplied_edits"] == []
    assert live_contract(project)["revision"] == 2
    assert not list(project.folder.glob("*gone*"))
    project.script("[ $T = b ] && finish && echo x > extra.txt")
    project.cli("run", code=3)
    assert states(project) == {"b": "done", "new": "blocked", "final": "pending"}
    assert "Say b." in project.brief("b", 2) and project.landed("extra.txt") == "x\n"
    assert_complete_in_the_ledger(project, "b")
    assert_valid_records(project)


def test_work_for_the_old_text_does_not_land_unread(project):
    def reword(_):
        project.write([task("a", brief="Blue.")], "exit 1", max_attempts=1)
        project.cli("apply")
        project.wait(Mailbox(project.home / "mail", "T-a").all)

    project.write([task("a", brief="Red.")], max_attempts=1)
    project.meanwhile = reword
    project.cli("run", code=3)
    assert "Blue." in project.brief("a", 2)
    assert [(end.get("reason"), end["charged"]) for end in project.facts("end")] == [
        ("amended", False),
        (None, True),
    ]


def test_a_finished_plan_is_left_alone_until_new_tasks_and_gates_are_applied(project):
    gates = ["test -f a.txt", "test -s a.txt"]
    project.write([task("a", gates=gates), task("old")], max_attempts=1)
    project.cli("run")
    project.cli("clean")
    events = project.events()
    assert "already done" in project.cli("run").stdout
    tasks = [task("n", gates=gates[:1]), task("a", gates=[gates[1], "grep 2 a.txt"])]
    project.write(tasks, "[ $T = a ] && echo 2 >> a.txt || finish", max_attempts=1)
    assert "swarmlead apply" in project.cli("run").stderr
    assert project.events() == events

    assert "the gates of T-a, T-final will run again" in project.cli("apply").stdout
    project.cli("audit")
    project.cli("run")
    attempts = {each["id"][2:]: each["attempts"] for each in project.status()["tasks"]}
    assert attempts == {"old": 1, "n": 1, "a": 2, "final": 0}
    assert project.landed("a.txt") == "a\n2\n"
    assert project.status()["unapplied_edits"] == []
    assert_complete_in_the_ledger(project, *attempts)
    assert_valid_records(project)


def test_apply_keeps_what_was_changed_by_hand_and_refuses_a_bad_file(project):
    project.write([task("a")], "true", max_attempts=1, limits={"tokens": 5})
    project.open()
    person = ("--authority", "me", "--note", "more", "--human-note", "README.md")
    project.cli("ledger", "amend", "--limit", "tokens=9", *person)
    (project.folder / "1.task_a.md").write_text("My own notes.\n")
    project.write([task("a", needs=["nobody"])])
    assert "unknown prerequisite" in project.cli("apply", code=2).stderr
    assert "unknown prerequisite" in project.status()["unapplied_edits"][0]
    project.write([task("a", brief="New.")], max_attempts=1, limits={"tokens": 5})
    project.cli("apply")
    assert live_contract(project)["resource_envelope"]["limits"][1]["limit"] == 9
    (kept,) = project.folder.glob("analysis_results/*-1.task_a.md")
    assert kept.read_text() == "My own notes.\n"


def test_a_skipped_task_is_never_done_and_retry_brings_it_back(project):
    project.write([B, task("c", ["b"])], FAILS_B, max_attempts=1)
    project.cli("run", code=3)
    assert "T-c will go on without it" in project.cli("skip", "b").stdout
    project.cli("skip", "b", code=4)
    assert "edit the gate that fails" in project.cli("skip", "final", code=3).stderr
    assert "T-b was skipped" in project.cli("run").stdout

    project.cli("skip", "c", code=4)
    assert states(project) == {"b": "skipped", "c": "done", "final": "done"}
    assert "2 of 3 done, 1 skipped" in project.cli("status").stdout
    assert "not there to build on\n\n- T-b" in project.brief("c")
    project.cli("ledger", "complete", "--task", "T-b", code=4)
    assert "b.txt" not in project.git("ls-tree", "--name-only", "swarm/demo")
    project.cli("clean")
    assert (project.worktree("b") / "b.txt").read_text() == "draft\n"

    project.cue("mended")
    project.cli("retry", "b")
    project.cli("run")
    assert len(project.facts("landed", task="T-final")) == 2
    assert_complete_in_the_ledger(project, "b", "c", "final")
    assert_valid_records(project)


def test_a_running_task_that_is_removed_is_skipped_with_its_work_kept(project):
    def remove(lane):
        if lane.task == "T-a":
            project.write([task("b")], "exit 1", max_attempts=1)
            assert "- T-a (skipped, with its work kept)" in project.cli("apply").stdout

    project.write([task("a"), task("b", ["a"])], max_attempts=1)
    project.meanwhile = remove
    project.cli("run", code=3)
    assert states(project) == {"a": "skipped", "b": "blocked", "final": "pending"}
    assert (project.worktree("a") / "a.txt").exists()
    assert project.status()["unapplied_edits"] == []


def test_skipping_keeps_the_order_of_the_rest_and_may_leave_nothing(project):
    tasks = [task("a"), task("b", ["a"]), task("c", ["b"])]
    project.write(tasks, "true", max_attempts=1)
    project.open()
    project.cli("skip", "b")
    assert project.task_status("c")["reason"] == "needs T-a"
    project.cli("skip", "a"), project.cli("skip", "c")
    assert set(states(project).values()) == {"skipped"}


def test_a_task_that_was_restored_and_then_removed_is_not_open(project):
    project.write([task("a"), task("b", ["a"])])
    project.open()
    project.cli("skip", "b"), project.cli("retry", "b")
    assert project.facts("amended", restored=["T-b"])
    project.write([task("a")])
    project.cli("apply")
    project.cli("run")
    project.cli("audit")


def test_apply_says_what_stays_blocked_and_tries_a_review_and_the_final_task_again(project):
    project.write([task("a"), task("b")], review="no-such-reviewer")
    project.record(
        facts.Reviewed(task="T-a", state="error"),
        *(facts.Blocked(task=f"T-{n}", escalation="C5", needs="help") for n in ("a", "b", "final")),
    )
    project.write([task("a"), task("b")], review="true")
    assert "still blocked: T-b; see `swarmlead status`" in project.cli("apply").stdout
    (amended,) = project.facts("amended")
    assert (amended["affects_all"], amended["reopened"]) == (True, ["T-final"])


def test_a_lane_leaves_an_account_that_is_removed_and_its_teardown_still_runs(project):
    def replace_account(_):
        project.write([task("a")], "test -f a.txt && exit 1", accounts=[account("w2")], **settings)
        project.cli("apply")
        project.wait_for("stop", reason="amended")

    settings = {"teardown": f"echo $SWARMLEAD_SLOT >> {project.shared}/undone", "max_attempts": 1}
    project.write([task("a")], "finish; exit 1", **settings)
    project.meanwhile = replace_account
    project.cli("run", code=3)
    assert [each["account"] for each in project.facts("launch")] == ["local@w1", "local@w2"]
    assert [end["charged"] for end in project.facts("end")] == [False, True]
    assert project.marked("undone").split() == ["1", "1"]


def test_in_a_dwp_plan_retry_brings_back_the_order_that_skip_took_away(project):
    tasks = [plans.task("a"), plans.task("b", needs=["a"]), plans.task("c", needs=["b"])]
    adopt(project, tasks, "exit 1", {"max_attempts": 1})
    project.open()
    project.cli("skip", "b"), project.cli("skip", "a")
    project.cli("run", code=3)
    assert "not there to build on\n\n- T-b" in project.brief("c")
    for name in "bac":
        project.cli("retry", name)
    assert [project.task_status(n)["reason"] for n in "bc"] == ["needs T-a", "needs T-a, T-b"]
    assert_valid_records(project)


def test_a_retry_that_would_close_a_cycle_is_declined(project):
    ledger = adopt(project, agent="false", settings={"max_attempts": 1})
    project.open()
    project.cli("skip", "a")
    tasks = [plans.task("a", needs=["b"]), plans.task("b")]
    live = type(ledger)(ledger.folder)
    live.amend(live.contract | {"tasks": tasks}, authority="me", reason="The other way round.")
    assert "nothing was changed" in project.cli("retry", "a", code=4).stderr
    assert not project.state().requests


def test_skipping_in_place_of_a_sign_off_publishes_nothing_and_hides_nothing(project):
    ledger = adopt(project, criteria=SIGNED, settings={"finish": {"tag": "v1"}, "review": False})
    project.cli("run", "--no-wait", code=3)
    assert "[finish] would deliver it" in project.cli("skip", "a", code=4).stderr
    point_at(project, ledger.folder)
    project.cli("apply")
    assert "its change is on swarm/demo already" in project.cli("skip", "a").stdout
    assert "T-a was skipped, but its change had landed" in project.cli("run").stdout
    assert "T-a was skipped, but its change had landed" in project.cli("report").stdout

    project.cli("retry", "a")
    project.cli("run", "--no-wait", code=3)
    project.give("T-a")
    project.cli("run", "--no-wait")
    assert project.task_status()["attempts"] == 1
