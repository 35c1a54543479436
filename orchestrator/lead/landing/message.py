"""The message of the commit that lands a task."""

import re
import textwrap
from collections.abc import Iterable

from orchestrator.plan.skipped import task_trailer
from orchestrator.text import one_line, printable

_WIDTH, _LONGEST_BODY = 72, 1000


def commit_message(task: str, title: str, brief: str, agents: Iterable[str]) -> str:
    """Return the message, in the developer's words, because nobody has checked an agent's."""
    blocks = re.split(r"\n\s*\n", printable(brief).strip())
    prose = (block for block in blocks if not re.match(r"#|Task id: |```|\||---", block))
    body = " ".join(next(prose, "").split())
    subject = one_line(title, 200)
    if body and title == task.removeprefix("T-"):
        # The id stood in for a title, and says less than the brief's first sentence.
        subject = one_line(re.split(r"(?<=[.!?]) ", body)[0].removesuffix("."), _WIDTH)
    body = "" if body.removesuffix(".") == subject else one_line(body, _LONGEST_BODY)
    wrapped = textwrap.fill(body, _WIDTH, break_long_words=False, break_on_hyphens=False)
    trailers = [task_trailer(task), *(f"Agent: {agent}" for agent in dict.fromkeys(agents))]
    return "\n\n".join(filter(None, [subject, wrapped, "\n".join(trailers)])) + "\n"
