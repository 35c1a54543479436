"""A lead that dies or freezes while it publishes. tests/inprocess has the rest of `[finish]`."""

import os
import signal

import pytest

from tests.support.forge import RELEASE, URL, add_remote, executable
from tests.support.swarm import task


@pytest.fixture
def remote(project):
    return add_remote(project)


def test_recorded_as_merged_when_the_lead_dies_between_push_and_record(project, remote):
    hook = f"#!/bin/sh\necho push >> {project.shared}/pushes; exec sleep 600\n"
    executable(remote / "hooks/post-receive", hook)
    project.cue("hang")
    project.write([task("a")], finish={"pull_request": True}, review=False)
    run = project.start()
    project.marked("pushes")
    run.kill()
    project.wait((project.shared / "body").exists)
    os.kill(project.facts("lead")[-1]["pid"], signal.SIGKILL)
    project.wait_for("released", why="done")
    (published,) = project.facts("published")
    assert (published["epoch"], published["pull_request"]) == (3, URL)
    assert project.marked("pushes") == "push"
    assert project.marked("opened").count("create") == 1


def test_a_tag_that_a_dead_lead_has_pushed_is_not_made_again(project, remote):
    hook = f"#!/bin/sh\necho push >> {project.shared}/pushes; exec sleep 600\n"
    executable(remote / "hooks/post-receive", hook)
    project.write([task("a")], finish=RELEASE, review=False)
    run = project.start()
    project.marked("pushes")
    run.kill()
    project.wait_for("released", why="done")
    assert project.marked("pushes") == "push"
    assert project.git("rev-parse", "v1.0.0") == project.git("rev-parse", "v1.0.0", cwd=remote)


def test_a_frozen_leads_push_is_ended_before_its_successor_pushes(project, remote):
    wait = "until [ -e go ]; do sleep .1; done"
    hook = f"#!/bin/sh\ncd {project.shared}; echo $$ >> began; {wait}; echo $$ >> allowed\n"
    executable(project.repo / ".git/hooks/pre-push", hook)
    project.write([task("a")], finish=RELEASE, review=False)
    run = project.start()
    project.marked("began")
    project.freeze(run)
    project.wait(lambda: len(project.marked("began").split()) == 2)
    run.send_signal(signal.SIGCONT)
    project.cue("go")
    assert project.exit_code(run) == 0
    assert project.marked("allowed") == project.marked("began").split()[1]
    assert [each["epoch"] for each in project.facts("published")] == [2]
    assert not project.facts("unpublished")
