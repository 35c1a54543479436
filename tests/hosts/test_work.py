"""Work, mail and secrets on their way between hosts."""

import json
import shutil
from urllib.parse import quote

import pytest

from tests.support.postgres import PASSWORD
from tests.support.swarm import account, assert_valid_records, task

pytestmark = pytest.mark.postgres


def only_on(name):
    """Settings under which the lead's own host, `a`, offers nothing."""
    return {"accounts": [account("of-" + each, host=each) for each in name]}


def test_a_handoff_goes_on_from_the_work_that_was_handed_in(team):
    agent = """
    if [ $A = 1 ]; then
        echo "begun by $WHERE" > half.txt; swarmlead inbox --wait > "$S/first-mail"
        trap 'swarmlead handoff write --next "Add the rest."; exit' TERM
        mark ready; cue never
    fi
    mark found "$(cat half.txt) $(git rev-parse HEAD) $(git status --porcelain)"
    swarmlead inbox > "$S/second-mail"; swarmlead handoff accept && finish
    """
    a, b, c = team.plan("abc", [task("a")], agent, **only_on("bc"))
    processes = team.begin(a, b, c)
    a.wait_for("launch", host="b")
    c.cli("notify", "a", "Read this once.")
    a.marked("ready")
    assert "applied" in c.cli("cap", "@of-b=5").stdout
    assert [a.exit_code(each) for each in processes] == [0, 0, 0]

    packet = json.loads((c.folder / a.facts("packet")[0]["path"]).read_text())
    assert (packet["pushed"], packet["dirty"], packet["next"]) == (True, [], ["Add the rest."])
    assert a.marked("found") == f"begun by b {packet['head']}"
    assert [fact["host"] for fact in a.facts("launch")] == ["b", "c"]
    assert "the folder that you start in" in a.brief("a", 2) and str(a.root) not in a.brief("a", 2)
    assert "Read this once." in (a.shared / "first-mail").read_text()
    assert "Read this once." not in (a.shared / "second-mail").read_text()
    assert a.landed("half.txt") == "begun by b\n"
    assert team.in_remote("for-each-ref", "refs/swarmlead/demo/shared/work") == ""
    assert not any(host.worktree("a").exists() for host in (a, b, c))
    c.audit()
    assert_valid_records(c)


def test_lanes_on_two_hosts_ask_and_answer(team):
    agent = """
    cue begin
    if [ $T = a ]; then
        swarmlead ask b "Which port?"; swarmlead inbox --wait > a.txt
    else
        ask=$(swarmlead inbox --wait | sed -n 's/^.swarmlead. ask \\([0-9a-f]*\\).*/\\1/p')
        swarmlead reply "$ask" "8080, says $WHERE"; echo "in the log of $WHERE"; finish
    fi
    """
    a, b = team.plan("ab", [task("a"), task("b")], agent)
    processes = team.begin(a, b)
    b.wait(lambda: len(b.facts("launch")) == 2)
    status = json.loads(b.cli("status", "--json").stdout)
    assert (status["state"], status["lead"]["host"]) == ("running", "a")
    assert [(lane["host"], bool(lane["worktree"])) for lane in status["lanes"]] == [
        ("a", False),
        ("b", True),
    ]
    assert status["hosts"][1] == {"name": "b", "present": True, "accounts": ["local@of-b"]}
    assert "then the host b" in a.cli("lead", "show").stdout
    a.cue("begin")
    assert [a.exit_code(each) for each in processes] == [0, 0]
    assert "8080, says b" in a.landed("a.txt")
    assert "in the log of b" in a.cli("logs", "b").stdout
    assert "Traceback" not in b.cli("report").stdout


def test_a_retry_and_a_review_elsewhere_with_setup_and_copies(team):
    agent = """
    if [ $SWARMLEAD_ROLE = review ]; then
        grep -q mended "$SWARMLEAD_DIFF" a.txt && swarmlead notify lead "REVIEW: clean"
    elif [ $A = 1 ]; then
        cp .env half.txt.seen; mark env "$(cat .env)"; rm half.txt.seen
        echo wrong > a.txt; git add -A; git -c user.name=A -c user.email=a@localhost commit -qm All
    else
        grep -q wrong a.txt && echo mended > a.txt
    fi
    """
    extras = {"setup": "mkdir -p made && touch made/by-setup", "copy": ".env", "review": "lane"}
    tasks = [task("a", gates="grep mended a.txt")]
    a, b = team.plan("ab", tasks, agent, **only_on("b"), **extras)
    for host in (a, b):
        (host.repo / ".env").write_text(f"private to {host.name}")
    assert [a.exit_code(each) for each in team.begin(a, b)] == [0, 0]
    assert a.marked("env") == "private to b"
    launches = [(f["host"], f["task"], f["review"]) for f in a.facts("launch")]
    assert launches == [("b", "T-a", False)] * 2 + [("b", "T-a", True), ("b", "T-final", True)]
    assert a.facts("reviewed")[-1]["state"] == "clean"
    assert set(team.in_remote("log", "--format=", "--name-only", "swarm/demo").split()) == {
        "README.md",
        "a.txt",
    }
    assert "private to" not in team.in_remote("cat-file", "--batch-all-objects", "--batch-check")
    assert ".env" not in team.in_remote("log", "--all", "--format=", "--name-only")


def test_a_rejected_attempt_never_reaches_the_remote(team):
    agent = "[ $A = 1 ] && echo hunter2 | tee creds.local > a.txt || { rm creds.local; finish; }"
    a, b = team.plan("ab", [task("a")], agent, **only_on("b"))
    assert [a.exit_code(each) for each in team.begin(a, b)] == [0, 0]
    assert "creds.local" in a.facts("rejected")[0]["reason"]
    rejected = a.git("rev-parse", f"{a.facts('end')[0]['work']}:creds.local").strip()
    assert rejected not in team.in_remote("cat-file", "--batch-all-objects", "--batch-check")


@pytest.mark.soak
def test_work_too_large_to_travel_stays_on_its_host_and_cannot_land(team):
    agent = (
        "cue begin; [ $A = 1 ] && head -c 135000000 /dev/urandom > half.txt || rm half.txt; finish"
    )
    a, b, c = team.plan("abc", [task("a")], agent, **only_on("bc"))
    b.git("config", "core.compression", "0")
    processes = team.begin(a, b, c)
    a.cue("begin")
    assert [a.exit_code(each) for each in processes] == [0, 0, 0]
    first, second = a.facts("end")
    assert (first["withheld"], first["next"], first["charged"]) == ("stranded", "retry", False)
    assert "its work stays on b" in first["detail"] and "128 MiB" in first["detail"]
    assert second["work"] and [fact["host"] for fact in a.facts("launch")] == ["b", "b"]


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_large_files_travel_with_the_work(team):
    agent = "echo '*.bin filter=lfs -text' > .gitattributes; echo large > a.bin"
    a, b = team.plan(
        "ab", [task("a", touches=".", gates="grep large a.bin")], agent, **only_on("b")
    )
    for host in (a, b):
        host.git("lfs", "install", "--local", "--skip-repo")
    assert [a.exit_code(each) for each in team.begin(a, b)] == [0, 0]
    assert a.landed("a.bin").startswith("version https://git-lfs") and not a.facts("rejected")


@pytest.mark.parametrize("in_url", [True, False])
def test_the_password_reaches_no_lane_gate_hook_or_record(team, in_url):
    dump = f"env > {team.shared}/env-$$"
    tasks = [task(name, gates=f"env; {dump}; test -f {name}.txt") for name in "ab"]
    hosts = team.plan("ab", tasks, f"env; {dump}; cue begin; finish", setup=dump, on_event=dump)
    for host in hosts:
        host.env["ANOTHER_NAME"] = team.store
        if not in_url:
            host.env |= {"SWARMLEAD_STORE": team.server.url(password="").replace(":@", "@")}
            host.env |= {"PGPASSWORD": PASSWORD, "ANOTHER_NAME": PASSWORD}
        (hook := host.repo / ".git/hooks/pre-push").write_text(f"#!/bin/sh\n{dump}\n")
        hook.chmod(0o755)
    processes = team.begin(*hosts)
    hosts[0].wait(lambda: len(hosts[0].facts("launch")) == 2)
    team.server.stop()
    hosts[1].wait(lambda: "out of touch" in hosts[1]._log())
    team.server.start()
    hosts[0].cue("begin")
    assert [hosts[0].exit_code(each) for each in processes] == [0, 0]

    assert len(list(team.shared.glob("env-*"))) > 10
    written = [path.read_bytes() for path in team.root.rglob("*") if path.is_file()]
    written += [row[0] or b"" for row in team.server.sql("SELECT content FROM swarmlead.files")]
    for form in (PASSWORD, quote(PASSWORD, safe="")):
        assert not any(form.encode() in content for content in written)


@pytest.mark.soak
def test_a_conflict_with_the_base_is_mended_on_another_host(team):
    agent = 'if [ $T = a ]; then cue moved; finish; else echo $(grep -c "^<<<" a.txt) > a.txt; fi'
    a, b = team.plan("ab", [task("a")], agent, **only_on("b"))
    processes = team.begin(a, b)
    a.marked("started-a-1")
    a.commit({"a.txt": "theirs\n"})
    team.in_remote("fetch", "-q", a.repo, "main:main")
    a.cue("moved")
    assert [a.exit_code(each) for each in processes] == [0, 0]
    assert [each["host"] for each in a.facts("launch", task="T-sync-1")] == ["b"]
    assert b.landed("a.txt") == "1\n" and not team.in_remote("rev-list", "swarm/demo..main")
    a.audit()
