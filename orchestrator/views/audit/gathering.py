"""Gathers what the audit checks from a plan, which may be running. It changes nothing."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ledger import LedgerError
from orchestrator.core import facts
from orchestrator.core.state import State
from orchestrator.lead.roster import is_led
from orchestrator.mail.mailbox import Mailbox
from orchestrator.mail.spool import Outbox, Spool
from orchestrator.plan.records import PlanRecords
from orchestrator.system.files import read_json
from orchestrator.system.git import Git
from orchestrator.system.processes import any_marked
from orchestrator.views.audit.checker import AuditInput, Pass


def gather(records: PlanRecords) -> AuditInput:
    layout, git = records.layout, Git(records.layout.repo)
    # In the order in which a letter travels, so that none is missed on its way.
    mailboxes = [Mailbox(layout.mail, path.name) for path in layout.mail.glob("*/")]
    acknowledged = {name for mailbox in mailboxes for name in mailbox.flagged("asked")}
    outboxes = [Outbox(layout.mail, each.name) for each in layout.mail.glob("outboxes/*/")]
    spools = [*outboxes, Spool(layout.mail)]
    spooled = {path.stem[21:] for spool in spools for path in spool.waiting()}
    led, state = is_led(records), records.state()
    history, now = records.history(), time.time()
    branch = f"refs/heads/{layout.branch}"
    if layout.host:
        from orchestrator.cluster.work_transfer import complete_copy

        branch = complete_copy(records, state)
    recipients = {name for fact in history if isinstance(fact, facts.Message) for name in fact.to}
    return AuditInput(
        history=history,
        tasks=list(state.tasks),
        done_before=[task.id for task in state.tasks.values() if task.rule.finished_before],
        on_branch=_on_branch(records, state, git, branch),
        passes=dict(_passes(records, history)),
        criteria=dict(_criteria(records)),
        writers={
            launch.address
            for launch in state.launches.values()
            # Its host ends it once it knows, and nothing of it can land.
            if launch not in state.superseded and any_marked(layout.mark(f"lane{launch.number}"))
        },
        mail={name: {each.id for each in Mailbox(layout.mail, name).all()} for name in recipients},
        acknowledged=acknowledged,
        spooled=spooled,
        lost=dict(_lost(records, state, git)),
        led=led or is_led(records),
        now=now,
    )


def _on_branch(records: PlanRecords, state: State, git: Git, branch: str) -> set[str]:
    layout = records.layout
    tip = git.commit_of(branch)
    if tip is None and state.done:
        # The developer has taken the work, and a squash or a rebase keeps none of its commits.
        return {fact.commit for fact in records.history() if isinstance(fact, facts.Landed)}
    # A branch that was merged and deleted lives on in the developer's own.
    return {layout.base, *git("rev-list", tip or "--branches", f"^{layout.base}").split()}


def _passes(records: PlanRecords, history: Sequence[facts.Fact]) -> Iterator[tuple[str, Pass]]:
    """Yield the passing gate runs, except those whose log is missing or was changed."""
    runs = (event for event in records.ledger.iter_events() if event["type"] == "gate_run")
    observed = {run.get("evidence_path") for run in runs if run["trust"] == "observed"}
    for log in (log for fact in history if isinstance(fact, facts.Intent) for log in fact.gates):
        with suppress(LedgerError):
            if (run := records.ledger.load_gate_run(log)).passed:
                yield log, Pass(run.task, run.criterion, log in observed)


def _criteria(records: PlanRecords) -> Iterator[tuple[tuple[str, str], list[str]]]:
    """Yield each task's criteria that need a gate run, as they accept no sign-off."""
    folder = records.layout.folder
    revisions = [read_json(path) for path in folder.glob("contracts/*.json")]
    for contract in (*revisions, records.ledger.contract):
        criteria = contract["acceptance"]["criteria"]
        signable = {each["id"] for each in criteria if "asserted" in each["accepted_evidence"]}
        for task in contract["tasks"]:
            names = [each["criterion"] for each in task.get("gate_intent", ())]
            gated = [name for name in names if name not in signable]
            yield (contract.get("contract_id", ""), task["id"]), gated


def _lost(records: PlanRecords, state: State, git: Git) -> Iterator[tuple[str, str]]:
    layout = records.layout
    # A task that was reopened has no work of its own until it gets another lane.
    steps = (fact for fact in records.history() if isinstance(fact, facts.Launch | facts.Landed))
    unlanded = {fact.task: isinstance(fact, facts.Launch) for fact in steps}
    for task in (task for task in state.tasks.values() if unlanded.get(task.id)):
        if layout.worktree(task.id).exists():
            continue
        if layout.host:
            # What no host has pushed is on a disk that this one cannot see.
            if task.work.commit and git.commit_of(task.work.commit) is None:
                yield task.id, f"{layout.remote} no longer has its work, {task.work.commit[:10]}"
            continue
        # Version 0.1 kept a task's work on a branch, which is migrated when the plan is resumed.
        refs = layout.work_ref(task.id), layout.task_branch(task.id)
        if not any(map(git.commit_of, refs)):
            yield task.id, f"its worktree and its checkpoint, {layout.work_ref(task.id)}, are gone"
