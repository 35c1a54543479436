"""A real reviewer's lane. tests/core and tests/inprocess have the rules of a review."""

from tests.support.reviewers import CLEAN, with_reviewer
from tests.support.swarm import assert_valid_records, task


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
    assert not list(project.home.glob("reviews/T-*"))
    assert_valid_records(project)
    assert len(project.facts("reviewed", task="T-a")) == 1
    assert len(project.facts("intent", task="T-a")) == 2
