"""Markdown plans as people write them."""

import random
import tomllib

import pytest

from orchestrator.drafting.draft import toml_prose, toml_value
from orchestrator.drafting.task_list import parse_task_list
from orchestrator.settings.model import TaskSettings

# Each task is written as its id, with its needs after a colon.
PLANS = {
    "bullets": ("- One\n* Two\n+ Three", "one two three"),
    "numbers": ("1. One\n1. Two\n\nThen:\n\n3) Three", "one two:one three:two"),
    "boxes": ("- [ ] One\n- [] Two\n- [X] No\n- [ x] No\n- ☐ Three\n- [ ]", "one two three"),
    "links are no boxes": ("- [x](http://a.example) axis\n- [ ] [Two](b)", "x-axis two"),
    "done": (
        "1. One\n2. ~~No~~\n3. No ✅\n4. No (done)\n5. [-] No\n6. Mark as DONE\n7. ~~Old~~ new",
        "one mark-as-done:one old-new:mark-as-done",
    ),
    "done section": ("# P\n## To do\n- One\n- [ ] Complete\n## Done\n- No", "one complete"),
    "details": ("- [ ] One\n  - [x] half\n  - [ ] rest\n\t- more\n- [ ] Two", "one two"),
    "groups": ("- Back\n  - [ ] One\n  - [ ] Two\n- Front\n  - [ ] Three", "one two three"),
    "numbered groups": ("1. A\n   - [ ] One\n   - [ ] Two\n2. B\n   - [ ] Z", "one two z:one,two"),
    "left of a done one": ("- [x] No\n  - [x] No\n  - [ ] One", "one"),
    "phases": (
        "## Phase 1\n1. One\n2. Two\n## Phase 2\n- [x] No\n## Phase 3\n- [ ] Three\n- [ ] Four",
        "one two:one three:two four:two",
    ),
    "topics": ("# P\n## Back\n- One\n## Front\n- Two\n## Non-goals\n- No", "one two"),
    "task headings": (
        "# P\n## Task 1: One\n- [ ] it works\n## Task 2 - No\n- [x] it works\n## Task 3. Two",
        "one two:one",
    ),
    "numbered headings": ("# P\n## 1. One\n- how\n## 2. Two\n## 3. Notes\ntext", "one two:one"),
    "plain headings": ("P\n===\nOne\n---\ntext\n\n## Two\n## Background\ntext", "one two"),
    "no tasks inside": (
        "--- \ntags:\n  - no\n---\n```\n- [ ] no\n```\n<!--\n- [ ] no\n-->\n> - no\n\n- One",
        "one",
    ),
    "ids": (
        "- Añadir búsqueda\n- 検索\n- Final\n- Fix it\n- Fix it!\n- 42\n- Größe of the `a_b` x y",
        "anadir-busqueda task-2 final-2 fix-it fix-it-2 task-6 grosse-b-x-y",
    ),
}


@pytest.mark.parametrize("name", PLANS)
def test_which_tasks_and_in_what_order(name):
    text, expected = PLANS[name]
    tasks = parse_task_list(text).tasks
    assert " ".join(f"{t.id}:{','.join(t.needs)}".rstrip(":") for t in tasks) == expected


def test_no_text_is_lost_but_what_is_done():
    found = parse_task_list(
        "# Due dates\n\nWhy.\n\n## Model\n\nKeep it small.\n\n"
        "- [x] Old\n"
        "- [ ] **Store** a date\n  with each todo\n  Use UTC.\n"
        "  - **Gates:** `make a`, `make b`\n  - touches: `src/`\n  - verify: that `x` is set\n"
        "\n## Notes\n\n- No new library\n"
    )
    [task] = found.tasks
    assert task.title == "Store a date with each todo"
    assert (task.gates, task.touches) == (["make a", "make b"], ["src/"])
    assert task.brief.startswith("**Store** a date\nwith each todo\nUse UTC.\n- **Gates:**")
    assert task.brief.endswith("`x` is set\n\nPart of: Model\n\nKeep it small.")
    assert found.goal == "Due dates\n\nWhy.\n\n## Notes\n\n- No new library"
    assert (found.done, found.notes) == (1, [19])


def test_any_markdown_gives_valid_tasks():
    starts = ["", "- ", "  - ", "1. ", "   2) ", "# ", "## ", "- [ ] ", "  - [x] ", "> ", "-\n  "]
    words = ["", "a", "Task 1", "Phase 2", "Done", "Notes", "---", "```", "é" * 90, "1.", "![]()"]
    chance = random.Random(8)
    for _ in range(150):
        text = "\n".join(chance.choice(starts) + chance.choice(words) for _ in range(8))
        seen = set()
        for task in parse_task_list(text).tasks:
            TaskSettings(id=task.id, title=task.title, brief=task.brief)
            assert task.id not in seen and seen.issuperset(task.needs), text
            seen.add(task.id)


def test_any_text_stays_text_in_toml():
    chance = random.Random(8)
    for _ in range(1000):
        text = "".join(chance.choices('"""\\\\\n\n\r\t \0\x1b\x7f\u2028\u202eé😀n\'#', k=7))
        read = tomllib.loads(f"a = {toml_value(text)}\nb = {toml_prose(text)}")
        assert read == {"a": text, "b": text}
