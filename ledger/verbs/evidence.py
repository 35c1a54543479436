"""Verbs that move a task: start, gates, controls, sign-off, blockers, delegation, completion."""

import re
import secrets
import shlex
from contextlib import nullcontext, suppress

from ledger import authority, blockers, checkout, controls, delegation, gates, progress
from ledger.encoding import Json, parse, timestamp
from ledger.errors import LedgerError, Refused
from ledger.gates import RunOptions
from ledger.records import Author, actor
from ledger.verbs.invocation import Invocation, UsageError, say, say_recorded, show, warn

_SHOWN = ("delegation_id", "task", "state", "transport", "via", "seq", "result_path")


def start(call: Invocation) -> None:
    task, options = call.required("task"), call.options
    earlier = call.records.history.starts.get(task)
    fingerprint = checkout.start_fingerprint(call.records.repo)
    by = Author(call.actor, options.note)
    event = progress.start(call.writable, task, fingerprint, by, restart=options.restart)
    again = " already; --restart would start it again and void its evidence"
    say(f"OK: {task} started at seq {event['seq']}{again if event == earlier else ''}")
    criteria = call.records.contract.task(task).criteria
    owed = [name for name in criteria if progress.control_missing(call.records, task, name)]
    if owed and event.get("fingerprint", {}).get("dirty"):
        problem = f"{task} started with uncommitted changes, so {owed[0]} can get no control"
        warn([f"{problem}; commit or remove them, and use --restart before the work begins"])


def gate(call: Invocation) -> int:
    task, criterion = _declared_gate(call)
    options = call.options
    how = RunOptions(call.records.repo, timeout=options.timeout)
    run = gates.gate(call.writable, task, criterion, how, options.selection, not options.no_reuse)
    say(f"{'REUSED' if run.reused else 'RAN'}: exit {run.exit_code} (log {run.log})")
    return 0 if run.passed else 1


def reuse(call: Invocation) -> int:
    task, criterion = _declared_gate(call, infer=True)
    records, selection = call.records, call.options.selection
    inputs = gates.fingerprint(records, task, criterion, RunOptions(records.repo), selection)
    run = gates.standing_pass(records, task, criterion, inputs)
    say(f"EVIDENCE exit 0 log {run.log}" if run else "NO EVIDENCE for these inputs")
    return 0 if run else 1


def control(call: Invocation) -> int:
    task, criterion = _declared_gate(call)
    records, options = call.writable, call.options
    repo, revision = records.repo, options.revision
    with controls.scratch_checkout(repo, revision) if revision else nullcontext(repo) as tree:
        how = RunOptions(tree, timeout=options.timeout)
        run = controls.run_control(records, task, criterion, options.artifact, how)
    event = controls.record_control(records, run)
    old = event["old_leg"].get("outcome") or event["note"]
    say(f"{run.verdict}: new leg {event['new_leg']['outcome']} (log {run.log}); old leg: {old}")
    return 0 if run.passed else 1


def signoff(call: Invocation) -> None:
    options = call.options
    subject = options.criterion or options.task or call.required("criterion")
    evidence, signer = call.required("evidence-path"), call.required("authority")
    event = authority.signoff(call.writable, options.criterion, options.task, evidence, signer)
    say(f"OK: {signer} signed off {subject} at seq {event['seq']} (asserted)")


def consent(call: Invocation) -> None:
    number, signer = int(call.required("checkpoint")), call.required("authority")
    before = call.options.before
    statement = authority.consent_statement(call.records, number, before)
    marker = call.human_marker(f"Record as {signer}: {statement}")
    by = Author(actor("human", signer), marker)
    say_recorded(authority.consent(call.writable, number, before, by))


def complete(call: Invocation) -> None:
    task = call.required("task")
    progress.complete(call.writable, task)
    say(f"OK: {task} is complete")


def block(call: Invocation) -> None:
    task, details = call.required("task"), call.json_object()
    event = blockers.block(call.writable, task, details, Author(call.actor, call.options.note))
    say(f"OK: {task} is blocked at seq {event['seq']}")


def unblock(call: Invocation) -> None:
    task = call.required("task")
    event = blockers.unblock(call.writable, task, Author(call.actor, call.options.note))
    say(f"OK: {task} is unblocked at seq {event['seq']}")


def launch(call: Invocation) -> None:
    task = call.required("task")
    request = {**call.json_object(), "task": task}
    if not request.get("delegation_id"):
        request["delegation_id"] = f"d{re.sub('[-:Z]', '', timestamp())}{secrets.token_hex(3)}"
    by = Author(call.actor, request.pop("note", call.options.note))
    _report(delegation.launch(call.writable, request, {}, by))


def observe(call: Invocation) -> None:
    if call.options.task:
        call.records.contract.task(call.options.task)
    latest = call.records.history.delegations.values()
    wanted = (event for event in latest if call.options.task in (None, event["task"]))
    show([{key: event.get(key) for key in _SHOWN} for event in wanted])


def collect(call: Invocation) -> None:
    request = call.json_object()
    _finish(call, request, delegation.collected(request.get("state"), request.get("result_path")))


def cancel(call: Invocation) -> None:
    _finish(call, call.json_object(), {"state": "cancelled"})


def _finish(call: Invocation, request: Json, outcome: Json) -> None:
    task, name = call.required("task"), str(request.get("delegation_id") or "")
    by = Author(call.actor, request.get("note", call.options.note))
    _report(delegation.finish(call.writable, name, outcome, by, task))


def _report(event: Json) -> None:
    say(f"OK: delegation {event['delegation_id']} {event['state']} at seq {event['seq']}")


def _declared_gate(call: Invocation, *, infer: bool = False) -> tuple[str, str]:
    """The task and criterion, once any command given is known to be the declared check."""
    name, options = call.required("task"), call.options
    given = _command(options.json) if options.json else options.command
    task = call.records.contract.task(name)
    fitting = [gate.criterion for gate in task.gate_intent if given and _same(given, gate.check)]
    criterion = options.criterion or (fitting[0] if infer and fitting else None)
    if criterion is None:
        raise LedgerError(f"give --criterion; {name} declares {', '.join(task.criteria) or 'none'}")
    declared = task.command(criterion)
    if given is not None and criterion not in fitting:
        raise Refused(f"that is not the check declared for {criterion}, which is: {declared}")
    return name, criterion


def _command(text: str) -> str | list[str]:
    with suppress(LedgerError):
        value = parse(text, "--json")
        if isinstance(value, str):
            return value
        if isinstance(value, list) and all(isinstance(word, str) for word in value):
            return value
    raise UsageError("--json takes the command as a JSON string or an array of strings")


def _same(given: str | list[str], check: str) -> bool:
    if check.strip() == (given if isinstance(given, str) else " ".join(given)).strip():
        return True
    try:
        return shlex.split(check) == (shlex.split(given) if isinstance(given, str) else given)
    except ValueError:
        return False
