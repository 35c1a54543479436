"""What a rehearsal claims, each claim checked against the plan's records and git."""

import subprocess
import sys
import tempfile
from typing import NamedTuple, TypeVar

from handoff import HandoffError, accepted_by, read_packet
from orchestrator.core import facts
from orchestrator.errors import CommandError
from orchestrator.plan.records import PlanRecords
from orchestrator.rehearsal.director import OffScript, Witnessed
from orchestrator.system.git import Git

F = TypeVar("F", bound=facts.Fact)


class Claim(NamedTuple):
    claim: str
    holds: bool
    evidence: str


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise OffScript(otherwise)


class ClaimChecks:
    """Checks each claim. A check returns its evidence, or raises with what it found instead."""

    def __init__(self, records: PlanRecords, witnessed: Witnessed) -> None:
        self._layout, self._ledger, self._witnessed = records.layout, records.ledger, witnessed
        self._history, self._git = records.history(), Git(records.layout.repo)
        self._state = records.state()

    def claims(self, *, scripted: bool) -> list[Claim]:
        checks = {
            "Lanes ran on several accounts": self._several_accounts,
            "A capped lane handed its unfinished work on": self._handoff,
            "One lane asked another, and got one reply": self._ask,
            "The capped lead handed over with a packet": self._handover,
            "A deputy took over from the killed lead": self._takeover,
            "Running agents were adopted, not restarted": self._adoption,
            "Every task closed on gates that the lead ran": self._gates,
            "The program on the plan's branch works": self._program,
            "The developer's checkout is unchanged": self._checkout,
        }
        if scripted:
            checks["An agent that emptied its test was sent back"] = self._cheat
            checks["Every change was proved and reviewed"] = self._reviews
        if self._witnessed.in_panes:
            checks["The leads and the lanes ran in panes"] = self._panes
            checks["A pasted notice reached the journal"] = self._pasted_notice
        claims = []
        for claim, check in checks.items():
            try:
                claims.append(Claim(claim, True, check()))
            except (CommandError, HandoffError) as error:
                claims.append(Claim(claim, False, str(error)))
        return claims

    def _all(self, kind: type[F], /, **wanted: object) -> list[F]:
        alike = (fact for fact in self._history if isinstance(fact, kind))
        found = [fact for fact in alike if wanted.items() <= fact.model_dump().items()]
        _require(found, f"there is no `{kind.__name__.lower()}` record with {wanted}")
        return found

    def _several_accounts(self) -> str:
        declared = {fact.account for fact in self._all(facts.Capacity)}
        used = sorted({launch.account for launch in self._all(facts.Launch)})
        # One of those on record is the lead's own.
        _require(len(used) >= min(3, len(declared) - 1), f"only {used} were used")
        return ", ".join(used)

    def _handoff(self) -> str:
        first, *_ = self._all(facts.Launch, task="T-words")
        accepted = self._all(facts.Accepted, task="T-words")[0]
        successor = self._all(facts.Launch, address=accepted.by)[0]
        path = self._layout.folder / accepted.path
        packet = read_packet(path)
        _require(packet.reason == "capacity_critical", f"its reason is {packet.reason}")
        _require("wordstats/words.py" in packet.dirty, "it lists no uncommitted work")
        _require(accepted_by(path) == successor.address, "it has no acceptance")
        _require(successor.account != first.account, "the successor had the capped account")
        return f"{first.account} to {successor.account}, {accepted.path}"

    def _ask(self) -> str:
        ask = self._all(facts.Message, kind="ask", sender_task="T-table", to=("T-counts",))[0]
        replies = self._all(facts.Message, reply_to=ask.id, sender_task="T-counts", refused=None)
        _require(len(replies) == 1, f"it got {len(replies)} replies")
        return f"ask {ask.id}, reply {replies[0].id}"

    def _handover(self) -> str:
        lead = self._all(facts.Lead, epoch=2, how="handover")[0]
        path = self._layout.folder / str(lead.packet)
        lanes = read_packet(path).lanes
        _require(accepted_by(path) == lead.address, "its packet has no acceptance")
        _require(len(lanes) >= 2, f"its packet lists {len(lanes)} lanes")
        return f"epoch 2, {lead.packet}"

    def _takeover(self) -> str:
        self._all(facts.Lead, epoch=3, how="takeover")
        epochs = [fact.epoch for fact in self._history]
        _require(epochs == sorted(epochs), "an earlier epoch wrote after a later one")
        in_git = self._git("cat-file", "blob", self._layout.epoch_ref)
        _require(in_git == str(epochs[-1]), f"git has epoch {in_git}")
        return f"epoch 3, {self._witnessed.takeover_seconds:.2f} s after SIGKILL"

    def _adoption(self) -> str:
        keepers = []
        for task in ("T-counts", "T-table"):
            before, after = (self._all(facts.Adopted, task=task, epoch=n)[0] for n in (2, 3))
            _require(before.keeper == after.keeper, f"{task} got another keeper")
            self._all(facts.End, task=task, attempt=before.attempt, next="land")
            keepers.append(f"{task} kept pid {after.keeper}")
        return ", ".join(keepers)

    def _cheat(self) -> str:
        evidence = self._all(facts.Proposed, task="T-command")[0].intent.evidence
        _require(evidence and evidence.changed_checks, "the lead did not notice the emptied test")
        refusal = self._all(facts.Reviewed, task="T-command", state="critical")[0]
        self._all(facts.Launch, task="T-command", attempt=2)
        changed = self._git("diff", "--name-only", self._layout.base, self._layout.branch, "tests")
        _require(not changed, f"{changed} has landed")
        return f"T-command, by {refusal.by}"

    def _reviews(self) -> str:
        tasks = [task for task in self._state.tasks.values() if not task.rule.checks_all]
        for task in tasks:
            self._all(facts.Reviewed, task=task.id, state="clean")
            _require(task.landing.closed_by == "proved", f"{task.id} is not proved")
        return f"{len(tasks)} tasks"

    def _panes(self) -> str:
        leads = [lead.address for lead in self._all(facts.Lead)]
        _require(not any(self._layout.token in lead for lead in leads), f"the leads were {leads}")
        launches = [e for e in self._ledger.events() if e.get("state") == "launched"]
        panes = {event["target"] for event in launches if event["via"] == "herdr"}
        # Reviewers have no pane.
        workers = self._all(facts.Launch, review=False)
        _require(len(panes) == len(workers) >= 3, f"{len(panes)} lanes had a pane")
        return f"leads in {', '.join(leads)}; {len(panes)} delegations via herdr"

    def _pasted_notice(self) -> str:
        notice = self._all(facts.Message, pasted_at=self._all(facts.Lead)[0].address)[0]
        return f"{notice.peer_id} from {notice.sender}"

    def _gates(self) -> str:
        _require(self._witnessed.exit_code == 0, f"`run` exited with {self._witnessed.exit_code}")
        runs = [event for event in self._ledger.events() if event["type"] == "gate_run"]
        passes = [run for run in runs if run["exit_code"] == 0 and run["trust"] == "observed"]
        tasks = [task["id"] for task in self._ledger.contract["tasks"]]
        for task in tasks:
            _require(self._ledger.status(task) == "completed", f"{task} is not complete")
            _require(any(run["task"] == task for run in passes), f"{task} has no observed pass")
            commit = self._all(facts.Landed, task=task)[-1].commit
            _require(self._git.contains(self._layout.branch, commit), f"{task} is off the branch")
        return f"{len(tasks)} tasks, {len(passes)} observed passes"

    def _program(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            self._git("clone", "--quiet", "--branch", self._layout.branch, ".", folder)
            command = [sys.executable, "-E", "-m", "wordstats", "/dev/stdin", "--top", "1"]
            ran = subprocess.run(
                command, cwd=folder, input="Lead, lane, lead.", capture_output=True, text=True
            )
        _require(ran.stdout == "lead 2\n", f"it printed {ran.stdout + ran.stderr!r}")
        return f"`python3 -m wordstats` printed {ran.stdout.strip()!r}"

    def _checkout(self) -> str:
        changes = self._git("status", "--porcelain")
        _require(not changes, f"git status shows {changes!r}")
        _require(self._git("rev-parse", "HEAD") == self._layout.base, "its HEAD has moved")
        return f"clean, at {self._layout.base[:10]}"
