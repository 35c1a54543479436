"""Messages between real processes. tests/core has who may say what to whom."""

import json
import subprocess
import sys

from tests.support.swarm import task

SENDER = """
import os, sys, time
from orchestrator.cli.commands.mail import main
for number in range(50):
    while number == 30 and not os.path.exists(sys.argv[2]):
        time.sleep(0.01)
    main(["notify", "lead", f"{sys.argv[1]} {number}"])
"""


def test_lost_or_doubled_messages(project):
    project.write([task("a")], "cue go; finish")
    run = project.start()
    project.marked("started-a-1")
    env = {**project.env, "SWARMLEAD_PLAN": str(project.folder)}
    senders = [
        subprocess.Popen([sys.executable, "-c", SENDER, name, project.shared / "killed"], env=env)
        for name in "ABCDEFGH"
    ]
    project.wait(lambda: len(project.facts("message")) >= 150)
    run.kill()
    project.cue("killed")
    assert [sender.wait() for sender in senders] == [0] * 8
    project.cue("go")
    project.wait_for("released", why="done")

    recorded = project.facts("message", sender="developer")
    delivered = json.loads(project.cli("inbox", "--json").stdout)
    assert project.cli("inbox").stdout == "No unread messages.\n"
    assert {fact["epoch"] for fact in recorded} == {1, 2}
    for messages in (recorded, delivered):
        assert len(messages) == 400
        for name in "ABCDEFGH":
            texts = [each["text"] for each in messages if each["text"][0] == name]
            assert texts == [f"{name} {number}" for number in range(50)]


def test_an_ask_gets_one_reply_and_an_agent_that_stays_after_done_is_ended(project):
    script = """
    first() { swarmlead inbox --wait --json | tee "$S/got-$T" | cut -d '"' -f 4; }
    if [ $T = a ]; then
        swarmlead ask b "Which port?"
        swarmlead reply $(first) "And why?"; mark deeper $?
        finish; swarmlead notify lead done
    else
        id=$(first); swarmlead reply $id 8080; swarmlead reply $id 9090; mark twice $?
    fi
    cue never
    """
    project.write([task("a"), task("b")], script)
    project.start()
    assert (project.marked("deeper"), project.marked("twice")) == ("3", "3")
    (ask,), (reply,) = (json.loads(project.marked(f"got-{name}")) for name in "ba")
    assert (ask["kind"], ask["sender_task"]) == ("ask", "T-a")
    assert (reply["reply_to"], reply["text"]) == (ask["id"], "8080\ncapacity=unknown @w1")
    assert project.status()["open_asks"] == []
    assert project.wait_for("end", task="T-a").items() >= {"attempt": 1, "next": "land"}.items()
