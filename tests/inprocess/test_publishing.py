"""`[finish]` against a real bare remote. `gh` is a stand-in."""

import os

import pytest

from orchestrator.core import commands, facts
from tests.support.forge import (
    RELEASE,
    URL,
    add_remote,
    ask_for_signatures,
    executable,
    refs,
    sign_pushes,
)
from tests.support.swarm import assert_valid_records, task


@pytest.fixture
def remote(project):
    path = add_remote(project)
    os.environ.update(project.env)
    return path


def publish(project, finish):
    """Publish the branch as it starts, which needs no task to land."""
    project.write([task("a")], finish=finish)
    parts = project.parts()
    return parts.publish(commands.Publish(parts.local.workspaces.head()))


def test_the_branch_is_pushed_tagged_and_proposed_with_the_report(project, remote):
    title = "<img src=x> @everyone `rm`"
    project.write([task("a", title=title)], finish={**RELEASE, "pull_request": True}, review="true")
    assert URL in project.cli("run").stdout
    head = project.git("rev-parse", "swarm/demo")
    for repository in (project.repo, remote):
        assert project.git("rev-parse", "swarm/demo", "v1.0.0^{}", cwd=repository) == head * 2
    assert project.git("describe", "swarm/demo") == "v1.0.0\n"
    assert project.marked("opened").splitlines()[2:5] == [
        "--head=swarm/demo",
        "--base=main",
        "--title=Make some files",
    ]
    body = (project.shared / "body").read_text()
    assert body == f"<!-- swarmlead report -->\n{project.cli('report').stdout}<!-- /swarmlead -->\n"
    for part in ("2 of 2 tasks are done", f"`` {title} ``", "`test -f a.txt`", "review: clean"):
        assert part in body
    assert str(project.root) not in body
    assert project.status()["finish"] == {
        "state": "done",
        "reason": None,
        "commit": head.strip(),
        "remote": str(remote),
        "tag": "v1.0.0",
        "pull_request": URL,
        "outcome": "merged",
    }
    assert_valid_records(project)


def test_unreviewed_work_is_not_tagged_and_with_unproved_work_makes_a_draft(project, remote):
    tasks, finish = [task("a"), task("b", gates="true")], {**RELEASE, "pull_request": True}
    project.write(tasks, finish=finish)
    done = project.cli("run", code=3)
    assert "nothing is tagged without a review" in done.stderr
    assert "T-a, T-b had no clean review" in done.stdout
    assert refs(project, remote) == ["main"] and not project.git("tag")
    project.write(tasks, finish=finish, review=False)
    project.cli("apply"), project.cli("run")
    assert "v1.0.0" in refs(project, remote) and "--draft" in project.marked("opened").split()
    why = "**This is a draft.** No reviewer has approved T-a, T-b. No check proves T-b.\n"
    assert (project.shared / "body").read_text().partition("\n")[2].startswith(why)


def test_the_pull_request_is_opened_where_the_branch_was_pushed(project, remote):
    project.git("remote", "add", "upstream", project.root / "theirs.git")
    assert publish(project, {"pull_request": True}).pull_request == URL
    assert f"--repo={remote}" in project.marked("opened").splitlines()


def test_nothing_leaves_the_machine_unless_the_plan_grants_it(project, remote):
    project.write([task("a")])
    project.open()
    project.write([task("a")], finish=RELEASE, review=False)
    project.cli("run")
    assert refs(project, remote) == ["main"]
    assert "~ finish.push: false -> true" in project.cli("apply").stdout
    project.cli("run")
    assert refs(project, remote) == ["main", "swarm/demo", "v1.0.0"]


def test_recorded_as_merged_when_the_remote_rejects_the_push(project, remote):
    executable(remote / "hooks/pre-receive", "#!/bin/sh\necho frozen for the holidays; exit 1\n")
    project.write([task("a")], finish=RELEASE, review=False)
    assert "is not delivered" in project.cli("run", code=3).stdout
    status = project.status()
    assert (status["state"], status["finish"]["state"]) == ("parked", "blocked")
    assert "frozen for the holidays" in status["escalations"][0]["needs"]
    assert "swarmlead retry finish" in project.cli("status").stdout
    assert not project.facts("published") and project.landed("a.txt")
    assert refs(project, remote) == ["main"] and not project.git("tag")
    (remote / "hooks/pre-receive").unlink()
    project.cli("retry", "finish")
    project.cli("run")
    assert refs(project, remote) == ["main", "swarm/demo", "v1.0.0"]


@pytest.mark.parametrize(
    ("ref", "reason"),
    [("refs/heads/swarm/demo", "never forces"), ("refs/tags/v1.0.0", "at another commit")],
)
def test_what_others_have_on_the_remote_is_never_replaced(project, remote, ref, reason):
    theirs = project.git("commit-tree", "-m", "Theirs", "main^{tree}", cwd=remote).strip()
    project.git("update-ref", ref, theirs, cwd=remote)
    outcome = publish(project, RELEASE)
    assert outcome.escalation == "C5" and reason in outcome.reason
    assert project.git("rev-parse", ref, cwd=remote).strip() == theirs
    assert len(refs(project, remote)) == 2


@pytest.mark.parametrize("finish", [{"push": True}, RELEASE])
def test_a_remote_without_atomic_pushes_gets_the_branch_and_then_the_tag(project, remote, finish):
    project.git("config", "receive.advertiseAtomic", "false", cwd=remote)
    project.git("config", "remote.origin.mirror", "true")
    executable(remote / "hooks/update", '#!/bin/sh\n[ "$1" != refs/heads/swarm/demo ]\n')
    project.write([task("a")], finish=finish)
    parts = project.parts()
    asked = commands.Publish(parts.local.workspaces.head())
    assert parts.publish(asked).escalation == "C1"
    assert refs(project, remote) == ["main"] and not project.git("tag")
    (remote / "hooks/update").unlink()
    assert parts.publish(asked).tag == finish.get("tag")
    assert refs(project, remote) == ["main", "swarm/demo", *project.git("tag").split()]


def test_the_developers_rule_to_sign_pushes_holds(project, remote):
    key = sign_pushes(project)
    project.write([task("a")], finish=RELEASE)
    parts = project.parts()
    asked = commands.Publish(parts.local.workspaces.head())
    outcome = parts.publish(asked)
    assert outcome.escalation == "C1" and "does not support --signed" in outcome.reason
    signed = ask_for_signatures(project, remote)
    key.rename(locked := key.with_name("locked"))
    outcome = parts.publish(asked)
    assert outcome.escalation == "C1" and str(key) in outcome.reason
    assert refs(project, remote) == ["main"]
    locked.rename(key)
    assert parts.publish(asked).tag == "v1.0.0"
    assert all(ref in signed.read_text() for ref in ("heads/swarm/demo", "tags/v1.0.0"))


def test_a_remote_that_is_away_is_worth_another_try(project, remote):
    remote.rename(remote.with_name("away"))
    outcome = publish(project, {"push": True})
    assert isinstance(outcome, facts.Unpublished) and outcome.escalation is None


def test_a_gh_without_a_login_is_escalated_at_once(project, remote):
    project.cue("logged-out")
    assert publish(project, {"pull_request": True}).escalation == "C2"


@pytest.mark.parametrize(
    ("finish", "problem"),
    [({"push": True}, "no remote 'origin'"), ({"tag": "v1..2"}, "git takes no 'v1..2'")],
)
def test_a_bad_finish_is_refused_before_the_work(project, finish, problem):
    project.write([task("a")], finish=finish)
    assert problem in project.cli("run", code=2).stderr
    assert project.folder is None
