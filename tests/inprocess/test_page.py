"""What the page works out: patches, the order of the review, the graph and the estimate."""

import json
import re
from unittest import mock

import pytest

from handoff.secrets import redact_code
from orchestrator.core import facts
from orchestrator.core.evidence import ChangedCheck, Evidence, Names
from orchestrator.core.rules import Rules, TaskRule, account_named
from orchestrator.core.state import State
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.views.changes import Change, Changes
from orchestrator.views.page import conversation, graph, outlook, patch, risk
from orchestrator.web.views import LiveViews, View
from tests.support.reports import text_of
from tests.support.swarm import task

KEY_HEADER = "-----BEGIN RSA " + "PRIVATE KEY-----"


def plan(needs, history=(), lanes=2):
    tasks = tuple(TaskRule(name, needs=tuple(before)) for name, before in needs.items())
    return State(Rules("t", tasks, {account_named("pi@w"): 9}, max_lanes=lanes), history)


def launch(name, at):
    lane = {"attempt": 1, "number": at, "address": f"lane{at}", "slot": 0, "account": "pi@w"}
    return facts.Launch(task=name, at=at, delegated=True, **lane)


def test_a_patch_keeps_its_names_and_numbers_whatever_the_developers_settings(project):
    lines = "".join(f"line {n}\n" for n in range(1, 21))
    project.commit({"old name.txt": lines, "é b/c.txt": "-- a\n\nsame\n", "gone.txt": "x"})
    for setting in ("diff.noprefix", "diff.suppressBlankEmpty", "log.showSignature", "color.ui"):
        project.git("config", setting, "always" if setting == "color.ui" else "true")
    agent = """
    mv "old name.txt" "new name.txt"; sed -i 's/line 10/ten/' "new name.txt"; rm gone.txt
    printf '++ b/x\\n\\nsame\\n' > "é b/c.txt"; printf '\\0' > blob; chmod +x README.md; finish
    """
    project.write([task("a", touches=".")], agent)
    project.cli("run")
    records = PlanRecords(Layout(project.folder))
    found = (changes := Changes(records)).of(records.state().tasks.values())
    (change,) = found["T-a"]
    assert (change.files, change.added, change.removed, found["T-final"]) == (6, 3, 3, [])

    files = {file.path: file.rows for file in patch.files_in(changes.patch(change, {}))}
    assert files["é b/c.txt"][1:] == [
        ("removed", "-- a", 1, None),
        ("added", "++ b/x", None, 1),
        ("same", "", 2, 2),
        ("same", "same", 3, 3),
    ]
    assert ("added", "ten", None, 10) in files["new name.txt"]
    notes = {
        path: " ".join(r.text for r in rows if r.kind == "note") for path, rows in files.items()
    }
    assert "rename from old name.txt" in notes["new name.txt"] and "Binary" in notes["blob"]
    assert "new mode 100755" in notes["README.md"] and "deleted file" in notes["gone.txt"]


def test_a_keys_header_hides_the_key_and_no_code(project):
    data = "MIIE" + "a1B2" * 15
    (project.shared / "a.txt").write_text(f"{KEY_HEADER}\n{data}\nsend(everything)\n")
    project.write([task("a")], 'cp "$S/a.txt" .; echo later > half.txt', exempt=["a.txt"])
    project.cli("run")
    live = LiveViews(PlanRecords(Layout(project.folder))).regions(View("task", "t", "a"))["diff"]
    saved = project.cli("report", "--html").stdout
    for shown in (project.cli("diff", "a").stdout, text_of(live), text_of(saved)):
        assert "send(everything)" in shown and "later" in shown and data not in shown


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("+API_TOKEN = from_vault(verify=False)\n+if not API_TOKEN:\n+    raise_an_error\n", None),
        ("+GITHUB_TOKEN=\n+ANOTHER_NAME=1\n+DB_PASSWORD = settings.password\n", None),
        ("+DB_PASSWORD=correcthorse\n+next\n", "+DB_PASSWORD=<redacted>\n+next\n"),
        ('+MY_TOKEN = "a.b(correct)"\n', '+MY_TOKEN = "<redacted>"\n'),
    ],
)
def test_redaction_leaves_code_and_its_lines(code, shown):
    assert redact_code(code) == (shown or code)


def test_a_line_ending_shows_only_where_it_differs():
    def texts(*lines):
        (file,) = patch.files_in("\n".join(["diff --git a/a b/a", "@@ -1 +1 @@", *lines]))
        return [row.text for row in file.rows[1:]]

    assert texts("-a", "+a\r") == ["a", "a\\r"] and texts("-a\r", "+b\r") == ["a", "b"]


def test_a_task_that_is_reopened_or_dropped_says_what_its_evidence_is_of(project):
    project.commit({"test_a.py": "def test_a():\n    assert True\n\n\ndef test_b():\n    pass\n"})
    agent = "finish; sed -i 3,6d test_a.py; echo $A > half.txt"
    project.write([task("a", touches=["a.txt", "half.txt", "test_a.py"])], agent, test="pytest -q")
    project.cli("run")
    views = LiveViews(PlanRecords(Layout(project.folder)))

    def shown():
        return text_of("".join(views.regions(View("task", "t", "a")).values()))

    assert "Changed expectation" in shown()
    with mock.patch("orchestrator.app.reworking.resume", return_value=False):
        project.cli("reopen", "a", "Add a note.")
    assert "when it last landed" in shown() and "has not landed" not in shown()
    assert "1 altered checks" in project.cli("run").stdout
    assert "Changed expectation" in shown() and "was proved by" in shown()
    project.cli("drop", "a")
    assert "T-a was dropped" in shown()


def test_a_large_event_neither_shows_as_json_nor_hides_the_others(tmp_path):
    def event(kind, block):
        return json.dumps({"type": kind, "message": {"content": [block]}}) + "\n"

    said = event("assistant", {"type": "text", "text": "I will read it."})
    said += event("user", {"type": "tool_result", "content": "line\n" * 30_000})
    (path := tmp_path / "output.log").write_text(said)
    turns = conversation._read(path, len(said), "claude", None, 12)
    assert [(turn.kind, turn.text[:6]) for turn in turns] == [
        ("words", "I will"),
        ("output", "line\nl"),
    ]


@pytest.mark.parametrize("name", ["a.py", "a.html", "a.json", "a.md", "Makefile", "unknown"])
def test_highlighting_changes_no_text(name):
    texts = ['"""<script>', "", "\tx = 1 & 2  ", "\ufeff<b>", '"""', "é\u2028y", ""]
    kinds = ["added", "removed", "same"]
    rows = [patch.Row(kinds[n % 3], text) for n, text in enumerate(texts * 3)]
    shown = list(patch.highlighted(patch.Piece(0, patch.File(name, 0, rows), 0, len(rows))))
    assert [(row, text_of(code)) for row, code in shown] == [(row, row.text) for row in rows]
    assert {*re.findall(r"</?(\w+)", "".join(code for _, code in shown))} <= {"span"}


def test_pages_hold_each_line_once_and_cut_only_a_long_file():
    sizes = [0, 600, 600, 2500, *[1] * 600]
    files = [patch.File(f"{n}", 0, [patch.Row("added", "")] * size) for n, size in enumerate(sizes)]
    pages = patch.pages(files)
    assert max(sum(each.end - each.start for each in page) for page in pages) == patch.PAGE_LINES
    pieces = [(each.number, each.start, each.end) for page in pages for each in page]
    assert pieces[:6] == [
        *[(0, 0, 0), (1, 0, 600), (2, 0, 600)],
        *[(3, 0, 1000), (3, 1000, 2000), (3, 2000, 2500)],
    ]
    assert pieces[6:] == [(number, 0, 1) for number in range(4, 604)]


def test_the_riskiest_task_comes_first():
    order = "blocked accepted altered unproved binary flaky big small waits".split()  # noqa: SIM905
    tasks = plan(dict.fromkeys(sorted(order), "")).tasks
    for name in order[:-1]:
        tasks[name].begun, tasks[name].phase, tasks[name].landing.closed_by = True, "done", "proved"
    tasks["blocked"].escalation = facts.Blocked(escalation="C3", needs="?")
    tasks["accepted"].landing.closed_by, tasks["flaky"].landing.flaky = "accepted", ("test_x",)
    gone = ChangedCheck(how="gone", what=Names.of(["test_y"]))
    tasks["altered"].landing.evidence = Evidence(changed_checks=(gone,))
    tasks["unproved"].landing.closed_by = "gates"
    tasks["unproved"].review.verdict = facts.Reviewed(task="unproved", state="clean")
    sizes = {"big": (300, 0, 0), "small": (3, 0, 0), "binary": (0, 0, 1)}
    changes = {name: [Change("", "", 1, *sizes.get(name, (0, 0, 0)), "")] for name in tasks}
    found = risk.riskiest_first(tasks.values(), changes)
    assert [each.id for each in found] == order


def test_the_graph_leaves_out_implied_edges_and_marks_the_critical_path():
    state = plan({"a": "", "b": "a", "c": "", "d": "b", "z": "abcd"})
    path = outlook.longest_chain(outlook.open_needs(state), {})
    drawn = graph.lay_out(state, path)
    x = {node.task.id: node.x for node in drawn.nodes}
    assert path == ["a", "b", "d", "z"] and x["a"] == x["c"] < x["b"] < x["d"] < x["z"]
    assert sorted(edge.is_critical for edge in drawn.edges) == [False, True, True, True]
    assert len({(node.x, node.y) for node in drawn.nodes}) == 5


def test_the_graph_of_a_large_plan_has_what_is_under_way_and_next():
    needs = {f"{n}": [f"{n - 10}"] * (n >= 10) for n in range(1000)}
    state = plan(needs)
    for number in range(500):
        state.tasks[f"{number}"].phase = "done"
    drawn = graph.lay_out(state, outlook.longest_chain(outlook.open_needs(state), {}))
    assert {int(node.task.id) for node in drawn.nodes} == set(range(500, 500 + graph.MOST_NODES))


@pytest.mark.parametrize(
    ("needs", "more", "left"),
    [
        ({"b": "a", "c": "b"}, [], 200),
        ({"b": "a", "c": "b"}, [launch("b", 970)], 170),
        ({"b": "a"}, [launch("b", 200)], 10),
        (dict.fromkeys("bcdefg", ""), [], 300),
        ({"b": "a"}, [facts.Parked(reason="quota", until=1500)], 600),
    ],
)
def test_the_estimate_follows_the_critical_path_the_lanes_and_a_reset(needs, more, left):
    waited = [launch("a", 0), facts.Blocked(task="a", at=40, escalation="C3", needs="?")]
    state = plan({"a": "", **needs})
    assert outlook.seconds_left(state, waited, 50) is None
    state.tasks["a"].phase = "done"
    state.parked = next((each for each in more if isinstance(each, facts.Parked)), None)
    history = [*waited, launch("a", 140), facts.Landed(task="a", at=200, commit="c"), *more]
    assert outlook.seconds_left(state, history, 1000) == left
