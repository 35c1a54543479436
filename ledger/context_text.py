"""The context manifest as markdown."""

from collections.abc import Iterable, Mapping
from typing import Any

from ledger.text import one_line

_MAX_FILES_SHOWN = 100


def describe_dead_end(entry: Mapping[str, Any]) -> str:
    """One printable line for an entry of a manifest's `dead_ends`."""
    match entry["kind"]:
        case "failed_gate":
            text = f"{entry['task']}: `{entry['command']}` exited with {entry['exit_code']}"
            text += f" (log: {entry['cause']})" if "cause" in entry else ""
        case "non_discriminating_control":
            text = f"the control of {entry['criterion']} did not tell the old code from the new"
        case "refused_adaptation":
            text = f"{entry['subject']} ({entry['cause']}) was refused: {entry['reason']}"
        case _:
            text = f"{entry['subject']} was refused: {entry['reason']}"
    return one_line(f"{text} [{entry['aged_out']}]" if "aged_out" in entry else text)


def render_context(manifest: Mapping[str, Any]) -> str:
    authorization, rules = manifest["authorization"], manifest["repository_rules"]
    terms, scope = authorization["contract_authorization"], rules["scope"]
    files = list(manifest["touched_surface"]["files"])
    hidden = len(files) - _MAX_FILES_SHOWN
    sections: dict[str, Iterable[str]] = {
        "Authorization": [
            *(
                f"Approved by {a['authority']} ({a['mechanism']})"
                for a in authorization["approvals"]
            ),
            f"Boundaries: {terms['boundaries']}",
            *(f"Needs consent: {text}" for text in terms["consent_checkpoints"]),
            f"Granted: {', '.join(authorization['permissions']['granted']) or 'nothing'}",
        ],
        "Repository rules": [
            f"Allowed paths: {', '.join(scope['allowed_paths'])}",
            f"Gate commands: {', '.join(scope['allowed_command_classes'])}",
            f"Forbidden: {', '.join(scope['forbidden_operations'])}",
            *(f"{i['id']} ({i['state']}): {i['statement']}" for i in rules["invariants"]),
            *(f"Depends on {d['name']}: {d['detail']}" for d in rules["dependencies"]),
        ],
        "Touched surface": [
            *files[:_MAX_FILES_SHOWN],
            *([f"and {hidden} more files"] if hidden > 0 else []),
            *(f"Look wider: {why}" for why in manifest["touched_surface"]["widen_reasons"]),
        ],
        "Acceptance": (
            f"{row['criterion']}: {'closed by ' if row['satisfied'] else ''}{row['mechanism']}"
            for row in manifest["acceptance"]
        ),
        "Evidence": (
            f"{row['criterion']}: {row['trust']}, {row['evidence_path']}"
            + ("" if row["pointer_resolves"] else " (missing)")
            for row in manifest["evidence"]
        ),
        "Next action": [manifest["next_action"]["action"]],
        "Dead ends": map(describe_dead_end, manifest["dead_ends"]),
        "Freshness": [manifest["freshness"]["inputs_fingerprint"], manifest["freshness"]["rule"]],
        "When to read more history": (
            f"{row['trigger']}: {row['loads']}" for row in manifest["history_triggers"]
        ),
    }
    parts = [f"# {manifest['task']} in {manifest['plan']}, at seq {manifest['as_of']['last_seq']}"]
    for title, lines in sections.items():
        parts += [f"## {title}", "\n".join(f"- {one_line(line)}" for line in lines) or "None."]
    return "\n\n".join(parts) + "\n"
