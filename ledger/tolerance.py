"""Reading what DWP's runtime accepts although its schemas do not. We never write these forms.

The runtime checks some fields only for presence, so an agent's `"reason": null` or a list of
seqs in `evidence_preserved` can be on record. The stored bytes stay as they are.
"""

import json

from ledger.encoding import Json


def readable_event(event: Json) -> Json:
    event = _optional_texts(event, "evidence_path", "limit_id", "reason")
    for name in ("evidence_invalidated", "evidence_preserved"):
        if isinstance(event.get(name), list):
            event[name] = [_text(item) for item in event[name]]
    if isinstance(event.get("old_leg"), dict):
        event["old_leg"] = _optional_texts(event["old_leg"], "log")
    return event


def readable_contract(document: Json) -> Json:
    document = _optional_texts(document, "parent_contract_id")
    if document.get("autonomy") is None:
        document.pop("autonomy", None)
    envelope = document.get("resource_envelope")
    if isinstance(envelope, dict) and isinstance(envelope.get("limits"), list):
        limits = [
            _optional_texts(limit, "metering_source") if isinstance(limit, dict) else limit
            for limit in envelope["limits"]
        ]
        document["resource_envelope"] = {**envelope, "limits": limits}
    return document


def _optional_texts(fields: Json, *names: str) -> Json:
    """A copy in which each named field is text, or absent if it was empty."""
    copy = dict(fields)
    for name in names:
        if value := copy.pop(name, None):
            copy[name] = _text(value)
    return copy


def _text(value: object) -> str:
    return value if isinstance(value, str) and value.strip() else json.dumps(value, sort_keys=True)
