"""Facts as one readable line each."""

import time
from collections.abc import Iterator

from orchestrator.core import facts
from orchestrator.core.changed_checks import describe
from orchestrator.core.evidence import Evidence
from orchestrator.text import listed, one_line, utc

_MOST_COMMITS = 5
_RELEASES = {
    "done": "the plan is done",
    "paused": "paused, with all work kept; `swarmlead run` resumes",
    "parked": "nothing can move now; see `swarmlead status`",
    "halted": "stopped; see `swarmlead status`",
    "asked": "the lead is released and the lanes work on; `swarmlead lead claim` leads again",
}
_OUTCOMES = {
    "green": "is green",
    "unchecked": "has no checks",
    "merged": "was merged",
    "closed": "was closed",
}


def words(fact: facts.Fact) -> str | None:
    text = _of_task(fact) if isinstance(fact, facts.TaskFact) else _of_plan(fact)
    subject = f"{fact.task}: " if isinstance(fact, facts.TaskFact) else ""
    return text and f"{subject}{one_line(text, 1000)}"


def line(fact: facts.Fact) -> str | None:
    text = words(fact)
    return text and f"{time.strftime('%H:%M:%S', time.localtime(fact.at))} {text}"


def name_commits(moved: facts.Moved) -> str:
    named = ", ".join(commit[:10] for commit in moved.unchecked[:_MOST_COMMITS])
    more = len(moved.unchecked[_MOST_COMMITS:]) + moved.more
    return f"{named} and {more} more" if more else named


def _of_move(moved: facts.Moved) -> str:
    news = {
        "it lacks the work of {}": listed(moved.lost),
        "it has the work of {}": listed(moved.found),
        "not checked yet: {}": name_commits(moved),
        "the gates of {} will run again": listed(moved.recheck),
    }
    parts = [form.format(names) for form, names in news.items() if names]
    return "; ".join([f"the branch was changed, and is at {moved.head[:10]}", *parts])


def _of_amendment(amended: facts.Amended) -> str:
    groups = {
        "changed": amended.changed,
        "dropped" if amended.added and amended.added.of else "skipped": amended.skipped,
        "restored": amended.restored,
        "sent back": amended.sent_back,
        "handed in": amended.by_hand,
    }
    news = [f"{how} {listed(tasks)}" for how, tasks in groups.items() if tasks]
    news += [f"{task} may change {listed(paths)}" for task, paths in amended.granted.items()]
    news += [f"added {amended.added.id}: {amended.added.title}"] if amended.added else []
    return "; ".join([f"the {'lead' if amended.by_lead else 'developer'} amended the plan", *news])


def _of_task(fact: facts.TaskFact) -> str | None:
    match fact:
        case facts.Launch(review=True):
            return f"its review starts on {_place(fact)}"
        case facts.Reviewed(state="missing"):
            return "REVIEW: missing; it has no reviewer"
        case facts.Reviewed():
            return f"REVIEW: {fact.state}, by {fact.by}" + (fact.findings and f": {fact.findings}")
        case facts.End(next="retry", reason="done"):
            return None
        case facts.Launch():
            model = f", with {fact.model}" if fact.model else ""
            return f"attempt {fact.attempt} starts on {_place(fact)}{model}"
        case facts.Adopted():
            return f"attempt {fact.attempt} is adopted, and keeps running"
        case facts.Opened():
            return f"its pane is {fact.address}"
        case facts.Shown(undelivered=str(trouble)):
            return trouble
        case facts.Stop() if fact.reason not in ("done", "blocked"):
            return f"its lane is told to stop ({fact.reason})"
        case facts.End():
            denied = f"; it was denied {', '.join(fact.denied)}" if fact.denied else ""
            return f"attempt {fact.attempt} {_ending(fact)}{denied}"
        case facts.Packet():
            return f"wrote the packet {fact.path}"
        case facts.Accepted():
            return f"{fact.by} accepted the packet"
        case facts.Baseline() if fact.passed:
            return f"passed before the task too, and so proves less: {', '.join(fact.passed)}"
        case facts.Child():
            return f"its child plan has the go-ahead: {fact.folder}"
        case facts.Milestone():
            return f"in its child plan, {fact.text}"
        case facts.ChildDone():
            return f"its child plan is done, and has released {fact.pin.version}"
        case facts.Measured():
            return f"{fact.name} went from {fact.before:.10g} to {fact.after:.10g}"
        case facts.Flaky():
            where = f", in {listed(fact.tests)}" if fact.tests else ""
            return f"`{fact.command}` is flaky{where}: it failed, and then passed"
        case facts.Intent(evidence=Evidence() as evidence):
            return "; ".join(findings(evidence))
        case facts.Waived():
            return "the developer accepted its work"
        case facts.Rejected():
            return f"did not land: {fact.reason}" + (f" (log: {fact.log})" if fact.log else "")
        case facts.Landed():
            kept = f"; its worktree stays, because {fact.kept}" if fact.kept else ""
            return f"gates passed, landed as {fact.commit[:10]}{kept}"
        case facts.Waiting(reason=str(reason)):
            return f"waits: {reason}"
        case facts.Setback():
            return f"will be tried again: {fact.reason}"
        case facts.Retry():
            return "the developer asked for another try"
        case facts.Answer():
            relay = f" relayed by {fact.relayed_by}" if fact.relayed_by else ""
            return f"answer{relay}: {fact.text}"
    return None


def findings(evidence: Evidence) -> Iterator[str]:
    if evidence.proof:
        yield f"proved by {evidence.proof.shown(3)}"
    if evidence.red:
        yield f"failing without it too: {evidence.red.shown(3)}"
    yield from (f"altered checks, {describe(each, 3)}" for each in evidence.changed_checks)


def _place(launch: facts.Launch) -> str:
    return f"{launch.account} at {launch.host}" if launch.host else launch.account


def _ending(end: facts.End) -> str:
    if end.next == "land":
        return "claims to be done"
    if end.next == "handoff":
        return f"hands off ({end.reason})"
    if end.reason:
        return f"stopped ({end.reason})"
    return f"ended ({end.ending}): {one_line(end.detail, 300)}"


def _of_plan(fact: facts.Fact) -> str | None:
    match fact:
        case facts.Lead(how="amendment"):
            return None
        case facts.Amended():
            return _of_amendment(fact)
        case facts.Followed():
            red = f"; failing on its target too: {listed(fact.red)}" if fact.red else ""
            return f"the pull request {_OUTCOMES[fact.outcome]}{red}"
        case facts.Moved():
            return _of_move(fact)
        case facts.Restored():
            landed = f"; {listed(fact.landed)} had landed since" if fact.landed else ""
            return f"the plan's records were restored from their last checkpoint{landed}"
        case facts.Published():
            steps = {"pushed to": fact.remote, "tagged": fact.tag, "proposed in": fact.pull_request}
            return f"{fact.commit[:10]} is {', '.join(f'{k} {v}' for k, v in steps.items() if v)}"
        case facts.Unpublished(escalation=None):
            return f"the work is not delivered yet: {fact.reason}"
        case facts.GoAhead():
            pins = "".join(f"; {name[2:]} is {pin.version}" for name, pin in fact.pins.items())
            return f"{fact.parent} gives the go-ahead{pins}"
        case facts.Declined():
            return f"the plan was not amended: {fact.reason}"
        case facts.Lead():
            why = f": {fact.reason}" if fact.reason else ""
            return f"epoch {fact.epoch}: {fact.address} leads by {fact.how}{why}"
        case facts.Host(present=True):
            return f"the host {fact.name} offers {listed(fact.accounts) or 'no account'}"
        case facts.Host():
            return f"the host {fact.name} is out of reach"
        case facts.Successor():
            return f"the lead's account is low, and its successor is {fact.address}"
        case facts.Handover():
            return f"the lead hands over to {fact.to}: {fact.reason}"
        case facts.Paused():
            return "stopping the lanes"
        case facts.Parked():
            return f"parked: {fact.reason}"
        case facts.Released():
            return _RELEASES[fact.why]
        case facts.Capacity() if fact.verdict != "unknown" or fact.source:
            figure = "" if fact.headroom is None else f", read as {int(fact.headroom)}% free"
            reset = f", resets at {utc(fact.resets_at)}" if fact.resets_at else ""
            return f"{fact.account} is {fact.verdict}{figure}{reset}"
        case facts.Capped():
            cap = "no longer capped" if fact.percent is None else f"capped at {fact.percent}%"
            return f"{fact.prefix or ''}@{fact.profile} is {cap}"
        case facts.Warned():
            return f"warning: {fact.text}"
        case facts.Mismatch():
            return f"the packet {fact.path} no longer matches: {'; '.join(fact.differences)}"
        case facts.Blocked():
            subject = fact.account or fact.task or "the plan"
            return f"{subject} needs you ({fact.escalation}): {fact.needs}"
        case facts.Message() if not fact.this_attempt:
            refusal = f" (refused: {fact.refused})" if fact.refused else ""
            note = " (stale)" if fact.stale else refusal
            route = f"{fact.sender_task or fact.sender} to {', '.join(fact.to) or 'nobody'}"
            return f"{fact.kind} from {route}{note}: {one_line(fact.text, 300)}"
    return None
