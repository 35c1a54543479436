"""Verbs that create, change, show and copy a plan's records."""

from pathlib import Path

from ledger import amendment, context, creation, direct, needs, snapshot
from ledger.authority import with_marker
from ledger.context_text import render_context
from ledger.encoding import Json, parse, read_object
from ledger.errors import LedgerError
from ledger.export import export as export_plan
from ledger.records import Author
from ledger.verbs.invocation import Invocation, UsageError, say, show


def materialize(call: Invocation) -> None:
    options = call.options
    folder, draft = call.folder, read_object(Path(call.required("contract")))
    call.break_lock_if_forced()
    authority, mechanism = options.authority or "developer", options.mechanism or "plan_authorship"
    creation.create(folder, draft, authority, mechanism, options.note, options.wait)
    say(f"OK: {folder.name} is approved under contract {call.records.contract.contract_id}")


def append(call: Invocation) -> None:
    options = call.options
    kind, payload, note = call.required("type"), call.json_object(), options.note
    if call.actor.kind == "human":
        note = with_marker(note, call.human_marker(f"Record this {kind} as your own"))
    last, by = call.records.history.last_seq, Author(call.actor, note)
    event = direct.append(
        call.writable, kind, payload, by, options.trust, options.evidence_path, options.idempotent
    )
    outcome = "appended" if event["seq"] > last else "nothing appended; there is already"
    say(f"OK: {outcome} {event['type']} seq {event['seq']}")


def amend(call: Invocation) -> None:
    authority, reason = call.required("authority"), call.required("note")
    draft, records = _draft(call), call.writable
    marker = call.human_marker(f"Amend the contract as {authority}: {reason}")
    contract_id = amendment.amend(records, draft, authority, reason, marker, call.options.mechanism)
    say(f"OK: the live contract is {contract_id}")


def inspect(call: Invocation) -> None:
    records = call.records
    contract, events = records.contract, list(records.journal.after(0))
    torn = "; TORN TAIL, which the next write repairs" if records.journal.torn else ""
    say(f"plan {contract.plan} contract {contract.contract_id[:12]} ({len(events)} events{torn})")
    for event in events:
        details = (event.get(key) for key in ("task", "criterion", "delegation_id", "state"))
        say(" ".join([f"{event['seq']:4}", event["type"], *filter(None, details)]))


def project(call: Invocation) -> None:
    say(f"OK: state.json shows {len(snapshot.project(call.writable)['tasks'])} task(s)")


def roll(call: Invocation) -> None:
    archive = snapshot.roll(call.writable)
    say(f"OK: the journal is archived in {archive}" if archive else "OK: nothing to archive")


def export(call: Invocation) -> None:
    dest = Path(call.required("dest"))
    manifest = export_plan(call.writable, dest)
    say(f"OK: exported {len(manifest['files'])} file(s) to {dest}")
    for pointer in manifest["missing_evidence"]:
        say(f"the evidence {pointer!r} no longer exists")


def show_needs(call: Invocation) -> None:
    options = call.options
    found = needs.needs(call.records, options.task, needs.WORKING_GRANTS, options.revision)
    for need in found:
        say(f"{need.task or 'every task'}, before {need.blocks}: {need.reason}\n  {need.command}")
    if not found:
        say("OK: nothing needs the developer")


def show_context(call: Invocation) -> None:
    task = call.required("task")
    manifest = context.manifest(call.records, task, call.records.repo)
    if call.options.markdown:
        print(render_context(manifest), end="")
    else:
        show(manifest)


def freshness(call: Invocation) -> int:
    task, summary = call.required("task"), read_object(Path(call.required("summary")))
    fresh = context.is_fresh(call.records, task, summary, call.records.repo)
    say("fresh" if fresh else "stale")
    return 0 if fresh else 1


def _draft(call: Invocation) -> Json:
    options = call.options
    if not (options.contract or options.grant or options.limit):
        raise UsageError("amend needs --contract, --grant or --limit")
    draft = read_object(Path(options.contract)) if options.contract else call.records.document
    if options.contract and (options.grant or options.limit):
        raise UsageError("put the grant or the limit in the file that --contract names")
    if grant := options.grant:
        granted = list(dict.fromkeys([*draft["permissions"]["granted"], grant]))
        others = [name for name in draft["permissions"]["not_granted"] if name != grant]
        draft = {**draft, "permissions": {"granted": granted, "not_granted": others}}
    if options.limit:
        name, _, value = options.limit.partition("=")
        try:
            change = {"limit": parse(value, "the value")}
            call.records.contract.limit(name)
        except LedgerError as error:
            raise UsageError(f"--limit takes ID=NUMBER: {error}") from None
        limits = draft["resource_envelope"]["limits"]
        limits = [limit | change if limit["id"] == name else limit for limit in limits]
        draft = {**draft, "resource_envelope": {"limits": limits}}
    return draft
