"""`[finish]` against a real bare remote. `gh` is a stand-in."""

import os
import signal

import pytest

from tests.support.swarm import assert_valid_records, task

RELEASE = {"push": True, "tag": "v1.0.0"}
GH = """\
#!/bin/sh
cd {shared}
[ -e logged-out ] && exit 4
case $2 in
list)
    entry='{{"url": "%s", "state": "OPEN", "headRefOid": "", "isCrossRepository": %s}}'
    printf "[$entry" https://forge.invalid/pull/from-a-fork true
    [ -e opened ] && printf ", $entry" {url} false
    echo ] ;;
create)
    printf '%s\\n' "$@" >> opened
    for word; do case $word in --body-file=*) cp "${{word#*=}}" body ;; esac; done
    [ -e hang ] && exec sleep 600
    echo {url} ;;
esac
"""
URL = "https://forge.invalid/pull/7"


def executable(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def remote(project):
    path = project.root / "remote.git"
    project.git("init", "-q", "--bare", path)
    project.git("remote", "add", "origin", path)
    project.git("push", "-q", "origin", "main")
    executable(project.root / "bin/gh", GH.format(shared=project.shared, url=URL))
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"
    return path


def refs(project, repository):
    listing = project.git("for-each-ref", "--format=%(refname:short)", cwd=repository)
    return listing.split()


def test_the_branch_is_pushed_tagged_and_proposed_with_the_report(project, remote):
    title = "<img src=x> @everyone `rm`"
    project.write([task("a", title=title)], finish={**RELEASE, "pull_request": True})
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
    assert body == project.cli("report").stdout
    for part in ("2 of 2 tasks are done", f"`` {title} ``", "`test -f a.txt`", "REVIEW: missing"):
        assert part in body
    assert str(project.root) not in body
    assert project.status()["finish"] == {
        "state": "done",
        "reason": None,
        "commit": head.strip(),
        "remote": str(remote),
        "tag": "v1.0.0",
        "pull_request": URL,
    }
    assert_valid_records(project)


def test_the_pull_request_is_opened_where_the_branch_was_pushed(project, remote):
    project.git("remote", "add", "upstream", project.root / "theirs.git")
    project.write([task("a")], finish={"pull_request": True})
    assert URL in project.cli("run").stdout
    assert f"--repo={remote}" in project.marked("opened").splitlines()


def test_the_report_leaves_out_the_developers_home(project):
    project.write([task("a")], 'swarmlead notify lead "blocked C1 may I read $HOME/notes?"')
    project.cli("run", "--no-wait", code=3)
    assert "T-a, C1: `may I read ~/notes?`" in project.cli("report").stdout


def test_nothing_leaves_the_machine_unless_the_plan_grants_it(project, remote):
    project.write([task("a")], '[ -e "$S/go" ] && finish', max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    project.write([task("a")], "finish", finish=RELEASE)
    project.cli("retry", "a")
    project.cli("run")
    assert refs(project, remote) == ["main"]
    assert "~ finish.push: false -> true" in project.cli("apply").stdout
    project.cli("run")
    assert refs(project, remote) == ["main", "swarm/demo", "v1.0.0"]


def test_recorded_as_merged_when_the_remote_rejects_the_push(project, remote):
    executable(remote / "hooks/pre-receive", "#!/bin/sh\necho frozen for the holidays; exit 1\n")
    project.write([task("a")], finish=RELEASE)
    run = project.start()
    project.wait_for("parked")
    status = project.status()
    assert (status["state"], status["finish"]["state"]) == ("parked", "blocked")
    assert "frozen for the holidays" in status["escalations"][0]["needs"]
    assert "swarmlead retry finish" in project.cli("status").stdout
    assert not project.facts("published") and project.landed("a.txt")
    assert refs(project, remote) == ["main"] and not project.git("tag")
    (remote / "hooks/pre-receive").unlink()
    project.cli("retry", "finish")
    assert project.exit_code(run) == 0
    assert refs(project, remote) == ["main", "swarm/demo", "v1.0.0"]


def test_recorded_as_merged_when_the_lead_dies_between_push_and_record(project, remote):
    hook = f"#!/bin/sh\necho push >> {project.shared}/pushes; exec sleep 600\n"
    executable(remote / "hooks/post-receive", hook)
    project.cue("hang")
    project.write([task("a")], finish={**RELEASE, "pull_request": True})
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
    assert project.git("rev-parse", "v1.0.0") == project.git("rev-parse", "v1.0.0", cwd=remote)


def test_a_frozen_leads_push_is_ended_before_its_successor_pushes(project, remote):
    wait = "until [ -e go ]; do sleep .03; done"
    hook = f"#!/bin/sh\ncd {project.shared}; echo $$ >> began; {wait}; echo $$ >> allowed\n"
    executable(project.repo / ".git/hooks/pre-push", hook)
    project.write([task("a")], finish=RELEASE)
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


@pytest.mark.parametrize(
    ("ref", "reason"),
    [("refs/heads/swarm/demo", "never forces"), ("refs/tags/v1.0.0", "at another commit")],
)
def test_what_others_have_on_the_remote_is_never_replaced(project, remote, ref, reason):
    theirs = project.git("commit-tree", "-m", "Theirs", "main^{tree}", cwd=remote).strip()
    project.git("update-ref", ref, theirs, cwd=remote)
    project.write([task("a")], finish=RELEASE)
    assert reason in project.cli("run", "--no-wait", code=3).stdout
    assert project.git("rev-parse", ref, cwd=remote).strip() == theirs
    assert len(refs(project, remote)) == 2


def test_only_what_passed_the_gates_is_pushed(project, remote):
    remote.rename(away := remote.with_name("away"))
    project.write([task("a")], finish={"push": True}, retry_delay="10ms")
    assert "is not delivered" in project.cli("run", "--no-wait", code=3).stdout
    assert len(project.facts("unpublished")) == 6
    later = project.git("commit-tree", "-m", "Later", "-p", "swarm/demo", "swarm/demo^{tree}")
    project.git("branch", "-f", "swarm/demo", later.strip())
    away.rename(remote)
    project.cli("run")
    assert project.facts("landed", task="T-final")[-1]["commit"] == later.strip()
    assert project.git("rev-parse", "swarm/demo", cwd=remote) == later


def test_a_gh_without_a_login_is_escalated_at_once(project, remote):
    project.cue("logged-out")
    project.write([task("a")], finish={"pull_request": True})
    project.cli("run", "--no-wait", code=3)
    assert project.status()["escalations"][0]["class"] == "C2"
    assert len(project.facts("unpublished")) == 1


@pytest.mark.parametrize(
    ("finish", "problem"),
    [({"push": True}, "no remote 'origin'"), ({"tag": "v1..2"}, "git takes no 'v1..2'")],
)
def test_a_bad_finish_is_refused_before_the_work(project, finish, problem):
    project.write([task("a")], finish=finish)
    assert problem in project.cli("run", code=2).stderr
    assert project.folder is None
