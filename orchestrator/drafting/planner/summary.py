"""Writes the lines that show a draft to the developer."""

from collections.abc import Iterator

from orchestrator.drafting.planner.answer import Draft
from orchestrator.text import one_line


def task_lines(draft: Draft) -> Iterator[str]:
    """Paths and gates are never cut short, as they are what the developer agrees to."""
    for task in draft.tasks:
        yield f"  {task.id}: {one_line(task.title or task.brief, 100)}"
        yield _indented("touches", ", ".join(task.touches) or "any file")
        yield from (_indented("gate", gate.strip()) for gate in task.gates)


def question_lines(draft: Draft) -> Iterator[str]:
    questions = [one_line(question, 2000) for question in draft.questions if question.strip()]
    yield "Open questions:" if questions else "The planner has no open question."
    yield from (f"  {number}. {question}" for number, question in enumerate(questions, 1))


def _indented(label: str, text: str) -> str:
    # No line of the planner's may pass for one of ours.
    return f"    {label}: {text}".replace("\n", "\n      | ")
