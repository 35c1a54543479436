"""A real plan under seeded faults. The seed picks the faults; the machine picks the timing."""

import random
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from orchestrator.lead.roster import is_led
from orchestrator.mail.spool import Spool
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.system.processes import any_marked
from orchestrator.views.audit.checker import violations
from orchestrator.views.audit.gathering import gather
from tests.support.swarm import account, task

# Its lock shows a second writer. It tells of each line only once that is in the worktree.
AGENT = """
exec 9> "$S/writer-$T"; flock --nonblock 9 || echo "$T attempt $A" >> "$S/overlaps"
for n in 1 2 3 4 5 6; do
    echo "$T $A $n" >> $T.txt && echo "$T $A $n" >> "$S/written" || exit 1
    swarmlead notify lead "$T $A $n" && echo "$T $A $n" >> "$S/sent"
    sleep 0.2
done
"""
_ROLES = {"keeper": "orchestrator.keeper.main", "agent": "agent.sh"}


class Storm:
    """With `disk`, the project lies on a small file system that may be filled."""

    def __init__(self, project, seed, disk=None):
        self.project, self.random, self.disk = project, random.Random(seed), disk
        self.faults, self._frozen, self._letters = Counter(), [], []
        needs = {"a": "", "b": "", "c": "", "d": "ab", "e": "c", "f": "de", "g": "", "h": "g"}
        tasks = [task(n, needs[n], gates=[f"grep ' 6$' {n}.txt"]) for n in needs]
        accounts = [account("w1", lanes=2), account("w2", lanes=2)]
        project.write(tasks, AGENT, accounts=accounts, max_attempts=100, max_lanes=3)

    def run(self, faults):
        """Strike this often at most, let the plan finish, and give what went wrong, by rule."""
        project = self.project
        project.start()
        project.wait_for("launch")
        self.records = PlanRecords(Layout(project.folder))
        while self.faults.total() < faults and not self.records.state().done:
            time.sleep(self.random.uniform(0.1, 2))
            self._strike()
            self._come_back()
        for process in self._frozen:
            self._signal(process, signal.SIGCONT)
        self._letters.append(Spool(self.records.layout.mail).post("cap", cap={"profile": "w1"}))
        # Each step forward renews the patience.
        while not project.facts("released", why="done"):
            seen = len(project.events())
            project.wait(lambda n=seen: self._come_back() or len(project.events()) > n)
        project.wait(lambda: not any_marked(project.marker))
        return self._check()

    def _come_back(self):
        """What a developer does who finds the plan stopped or blocked."""
        state = self.records.state()
        if not state.done and not is_led(self.records):
            self.project.cli("run", "--detach", code=None)
        for each in state.escalations():
            if each.task and each.escalation == "C5":
                self.project.cli("retry", each.task, code=None)

    def _strike(self):
        others = ["store", "cap", *["disk"] * bool(self.disk)]
        victims = ["lead", "lead", "lead", "deputy", "keeper", "keeper", "agent"]
        fault = self.random.choice([*victims, *victims, *others])
        blow = self.random.choice([signal.SIGKILL, signal.SIGSTOP])
        if self._frozen and self.random.random() < 0.4:
            self._signal(self._frozen.pop(0), signal.SIGCONT)
        if fault in others:
            getattr(self, f"_{fault}")()
        elif found := self._processes(fault):
            victim = self.random.choice(found)
            self._signal(victim, blow)
            self._frozen += [victim] * (blow == signal.SIGSTOP)
            fault = f"{blow.name} {fault}"
        else:
            return
        self.faults[fault] += 1

    def _store(self):
        Path(self.project.env["XDG_STATE_HOME"], "swarmlead/store.sqlite3").unlink(missing_ok=True)

    def _cap(self):
        cap = {"profile": "w1", "percent": self.random.choice([5, None])}
        self._letters.append(Spool(self.records.layout.mail).post("cap", cap=cap))

    def _disk(self):
        filler = self.disk / "filler"
        with filler.open("wb") as file:
            subprocess.run(["cat", "/dev/zero"], stdout=file, stderr=subprocess.DEVNULL)
        time.sleep(self.random.uniform(0.5, 3))
        filler.unlink()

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

    @staticmethod
    def _signal(process, number):
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)

    def _check(self):
        project, evidence = self.project, gather(self.records)
        landed = project.git("grep", "-h", "", "swarm/demo", "--", "*.txt").splitlines()
        lost = dict.fromkeys(self._lines("written"), "it was written, and did not land")
        lost = {line: why for line, why in lost.items() if line not in landed}
        acknowledged = [*evidence.acknowledged, *self._letters]
        found = violations(replace(evidence, acknowledged=acknowledged, lost=evidence.lost | lost))
        heard = Counter(each["text"].partition("\n")[0] for each in project.facts("message"))
        found["messages"] += [
            f"{s!r} came {heard[s]} times" for s in self._lines("sent") if heard[s] != 1
        ]
        found["one_writer"] += self._lines("overlaps")
        log = (project.home / "lead.log").read_text() + project.output
        found["crash"] = [log[log.index("Traceback") :][:3000]] if "Traceback" in log else []
        return {rule: lines for rule, lines in found.items() if lines}

    def _lines(self, name):
        path = self.project.shared / name
        return path.read_text().splitlines() if path.exists() else []
