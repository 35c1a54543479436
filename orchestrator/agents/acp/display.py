"""Turns the messages of an ACP agent into a transcript."""

from collections.abc import Iterator

from orchestrator.agents.fields import Json, table, tables, text
from orchestrator.agents.kind import TextPiece, ToolCall, ToolOutput, TranscriptEntry


def transcribe(event: Json) -> Iterator[TranscriptEntry]:
    if error := table(event.get("error")):
        yield f"! {text(error.get('message'))}"
    update = table(table(event.get("params")).get("update"))
    match update.get("sessionUpdate"), update.get("status"):
        case "agent_message_chunk", _:
            yield TextPiece(text(table(update.get("content")).get("text")))
        # An agent may announce a call before it knows the arguments.
        case ("tool_call", _) | ("tool_call_update", "in_progress"):
            command = text(table(update.get("rawInput")).get("command"))
            if subject := command or text(update.get("title")):
                call = text(update.get("toolCallId"))
                yield ToolCall(text(update.get("kind")) or "tool", subject, call)
        case "tool_call_update", "completed" | "failed":
            parts = (table(part.get("content")) for part in tables(update.get("content")))
            yield ToolOutput("\n".join(text(part.get("text")) for part in parts))
