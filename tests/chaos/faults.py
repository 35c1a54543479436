"""The faults of a storm. Each touches only the scratch project and its marked processes."""

import shutil
import signal
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from orchestrator.mail.spool import Spool
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from tests.support.swarm import signal_all

TASKS = {"a": "", "b": "", "c": "", "d": "ab", "e": "c", "f": "de", "g": "", "h": "g"}
_ROLES = {
    "keeper": "orchestrator.keeper.main",
    "agent": "agent.sh",
    "sandbox": "orchestrator.system.sandbox.launcher",
}


class Faults:
    """Each fault returns whether it has struck. `disk` is a mount that holds the project."""

    def __init__(self, project, random, disk):
        self.project, self.random, self.disk = project, random, disk
        self.records = PlanRecords(Layout(project.folder))
        # These must take effect: the ids of letters, and the base's commits with their times.
        self.letters, self.commits = [], {}
        # No checkpoint had these when a fault removed them: agents' lines, and their messages.
        self.unsaved_lines, self.unsaved_messages = set(), set()
        self._frozen, self._syncs, self._lasting = [], [], {}

    def strike(self):
        """Return the name of the fault, or None if it found nothing to strike."""
        self._repair(time.monotonic())
        if self._frozen and self.random.random() < 0.4:
            signal_all([self._frozen.pop(0)], signal.SIGCONT)
        roles = ["lead", "lead", "lead", "deputy", "keeper", "keeper", "agent"]
        blows = [(blow, role) for role in roles for blow in (signal.SIGKILL, signal.SIGSTOP)]
        blows += [(signal.SIGKILL, "sandbox")] * 3
        faults = [(f"{b.name} {role}", partial(self._signal, b, role)) for b, role in blows]
        others = [self._delete_store, self._cap, self._sync]
        others += [self._lock_records, self._lock_work, self._move_base, self._git_clean] * 2
        others += [self._remove_workspace] * 4
        others += [self._fill_disk, *[self._break_sandbox] * 2] if self.disk else []
        faults += [(each.__name__[1:].replace("_", " "), each) for each in others]
        name, fault = self.random.choice(faults)
        return name if fault() else None

    def end(self):
        signal_all(self._frozen, signal.SIGCONT)
        self._repair(float("inf"))
        self._cap(percents=[None])

    @property
    def is_syncing(self):
        return any(each.poll() is None for each in self._syncs)

    def lines(self, name):
        path = self.project.shared / name
        return path.read_text().splitlines() if path.exists() else []

    def _for_a_while(self, what, repair):
        self._lasting[what] = (time.monotonic() + self.random.uniform(2, 10), repair)
        return True

    def _repair(self, now):
        for what in [what for what, (until, _) in self._lasting.items() if until <= now]:
            self._lasting.pop(what)[1]()

    def _signal(self, blow, role):
        if found := self._processes(role):
            signal_all([victim := self.random.choice(found)], blow)
            self._frozen += [victim] * (blow == signal.SIGSTOP)
        return found

    def _processes(self, role):
        lead = self.records.lead_status().lead.pid
        found = []
        for process in self.project.processes():
            words = " ".join(process.info["cmdline"] or ())
            is_deputy = "orchestrator.app.member_process" in words and process.pid != lead
            if {"lead": process.pid == lead, "deputy": is_deputy}.get(role) or (
                role in _ROLES and _ROLES[role] in words
            ):
                found.append(process)
        return found

    def _delete_store(self):
        Path(self.project.env["XDG_STATE_HOME"], "swarmlead/store.sqlite3").unlink(missing_ok=True)
        return True

    def _cap(self, percents=(5, None)):
        cap = {"profile": "w1", "percent": self.random.choice(percents)}
        self.letters.append(Spool(self.records.layout.mail).post("cap", cap=cap))
        return True

    def _fill_disk(self):
        filler = self.disk / "filler"
        with filler.open("wb") as file:
            subprocess.run(["cat", "/dev/zero"], stdout=file, stderr=subprocess.DEVNULL)
        time.sleep(self.random.uniform(0.5, 3))
        filler.unlink()
        return True

    def _break_sandbox(self):
        """Every sandbox binds folders of this mount, which the kernel then refuses."""
        subprocess.run(["mount", "--make-unbindable", self.disk], check=True)
        repair = partial(subprocess.run, ["mount", "--make-private", self.disk], check=True)
        return self._for_a_while("sandbox", repair)

    def _move_base(self):
        """Half of the commits conflict with a task, as they add to its file."""
        name = f"{self.random.choice(list(TASKS))}.txt" if self.random.random() < 0.5 else "base.md"
        path = self.project.repo / name
        text = path.read_text() if path.exists() else ""
        self.project.commit({name: f"{text}base line {len(self.commits)}.\n"})
        self.commits[self.project.git("rev-parse", "main").strip()] = time.time()
        return True

    def _sync(self):
        self._move_base()
        self._syncs.append(self.project.start("sync"))
        return True

    def _lock_records(self):
        return self._lock("records")

    def _lock_work(self):
        return (task := self._task_with_a_lane()) and self._lock(f"work/{task}")

    def _lock(self, ref):
        lock = self.project.repo / f".git/refs/swarmlead/demo/{ref}.lock"
        try:
            lock.touch(exist_ok=False)
        except (FileExistsError, FileNotFoundError):
            return False
        return self._for_a_while(ref, lock.unlink)

    def _task_with_a_lane(self):
        names = [task.id for task, _ in self.records.state().lanes() if task.id[2:] in TASKS]
        return names and self.random.choice(names)

    def _remove_workspace(self):
        if not (task := self._task_with_a_lane()):
            return False
        project, name = self.project, task[2:]
        folder, gone = project.worktree(name), project.home / "removed"
        try:
            # It stays open, for what the agent writes up to the last moment.
            file = (folder / f"{name}.txt").open()
        except FileNotFoundError:
            return False
        with file:
            ref = f"refs/swarmlead/demo/work/{task}"
            is_saved = project.git("ls-tree", ref, f"{name}.txt")
            saved = project.work(name, f"{name}.txt").splitlines() if is_saved else []
            # At one stroke, because a file that goes by itself may be the agent's own change.
            folder.rename(gone)
            (gone / f"{name}.txt").unlink()
            with suppress(OSError):
                shutil.rmtree(gone)
            self.unsaved_lines |= set(file.read().splitlines()) - set(saved)
        return True

    def _git_clean(self):
        if self.is_syncing:
            return False
        project, spool = self.project, Spool(self.records.layout.mail)
        # Git fails if the plan writes into a folder that it has emptied.
        with suppress(subprocess.CalledProcessError):
            project.git("clean", "-xdfq")
        assert "from the plan's last checkpoint" in project.cli("status").stderr
        self.records = PlanRecords(Layout(project.folder))
        seen = self.records.state().seen_ids
        self.letters = [each for each in self.letters if each in seen or spool.holds(each)]
        heard = {each["text"].partition("\n")[0] for each in project.facts("message")}
        self.unsaved_messages |= set(self.lines("written")) - heard
        return True
