"""A real plan under seeded faults. The seed picks the faults; the machine picks the timing."""

import random
import re
import time
from collections import Counter
from dataclasses import replace

from orchestrator.lead.roster import is_led
from orchestrator.system.processes import any_marked
from orchestrator.views.audit.checker import violations
from orchestrator.views.audit.gathering import gather
from tests.chaos.faults import TASKS, Faults
from tests.support.swarm import account, task

# Its lock shows a second writer. It tells of each line only once that is in the worktree. In a
# conflict it keeps both sides.
AGENT = """
exec 9> "$S/writer-$T"; flock --nonblock 9 || echo "$T attempt $A" >> "$S/overlaps"
for file in $(grep -ls '^<<<<<<<' *.txt *.md); do sed -i '/^[<=>|]\\{7\\}/d' $file; done
case $T in sync-*) exit; esac
for n in 1 2 3 4 5 6; do
    line="$T $A $$ $n"
    echo "$line" >> $T.txt && [ -e $T.txt ] && echo "$line" >> "$S/written" || exit 1
    swarmlead notify lead "$line" && echo "$line" >> "$S/sent"
    sleep 0.2
done
"""
_NO_SANDBOX = re.compile("sandbox cannot start|exited with 125")


class Storm:
    """With `disk`, the project lies on a small file system of its own."""

    def __init__(self, project, seed, disk=None):
        self.project, self.random, self.disk = project, random.Random(seed), disk
        self.faults = Counter()
        # A gate lasts a moment, so that there is a sandbox to kill.
        tasks = [task(n, TASKS[n], gates=[f"sleep 0.3; grep ' 6$' {n}.txt"]) for n in TASKS]
        project.write(
            tasks,
            AGENT,
            accounts=[account("w1", lanes=2), account("w2", lanes=2)],
            max_attempts=100,
            max_lanes=3,
            setup=self.random.choice(["true", None]),
            checkpoint_interval="1s",
            sync_interval=self.random.choice(["5s", None]),
            # The disk is far smaller than the default.
            min_free_gb=0,
        )

    @property
    def records(self):
        return self._faults.records

    def run(self, faults):
        """Strike this often at most, let the plan finish, and give what went wrong, by rule."""
        self.project.start()
        self.project.wait_for("launch")
        self._faults = Faults(self.project, self.random, self.disk)
        while self.faults.total() < faults and not self.records.state().done:
            time.sleep(self.random.uniform(0.1, 2))
            self.faults.update(filter(None, [self._faults.strike()]))
            self._come_back()
        self._faults.end()
        self._finish()
        landings = (each for each in self.project.facts("landed") if each["task"][2:] in TASKS)
        lacking = self._lacking_of_base(before=max(each["at"] for each in landings))
        if self._lacking_of_base(before=time.time()):
            self.project.cli("sync", code=None)
            self._finish()
        return self._check([*lacking, *self._lacking_of_base(before=time.time())])

    def _finish(self):
        project = self.project
        # Each step forward renews the patience.
        while not self._is_over():
            seen = len(project.events())
            project.wait(lambda n=seen: self._is_over() or len(project.events()) > n)
        project.wait(lambda: not any_marked(project.marker))

    def _is_over(self):
        self._come_back()
        is_idle = not (self._faults.is_syncing or is_led(self.records))
        return is_idle and self.records.state().done and self.records.lead_status().released

    def _come_back(self):
        """What a developer does who finds the plan stopped or blocked."""
        state = self.records.state()
        if not (state.done and state.released) and not is_led(self.records):
            self.project.cli("run", "--detach", code=None)
        for each in state.escalations():
            if each.task and each.escalation == "C5":
                self.project.cli("retry", each.task, code=None)

    def _lacking_of_base(self, before):
        merged = self.project.git("rev-list", "swarm/demo").split()
        due = (commit for commit, made in self._faults.commits.items() if made < before)
        return [f"the finished branch lacks {commit}" for commit in due if commit not in merged]

    def _check(self, lacking):
        project, faults, evidence = self.project, self._faults, gather(self.records)
        landed = project.git("grep", "-h", "", "swarm/demo", "--", "*.txt", "*.md").splitlines()
        due = {*faults.lines("written"), *project.git("grep", "-h", "", "main").splitlines()}
        missing = due - faults.unsaved_lines - set(landed)
        lost = dict.fromkeys(sorted(missing), "it was written, and did not land")
        acknowledged = [*evidence.acknowledged, *faults.letters]
        found = violations(replace(evidence, acknowledged=acknowledged, lost=evidence.lost | lost))
        heard = Counter(each["text"].partition("\n")[0] for each in project.facts("message"))
        found["messages"] += [
            f"{line!r} came {heard[line]} times"
            for line in faults.lines("sent")
            if heard[line] > 1 or not (heard[line] or line in faults.unsaved_messages)
        ]
        found["one_writer"] += faults.lines("overlaps")
        charges = [each["detail"] for each in project.facts("end", charged=True)]
        charges += [each["reason"] for each in project.facts("rejected")]
        found["blame"], found["base"] = list(filter(_NO_SANDBOX.search, charges)), lacking
        log = (project.home / "lead.log").read_text() + project.output
        found["crash"] = [log[log.index("Traceback") :][:3000]] if "Traceback" in log else []
        return {rule: lines[:5] for rule, lines in found.items() if lines}
