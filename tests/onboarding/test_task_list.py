"""Markdown plans as people write them."""

import random
import tomllib

import pytest

from orchestrator.drafting.draft import toml_prose, toml_value
from orchestrator.errors import BadInput
from orchestrator.settings.model import TaskSettings
from tests.support.task_lists import graph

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
    "a tick on a heading": (
        "## ✅ Phase 1\n- [x] No\n## Phase 2\n- [ ] One\n### ✅ Checkpoint\nRun the tests.",
        "one",
    ),
    "ticked headings": ("# P\n## ✅ No\n## One\n## Two", "one two"),
    "a strategy": ("## Work\n- [ ] One\n## Delivery strategy\n### First\n1. No\n2. No", "one"),
    "numbers beside boxes": ("## Back\n1. One\n2. Two\n## Front\n- [ ] Z", "one two:one z"),
    "words that look like ids": ("- [ ] T5 tuning\n- [ ] 3 retries", "t5-tuning 3-retries"),
    "numbered boxes": ("- [ ] 1. One\n- [-] 2. No", "one"),
    "overlap": (
        "- One\n  touches: `src/`\n- Two\n  touches: `docs/`\n- Z\n  touches: `src/z.py`",
        "one two z:one",
    ),
    "subjects of commits": (
        "# P\n1. Fix README.md\n\n   Reach it.\n1. 8.1.0 depends on T001\n\n   Reach it.",
        "fix-readme-md depends-t001:fix-readme-md",
    ),
    "a long introduction": (f"# P\n{'Why we do it. ' * 400}\n- One\n- Two", "one two"),
    "long notes": (f"# P\n## Work\n- One\n## Notes\n{'Mind this. ' * 400}", "one"),
    "headings that give orders": (
        f"# P\n## Add usage\n{'Words. ' * 60}\n## Examples\nWrite {'words ' * 60}",
        "add-usage examples",
    ),
    "the tasks of a design": (
        "# P\n## Design\n- No\n## Alternatives\n1. No\n## Tasks\n1. One\n2. Two",
        "one two:one",
    ),
    "the phases of a design": (
        "# P\n## Design\n1. No\n## Usage\nx\n## Review\n- [ ] No\n## Phase 1\n- [ ] One",
        "one",
    ),
    "ids": (
        "- Añadir búsqueda\n- 検索\n- Final\n- Fix it\n- Fix it!\n- 42\n- Größe of the `a_b` x y",
        "anadir-busqueda task-2 final-2 fix-it fix-it-2 task-6 grosse-b-x-y",
    ),
}


@pytest.mark.parametrize("name", PLANS)
def test_which_tasks_and_in_what_order(lists, name):
    text, expected = PLANS[name]
    assert graph(lists.read(text)) == expected


PROSE = "The cache sits between the reader and the disk, and nobody has measured it since. " * 3
DOCUMENTS = {
    "a design": "# Cache\n## Motivation\n- It is slow\n## Architecture\n- A map\n- A lock",
    "an essay": f"# Cache\n## Why it is slow\n{PROSE}\n## What happens today\n{PROSE}",
    "numbered chapters": f"# Cache\n## 1. Today\n{PROSE}\n## 2. Tomorrow\n{PROSE}",
    "lists in prose": f"# Cache\n## Today\n{PROSE}\n- a map\n- a lock\n## Then\n{PROSE}",
    "a readme": "# Cache\n## Features\n- ✅ Fast\n- Small\n## Installation\n1. Run pip",
    "a changelog": "# Changes\n" + "".join(f"## Version 1.{n}.0\n- Fix a bug\n" for n in range(3)),
    "a checklist in a design": "# C\n## Design\nx\n## Rationale\ny\n## Review\n- [ ] It is fast",
    "115 bullets": "# C\n" + "".join(f"## Part\n{f'- {PROSE}{chr(10)}' * 5}" for _ in range(23)),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_free_form_document_is_refused(lists, name):
    with pytest.raises(BadInput, match=r"free-form document.*`swarmlead plan --from \S+/tasks.md`"):
        lists.read(DOCUMENTS[name])


def test_a_long_list_is_no_document(lists):
    text = "".join(f"## Tema {n}\n" + "- Añadir una búsqueda\n" * 10 for n in range(20))
    assert len(lists.read(text).tasks) == 200


def test_a_path_in_a_hand_written_task_is_not_its_touches(lists):
    assert lists.read("- [ ] Add a date in src/todo.py").tasks[0].touches == []


def test_a_linked_file_joins_the_brief_only_from_beside_the_list(lists):
    lists.write({"plan/more/one.md": "Use UTC.", "secret.md": "hidden"})
    text = "- [One](more/one.md)\n- Two\n  See [this](../secret.md)\n- Mend [it](more/one.md) now"
    found = lists.read(text, "plan/tasks.md")
    assert ["Use UTC." in each.brief for each in found.tasks] == [True, False, False]
    assert "hidden" not in found.tasks[1].brief
    assert "tasks.md:2 links to ../secret.md" in found.remarks[0]


def test_no_text_is_lost_but_what_is_done(lists):
    found = lists.read(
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


def test_any_markdown_gives_valid_tasks(lists):
    starts = ["", "- ", "  - ", "1. ", "   2) ", "# ", "## ", "- [ ] ", "  - [x] ", "> ", "-\n  "]
    words = ["", "a", "Task 1", "Phase 2", "Done", "Notes", "---", "```", "é" * 90, "1.", "![]()"]
    words += ["T001", "T002 [P] in a/b.py", "2.1 depends on task 2", "2. a", "[a](1.task_a.md)"]
    chance, read = random.Random(8), 0
    for _ in range(300):
        text = "\n".join(chance.choice(starts) + chance.choice(words) for _ in range(8))
        try:
            tasks, seen = lists.read(text).tasks, set()
        except BadInput:
            continue
        read += 1
        for task in tasks:
            TaskSettings(id=task.id, title=task.title, brief=task.brief)
            assert task.id not in seen and seen.issuperset(task.needs), text
            seen.add(task.id)
    assert read > 200


def test_any_text_stays_text_in_toml():
    chance = random.Random(8)
    for _ in range(1000):
        text = "".join(chance.choices('"""\\\\\n\n\r\t \0\x1b\x7f\u2028\u202eé😀n\'#', k=7))
        read = tomllib.loads(f"a = {toml_value(text)}\nb = {toml_prose(text)}")
        assert read == {"a": text, "b": text}
