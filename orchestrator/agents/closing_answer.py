"""Gets a structured answer from an agent whose protocol has no place for one."""

import json
import re

from orchestrator.agents.fields import Json

_MOST_TRIES = 200


def ask_for_answer(schema: Json) -> str:
    request = "End your last message with one JSON object that follows this schema:"
    return f"{request}\n\n{json.dumps(schema)}"


def closing_answer(message: str, schema: Json) -> str | None:
    """Return the JSON object that ends the message. One that is followed by text may be a quote."""
    text = message.rstrip().removesuffix("```").rstrip()
    # Braces inside its strings, as of quoted code, must not use up the tries.
    openings = re.finditer(r'\{\s*"', text) if text.endswith("}") else ()
    starts = [found.start() for found in openings]
    for start in reversed(starts[-_MOST_TRIES:]):
        try:
            answer = json.loads(text[start:])
        except (ValueError, RecursionError):
            continue
        return json.dumps(answer) if answer.keys() >= set(schema.get("required", ())) else None
    return None
