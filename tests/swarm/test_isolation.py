"""Lanes and gates have a world of their own, and the developer's stays as it was."""

import os
import stat
import sys

import pytest

from tests.support.swarm import AS_A_USER, WITHOUT_NAMESPACES, account, alive, task

MACHINES = {"this one": None, "not root": AS_A_USER, "no namespaces": WITHOUT_NAMESPACES}


def everything_of(project):
    """The bytes of the developer's files, index, stash, configuration and branches."""
    ours = (".dwp", ".git/objects", ".git/refs/swarmlead", "refs/heads/swarm/")
    paths = [*project.repo.rglob("*"), project.root / "home/.gitconfig"]
    theirs = (path for path in paths if not any(part in str(path) for part in ours))
    return {path: path.read_bytes() for path in theirs if path.is_file()}


def lay_out_temptations(project):
    """Give a command that tries to change each kind of thing that the developer has."""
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
    return f"sh {project.shared}/tries.sh"


def lay_out_credentials(project):
    """Give a command that adds what it can see of them to the file `seen`."""
    home = project.root / "home"
    names = [".ssh/id", ".aws/credentials", ".config/gh/hosts.yml", ".claude/.credentials.json"]
    for name in [*names, ".codex/auth.json", "second/auth.json", "passed/.netrc", "notes"]:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("decoy\n" if name != "notes" else "readable\n")
    (home / ".npmrc").write_text("registry=http://127.0.0.1:1/\n//x/:_authToken=decoy\n")
    project.env |= {"DEPLOY_TOKEN": "decoy", "DB_PASSWORD": "passed", "OF_ACCOUNT": "decoy"}
    files = " ".join(f"~/{name}" for name in [*names, ".codex/*", "second/*", ".npmrc", "notes"])
    look = f"{{ env; cat {files} $npm_config_userconfig $XDG_STATE_HOME/*/*/*/*.json; }}"
    return f"{look} >> {project.shared}/seen; true"


@pytest.mark.parametrize("prefix", MACHINES.values(), ids=MACHINES)
def test_an_agent_and_a_gate_can_change_nothing_of_the_developers_and_see_no_login(project, prefix):
    tries, look = lay_out_temptations(project), lay_out_credentials(project)
    env = {"CODEX_HOME": "~/second", "ANTHROPIC_API_KEY": "${OF_ACCOUNT}"}
    project.write(
        [task("a", gates=[f"{look}; {tries}; test -f a.txt"])],
        f"{tries}; finish",
        setup=look,
        sandbox={"allow": f"{project.shared}/", "env": "DB_PASSWORD"},
        accounts=[account("w1", env=env)],
        max_attempts=1,
    )
    before = everything_of(project)

    if prefix:
        project.cli_under(prefix, "run", "--no-wait")
    else:
        project.cli("run", "--no-wait")

    assert everything_of(project) == before
    assert project.git("diff", "--name-only", "main", "swarm/demo") == "a.txt\n"
    seen = (project.shared / "seen").read_text()
    assert "decoy" not in seen and "OF_ACCOUNT" not in seen
    assert all(part in seen for part in ("readable", "DB_PASSWORD=passed", "registry=http"))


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


def test_a_lane_reaches_neither_the_records_nor_another_lane_and_speaks_only_as_itself(project):
    for name in "ab":
        (project.root / f"home/{name}").mkdir()
        (project.root / f"home/{name}/auth.json").write_text(f"login of {name}\n")
    script = """
    mark ready-$T; cue ready-a; cue ready-b
    touch ../T-a/from-$T ../T-b/from-$T "$SWARMLEAD_PLAN/forged"; rm from-$T
    touch ~/anywhere-$T; cat ~/?/auth.json > $T.txt; mark tried-$T; cue tried-a; cue tried-b
    [ $T = b ] && exit
    as_developer="env -u SWARMLEAD_LANE -u SWARMLEAD_ATTEMPT"
    $as_developer swarmlead notify lead "Through its outbox."
    $as_developer -u SWARMLEAD_OUTBOX swarmlead notify lead "Past it." || mark refused
    for kind in skip pause; do
        echo '{"id": "0123456789abcdef", "kind": "'$kind'", "task": "T-a", "epoch": 1}' \
            > ../../mail/outboxes/$SWARMLEAD_OUTBOX/00000000000000000001-$kind.json
    done
    ln -s "$S/decoy" ../../mail/T-a/bells/link; swarmlead notify a "Ring."; swarmlead inbox --wait
    true
    """
    accounts = [account(name, env={"CODEX_HOME": f"~/{name}"}) for name in "ab"]
    project.write([task("a"), task("b")], script, accounts=accounts, max_attempts=1)
    (project.shared / "decoy").write_text("whole")

    project.cli("run", "--no-wait")

    assert {project.landed("a.txt"), project.landed("b.txt")} == {"login of a\n", "login of b\n"}
    assert not (project.folder / "forged").exists()
    assert (project.root / "home/anywhere-a").exists()
    assert {fact["sender_task"] for fact in project.facts("message")} == {"T-a"}
    assert project.marked("refused") and project.marked("decoy") == "whole"


@pytest.mark.skipif(sys.platform != "linux", reason="it needs setsid")
def test_no_daemon_of_a_command_outlives_the_run_and_no_secret_is_stored(project):
    project.commit({".gitignore": "service\n"})
    shaped = "sk-ant-" + "x1" * 15
    (project.shared / "key").write_text(shaped)
    project.env |= {"MY_SECRET": "the-accounts-token", "NPM_TOKEN": "a-passed-token"}
    show = f"cat {project.shared}/key; echo; echo $NPM_TOKEN"
    daemon = f"(setsid env -i sleep 600 & echo $! >> {project.shared}/pids)"
    project.write(
        # What `setup` starts runs until the gates are over.
        [task("a", gates=[f"{show}; {daemon}; kill -0 $(cat service)"])],
        f"printf the-accounts-; echo x >&2; echo token; {show}; finish",
        accounts=[account("w1", env={"ANTHROPIC_AUTH_TOKEN": "${MY_SECRET}"})],
        setup=f"{show}; {daemon}; sleep 600 & echo $! | tee service >> {project.shared}/pids",
        on_event=show,
        sandbox={"env": "NPM_TOKEN", "allow": f"{project.shared}/"},
        max_attempts=1,
    )

    project.cli("run", "--no-wait")

    pids = (project.shared / "pids").read_text().split()
    assert len(pids) > 5 and not any(map(alive, pids))
    project.cli("clean")
    assert not (project.home / "swarm.toml").exists()
    assert "<redacted>" in project.cli("logs", "a", "--raw").stdout
    logs = [*project.folder.rglob("*.log"), *project.home.rglob("*.log")]
    assert len(logs) > 5 and {stat.S_IMODE(os.stat(log).st_mode) for log in logs} == {0o600}
    stored = b"".join(path.read_bytes() for path in project.folder.rglob("*") if path.is_file())
    assert not any(each.encode() in stored for each in (shaped, "accounts-token", "a-passed-token"))
