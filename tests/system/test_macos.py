"""What differs on macOS, against stand-ins: start times, hidden environments and `fsync`."""

import errno
import fcntl
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from ledger import process
from ledger.files import write_file
from orchestrator.lead.delivery import announcer
from orchestrator.system.git import Git, GitError
from orchestrator.system.processes import (
    Process,
    any_marked,
    end_marked,
    markers_in_use,
    spawn,
    with_sentinel,
)
from orchestrator.system.runner import Runner
from orchestrator.system.sandbox.kinds import Policy, Sandbox
from tests.support import macos
from tests.support.swarm import Project, alive, task

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is for Linux")
ORPHAN = "(sleep 600 >/dev/null 2>&1 & echo $!)"


@pytest.fixture
def clock(monkeypatch):
    steps = []
    macos.pretend(monkeypatch.setattr, lambda: sum(steps))
    return steps


@pytest.fixture
def marker(clock):
    yield (name := f"TEST_MARK_{os.urandom(6).hex().upper()}")
    end_marked(name, grace=0)


def marked(marker):
    return {"PATH": os.environ["PATH"], marker: "1"}


def start(script, marker):
    env = marked(marker)
    return spawn(with_sentinel(["sh", "-c", script], env), "/", env)


@pytest.mark.parametrize("step", [3600, -2])
def test_a_process_stays_itself_when_the_clock_is_set(clock, step):
    me, created = Process.current(), psutil.Process().create_time()
    clock.append(step)
    assert psutil.Process().create_time() != created
    assert me.alive() and Process.current() == me
    assert not Process(me.pid, str(float(me.started) - 1)).alive()


def test_a_session_of_apples_programs_is_ended_after_its_leader_is_gone(marker):
    with start(f"{ORPHAN}; exit 7", marker) as shell:
        orphan = int(shell.stdout.read())
    assert shell.returncode == 7 and psutil.Process(orphan).environ() == {}
    assert any_marked(marker) and markers_in_use(marker) == {marker}
    end_marked(marker)
    assert not alive(orphan) and not markers_in_use(marker)


def test_what_a_process_leaves_as_it_is_ended_is_ended_too(marker):
    last_act = f"sleep 0.1; {ORPHAN}; exit"
    with start(f"trap '{last_act}' TERM; echo; while :; do sleep 0.02; done", marker) as shell:
        shell.stdout.readline()
        end_marked(marker, grace=60)
        assert not alive(shell.stdout.read())


def test_a_sentinel_alone_is_no_work_and_a_mere_mention_is_no_marker(marker):
    with start("echo $$", marker) as shell:
        assert int(shell.stdout.read()) == shell.pid
    with spawn(["sh", "-c", "read line", "sh", marker], "/", None, stdin=subprocess.PIPE) as other:
        assert markers_in_use(marker) and not any_marked(marker)
        end_marked(marker)
        assert other.poll() is None and not markers_in_use(marker)


@pytest.mark.parametrize("kind", ["gate", "service", "git"])
def test_a_successor_ends_what_a_lead_has_started(marker, tmp_path, kind):
    script, env = f"echo $$ > {tmp_path}/pid; exec sleep 600", marked(marker)
    options = {"cwd": tmp_path, "env": env, "timeout": 600}

    def run():
        if kind == "gate":
            process.run(["sh", "-c", script], output=print, **options)
        elif kind == "service":
            runner = Runner(Sandbox(), lambda _: Policy({}), {}, tmp_path)
            with runner.serving(script, log=tmp_path / "log", marker=f"{marker}_OWN", **options):
                pass
        else:
            with suppress(GitError):
                Git(tmp_path, env, settings=(f"alias.hang=!{script}",))("hang")

    with ThreadPoolExecutor() as threads:
        running, pid = threads.submit(run), tmp_path / "pid"
        while not (running.done() or (pid.exists() and pid.read_text())):
            time.sleep(0.01)
        end_marked(marker)
        survived = Process.of(int(pid.read_text()))
        has_survived = survived.alive()
        survived.kill()
    assert not has_survived and not markers_in_use(marker)


def test_git_keeps_its_input_and_its_status(marker, tmp_path):
    git = Git(tmp_path, marked(marker))
    assert git("stripspace", stdin="a \n\n") == "a"
    with pytest.raises(GitError) as failure:
        git("config", "no.such")
    assert failure.value.status == 1 and not markers_in_use(marker)


def test_a_hook_that_hangs_is_ended(clock, tmp_path, monkeypatch):
    def hanging(*arguments, **pipes):
        hooks.append(spawn(*arguments, **pipes))
        return hooks[0]

    hooks = []
    monkeypatch.setattr(announcer, "spawn", hanging)
    monkeypatch.setattr(announcer, "TIMEOUT", 0)
    (tmp_path / "1.json").write_text("{}")
    announcer.announce(tmp_path, "/", "sleep 600")
    assert hooks[0].poll() is not None


def test_a_lane_outlives_a_step_of_the_clock_and_not_its_keeper(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(
        "import os, runpy\n"
        f"pretend = runpy.run_path({macos.__file__!r})['pretend']\n"
        f"pretend(setattr, lambda: 3600 * os.path.exists({str(tmp_path / 'stepped')!r}))\n"
    )
    script = f"""
    [ $A = 2 ] && finish && exit
    mark orphan $( {ORPHAN} ); mark keeper $PPID; cue never
    """
    with closing(Project(tmp_path)) as project:
        project.env["PYTHONPATH"] = str(tmp_path / "site")
        project.write([task("a")], script, sandbox=False)
        run = project.start()
        keeper, agent = int(project.marked("keeper")), project.marked("started-a-1")
        (tmp_path / "stepped").touch()
        project.cli("lead", "takeover")
        project.wait_for("adopted")
        assert alive(agent) and not project.facts("end")
        psutil.Process(keeper).kill()
        project.marked("started-a-2")
        assert not alive(agent) and not alive(project.marked("orphan"))
        assert project.exit_code(run) == 0
        project.wait(lambda: not any_marked(project.marker))


@pytest.fixture
def drive(monkeypatch):
    """What reaches it, in order. An error that is put first is raised by F_FULLFSYNC."""

    def control(descriptor, request):
        assert request == 51
        if requests and isinstance(requests[0], OSError):
            raise requests[0]
        requests.append(("full", Path(f"/proc/self/fd/{descriptor}").is_dir()))

    requests = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda _: requests.append("cache"))
    return requests


def test_a_file_and_then_its_folder_reach_the_drive(drive, tmp_path):
    write_file(tmp_path / "file", "text")
    assert drive == [("full", False), ("full", True)]


def test_only_a_file_system_without_full_syncs_gets_a_plain_one(drive, tmp_path):
    drive.append(OSError(errno.ENOTSUP, "as on SMB"))
    write_file(tmp_path / "file", "old")
    assert drive[1:] == ["cache", "cache"]
    drive[:] = [OSError(errno.EIO, "the drive has failed")]
    with pytest.raises(OSError, match="has failed"):
        write_file(tmp_path / "file", "new")
    assert (tmp_path / "file").read_text() == "old"
