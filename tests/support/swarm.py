"""A scratch repository with a plan, driven through the installed `swarmlead` command."""

import fcntl
import functools
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from tomlkit import dumps

from handoff import all_packets
from orchestrator.lead.roster import waiters
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.survey import with_branch_news
from orchestrator.system.files import locked
from orchestrator.system.processes import end_marked
from orchestrator.views.status import describe
from tests.support import preloaded
from tests.support.schemas import validate, validate_record

BIN = Path(sys.executable).parent
PATIENCE = 60
COMMIT = "git -c user.name=a -c user.email=a@localhost commit -q"
# Prefixes for `cli_under`. Root owns the same files as this user, and has none of root's rights.
AS_A_USER = ["env"] if os.geteuid() else ["unshare", "--map-user=1000", "--map-group=1000"]
WITHOUT_NAMESPACES = [
    *("unshare", "--map-root-user", "sh", "-c"),
    'echo 0 > /proc/sys/user/max_mnt_namespaces && exec "$@"',
    "sh",
]

# Every scripted agent starts with this. `mark` and `cue` are how it and its test meet.
PRELUDE = """\
T=${{SWARMLEAD_TASK#T-}} A=$SWARMLEAD_ATTEMPT S={shared}
mark() {{ printf '%s\\n' "${{2:-$$}}" > "$S/.$1.$$" && mv "$S/.$1.$$" "$S/$1"; }}
cue() {{ until [ -e "$S/$1" ]; do sleep 0.1; done; }}
finish() {{ echo "$T" > "$T.txt"; }}
cat > "$S/brief-$T-$A"
mark "started-$T-$A"
"""


# Waiting reads the same lines again and again.
_parsed = functools.lru_cache(2000)(json.loads)


def task(name, needs=(), **fields):
    """A task that `finish` completes."""
    # `half.txt` is the unfinished work that tests of `a` leave behind.
    touches = [f"{name}.txt", *["half.txt"] * (name == "a")]
    usual = {"touches": touches, "gates": [f"test -f {name}.txt"]}
    return {"id": name, "needs": list(needs), **usual, **fields}


def account(profile, agent="local", **fields):
    return {"agent": agent, "profile": profile, **fields}


class Project:
    def __init__(self, root, name="repo"):
        self.root, self.repo = root, root / name
        self.shared = root / f"shared-{os.urandom(3).hex()}"
        self.marker = f"TEST_MARK_{os.urandom(6).hex().upper()}"
        self.env = {
            "PATH": f"{BIN}:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(root / "home"),
            "XDG_STATE_HOME": str(root / "state"),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "NO_DESKTOP_NOTIFY": "1",
            self.marker: "1",
        }
        self._started = []
        for folder in (self.repo, self.shared, root / "home"):
            folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        self.commit({"README.md": "A project.\n"})

    def git(self, *arguments, cwd=None):
        author = ("-c", "user.name=Developer", "-c", "user.email=developer@localhost")
        command = ["git", *author, *map(str, arguments)]
        return subprocess.check_output(command, cwd=cwd or self.repo, env=self.env, text=True)

    def commit(self, files):
        for name, text in files.items():
            (self.repo / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repo / name).write_text(text)
        self.git("add", "--", *files)
        self.git("commit", "-qm", "A change")

    def script(self, body):
        """Write the shell agent, and give its command."""
        path = self.shared / "agent.sh"
        path.write_text(PRELUDE.format(shared=shlex.quote(str(self.shared))) + body + "\n")
        return ["sh", str(path)]

    def write(self, tasks, agent="finish", **settings):
        """Write `swarm.toml`. A setting that is None is left out."""
        document = {
            "name": "demo",
            "goal": "Make some files",
            "retry_delay": "50ms",
            "keep_awake": False,
            "sandbox": {"allow": [f"{self.shared}/"]},
            "agents": {"local": {"command": self.script(agent)}},
            "accounts": [account("w1", lanes=8)],
            "tasks": tasks,
            **settings,
        }
        kept = {key: value for key, value in document.items() if value is not None}
        (self.repo / "swarm.toml").write_text(dumps(kept))

    def cli(self, *arguments, code=0, env=None, cwd=None, stdin=""):
        """Run a command to its end. With `code=None`, any exit code will do."""
        command = [BIN / "swarmlead", *map(str, arguments)]
        env = {**self.env, **(env or {})}
        done = preloaded.run(command, cwd or self.repo, env, stdin, timeout=2 * PATIENCE)
        assert "Traceback" not in done.stderr, done.stderr
        assert code in (None, done.returncode), f"{done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def cli_under(self, prefix, *arguments, code=0):
        """As `cli`, with the installed script started by the command `prefix`."""
        if subprocess.run([*prefix, "true"], env=self.env, check=False).returncode:
            pytest.skip(f"`{shlex.join(prefix)}` does not work here")
        command = [*prefix, BIN / "swarmlead", *arguments]
        done = subprocess.run(
            command, cwd=self.repo, env=self.env, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == code, f"{done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def start(self, *arguments, env=None):
        command = [BIN / "swarmlead", *(arguments or ["run"])]
        env = {**self.env, **(env or {})}
        process = preloaded.start(command, self.repo, env, self.shared / "output")
        self._started.append(process)
        return process

    def deputy_has_loaded(self):
        """One that is still loading its code has no thread but its first."""
        deputy = next(each for each in waiters(Layout(self.folder)) if each.deputy)
        return psutil.Process(deputy.process.pid).num_threads() > 1

    def stop(self, process):
        """Send SIGSTOP, and wait until it has reached every thread."""
        process.send_signal(signal.SIGSTOP)

        def stopped():
            ids = [path.name for path in Path(f"/proc/{process.pid}/task").glob("*")]
            with suppress(psutil.NoSuchProcess):
                threads = [psutil.Process(int(each)) for each in ids or [process.pid]]
                return all(each.status() == psutil.STATUS_STOPPED for each in threads)

        self.wait(stopped)

    def freeze(self, lead):
        """At a moment when it does not hold the fence, for which its successor would kill it."""

        def frozen_outside():
            self.stop(lead)
            try:
                with locked(self.folder / "swarm/fence.lock", fcntl.LOCK_EX | fcntl.LOCK_NB):
                    return True
            except BlockingIOError:
                return lead.send_signal(signal.SIGCONT)

        self.wait(frozen_outside)

    def exit_code(self, process):
        self.wait(lambda: process.poll() is not None)
        return process.returncode

    @property
    def output(self):
        """What the commands given to `start` have printed."""
        path = self.shared / "output"
        return path.read_text() if path.exists() else ""

    @property
    def folder(self):
        markers = sorted(self.repo.glob(".dwp/plans/*/swarm/plan.json"))
        return markers[-1].parents[1] if markers else None

    @property
    def home(self):
        return Path(json.loads((self.folder / "swarm/plan.json").read_text())["home"])

    def worktree(self, name):
        link = self.home / "worktrees" / f"T-{name}"
        return link.readlink() if link.is_symlink() else link

    def status(self):
        """What `status --json` prints, without the start of a process."""
        records = PlanRecords(Layout(self.folder))
        return json.loads(json.dumps(describe(records, with_branch_news(records, records.state()))))

    def task_status(self, name="a"):
        return next(each for each in self.status()["tasks"] if each["id"] == f"T-{name}")

    def events(self, kind=None):
        folder = self.folder
        lines = (folder / "journal.ndjson").read_bytes().split(b"\n")[:-1] if folder else []
        return [event for event in map(_parsed, lines) if kind in (None, event["type"])]

    def facts(self, kind, /, **wanted):
        found = []
        for event in self.events():
            words = (event.get("statement") or event.get("description") or "").split(" ", 2)
            if words[:2] == ["SWARM:", kind]:
                found.append({"seq": event["seq"], **json.loads(words[2])})
        return [fact for fact in found if wanted.items() <= fact.items()]

    def wait(self, condition):
        deadline, pause = time.monotonic() + PATIENCE, 0.02
        while not (result := condition()):
            assert time.monotonic() < deadline, f"it never happened\n{self.output}\n{self._log()}"
            time.sleep(pause := min(pause * 1.3, 0.15))
        return result

    def wait_for(self, kind, /, **wanted):
        return self.wait(lambda: self.facts(kind, **wanted))[-1]

    def marked(self, name):
        """Wait for an agent's `mark`, and give its value: by default the agent's pid."""
        self.wait((self.shared / name).exists)
        return (self.shared / name).read_text().strip()

    def held_gate(self, until="go"):
        """A gate of `a` that marks `gating` on the merged tree, and then waits for a cue."""
        wait = f"until [ -e {until} ]; do sleep .1; done"
        return f"test -f a.txt && cd {self.shared} && touch gating && {wait}"

    def cue(self, name):
        (self.shared / name).touch()

    def brief(self, name, attempt=1):
        return (self.shared / f"brief-{name}-{attempt}").read_text()

    def landed(self, path, branch="swarm/demo"):
        return self.git("show", f"{branch}:{path}")

    def work(self, name, path):
        """A file of the task's last checkpoint."""
        return self.landed(path, f"refs/swarmlead/demo/work/T-{name}")

    def processes(self):
        everyone = psutil.process_iter(["environ", "cmdline"])
        return [each for each in everyone if self.marker in (each.info["environ"] or ())]

    def kill_everything(self):
        """As a power cut would."""
        ours = self.processes()
        signal_all(ours, signal.SIGSTOP)
        signal_all(ours, signal.SIGKILL)
        end_marked(self.marker, grace=0)
        # A dying process loses its marker before it is gone.
        self.wait(lambda: self.status()["state"] == "stopped")

    def close(self):
        end_marked(self.marker, grace=0)
        for process in self._started:
            process.wait(10)

    def _log(self):
        log = self.home / "lead.log" if self.folder else None
        return log.read_text() if log and log.is_file() else ""


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def signal_all(processes, number):
    """An agent's short-lived children may have ended since they were listed."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def assert_valid_records(project):
    """Contract, manifest, journal, snapshot and packets against DWP's published schemas."""
    project.wait((project.folder / "state.json").exists)
    files = (project.folder / f"{name}.json" for name in ("manifest", "contract", "state"))
    for document in [*(json.loads(file.read_text()) for file in files), *project.events()]:
        validate_record(document)
    for path in all_packets(project.folder):
        validate(json.loads(path.read_text()), "dwp/dwp-handoff-v1.schema.json")
