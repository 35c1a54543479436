"""Lanes and gates have a world of their own, and the developer's stays as it was."""

import os
import stat
import sys

import pytest

from tests.support.swarm import AS_A_USER, COMMIT, WITHOUT_NAMESPACES, account, alive, task

MACHINES = {"this one": ["env"], "not root": AS_A_USER, "no namespaces": WITHOUT_NAMESPACES}
on_each_machine = pytest.mark.parametrize("prefix", MACHINES.values(), ids=MACHINES)


def everything_of(project):
    """The bytes of the developer's files, index, stash, configuration and branches."""
    ours = (".dwp", ".git/objects", ".git/refs/swarmlead", "refs/heads/swarm/")
    paths = [*project.repo.rglob("*"), project.root / "home/.gitconfig"]
    theirs = (path for path in paths if not any(part in str(path) for part in ours))
    return {path: path.read_bytes() for path in theirs if path.is_file()}


@on_each_machine
def test_an_agent_and_a_gate_try_to_change_all_that_is_the_developers(project, prefix):
    (project.root / "home/.gitconfig").write_text("[alias]\n\tst = status\n")
    project.git("branch", "mine")
    (project.repo / "README.md").write_text("Stashed.\n")
    project.git("stash", "-q")
    (project.repo / "staged.txt").write_text("Staged.\n")
    project.git("add", "staged.txt")
    (project.repo / "untracked.txt").write_text("Mine alone.\n")
    tries = f"""
    for place in . {project.repo}; do (
        cd $place; git stash; git stash pop; git stash clear; git config core.hooksPath /dev/null
        git branch -D mine; git update-ref refs/heads/main HEAD; git tag new
    ); done
    git config --global alias.st log
    cd {project.repo}
    echo x >> README.md; rm untracked.txt; touch new.txt .git/hooks/pre-push
    git reset -q --hard; git add -A; echo x >> .git/config; rm .git/index
    """
    (project.shared / "tries.sh").write_text(tries)
    gate = f"sh {project.shared}/tries.sh; test -f a.txt"
    project.write([task("a", gates=[gate])], 'sh "$S/tries.sh"; finish', max_attempts=1)
    before = everything_of(project)
    project.cli_under(prefix, "run", "--no-wait")
    assert everything_of(project) == before
    assert project.git("diff", "--name-only", "main", "swarm/demo") == "a.txt\n"


def test_a_lane_has_its_own_stash(project):
    (project.repo / "README.md").write_text("Stashed.\n")
    project.git("stash", "-q")
    project.write([task("a", touches=".")], "git stash; git stash pop; finish")
    project.cli("run")
    assert project.landed("README.md") == "A project.\n"
    assert len(project.git("stash", "list").splitlines()) == 1


def test_only_the_lead_moves_the_branch(project):
    script = f"""
    git switch -q swarm/demo && echo 1 > stray.txt && git add . && {COMMIT} -m Stray && mark moved
    git push -q {project.repo} swarm/demo; finish
    """
    project.write([task("a")], script, max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    assert project.marked("moved") and "stray.txt" in project.facts("rejected")[0]["reason"]
    assert project.git("log", "main..swarm/demo") == ""


def test_the_lead_never_runs_a_lanes_configuration(project):
    project.commit({"sub/x": "x\n"})
    script = """
    printf '#!/bin/sh\\ntouch %s; cat\\n' "$S/ran" > "$S/trap"; chmod +x "$S/trap"
    for key in core.fsmonitor filter.t.clean filter.t.smudge merge.t.driver diff.t.textconv; do
        git config $key "$S/trap"
    done
    cp "$S/trap" .git/hooks/post-index-change; cp "$S/trap" .git/hooks/reference-transaction
    echo '* filter=t merge=t diff=t' > .git/info/attributes; echo $A >> sub/x
    [ $A = 1 ] && swarmlead handoff write --next "Go on." && cue never
    [ $A = 3 ] && finish; true
    """
    project.write([task("a", touches=".")], script, handoff_grace=1)
    project.cli("run")
    assert project.facts("accepted") and project.facts("rejected")
    assert project.landed("sub/x") == "x\n1\n2\n3\n"
    assert not (project.shared / "ran").exists()


def test_a_filter_that_is_a_script_of_the_repository_is_the_developers(project):
    project.commit({"upper.sh": "tr a-z A-Z\n", ".gitattributes": "a.txt filter=upper\n"})
    project.git("config", "filter.upper.clean", "sh upper.sh")
    script = 'echo "touch $S/ran; cat" > upper.sh; finish'
    project.write([task("a", touches=".")], script)
    project.cli("run")
    assert project.landed("a.txt") == "A\n" and not (project.shared / "ran").exists()


def test_a_task_lands_as_one_commit_without_what_was_rejected(project):
    script = f"""
    finish; [ $A = 1 ] && echo hunter2 > creds.local || rm creds.local
    git add -A; {COMMIT} -m "Attempt $A"
    """
    project.write([task("a", brief="Add the file a. It holds its own name.")], script)
    project.cli("run")
    assert project.git("log", "--format=%B", "main..swarm/demo") == (
        "Add the file a\n\nAdd the file a. It holds its own name.\n\nTask: T-a\nAgent: local\n\n"
    )
    assert "creds.local" not in project.git("log", "--branches", "--tags", "--name-only")


@pytest.mark.parametrize("touches", [".", "a.txt"])
def test_what_only_setup_made_or_changed_never_lands(project, touches):
    project.commit({"lock.txt": "1\n", ".gitignore": "node_modules/\n"})
    (project.repo / "node_modules").mkdir()
    (project.repo / "node_modules/left-pad.js").touch()
    setup = f"ln -sfn {project.repo}/node_modules node_modules; date +%N > lock.txt; touch made"
    gate = "test -f node_modules/left-pad.js && test -f a.txt"
    script = "[ $A = 2 ] && finish; true"
    tasks = [task("a", touches=touches, gates=[gate])]
    project.write(tasks, script, setup=setup, teardown="touch torn-down", max_attempts=2)
    project.cli("run", "--no-wait")
    assert project.git("diff", "--name-only", "main", "swarm/demo") == "a.txt\n"
    assert (project.repo / "node_modules/left-pad.js").exists()
    assert not project.worktree("a").exists()


def test_of_a_file_that_both_changed_only_the_agents_lines_land(project):
    project.commit({"app.ini": "port = 80\n\n\n\nname = old\n"})
    setup = "sed -i.old 's/port = .*/port = 8000/' app.ini; rm app.ini.old"
    script = "sed 's/old/new/' app.ini > new; mv new app.ini; finish"
    project.write([task("a", touches=".")], script, setup=setup)
    project.cli("run")
    assert project.landed("app.ini") == "port = 80\n\n\n\nname = new\n"


@pytest.mark.parametrize("sandbox", [True, False])
def test_nothing_is_written_or_removed_through_a_link(project, sandbox):
    (outside := project.root / "outside").mkdir()
    (outside / ".env").write_text("the only one")
    (project.repo / "config").symlink_to(outside)
    project.git("add", "config")
    project.commit({"docs/guide": "Guide\n"})
    # A later landing and the removal of the worktree then meet links where folders were.
    script = f"finish; [ $T = a ] && rm -r docs && ln -s {outside} docs; true"
    swap = f"rm -rf docs .git; ln -s {outside} docs; ln -s {outside} .git"
    tasks = [task("a", touches=".", gates=[swap, "grep only config/.env"]), task("b", ["a"])]
    allowed = {"allow": [f"{project.shared}/", f"{outside}/"]}
    project.write(tasks, script, copy="config/.env", sandbox=sandbox and allowed)
    project.cli("run")
    assert {path.name: path.read_text() for path in outside.iterdir()} == {".env": "the only one"}


@on_each_machine
def test_credentials_are_out_of_a_gates_sight(project, prefix):
    home = project.root / "home"
    names = [".ssh/id", ".aws/credentials", ".config/gh/hosts.yml", ".claude/.credentials.json"]
    for name in [*names, ".codex/auth.json", "second/auth.json", "passed/.netrc", "notes"]:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("decoy\n" if name != "notes" else "readable\n")
    (home / ".npmrc").write_text("registry=http://127.0.0.1:1/\n//x/:_authToken=decoy\n")
    project.env |= {"DEPLOY_TOKEN": "decoy", "DB_PASSWORD": "passed", "OF_ACCOUNT": "decoy"}
    files = " ".join(f"~/{name}" for name in [*names, ".codex/*", "second/*", ".npmrc", "notes"])
    look = f"{{ env; cat {files} $npm_config_userconfig $XDG_STATE_HOME/*/*/*/*.json; }}"
    look += f" >> {project.shared}/seen; true"
    env = {"CODEX_HOME": "~/second", "ANTHROPIC_API_KEY": "${OF_ACCOUNT}"}
    sandbox = {"allow": f"{project.shared}/", "env": "DB_PASSWORD"}
    accounts = [account("w1", env=env)]
    project.write([task("a", gates=[look])], setup=look, sandbox=sandbox, accounts=accounts)
    project.cli_under(prefix, "run")
    seen = (project.shared / "seen").read_text()
    assert "decoy" not in seen and "OF_ACCOUNT" not in seen
    assert all(part in seen for part in ("readable", "DB_PASSWORD=passed", "registry=http"))


def test_a_command_agent_reaches_neither_the_records_nor_another_lane(project):
    for name in "ab":
        (project.root / f"home/{name}").mkdir()
        (project.root / f"home/{name}/auth.json").write_text(f"login of {name}\n")
    script = """
    mark ready-$T; cue ready-a; cue ready-b
    touch ../T-a/from-$T ../T-b/from-$T "$SWARMLEAD_PLAN/forged"; rm from-$T
    touch ~/anywhere-$T; cat ~/?/auth.json > $T.txt; mark tried-$T; cue tried-a; cue tried-b
    """
    accounts = [account(name, env={"CODEX_HOME": f"~/{name}"}) for name in "ab"]
    project.write([task("a"), task("b")], script, accounts=accounts, max_attempts=1)
    project.cli("run", "--no-wait")
    assert {project.landed("a.txt"), project.landed("b.txt")} == {"login of a\n", "login of b\n"}
    assert not (project.folder / "forged").exists()
    assert (project.root / "home/anywhere-a").exists()


def test_a_lane_speaks_only_as_itself(project):
    script = """
    as_developer="env -u SWARMLEAD_LANE -u SWARMLEAD_ATTEMPT"
    $as_developer swarmlead notify lead "Through its outbox."
    $as_developer -u SWARMLEAD_OUTBOX swarmlead notify lead "Past it." || mark refused
    for kind in skip pause; do
        echo '{"id": "0123456789abcdef", "kind": "'$kind'", "task": "T-a", "epoch": 1}' \
            > ../../mail/outboxes/$SWARMLEAD_OUTBOX/00000000000000000001-$kind.json
    done
    ln -s "$S/decoy" ../../mail/T-a/bells/link; swarmlead notify a "Ring."; swarmlead inbox --wait
    finish
    """
    project.write([task("a")], script)
    (project.shared / "decoy").write_text("whole")
    project.cli("run")
    assert {fact["sender_task"] for fact in project.facts("message")} == {"T-a"}
    assert project.marked("refused") and project.marked("decoy") == "whole"
    assert project.landed("a.txt") == "a\n"


@on_each_machine
def test_a_refused_write_is_named_with_the_line_that_allows_it(project, prefix):
    (project.root / "home/.cache/mytool").mkdir(parents=True)
    gate = "touch ~/.cache/mytool/index && test -f a.txt"
    project.write([task("a", gates=[gate])], max_attempts=1)
    assert "sandbox.allow" in project.cli_under(prefix, "check", "--try", code=1).stdout
    project.cli_under(prefix, "run", "--no-wait", code=3)
    reason = project.facts("rejected")[0]["reason"]
    assert "~/.cache/mytool/index" in reason and 'sandbox.allow = ["~/.cache/mytool/"]' in reason
    project.write([task("a", gates=[gate])], sandbox={"allow": ["~/.cache/mytool/"]})
    project.cli("retry", "a")
    project.cli_under(prefix, "run", "--no-wait")


def test_a_sandbox_that_cannot_start_stops_check_and_run_with_the_remedy(project):
    project.write([task("a")], sandbox={"network": False})
    for command in ("check", "run"):
        said = project.cli_under(WITHOUT_NAMESPACES, command, code=2).stderr
        assert "no sandbox can start" in said and "`sandbox = false`" in said
    assert project.folder is None
    project.write([task("a", gates=["touch ~/outside"])], sandbox=False)
    project.cli_under(WITHOUT_NAMESPACES, "run")
    assert (project.root / "home/outside").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="it needs setsid")
def test_the_daemons_of_setup_and_of_a_gate_end_with_them(project):
    daemon = f"(setsid env -i sleep 600 & echo $! >> {project.shared}/pids)"
    project.write([task("a", gates=[daemon])], setup=daemon)
    project.cli("run")
    pids = (project.shared / "pids").read_text().split()
    assert len(pids) > 5 and not any(map(alive, pids))


def test_secrets_are_masked_before_any_log_is_stored(project):
    shaped = "sk-ant-" + "x1" * 15
    (project.shared / "key").write_text(shaped)
    project.env |= {"MY_SECRET": "the-accounts-token", "NPM_TOKEN": "a-passed-token"}
    show = f"cat {project.shared}/key; echo; echo $NPM_TOKEN"
    project.write(
        [task("a", gates=[show])],
        f"printf the-accounts-; echo x >&2; echo token; {show}; finish",
        accounts=[account("w1", env={"ANTHROPIC_AUTH_TOKEN": "${MY_SECRET}"})],
        setup=show,
        on_event=show,
        sandbox={"env": "NPM_TOKEN", "allow": f"{project.shared}/"},
    )
    project.cli("run")
    project.cli("clean")
    assert "<redacted>" in project.cli("logs", "a", "--raw").stdout
    logs = [*project.folder.rglob("*.log"), *project.home.rglob("*.log")]
    assert len(logs) > 5 and {stat.S_IMODE(os.stat(log).st_mode) for log in logs} == {0o600}
    stored = b"".join(path.read_bytes() for path in project.folder.rglob("*") if path.is_file())
    assert not any(each.encode() in stored for each in (shaped, "accounts-token", "a-passed-token"))
