"""How a planner's answer is read, and how it gets into `swarm.toml`."""

import codecs
import json
import tomllib

import pytest

from orchestrator.agents.closing_answer import closing_answer
from orchestrator.drafting.init import FirstSettings
from orchestrator.drafting.planner.answer import SCHEMA, Draft, PlannedTask, Unreadable, read_draft
from orchestrator.drafting.planner.request import SIZE_LIMIT, read_request
from orchestrator.drafting.planner.settings_file import SettingsFile
from orchestrator.errors import BadInput, CommandError, WrongState

HEAD = 'name = "demo"  # mine\ntest = "true"\n'
POOL = '\n# The cheap one.\n[[accounts]]\nagent = "claude"\n'
OWN = '\n[[tasks]]\nid = "own"\nbrief = """\n[[tasks]]\n# no comment\n"""\nneeds = [\n]\n'
HOSTILE = 'a"""\n[[accounts]]\nagent = \'\'\'x\\\n\x1b]0;t\x07\x7f\x9b\u202e é"'


def draft(goal="A goal", **fields):
    return Draft(goal=goal, tasks=[PlannedTask(**{"id": "new", "brief": "One\nTwo", **fields})])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "swarm.toml"


@pytest.mark.parametrize(("mark", "newline"), [(b"", "\n"), (codecs.BOM_UTF8, "\r\n")])
def test_every_byte_of_the_developers_stays(path, mark, newline):
    # TOML allows tasks on both sides of another table.
    text = HEAD + OWN + POOL + OWN.replace('"own"', '"other"') + "# The end"
    path.write_bytes(before := mark + text.replace("\n", newline).encode())
    path.chmod(0o640)
    settings = SettingsFile(path).write(draft(needs=["own"]))
    after = path.read_bytes()
    assert after.startswith(before) and after.count(b"\n") == after.count(newline.encode())
    assert [task.id for task in settings.tasks] == ["T-own", "T-other", "T-new"]
    assert (settings.tasks[2].brief, settings.goal) == ("One\nTwo", None)
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("tasks", ["", "tasks = []\n", 'tasks = [\n  {id = "own"},  # mine\n]\n'])
@pytest.mark.parametrize("text", [HOSTILE, HOSTILE + "\r\n"])
def test_a_planners_text_stays_text(path, tasks, text):
    path.write_text(HEAD + tasks + POOL)
    SettingsFile(path).write(draft(text, title=text, brief=text, gates=[text]))
    written = path.read_text()
    document = tomllib.loads(written)
    assert document["tasks"][-1] == {"id": "new", "title": text, "brief": text, "gates": [text]}
    assert document.get("goal") == (None if "own" in tasks else text)
    assert document["accounts"] == [{"agent": "claude"}]
    assert written.count("# mine") == 1 + ("own" in tasks)
    assert not set(written) & set("\x1b\x07\x7f\x9b\u202e")


def test_the_placeholder_goes_and_what_was_added_to_it_stays(project):
    path = project.repo / "swarm.toml"
    text = FirstSettings(project.repo, None, None, to_write=False).content.decode()
    text = text.replace("EDIT-ME: the program and its arguments", "cat")
    path.write_text(text + 'locks = [\n  "db",\n]\n# Ask Ann.\n')
    settings = SettingsFile(path).write(draft(gates=["true"]))
    assert ([task.id for task in settings.tasks], settings.goal) == (["T-new"], "A goal")
    written = path.read_text()
    assert '# locks = [\n#   "db",\n# ]\n# Ask Ann.\n' in written
    assert "EDIT-ME" not in written and "first" not in written and "# touches" not in written


def test_a_placeholder_with_the_developers_words_is_not_replaced(path):
    path.write_text(HEAD + POOL + '[[tasks]]\nid = "first"\nbrief = "EDIT-ME: due dates"\n')
    with pytest.raises(BadInput, match="replace its EDIT-ME text"):
        SettingsFile(path)


def test_a_link_is_followed_and_an_edit_is_not_overwritten(path):
    (real := path.with_name("real.toml")).write_text(HEAD + POOL)
    path.symlink_to(real)
    stale = SettingsFile(path)
    SettingsFile(path).write(draft())
    with pytest.raises(WrongState):
        stale.write(draft(id="other"))
    assert path.is_symlink() and len(list(path.parent.iterdir())) == 2
    assert [task["id"] for task in tomllib.loads(real.read_text())["tasks"]] == ["new"]


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        ("Here is my plan", "Invalid JSON"),
        ('{"tasks": [{"id": "a", "brief": "\\ud800"}]}', "Invalid JSON"),
        ('{"tasks": [{"id": "a", "brief": " "}]}', "tasks.0.brief: .*blank"),
        ('{"tasks": [{"id": "a", "brief": "b", "may_change_nothing": true}]}', "not permitted"),
        ('{"tasks": [], "scope": ["../other"]}', "outside the repository"),
        ('{"tasks": [], "questions": ["Is it hunter2hunter2?"]}', "holds the value of MY_TOKEN"),
        pytest.param(json.dumps({"tasks": [{"id": "a", "brief": "b"}] * 101}), "100", id="many"),
        pytest.param(json.dumps({"tasks": [], "goal": "x" * 2**20}), "over 1 MiB", id="large"),
    ],
)
def test_an_answer_that_is_no_draft(answer, problem):
    with pytest.raises(Unreadable, match=problem):
        read_draft(answer, {"MY_TOKEN": "hunter2hunter2"})


def test_the_schema_and_the_draft_have_the_same_keys():
    assert SCHEMA["required"] == list(Draft.model_fields)
    assert SCHEMA["properties"]["tasks"]["items"]["required"] == list(PlannedTask.model_fields)


def test_a_plan_is_found_in_an_acp_agents_words_whatever_code_it_quotes():
    planned = draft(brief='{"a": {}}' * 300).model_copy(update={"scope": ["src/"]})
    answer = closing_answer(f"My plan:\n```json\n{planned.model_dump_json()}\n```", SCHEMA)
    assert read_draft(answer, {}) == planned


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "No such file"),
        (b" \n", "is empty"),
        (b"\xff", "not UTF-8"),
        (b"a\0", "NUL"),
        pytest.param(b"x" * (SIZE_LIMIT + 1), "limit of 100,000 bytes", id="large"),
    ],
)
def test_a_document_that_cannot_be_planned(tmp_path, content, problem):
    if content:
        (tmp_path / "spec.md").write_bytes(content)
    with pytest.raises(BadInput, match=problem):
        read_request(tmp_path, None, tmp_path / "spec.md", None)


def test_an_issue_that_cannot_be_fetched(project, install):
    with pytest.raises(BadInput, match="needs `gh`"):
        read_request(project.repo, None, None, 7)
    install("gh", "echo 'run: gh auth login' >&2; exit 4")
    with pytest.raises(CommandError, match="not logged in; run: gh auth login"):
        read_request(project.repo, None, None, 7)
    install("gh", "echo '[]'")
    with pytest.raises(CommandError, match="gave no title and body"):
        read_request(project.repo, None, None, 7)
