"""An agent's output as a person would read it. The built-in agents print JSON events."""

import json
import re
from collections.abc import Iterator

from orchestrator.agents.fields import Json, number, table, tables, text
from orchestrator.text import one_line, printable

_RESULT_LINES = 5
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# What a tool of Claude Code works on, in the order of telling most.
_SUBJECTS = ("command", "file_path", "pattern", "url", "query", "description", "path")


def prints_events(kind: str) -> bool:
    return kind in _READERS


def readable(kind: str, line: bytes) -> list[str]:
    """The lines to show for one line of output; none for an event that is only protocol."""
    raw, reader = line.decode(errors="replace"), _READERS.get(kind)
    try:
        told = reader(table(json.loads(raw))) if reader else [raw]
    except (ValueError, RecursionError):
        # Such as a CLI's warnings, or the output of `setup`.
        told = [raw]
    plain = (printable(_COLOUR.sub("", piece)) for piece in told if piece)
    return [each for piece in plain for each in piece.split("\n")]


def _claude(event: Json) -> Iterator[str]:
    blocks = tables(table(event.get("message")).get("content"))
    match event.get("type"), event.get("subtype"):
        case "assistant", _:
            for block in blocks:
                yield text(block.get("text"))
                if block.get("type") == "tool_use":
                    given = table(block.get("input"))
                    subject = next((given[name] for name in _SUBJECTS if name in given), "")
                    yield _tool(text(block.get("name")), text(subject))
        case "user", _:
            for block in (block for block in blocks if block.get("type") == "tool_result"):
                content = block.get("content")
                parts = [text(content), *(text(part.get("text")) for part in tables(content))]
                yield _result("".join(parts))
        case "system", "api_retry":
            yield f"! its request failed, and is retried: {text(event.get('error'))}"
        case "system", "compact_boundary":
            yield "! its context was compacted"
        case "result", _ if event.get("is_error"):
            yield f"! {text(event.get('result')) or text(event.get('subtype'))}"


def _codex(event: Json) -> Iterator[str]:
    params = table(event.get("params"))
    item = table(params.get("item"))
    match event.get("method"), item.get("type"):
        case "item/completed", "agentMessage":
            yield text(item.get("text"))
        case "item/started", "commandExecution":
            # As the model wrote it, without the shell around it.
            actions = [text(each.get("command")) for each in tables(item.get("commandActions"))]
            yield _tool("Shell", actions[0] if len(actions) == 1 else text(item.get("command")))
        case "item/completed", "commandExecution":
            yield _result(text(item.get("aggregatedOutput")))
            if item.get("status") == "declined":
                yield "! it was denied"
            elif code := number(item.get("exitCode")):
                yield f"  exit code {code:g}"
        case "item/completed", "fileChange":
            paths = ", ".join(text(change.get("path")) for change in tables(item.get("changes")))
            yield _tool("Edit", paths)
            yield "! it was denied" if item.get("status") == "declined" else ""
        case "item/started", "mcpToolCall" | "webSearch":
            yield _tool(text(item.get("tool")) or "Search", text(item.get("query")))
        case "item/completed", "contextCompaction":
            yield "! its context was compacted"
        case "error", _:
            yield f"! {text(table(params.get('error')).get('message'))}"
        case None, _ if "error" in event:
            yield f"! {text(table(event['error']).get('message'))}"


def _tool(name: str, subject: str) -> str:
    return f"> {name} {one_line(subject, 500)}".rstrip()


def _result(output: str) -> str:
    lines = output.strip().splitlines()
    more = [f"({len(lines) - _RESULT_LINES} lines before)"] if len(lines) > _RESULT_LINES else []
    return "\n".join(f"  {line[:300]}" for line in (*more, *lines[-_RESULT_LINES:]))


_READERS = {"claude": _claude, "codex": _codex}
