"""From a plan to a green pull request with no keystroke, while the team keeps working."""

import os
import signal
from contextlib import suppress

import pytest

from tests.inprocess.calculator import FILES, test_file
from tests.support.github import github_for
from tests.support.swarm import assert_valid_records, task

AGENT = f"""case $T in
note) cue renamed; finish ;;
two) echo 'from calc import one' > two.py
    printf '{test_file("two", "import two")}' > test_two.py ;;
sync-1) sed -i s/one/uno/ two.py ;;
checks-1) grep -q 'two.py:1:1: error' "$S/brief-$T-$A" && echo '# Licensed.' >> two.py ;;
comments-1) grep -q 'Say what' "$S/brief-$T-$A" && echo '# It is two.' >> two.py ;;
esac"""
STEPS = ("requested", "amended", "rejected", "launch", "end", "intent", "landed", "published")


@pytest.mark.parametrize("is_killed", [False, pytest.param(True, marks=pytest.mark.soak)])
def test_a_rename_a_failure_and_a_comment_end_in_a_green_pull_request(project, is_killed):
    project.commit(FILES)
    with github_for(project) as github:

        def ci(commit, attempt):
            if not github.has(commit, "two.py"):
                return None
            if "Licensed" not in github.git("show", f"{commit}:two.py"):
                return "two.py:1:1: error: no licence"
            return None if github.comments else github.say("maintainer", "Say what it is.")

        github.ci = ci
        project.write(
            [{"id": "two", "touches": ["two.py", "test_two.py"]}, task("note", ["two"])],
            AGENT,
            review="echo REVIEW: clean",
            finish={"pull_request": True, "poll": "100ms"},
        )
        project.start()
        project.marked("started-note-1")
        project.git("clone", "-q", "-b", "main", github.remote, theirs := project.root / "theirs")
        (theirs / "calc.py").write_text("uno = 1\n")
        (theirs / "test_one.py").write_text(test_file("one", "assert calc.uno"))
        project.git("commit", "-qam", "Rename one", cwd=theirs)
        project.git("push", "-q", cwd=theirs)
        project.cue("renamed")

        def steps():
            return sum(len(project.facts(kind)) for kind in STEPS)

        while not project.facts("released"):
            seen = steps()
            project.wait(lambda seen=seen: steps() > seen or project.facts("released"))
            assert not project.facts("blocked")
            if is_killed and not project.facts("followed"):
                lead = project.facts("lead")[-1]
                with suppress(ProcessLookupError):
                    os.kill(lead["pid"], signal.SIGKILL)
                project.wait_for("lead", epoch=lead["epoch"] + 1)
        assert project.facts("released")[0]["why"] == "done", project.cli("logs").stdout
        assert project.facts("followed")[-1]["outcome"] == "green" and len(github.pulls) == 1
        assert github.git("show", "swarm/demo:two.py").splitlines() == [
            "from calc import uno",
            "# Licensed.",
            "# It is two.",
        ]
        assert not github.git("rev-list", "swarm/demo..main")
    worked = [each["task"] for each in project.facts("launch")]
    assert worked == ["T-two", "T-note", "T-sync-1", "T-checks-1", "T-comments-1"]
    assert len(project.facts("lead")) >= 20 if is_killed else len(project.facts("lead")) == 1
    assert_valid_records(project)
    project.cli("audit")
