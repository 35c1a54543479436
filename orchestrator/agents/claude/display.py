"""Says how to read what Claude Code shows: its events as a transcript, and its screen in a pane."""

# The prompt mark only looks like `>`.
# ruff: noqa: RUF001

from collections.abc import Iterator

from orchestrator.agents.fields import Json, table, tables, text
from orchestrator.agents.kind import ScreenLayout, ToolCall, ToolOutput, TranscriptEntry

# The arguments that may say what a tool works on, with the most informative first.
_SUBJECTS = ("command", "file_path", "pattern", "url", "query", "description", "path")
_PHRASES = {
    "bypass": r"(WARNING: .*)?Bypass Permissions mode|Yes, I accept",
    "trust": r"(Quick safety check: )?Is this a project you created",
    "permission": r"Do you want to (proceed|make this edit|create|overwrite|run|allow)",
    "login": r"Select login method|Paste (the )?code here|Please run /login|API Error: 40[13]\b",
    "payment": r"(Your )?credit balance (is )?too low|(Switch to|Enable) extra usage"
    r"|You.ve spent \$|API Error: 402\b",
    "consent": r"Do you want to use this API key|New MCP servers? found|Allow external .* imports",
    "limit": r"Claude usage limit reached|[\w-]+ limit reached . resets",
    "context_full": r"Context limit reached|Prompt is too long",
    "overload": r"API Error: ((429|5\d\d)\b|Server is temporarily limiting|Connection "
    r"|Unable to connect)",
    "retrying": r".* [Rr]etrying in ",
    "spinner": r"[*·✢✳✶✻✽] (\S.*…(\s+\(.*)?$|Waiting for \d+ background|.*[Rr]etrying in )",
    "placeholder": r'Try ".*"|Press up to edit queued messages|Send a message to try again'
    r"|Once fixed, send a message",
}


def transcribe(event: Json) -> Iterator[TranscriptEntry]:
    blocks = tables(table(event.get("message")).get("content"))
    match event.get("type"), event.get("subtype"):
        case "assistant", _:
            for block in blocks:
                yield text(block.get("text"))
                if block.get("type") == "tool_use":
                    given = table(block.get("input"))
                    subject = next((given[name] for name in _SUBJECTS if name in given), "")
                    yield ToolCall(text(block.get("name")), text(subject))
        case "user", _:
            for block in (block for block in blocks if block.get("type") == "tool_result"):
                content = block.get("content")
                parts = [text(content), *(text(part.get("text")) for part in tables(content))]
                yield ToolOutput("".join(parts))
        case "system", "api_retry":
            yield f"! its request failed, and is retried: {text(event.get('error'))}"
        case "system", "compact_boundary":
            yield "! its context was compacted"
        case "result", _ if event.get("is_error"):
            yield f"! {text(event.get('result')) or text(event.get('subtype'))}"


def _closing_errors(above: list[str]) -> list[str]:
    errors: list[str] = []
    rest = ""
    for line in reversed(above):
        if line.startswith(("∷ ", "  ⎿ ")):
            errors.insert(0, f"{line.strip()} {rest}".strip())
            rest = ""
            if line.startswith(" "):
                break
        elif line[:1].strip():
            # That includes the summary of a turn, which follows a reply and never an error.
            break
        else:
            # Hints are set flush right, far from the margin of a wrapped line.
            rest = f"{line.strip()} {rest}" if line[:8].strip() else ""
    return errors


SCREEN = ScreenLayout("❯!", _closing_errors, _PHRASES)
