"""Says how to read what Codex shows: its events as a transcript, and its screen in a pane."""

# The prompt mark only looks like `>`.
# ruff: noqa: RUF001

import re
from collections.abc import Iterator

from orchestrator.agents.fields import Json, number, table, tables, text
from orchestrator.agents.kind import ScreenLayout, ToolCall, ToolOutput, TranscriptEntry

_PHRASES = {
    "bypass": r"Enable full access",
    "trust": r"(Yes, )?allow Codex to work in",
    "permission": r"Would you like to (run|make|apply|grant)",
    "login": r"Provide your own API key|unexpected status 40[13]\b"
    r"|Your access token could not be refreshed",
    "payment": r"unexpected status 402\b|(You.re|Your \w+ is) out of credits",
    "consent": r"Hooks need review",
    "context_full": r"Codex ran out of room",
    "overload": r"(unexpected status|exceeded retry limit, last status:) (429|5\d\d)\b"
    r"|Selected model is at capacity|stream disconnected before completion",
    "retrying": r"Reconnecting",
    "spinner": r"[•◦] .*\((\d+[hms] ?)+ •",
    "placeholder": r"Ask Codex to do anything",
}


def transcribe(event: Json) -> Iterator[TranscriptEntry]:
    params = table(event.get("params"))
    item = table(params.get("item"))
    match event.get("method"), item.get("type"):
        case "item/completed", "agentMessage":
            yield text(item.get("text"))
        case "item/started", "commandExecution":
            # This is the command as the model wrote it, without the shell around it.
            actions = [text(each.get("command")) for each in tables(item.get("commandActions"))]
            yield ToolCall("Shell", actions[0] if len(actions) == 1 else text(item.get("command")))
        case "item/completed", "commandExecution":
            yield ToolOutput(text(item.get("aggregatedOutput")))
            if item.get("status") == "declined":
                yield "! it was denied"
            elif code := number(item.get("exitCode")):
                yield f"  exit code {code:g}"
        case "item/completed", "fileChange":
            paths = ", ".join(text(change.get("path")) for change in tables(item.get("changes")))
            yield ToolCall("Edit", paths)
            yield "! it was denied" if item.get("status") == "declined" else ""
        case "item/started", "mcpToolCall" | "webSearch":
            yield ToolCall(text(item.get("tool")) or "Search", text(item.get("query")))
        case "item/completed", "contextCompaction":
            yield "! its context was compacted"
        case "error", _:
            yield f"! {text(table(params.get('error')).get('message'))}"
        case None, _ if "error" in event:
            yield f"! {text(table(event['error']).get('message'))}"


def _closing_errors(above: list[str]) -> list[str]:
    # Codex wraps an error without indenting, and prints messages that were queued below it.
    entries = re.split(r"(?m)^(?=[›•■] | {4}▸ )", "\n".join(above))
    last = next((entry for entry in reversed(entries) if not entry.startswith("› ")), "")
    return [" ".join(re.split(r"\n\s", last)[0].split())] if last.startswith("■ ") else []


# Codex shows an empty box while it starts, and may still replace it with its trust dialog.
SCREEN = ScreenLayout("›!", _closing_errors, _PHRASES, starting_footer="? for shortcuts")
