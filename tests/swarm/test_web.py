"""`swarmlead web` as a server. tests/browser has what only a browser can show."""

import socket

import psutil
import pytest

from tests.support.reports import text_of
from tests.support.swarm import task
from tests.support.web import Web

ASKS_FIRST = '[ $A = 1 ] && swarmlead notify lead "blocked C3 which colour?" || finish'
PATHS = ("/", "/review", "/report", "/tasks/T-a", "/tasks/T-none", "/nowhere")


def test_a_stranger_changes_and_learns_nothing_and_no_file_has_the_token(project):
    project.write([task("a")], ASKS_FIRST)
    project.cli("run", "--no-wait", code=3)
    journal = (project.folder / "journal.ndjson").read_bytes()
    with Web(project) as web:
        own = f"127.0.0.1:{web.port}"
        listening = psutil.Process(web.process.pid).net_connections()
        assert [each.laddr.ip for each in listening] == ["127.0.0.1"]
        strangers = [
            {"token": ""},
            {"token": web.token[:-1]},
            {"token": "%C3%A9"},
            {"token": "", "Cookie": f"token={web.token}", "Accept": "text/event-stream"},
            {"token": "", "query": "challenge=1"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": f"http://{own}.other.invalid"},
            {"Host": f"other.invalid:{web.port}", "Origin": f"http://other.invalid:{web.port}"},
            {"Host": "localhost.other.invalid"},
        ]
        for stranger in strangers:
            answers = {web.request(path, **stranger) for path in PATHS}
            answers.add(web.request("/actions", {"name": "skip", "subject": "a"}, **stranger))
            ((status, text),) = answers
            assert status == 403 and "colour" not in text and "demo" not in text
        assert (project.folder / "journal.ndjson").read_bytes() == journal

        assert "which colour?" in web.request("/", Origin=f"http://{own}")[1]
        assert web.request("/", Host="localhost:8000")[0] == 200
        assert [web.request(path)[0] for path in PATHS] == [200] * 4 + [400, 404]
        files = (path for path in project.root.rglob("*") if path.is_file())
        assert not [path for path in files if web.token.encode() in path.read_bytes()]
        assert "may not run it" in project.cli("web", env={"SWARMLEAD_LANE": "x"}, code=3).stderr
        assert "name another" in project.cli("web", "--port", web.port, code=2).stderr
        assert web.stop() == 0

    with Web(project) as again:
        assert again.port == web.port and again.token != web.token
        assert again.request("/", token=web.token)[0] == 200
    with socket.create_server(("127.0.0.1", web.port)), Web(project) as elsewhere:
        assert elsewhere.request("/")[0] == 200


def test_each_action_is_its_command_and_bad_ones_name_their_cause(project):
    agent = """
    case $T$A in
    a1|c*) swarmlead notify lead "blocked C3 which colour?" ;;
    b1) swarmlead ask lead "Tabs?" > "$S/id"; cue replied; swarmlead inbox > "$S/inbox"; finish ;;
    *) finish ;;
    esac
    """
    project.write([task("a"), task("b"), task("c")], agent)
    project.start()
    project.wait(lambda: len(project.facts("blocked")) == 2)
    with Web(project) as web:
        ask = project.wait_for("message", kind="ask")["id"]
        assert "T-b asks: Tabs?" in text_of(web.request("/")[1])
        web.act("reply", ask, text="-")
        project.wait_for("message", kind="reply")
        project.cue("replied")

        for body, status, cause in (
            ({"name": "clean"}, 400, "name: Input should be"),
            ({"name": "skip", "subject": "--help"}, 400, "subject: String should match"),
            ({"name": "answer", "subject": "a", "text": "\0"}, 400, "text: String should match"),
            ({"name": "answer", "subject": "a", "text": " "}, 409, "the text is empty"),
            ({"name": "accept", "subject": "a"}, 409, "nothing else can be accepted"),
        ):
            answer = web.request("/actions", body)
            assert answer[0] == status and cause in answer[1]

        assert "answered" in web.act("answer", "a", text="--help $(touch x)")
        project.wait_for("landed", task="T-a")
        assert "--help $(touch x)" in project.brief("a", 2)
        assert "tried again" in web.act("retry", "c")
        project.wait(lambda: len(project.facts("blocked", task="T-c")) == 2)
        project.wait_for("landed", task="T-b")
        assert "stopped" in web.act("stop")
        assert "skipped" in web.act("skip", "c")
        assert "in the background" in web.act("run")
        project.wait_for("released", why="done")
        assert "T-drop-b-1 has landed" in web.act("drop", "b")
        assert "b.txt" not in project.git("ls-tree", "swarm/demo")
        assert "b.txt" in web.request("/tasks/b")[1]


@pytest.mark.parametrize("stage", ["gate", "review"])
def test_a_comment_on_work_that_is_handed_in_takes_it_back_to_an_agent(project, stage):
    agent = """
    if [ "$SWARMLEAD_ROLE" = review ]; then
        [ $T$A != a1 ] || { mark gating; cue go; }; swarmlead notify lead "REVIEW: clean"
    else echo $A > a.txt; fi
    """
    gates = [project.held_gate()] if stage == "gate" else ["test -f a.txt"]
    project.write([task("a", gates=gates)], agent, review=stage == "review" and "lane")
    run = project.start()
    project.marked("gating")
    with Web(project) as web:
        place = {"path": "a.txt", "line": 1, "is_removed": False, "code": "1"}
        web.act("comment", "a", text="Count on.", place=place)
        project.wait_for("amended")
        project.cue("go")
        assert project.exit_code(run) == 0
        assert project.landed("a.txt") == "2\n" and len(project.facts("landed", task="T-a")) == 1
        assert "Count on." in text_of(web.request("/tasks/a")[1])
    assert [end["charged"] for end in project.facts("end") if end["charged"]] == []
    project.cli("audit")


def test_it_follows_records_that_were_restored(project):
    project.write([task("a")], ASKS_FIRST)
    project.cli("run", "--no-wait", code=3)
    with Web(project) as web:
        checkpoint = project.git("rev-parse", "refs/swarmlead/demo/records").strip()
        project.cli("skip", "a")
        assert "which colour?" not in web.request("/review")[1]
        project.git("update-ref", "refs/swarmlead/demo/records", checkpoint)
        project.git("clean", "-xfdq")
        assert 'id="needs-you"' in web.request("/")[1]
