"""Task lists in the shapes that spec-kit, Kiro, Task Master and DWP write."""

import json
import os
import re
import time
import tomllib
from pathlib import Path

import pytest

from orchestrator.cli.commands.setup import init
from orchestrator.errors import BadInput
from orchestrator.model.surface import outside
from orchestrator.plan.contract import parallel_safe
from orchestrator.settings.model import TaskSettings
from tests.support.task_lists import graph


def boxes(*lines):
    return "".join(f"{line}\n" if line[0] in "#- " else f"- [ ] {line}\n" for line in lines)


def waves(*members):
    return f"```json\n{json.dumps({'waves': [{'tasks': each} for each in members]})}\n```\n"


def task(number, *needs, status="pending", **more):
    return {"id": number, "title": "Я", "status": status, "dependencies": needs, **more}


def master(*tasks):
    return json.dumps({"master": {"tasks": tasks}})


KIRO = boxes("1. Я", "2. Я", "  - [ ] 2.1 Я", "  - [ ] 2.2 Я", "3. Я", "  - [ ] 3.1 Я")
LITE = "Plan Format: Lite\n" + "".join(f"## Task {n}: Я {{#task-{n}}}\nx\n" for n in range(1, 5))
# A title in another script leaves the author's id as the whole id.
ORDERS = {
    "spec-kit: in turn": (boxes("T001 Я", "T002 Я", "T003 Я"), "t001 t002:t001 t003:t002"),
    "spec-kit: parallel": (
        boxes("T001 Я", "T002 [P] Я", "**T003** [US1] [P] Я", "T004 Я"),
        "t001 t002:t001 t003:t001 t004:t002,t003",
    ),
    "spec-kit: sections": (
        boxes("## Setup", "T001 [P]", "T002 [P]", "## Story", "T003 [P]", "### Code", "T004 [P]"),
        "t001 t002 t003:t001,t002 t004:t003",
    ),
    "spec-kit: depends on": (
        boxes("T001", "T002 [P]", "T003 (depends on T001)", "T004 (after T001)", "T005 [P]"),
        "t001 t002:t001 t003:t001 t004:t001 t005:t002,t003,t004",
    ),
    "spec-kit: a range": (
        boxes("T001 [P]", "T002 [P]", "T003 [P]", "T004 [P] (requires T001\u2013T003)"),
        "t001 t002 t003 t004:t001,t002,t003",
    ),
    "spec-kit: a denial": (boxes("T001 [P]", "T002 [P] Я", "  - not after T001"), "t001 t002"),
    "spec-kit: on a later task": (
        boxes("T001", "T002 (depends on T003)", "T003", "T004"),
        "t001 t002:t003 t003:t001 t004:t002",
    ),
    "spec-kit: done": (
        boxes("T001", "- [X] T002", "T003", "T004 (depends on T002, T099)"),
        "t001 t003:t001 t004:t003",
    ),
    "spec-kit: notes on the order": (
        boxes("## A", "T001 [P]", "T002 [P]", "T003 [P]", "## Dependencies")
        + "- T001 blocks T003\n- T002 blocks T001\n- T001 in parallel with T002, then more\n",
        "t001 t002 t003:t001",
    ),
    "spec-kit: checkpoints and strategy": (
        boxes("## A", "T001", "### ✅ Checkpoint: done", "It works", "## Strategy") + "1. Ship\n",
        "t001",
    ),
    "spec-kit: added and nested": (
        boxes("T001", "  - [ ] T001a", "Mend it", "T001"),
        "t001 mend-it:t001 t001-2:mend-it",
    ),
    "spec-kit: headings": (
        "## A\n### T001\n- [x] a\n### T002\n**Status**: Done\n### T003 [P]\n- [ ] a\n### T004 [P]",
        "t003 t004",
    ),
    "spec-kit: no boxes": ("## A\n- **T-001** Я\n- T-002 Я\n## B\n- T-001 x", "t-001 t-002:t-001"),
    "kiro: the innermost": (KIRO, "1 2-1:1 2-2:2-1 3-1:2-2"),
    "kiro: not nested": (KIRO.replace("  - ", "- "), "1 2-1:1 2-2:2-1 3-1:2-2"),
    "kiro: states": (
        boxes("- [-] 1. Я", "  - [x] 1.1 Я", "  - [-] 1.2 Я", "  - [~] 1.3 Я", "  - [ ]* 1.4 Я")
        + boxes("  - [ ]\\* 1.5 Я", "2. Checkpoint - All is well", "3. Я"),
        "1-2 1-3:1-2 3:1-3",
    ),
    "kiro: requirements are no tasks": (
        boxes("1. Я", "  - Retry after 2 seconds", "  - _Requirements: 2, 3_", "2. Я"),
        "1 2:1",
    ),
    "kiro: waves": (KIRO + waves(["3.1", "2.1"], ["2.2"]), "1 2-1:1 2-2:2-1,3-1 3-1:1"),
    "kiro: a group in a wave": (KIRO + waves([1], [2, 3]), "1 2-1:1 2-2:2-1 3-1:1"),
    "kiro: parallel": (
        boxes("1. Я", "1.1 (P) Я", "1.2 (P) Я", "1.3 Я", "  - _Depends: 1.1_", "2. Я"),
        "1-1 1-2 1-3:1-1 2:1-2,1-3",
    ),
    "task master: only dependencies": (master(task(1, 3), task(2), task(3, "2")), "1:3 2 3:2"),
    "task master: no tags": (json.dumps({"tasks": [task(1), task("2", 1, 2, 9)]}), "1 2:1"),
    "task master: states": (
        master(
            *(task(n, status=s) for n, s in enumerate(["done", "review", "cancelled", "deferred"])),
            *(task(4, 0, 1, 2, status="in-progress"), task(5, 3), task(6, 5)),
        ),
        "4",
    ),
    "task master: subtasks": (
        master(task(1), task(2, 1.2), task(3, subtasks=[task(1, "2.1"), task(2, 1)])),
        "1 2:1 3:2",
    ),
    "dwp: lite": (LITE + boxes("## List", "- [x] Task 1: Я", "Task 2: Я", "Task 3: Я"), "2 3:2"),
    "dwp: parallel groups": (
        LITE + "## Team Agents\n| Sequential | 1 |\n| Parallel A | 2-3 |\n| Sequential | 4 |",
        "1 2:1 3:1 4:2,3",
    ),
}


@pytest.mark.parametrize("name", ORDERS)
def test_which_tasks_and_in_what_order(lists, name):
    text, expected = ORDERS[name]
    found = lists.read(text)
    assert graph(found) == expected
    assert lists.read(text, encoding="utf-8-sig", newline="\r\n") == found


TRACKED = [
    "README.md",
    "src/old.py",
    "src/shop/cart.py",
    "tests/unit/test_cart.py",
    "web/src/Nav.tsx",
    "web/src/Nav.spec.tsx",
    "core/src/lib.rs",
]
TOUCHES = {
    "Create the model in src/model.py": "src/model.py tests/unit/test_model.*",
    "Use the model in `src/old.py:10`.": "src/old.py tests/unit/test_old.*",
    "Describe it in docs/model.md and README.md": "docs/model.md README.md",
    "Add it to src/a.py and tests/test_b.py": "src/a.py tests/test_b.py",
    "Add totals to cart.py": "src/shop/cart.py tests/unit/test_cart.*",
    "Add totals to shop\\cart.py": "src/shop/cart.py tests/unit/test_cart.*",
    "Add a Node.js client in web/src/api.ts": "web/src/api.ts web/src/api.spec.*",
    "Add web/(a)/[id]/page.tsx": "web/(a)/[id]/page.tsx web/(a)/[[]id]/page.spec.*",
    "Add GET /users and read/write locks in api/user.go": "api/user.go api/user_test.*",
    "Add src/main/java/a/B.java": "src/main/java/a/B.java src/test/java/a/BTest.*",
    "Add parsing to core/src/lib.rs": "core/src/lib.rs",
    "Crear el modelo en src/nuevo.py": "src/nuevo.py tests/unit/test_nuevo.*",
    "Write tests for src/old.py in tests/test_x.py": "tests/test_x.py",
    "Add docs/a.md per data-model.md, like README.md": "docs/a.md",
    "Move it from README.md to docs/a.md": "README.md docs/a.md",
    "Add it in src/a.py\n  - touches: `lib/`": "lib/",
    # Paths that are only to be read.
    "Add totals, following the pattern in src/old.py and src/shop/cart.py": "",
    "Add the fields that are defined in src/old.py": "",
    "Add the entities in data-model.md": "",
    "Añadir totales según src/old.py": "",
    # It will change more than it names, or the path is not certain.
    "Install the linter, and configure it in setup.cfg": "",
    "Add a script to web/package.json": "",
    "Run the linter, and fix what it finds in src/old.py": "",
    "Add src/a.py and helpers.py": "",
    "Add web/page.html and .css": "",
    "Add src/{a,b}.py and src/c.py": "",
    "Add src/a.py and ../other/b.py": "",
    "Add src/a.py, and update quickstart.md": "",
    "Add core/src/parse.rs": "",
    "Add App/Models/User.cs": "",
}


def test_what_a_task_touches(lists):
    lists.track(TRACKED)
    found = {text: lists.read(f"- [ ] T001 {text}").tasks[0].touches for text in TOUCHES}
    assert {text: " ".join(paths) for text, paths in found.items()} == TOUCHES


def test_a_task_may_add_its_test_but_is_not_allowed_to_weaken_one(lists):
    lists.track(["tests/test_a.py"])
    [found] = lists.read(boxes("T001 Add it in src/a.py")).tasks
    assert outside(["tests/test_a.py", "tests/test_b.py"], found.touches) == ["tests/test_b.py"]
    assert "tests/test_a.py" not in found.touches


@pytest.mark.parametrize(("name", "workdir"), [("tasks.md", "app"), ("app/.kiro/a/tasks.md", ".")])
def test_paths_start_at_the_project_of_the_list(lists, name, workdir):
    [found] = lists.read(boxes("T001 Add src/a.py and app/src/b.md"), name, workdir).tasks
    assert found.touches == ["app/src/a.py", "app/src/b.md", "app/tests/test_a.*"]


def test_the_lead_finds_every_task_safe_to_run_beside_the_others(lists):
    paths = ["src/a.py", "docs/a.md", "lib/a.py", "docs/", "CHANGELOG.md", "CHANGELOG.md"]
    found = lists.read(boxes(*(f"T00{n} [P] Add {path}" for n, path in enumerate(paths))))
    tasks = [TaskSettings(id=t.id, needs=t.needs, touches=t.touches) for t in found.tasks]
    assert parallel_safe(tasks, None) == {each.id for each in tasks}
    assert [[name[:4] for name in each.needs] for each in found.tasks] == [
        *([], [], ["t000"], ["t001"], [], [])
    ]


def test_tests_that_come_before_their_code_can_land(lists):
    text = boxes("# P", "## Story", "### Tests for it", "T001 Test it in tests/test_x.py")
    text += boxes("### Code", "T002 Add src/a.py", "T003 Add src/b.py")
    test, middle, last, late = lists.read(text + boxes("## End", "T004 Add tests/test_a.py")).tasks
    assert "as an expected failure" in test.brief and not test.may_change_nothing
    assert f"{test.id} marked tests" in last.brief and "tests/test_x.py" in last.touches
    assert "expected failure" not in middle.brief + late.brief


def test_what_spec_kit_says_around_a_task_is_kept(lists):
    text = (
        "# Dates\n\nWhy.\n\n## Story\n\nIts aim.\n\n- [ ] T007 [P] [US1] Store a date (after T9)\n"
    )
    found = lists.read(text + "\nExit:\n\n- [ ] It is stored\n\n## Notes\n\n- Be brief\n")
    [only] = found.tasks
    assert (only.id, only.title) == ("t007-store-date", "Store a date")
    assert only.brief.startswith("T007 [P] [US1] Store a date (after T9)\n\nPart of: Story\n\nIts")
    assert only.brief.endswith("It is stored") and found.notes == [13]
    assert found.goal == "Dates\n\nWhy.\n\n## Notes\n\n- Be brief"
    assert found.remarks[-1] == "dependencies on no task of the list: T007 on T9"


def test_kiro_says_what_it_left_out_and_a_task_knows_its_group(lists):
    found = lists.read(boxes("1. Dates", "1.1 Store", "- [ ]* 1.2 Test", "2. Final checkpoint"))
    assert found.tasks[0].brief == "1.1 Store\n\nPart of: 1. Dates"
    assert [each.rpartition(" ")[2] for each in found.remarks] == ["Kiro", "1.2", "2"]


def test_a_brief_of_task_master_has_the_open_subtasks(lists):
    steps = [task(1, status="done", details="old"), task(2, details=["a", "b"], subtasks=None)]
    one = task(7, title="Dates\0", description="Why.", testStrategy="Try.", subtasks=steps)
    [found] = lists.read(master(one)).tasks
    assert found.id == "7-dates"
    assert found.brief.split("\n\n") == [
        *("Task 7: Dates", "Why.", "Test strategy: Try."),
        *("Subtask 7.1 is not to do (done): Я", "Subtask 7.2: Я", "a\nb"),
    ]


@pytest.mark.parametrize(("state", "first"), [('{"currentTag": "next"}', "2"), ("[", "1")])
def test_the_current_tag_of_task_master_is_read(lists, state, first):
    lists.write({".taskmaster/state.json": state})
    tags = {"master": {"tasks": [task(1)]}, "next": {"tasks": [task(2)]}}
    found = lists.read(json.dumps(tags), ".taskmaster/tasks/tasks.json")
    assert graph(found) == first and "task-master use-tag" in found.remarks[1]


README = """\
# Plan: Dates
## 1. Goal
1. Keep dates
## 4. Task List
- [x] Task 1: Old
      See: [1.task_old.md](./1.task_old.md)
- [ ] **Task 2:** Store dates
      See: [2.task_store.md](./2.task_store.md)
- [ ] Task 3: Final Review — [3.task_review.md](3.task_review.md)
## 5. Execution Rules
- Tick the box
"""
TASK_FILE = """\
# Task 2: Store dates
## 1. Context
Read `src/old.py`.
## 4. Touched Surface
- **Planned surface:** `src/dates.py`, `tests/test_dates.py`
- **Affected consumers:** `src/api.py`
## 8. Validation
```bash
# The module:
pytest tests/test_dates.py   # quick
npm run test:watch
grep -r check src
# Fallback
make test
```
```sh
cd web
npm test
```
## 10. Execution Checklist
- [ ] Commit
"""


def test_a_task_of_dwp_is_its_linked_file(lists):
    files = {"p/2.task_store.md": TASK_FILE, "p/3.task_review.md": "Look.", "p/contract.json": ""}
    lists.write(files, encoding="utf-8-sig", newline="\r\n")
    found = lists.read(README, "p/README.md")
    store, review = found.tasks
    assert graph(found) == "2-store-dates 3-final-review:2-store-dates"
    assert store.brief == TASK_FILE.partition("\n## 10.")[0]
    assert store.touches == ["src/dates.py", "tests/test_dates.py"]
    assert store.gates == ["pytest tests/test_dates.py"]
    assert (review.title, review.may_change_nothing) == ("Final Review", True)
    assert found.goal == "Plan: Dates\n## 1. Goal\n1. Keep dates"
    assert f'plan = "{lists.repo}/p"' in found.remarks[1]


@pytest.mark.parametrize(
    "link", ["1.task_gone.md", "../1.task_a.md", "%2e%2e/1.task_a.md", "1.task_link.md",
             "up/1.task_a.md", "1.task_pipe.md", "{repo}/1.task_a.md", "http://a.example/1.task_a.md"]
)  # fmt: skip
def test_a_task_file_must_be_a_file_in_the_folder(lists, link):
    lists.write({"1.task_a.md": "Above.", "p/README.md": ""})
    (lists.repo / "p/1.task_link.md").symlink_to("../1.task_a.md")
    (lists.repo / "p/up").symlink_to("..")
    os.mkfifo(lists.repo / "p/1.task_pipe.md")
    with pytest.raises(BadInput, match=r"README\.md:1 links to .* no file in its folder"):
        lists.read(f"- [ ] Task 1: [a]({link.format(repo=lists.repo)})", "p/README.md")


def test_no_task_file_is_read_through_a_folder_that_leaves_the_repository(lists, tmp_path):
    (tmp_path / "1.task_a.md").write_text("Outside.")
    (lists.repo / "p").symlink_to(tmp_path)
    with pytest.raises(BadInput, match="no file in its folder"):
        lists.read("- [ ] Task 1: [a](1.task_a.md)", "p/README.md")


@pytest.mark.parametrize(("size", "limit"), [(2**20 + 1, "1 MiB"), (2**20, "4 MiB")])
def test_task_files_have_limits(lists, size, limit):
    lists.write({"1.task_a.md": "a" * size})
    with pytest.raises(BadInput, match=f"over the limit of {limit}"):
        lists.read(boxes(*(f"Task {n}: [a](1.task_a.md)" for n in range(9))))


REFUSED = {
    "T00[12] depends on T00[12] depends on": boxes("T001 after T002", "T002 after T001"),
    "has a cycle": master(task(1, 2), task(2, 1)),
    r"tasks.md:2: it is not valid JSON": '{"tasks":\n[,]}',
    "no `tasks` as Task Master writes them; use `swarmlead plan --from": '{"name": "x"}',
    "task 2 of the list: `title`": master(task(1), {"id": 2}),
    "task 1 of the list: it is no object": master("x"),
    "has the tags a, b": json.dumps({name: {"tasks": [task(1)]} for name in "ab"}),
    "has no task list": master(),
    "only tasks that are done": boxes("- [x] T001", "### Exit", "It works"),
    "no task to run: optional": boxes("1. A", "- [ ]* 1.1 B"),
    "tasks.md:7: the graph cannot be read": KIRO + '```\n{"waves": [1]}\n```',
    "nests too deeply": '{"tasks":' + "[" * 100_000,
    "30,000 lines": "- a\n" * 30_001,
    "5,000 tasks": master(*map(task, range(5001))),
    "50,000 dependencies": boxes("## A", *["T001 [P]"] * 230, "## B", *["T002 [P]"] * 230),
    "4 MiB for all briefs": boxes("# P", "## A", f" {'a' * 100_000}", *["T001"] * 50),
}


@pytest.mark.parametrize("problem", REFUSED)
def test_what_is_refused(lists, problem):
    with pytest.raises(BadInput, match=problem):
        lists.read(REFUSED[problem])


@pytest.mark.parametrize("piece", [" ", "[", "a/", "`a` ", "See [a](", "after T002, ", "T001 → "])
@pytest.mark.parametrize("start", ["- [ ] T001 a\n  [", "- a\n  gate: "])
def test_a_very_long_line_takes_no_long_time(lists, start, piece):
    began = time.process_time()
    assert len(lists.read(f"{start}{piece * (200_000 // len(piece))}x").tasks) == 1
    assert time.process_time() - began < 5


AGENT = """\
mkdir -p src tests
case $SWARMLEAD_TASK in
  T-t001*) echo one > src/one.py; echo 'grep one src/one.py' > tests/test_one.sh;;
  T-t002*) echo two > src/two.py; echo 'grep two src/two.py' > tests/test_two.sh;;
esac
"""


def test_a_drafted_plan_runs_to_its_end(project, capsys):
    (project.root / "bin/mkdir").symlink_to("/bin/mkdir")
    text = boxes("T001 [P] Add src/one.py", "T002 [P] Add src/two.py", "T003 Verify both")
    project.commit({"agent.sh": AGENT, "tasks.md": text})

    init(Path("tasks.md"), "grep . src/*.py")

    assert "read as a list of spec-kit" in capsys.readouterr().out
    settings = project.repo / "swarm.toml"
    settings.write_text(re.sub(r'EDIT-ME[^"]*', "sh agent.sh", settings.read_text()))
    assert tomllib.loads(settings.read_text())["tasks"][2]["may_change_nothing"]
    project.cli("run")
    project.git("merge", "-q", "swarm/repo")
    landed = {path.name for path in project.repo.glob("[st]*/*")}
    assert landed == {"one.py", "two.py", "test_one.sh", "test_two.sh"}
