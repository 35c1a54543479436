"""Ways in which swarms fail in the field."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from orchestrator.mail.mailbox import Mailbox
from orchestrator.plan.layout import Layout
from orchestrator.system.output import LOG_LIMIT
from orchestrator.system.processes import Process
from orchestrator.system.sandbox import CANNOT_START, NOT_STARTED
from tests.support.swarm import alive, assert_valid_records, task


def test_respawn_loops(project):
    agents = {"local": {"command": ["sh", "-c", "echo it is broken; exit 1"]}}
    project.write([task("a")], agents=agents, max_attempts=2, retry_delay="100ms")
    project.cli("run", "--no-wait", code=3)
    ends, launches = project.facts("end"), project.facts("launch")
    waits = [launch["at"] - end["at"] for end, launch in zip(ends, launches[1:], strict=False)]
    assert len(launches) == 2
    assert all(wait >= 0.099 * 2**number for number, wait in enumerate(waits))
    (escalation,) = project.events("intervention")
    assert "it is broken" in escalation["question"]


def test_a_failing_setup_is_escalated_with_its_words(project):
    setup = '[ -z "$SWARMLEAD_LANE" ] || { echo no lock file; exit 7; }'
    project.write([task("a")], setup=setup, max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    assert not list(project.shared.glob("started-*"))
    assert "setup exited with 7: no lock file" in project.status()["escalations"][0]["needs"]


def test_a_sandbox_that_cannot_start_costs_no_attempt(project):
    def fail_once(name):
        """It ends as the launcher does."""
        flag, failure = project.shared / name, f"echo '{CANNOT_START}{name}' >&2"
        return f"[ -e {flag} ] || {{ touch {flag}; {failure}; exit {NOT_STARTED}; }}"

    agent, setup = (
        f"{fail_once('agent')}; finish",
        f'[ -z "$SWARMLEAD_LANE" ] || {fail_once("setup")}',
    )
    project.write([task("a")], agent, setup=setup, max_attempts=1)
    project.cli("run", "--no-wait")
    ends = [(end["ending"], end["charged"], end["detail"]) for end in project.facts("end")]
    said = [f"the sandbox cannot start: {name}" for name in ("setup", "agent")]
    assert ends[:2] == [("lost", False, each) for each in said]


def test_orphans(project):
    script = """
    sleep 600 & mark child $!
    setsid sh -c 'trap "" TERM; while :; do sleep 1; done' & mark other-session $!
    (env -i /bin/sleep 600 & mark no-environment $!)
    finish
    """
    gate = f"sleep 600 & echo $! > {project.shared}/of-a-gate"
    project.write([task("a", gates=[gate])], script)
    with subprocess.Popen(["sleep", "600"]) as bystander:
        project.cli("run")
        names = ("child", "other-session", "no-environment", "of-a-gate")
        assert not any(alive(project.marked(name)) for name in names)
        # The same pid with another start time is another process.
        Process(bystander.pid, "an earlier start").kill()
        assert bystander.poll() is None
        bystander.kill()


def test_orphans_and_teardowns_are_seen_to_after_a_killed_keeper_and_a_killed_lead(project):
    script = """
    if [ $A = 1 ]; then
        setsid sh -c 'trap "" TERM; while :; do sleep 1; done' & mark orphan $!
        mark keeper $PPID; cue never
    fi
    mark seen "$(ps -o stat= -p $(cat "$S/orphan") $(cat "$S/started-a-1") | grep -vc Z)"
    finish
    """
    place = f'"$SWARMLEAD_SLOT $PWD" >> {project.shared}/pairs'
    pair = {"setup": f"echo up {place}", "teardown": f"echo down {place}"}
    project.write([task("a", gates=[project.held_gate()])], script, max_attempts=1, **pair)
    run = project.start()
    os.kill(int(project.marked("keeper")), signal.SIGKILL)
    project.marked("gating")
    assert project.marked("seen") == "0"
    run.kill()
    project.wait_for("lead", epoch=2)
    project.cue("go")
    project.wait_for("released", why="done")
    lines = [line.split(" ", 1) for line in project.marked("pairs").splitlines()]
    assert len(lines) >= 12 and [word for word, _ in lines] == ["up", "down"] * (len(lines) // 2)
    assert [place for _, place in lines[::2]] == [place for _, place in lines[1::2]]


def test_unruly_output(project):
    script = """
    [ $A = 1 ] && head -c 45000000 /dev/zero | tr '\\0' x && yes | head -c 3000000 >&2
    printf '\\377\\376\\033]0;title\\007\\033[2Jlast words\\n'
    if [ $A = 1 ]; then mark flooded $PPID; cue go; exit 1; fi
    swarmlead notify lead "$(printf 'a\\033[2Jb\\377')"
    finish
    """
    project.write([task("a", gates=[f"test -f a.txt && yes | head -c {2 * LOG_LIMIT}"])], script)
    run = project.start()
    keeper = psutil.Process(int(project.marked("flooded")))
    # A forked keeper shares the pages of all that the tests have loaded.
    assert keeper.memory_full_info().uss < 40 * 2**20
    project.cue("go")
    assert project.exit_code(run) == 0

    assert max(path.stat().st_size for path in project.folder.rglob("*.log*")) <= LOG_LIMIT
    assert len(list(project.folder.rglob("output.log*"))) == 3
    assert "last words" in project.facts("end")[0]["detail"]
    shown = [project.cli(*words).stdout for words in (["logs"], ["logs", "a"], ["inbox"])]
    for text in (project.output, project.brief("a", 2), *shown):
        assert "\x1b" not in text and "\\x1b[2J" in text


def test_git_lock_contention(project):
    names = [f"t{number}" for number in range(2)]
    project.write([task(name) for name in names], "cue go; finish", max_attempts=1)
    held = [project.repo / ".git" / name for name in ("config.lock", "index.lock")]
    for lock in held:
        lock.touch()
    run = project.start()
    for name in names:
        project.marked(f"started-{name}-1")
    branch_lock = project.repo / ".git/refs/heads/swarm/demo.lock"
    branch_lock.touch()
    project.cue("go")
    assert "demo.lock" in project.wait_for("waiting")["reason"]
    branch_lock.unlink()

    assert project.exit_code(run) == 0
    assert all(lock.exists() for lock in held)
    assert [each["attempts"] for each in project.status()["tasks"]] == [1, 1, 0]


def test_recovery_erases_work(project):
    project.commit({"old.txt": "old\n", "gone.txt": "gone\n"})
    script = """
    state() { git status --porcelain; cksum *; }
    if [ $A = 1 ]; then
        head -c 5000 /dev/urandom > new.bin; echo edited >> old.txt; rm gone.txt
        echo staged > staged.txt; git add staged.txt
        touch "$(git rev-parse --git-dir)/index.lock"
        mark before "$(state)"; cue never
    fi
    mark after "$(state)"; finish
    """
    project.write([task("a", touches=".")], script, max_attempts=1)
    project.start()
    before = project.marked("before")
    project.kill_everything()
    assert "its work has not landed" in project.cli("clean").stdout
    project.cli("run")
    assert project.marked("after") == before
    assert project.landed("old.txt") == "old\nedited\n"
    assert project.git("branch", "--format=%(refname:short)").split() == ["main", "swarm/demo"]


def test_awkward_names(new_project, tmp_path):
    project = new_project('-my "repo" $(touch pwned) é\'ß', tmp_path / "a b$HOME`x`")
    title = '--help "quoted" $(touch pwned) [bold]ü[/bold] <b> \x1b[31m'
    name = "-f 'ü' $x*.txt"
    project.commit({"ledger/__init__.py": "raise SystemExit('shadowed')\n"})
    script = """
    echo x > "./-f 'ü' \\$x*.txt"; echo y > "$(printf 'new\\nline\\377')"
    if [ $A = 1 ]; then swarmlead handoff write --next '$(touch pwned)'; exit; fi
    swarmlead handoff accept && swarmlead notify lead -- '--plan $(touch pwned)' && finish
    """
    tasks = [task("a", title=title, brief=title, touches=[name, "a.txt", "new*"])]
    project.write(tasks, script, goal=title, max_attempts=1)
    result = project.cli("run")

    assert project.landed(name) == "x\n"
    assert "--plan $(touch pwned)" in result.stdout
    assert '--help "quoted" $(touch pwned) [bold]ü' in project.git("log", "swarm/demo")
    assert "\x1b" not in result.stdout + project.git("log", "swarm/demo")
    assert not list(tmp_path.rglob("pwned"))
    assert project.status()["dir"] == str(project.folder)
    assert_valid_records(project)


def test_marked_processes_are_ended_in_a_container_whose_session_began_outside():
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if not shutil.which("unshare") or subprocess.run([*container, "true"]).returncode:
        pytest.skip("needs a pid namespace")
    program = """
import os, subprocess
from orchestrator.system.processes import end_marked
child = subprocess.Popen(["sleep", "600"], env={**os.environ, "A_MARK": "1"})
while b"A_MARK" not in open(f"/proc/{child.pid}/environ", "rb").read():
    pass
end_marked("A_MARK")
print(os.getsid(0), child.poll())
"""
    output = subprocess.check_output([*container, sys.executable, "-c", program], text=True)
    assert output.split() == ["0", str(-signal.SIGTERM)]


@pytest.mark.soak
def test_a_stray_file_in_a_mailboxs_place_ends_in_a_clear_stop(project):
    project.write([task("a"), task("b", needs=["a"])], "cue go; finish")
    run = project.start("run", "--no-wait")
    project.wait_for("launch")
    mailbox = Mailbox(Layout(project.folder).mail, "T-b").folder
    mailbox.parent.mkdir(parents=True, exist_ok=True)
    mailbox.write_text("stray")
    project.cli("notify", "b", "Hello")
    (project.shared / "go").touch()
    assert project.exit_code(run) != 0
    assert f"cannot be delivered: [Errno 17] File exists: '{mailbox}'" in project.output
    assert [each["why"] for each in project.facts("released")] == ["halted"]
    project.cli("stop")
    mailbox.unlink()
    project.cli("run")
