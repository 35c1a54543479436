"""Describes where a plan stands, as the JSON of `status --json` and as lines of text."""

import json
import time
from collections import Counter
from collections.abc import Iterator

from capacity import Account
from ledger.encoding import Json
from orchestrator.core import pool
from orchestrator.core.changed_checks import describe as describe_change
from orchestrator.core.evidence import Evidence
from orchestrator.core.reasons import why_waiting
from orchestrator.core.rules import account_named
from orchestrator.core.state import State
from orchestrator.core.tasks import Lane, Task
from orchestrator.lead.roster import able_waiters, is_led
from orchestrator.plan.edits import unapplied_edits, unapplied_note
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.survey import with_branch_news
from orchestrator.system.git import Git
from orchestrator.text import one_line, utc
from orchestrator.views.watch import standing
from orchestrator.views.watch.choice import display_for
from orchestrator.views.watch.display import Display, follow_news

_DELIVERY = ("remote", "tag", "pull_request", "outcome")


def show_status(records: PlanRecords, *, as_json: bool, watch: bool) -> None:
    state, seen = records.state_and_length()
    state = with_branch_news(records, state)
    if watch and as_json:
        last = None
        for _ in follow_news(records, seen, Display.patience):
            if (report := describe(records, with_branch_news(records, records.state()))) != last:
                print(json.dumps(last := report), flush=True)
    elif as_json:
        print(json.dumps(describe(records, state), indent=2))
    else:
        display = display_for(records) if watch else Display()
        if not display.has_board:
            lines = _lines(describe(records, state), state)
            for text in (*lines, *standing.needs_of_developer(state)):
                display.say(text)
        with display:
            for news in follow_news(records, seen, display.patience) if watch else ():
                display.tell(news)


def describe(records: PlanRecords, state: State) -> Json:
    layout, now = records.layout, time.time()
    accounts = [*state.lanes_per_account, *filter(None, [pool.lead_account(state)])]
    hosts = [
        {"name": host.name, "present": host.present, "accounts": list(host.accounts)}
        for host in state.hosts.values()
    ]
    return {
        "plan": layout.folder.name,
        "dir": str(layout.folder),
        "branch": layout.branch,
        "head": Git(layout.repo).commit_of(f"refs/heads/{layout.branch}"),
        "lost_tasks": [
            {"task": task.id, "commits": list(task.landing.landed)}
            for task in state.tasks.values()
            if task.lost
        ],
        "unchecked_commits": list(state.moved.unchecked) if state.moved else [],
        "state": standing.plan_state(state, is_led(records)),
        "parked_until": utc(state.parked.until) if state.parked and state.parked.until else None,
        "lead": describe_lead(records),
        "tasks": [_describe_task(layout, state, task, now) for task in state.tasks.values()],
        "lanes": [_describe_lane(layout, lane) for _, lane in state.lanes()],
        "accounts": [describe_account(state, account, now) for account in accounts],
        "escalations": [
            {"task": each.task, "class": each.escalation, "needs": each.needs}
            for each in state.escalations()
        ],
        "open_asks": [
            {"id": ask.id, "from": ask.sender_task or ask.sender, "to": ask.to[0], "text": ask.text}
            for ask in state.open_asks.values()
        ],
        "finish": _describe_finish(state),
        "unapplied_edits": unapplied_edits(records, state),
        "usage": {"tokens": state.tokens, "cost_usd": state.cost_usd},
        **({"hosts": hosts} if layout.host else {}),
    }


def _describe_task(layout: Layout, state: State, task: Task, now: float) -> Json:
    retries, baseline = task.retries, task.landing.baseline
    evidence = task.landing.evidence or Evidence()
    worktree = layout.worktree(task.id) if task.begun and not task.closed else None
    return {
        "id": task.id,
        "state": standing.task_state(state, task),
        "origin": task.rule.addition and task.rule.addition.origin,
        "worktree": str(worktree) if worktree and worktree.exists() else None,
        "attempts": task.attempts,
        "failures": retries.failures,
        "reason": why_waiting(state, task, now),
        "denied": list(task.past.denied),
        "last_failure": retries.trouble if retries.failures and task.phase != "done" else None,
        "evidence": task.landing.closed_by if task.phase == "done" else None,
        "proof": list(evidence.proof.first),
        "red_before": list(evidence.red.first),
        "changed_checks": [describe_change(each) for each in evidence.changed_checks],
        "flaky": list(task.landing.flaky),
        "review": task.review.verdict and task.review.verdict.state,
        "child": task.child.started and task.child.started.folder,
        "pin": task.child.pin and task.child.pin.model_dump(),
        "passed_before": list(baseline.passed) if baseline else [],
    }


def _describe_lane(layout: Layout, lane: Lane) -> Json:
    launch = lane.launch
    worktree = layout.worktree(launch.task, review=launch.review)
    return {
        "address": launch.address,
        "task": launch.task,
        "agent": lane.account.agent,
        "profile": lane.account.profile,
        "role": "review" if launch.review else "work",
        "pane": lane.pane and lane.pane.address,
        "worktree": str(worktree) if launch.host == layout.host else None,
        **({"host": launch.host} if launch.host else {}),
    }


def _describe_finish(state: State) -> Json | None:
    if not state.rules.publishes:
        return None
    stuck = (state.publishing or state.following) and state.plan_escalation
    reason = state.unpublished[-1].reason if state.publishing and state.unpublished else None
    is_done = state.published and not state.following
    fields = ("commit", "remote", "tag", "pull_request")
    return {
        "state": "blocked" if stuck else "done" if is_done else "pending",
        "outcome": state.followed.outcome if state.followed and state.published else None,
        "reason": "the pull request is not green yet" if state.following else reason,
        **{name: getattr(state.published, name, None) for name in fields},
    }


def describe_lead(records: PlanRecords) -> Json:
    """Describe the lead. If there is none, only the last epoch is not null."""
    status = records.lead_status()
    lead = status.lead if status.occupied else None
    return {
        "address": lead and lead.address,
        "epoch": status.lead.epoch if status.lead else 0,
        "pid": lead and lead.pid,
        "profile": account_named(lead.account).profile if lead and lead.account else None,
        **({"host": lead and lead.host} if records.layout.host else {}),
    }


def describe_succession(records: PlanRecords) -> Json:
    """Describe the lead, and those who would follow it, in their order."""
    lead, status = describe_lead(records), records.lead_status()
    # A handover stays on the lead's host.
    waiting = [] if status.elsewhere else able_waiters(records.layout)
    in_order = sorted(waiting, key=lambda each: each.address != status.successor)
    lead["successors"] = [{"address": each.address, "pid": each.process.pid} for each in in_order]
    if records.layout.host:
        hosts = records.state().hosts.values()
        lead["other_hosts"] = [h.name for h in hosts if h.present and h.name != lead["host"]]
    return lead


def describe_account(state: State, account: Account, now: float) -> Json:
    room = pool.standing(state, account, now)
    return {
        "agent": account.agent,
        "profile": account.profile,
        "verdict": room.verdict,
        "headroom_pct": room.headroom,
        "capped": room.capped,
        "resets_at": utc(room.resets_at) if room.resets_at else None,
    }


def account_line(account: Json) -> str:
    words = [f"{account['agent']}@{account['profile']}", account["verdict"]]
    words += [f"{int(account['headroom_pct'])}%"] if account["headroom_pct"] is not None else []
    words += ["(capped)"] if account["capped"] else []
    words += [f"resets at {account['resets_at']}"] if account["resets_at"] else []
    return " ".join(words)


def _lines(report: Json, state: State) -> Iterator[str]:
    tasks, lead = report["tasks"], report["lead"]
    counts = Counter(task["state"] for task in tasks)
    progress = f"{counts['done']} of {len(tasks)} done"
    progress += f", {counts['skipped']} skipped" if counts["skipped"] else ""
    yield f"{report['plan']}: {report['state']}, {progress}, on {report['branch']}"
    yield f"lead: {lead['address'] or 'none'}, epoch {lead['epoch']}"
    if report["head"] is None and not state.done and "hosts" not in report:
        branch, last = state.rules.branch, state.proven
        restore = f"; restore it with `git branch {branch} {last.commit[:10]}`" if last else ""
        yield f"{branch} is gone{restore}"
    yield from filter(None, [standing.unchecked_note(state)])
    lanes = {
        lane["task"]: f"on {lane['agent']}@{lane['profile']}"
        + (f" at {lane['host']}" if "host" in lane else "")
        for lane in report["lanes"]
        if lane["role"] == "work"
    }
    width = max(len(task["id"]) for task in tasks)
    for task in tasks:
        notes = [f"attempt {task['attempts']}"] if task["attempts"] > 1 else []
        reason = task["state"] != "blocked" and task["reason"]
        notes += filter(None, [lanes.get(task["id"]), reason])
        notes += [f"denied: {one_line(', '.join(task['denied']))}"] if task["denied"] else []
        if task["last_failure"] and task["state"] == "running":
            notes.append(f"last time: {one_line(task['last_failure'])}")
        notes += [f"released {task['pin']['version']}"] if task["pin"] else []
        notes += [task["evidence"]] if task["evidence"] in ("proved", "accepted") else []
        for key, words in (("flaky", "flaky"), ("red_before", "failing without it too")):
            notes += [f"{words}: {one_line(', '.join(task[key]))}"] if task[key] else []
        notes += ["it altered checks"] if task["changed_checks"] else []
        notes += [f"REVIEW: {task['review']}"] if task["review"] else []
        if passed := task["passed_before"]:
            notes.append(f"passed before the task too: {one_line(', '.join(passed))}")
        yield f"  {task['id']:<{width}}  {task['state']:<8} {'; '.join(notes)}".rstrip()
        if task["state"] == "blocked" and task["worktree"]:
            yield f"    its work is in {task['worktree']}; `swarmlead open {task['id'][2:]}`"
    if finish := report["finish"]:
        why = finish["state"] == "pending" and finish["reason"]
        details = (finish["state"], why, *(finish[key] for key in _DELIVERY))
        yield f"finish: {', '.join(filter(None, details))}"
    yield from (f"account: {account_line(account)}" for account in report["accounts"])
    for host in report.get("hosts", ()):
        offer = ", ".join(host["accounts"]) or "no account"
        yield f"host: {host['name']} {f'offers {offer}' if host['present'] else 'is out of reach'}"
    for ask in report["open_asks"]:
        yield f"open ask {ask['id']} from {ask['from']} to {ask['to']}: {one_line(ask['text'])}"
    yield from filter(None, [unapplied_note(report["unapplied_edits"])])
