"""Verbs that move a task: start, gates, controls, sign-off, delegation, completion."""

import shlex
from contextlib import nullcontext, suppress

from ledger import authority, checkout, controls, delegation, tasks
from ledger import reuse as reusing
from ledger.encoding import Json, parse
from ledger.errors import LedgerError, Refused
from ledger.verbs.invocation import Invocation, UsageError, say, show

_SHOWN = ("delegation_id", "task", "state", "transport", "via", "seq", "result_path")


def start(call: Invocation) -> None:
    task, options = call.required("task"), call.options
    earlier = call.records.history.starts.get(task)
    fingerprint = checkout.start_fingerprint(call.records.repo)
    event = tasks.start(
        call.writable,
        task,
        fingerprint,
        restart=options.restart,
        actor=call.actor,
        note=options.note,
    )
    again = (
        " already; --restart would start it again and void its evidence" if event == earlier else ""
    )
    say(f"OK: {task} started at seq {event['seq']}{again}")


def gate(call: Invocation) -> int:
    task, criterion = _declared_gate(call)
    options = call.options
    run = reusing.gate(
        call.writable,
        task,
        criterion,
        cwd=call.records.repo,
        env=None,
        timeout=options.timeout,
        reuse=not options.no_reuse,
        selection=options.selection,
    )
    say(f"{'REUSED' if run.reused else 'RAN'}: exit {run.exit_code} (log {run.log})")
    return 0 if run.passed else 1


def reuse(call: Invocation) -> int:
    task, criterion = _declared_gate(call, infer=True)
    records, selection = call.records, call.options.selection
    inputs = reusing.fingerprint(
        records, task, criterion, cwd=records.repo, env=None, selection=selection
    )
    run = reusing.standing_pass(records, task, criterion, inputs)
    say(f"EVIDENCE exit 0 log {run.log}" if run else "NO EVIDENCE for these inputs")
    return 0 if run else 1


def control(call: Invocation) -> int:
    task, criterion = _declared_gate(call)
    records, options = call.writable, call.options
    repo, revision = records.repo, options.revision
    with controls.scratch_checkout(repo, revision) if revision else nullcontext(repo) as tree:
        run = controls.run_control(
            records,
            task,
            criterion,
            options.artifact,
            cwd=tree,
            env=None,
            timeout=options.timeout,
            around=None,
        )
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
    event = authority.consent(call.writable, number, signer, before, marker)
    say(f"OK: {event['statement']} (seq {event['seq']})")


def complete(call: Invocation) -> None:
    task = call.required("task")
    tasks.complete(call.writable, task)
    say(f"OK: {task} is complete")


def launch(call: Invocation) -> None:
    task = call.required("task")
    request = {**call.json_object(), "task": task}
    request["delegation_id"] = request.get("delegation_id") or delegation.new_delegation_id()
    note = request.pop("note", call.options.note)
    _report(delegation.launch(call.writable, request, {}, actor=call.actor, note=note))


def observe(call: Invocation) -> None:
    if call.options.task:
        call.records.contract.task(call.options.task)
    latest = call.records.history.delegations.values()
    wanted = (event for event in latest if call.options.task in (None, event["task"]))
    show([{key: event.get(key) for key in _SHOWN} for event in wanted])


def collect(call: Invocation) -> None:
    request = call.json_object()
    state = delegation.collected_state(request.get("state"))
    _finish(call, request, state, request.get("result_path"))


def cancel(call: Invocation) -> None:
    _finish(call, call.json_object(), "cancelled", None)


def _finish(call: Invocation, request: Json, state: str, result_path: str | None) -> None:
    task = call.required("task")
    event = delegation.finish(
        call.writable,
        str(request.get("delegation_id") or ""),
        state,
        result_path=result_path,
        task=task,
        actor=call.actor,
        note=request.get("note", call.options.note),
    )
    _report(event)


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
