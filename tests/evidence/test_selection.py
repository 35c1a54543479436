"""The real runners, each told to run one test file and not another."""

import json
import shutil

import pytest

from ledger.gates import plain_shell
from orchestrator.evidence.recording import Recording
from orchestrator.evidence.selection import Narrowing, Selection, holds_tests, narrowing
from tests.evidence.test_runners import ENV

PYTHON = "import unittest\nclass A(unittest.TestCase):\n    def test_ok(self): pass\n"
# A file with this text fails the run as soon as it is loaded, in any of the languages.
BROKEN = "((("


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def passing(tmp_path, program, files, command, selected, known):
    """Run in a folder below the root, and return the ids of the tests that ran."""
    if not shutil.which(program, path=ENV["PATH"]):
        pytest.skip(f"{program} is not installed")
    root = tmp_path / "it's a (repo)"
    write(root, {".git/HEAD": ""})
    write(root / "app", files)
    only = Selection([f"app/{path}" for path in selected], known)
    recording, output = Recording(plain_shell, root, only), bytearray()
    code = recording(command, cwd=root / "app", env=ENV, timeout=150, output=output.extend)
    assert code == 0 and recording.is_partial, output.decode()
    return set(recording.tests)


def test_pytest_goes_on_after_a_line_that_has_no_tests_left(tmp_path):
    recipe = "test:\n\tPYTHONPATH=. pytest test_b*.py\n\tpython -m pytest -p xdist.plugin -n 1\n"
    files = {"test_a.py": PYTHON, "test_b (é).py": BROKEN, "Makefile": recipe}
    known = ["test_a.py::A::test_ok", "test_b (é).py::test_b"]
    assert passing(tmp_path, "make", files, "make test", ["test_a.py"], known) == {known[0]}


def test_unittest_by_name_and_by_discovery(tmp_path):
    command = "python -m unittest test_b && PYTHONPATH=. python -m unittest"
    files = {"test_a.py": PYTHON, "test_b.py": BROKEN}
    known = ["test_a.py::A.test_ok", "test_b.py::B.test_b"]
    assert passing(tmp_path, "python", files, command, ["test_a.py"], known) == {known[0]}


@pytest.mark.parametrize(
    ("script", "settings"),
    [
        ("jest --testPathIgnorePatterns ignored", ["ignored.test.js"]),
        ("vitest run --globals --exclude '**/ignored*'", ["ignored.test.js"]),
        ("mocha --ignore '**/ignored*'", ["ignored.test.js"]),
        ("node --test", []),
    ],
)
def test_javascript_behind_npm(tmp_path, script, settings):
    imports = 'const {it} = require("node:test");' * script.startswith("node")
    # As a pattern, the name of the file to leave out would match the selected one.
    files = {f"test/{name}": BROKEN for name in ["[ab].test.js", *settings]}
    body = 'if (process.argv.includes("--json")) throw Error()'
    files["test/a.test.js"] = imports + f'it("ok", () => {{{body}}})'
    files["package.json"] = json.dumps({"scripts": {"test": script}})
    known = ["test/a.test.js::ok", "test/[ab].test.js::other"]
    found = passing(tmp_path, script.split()[0], files, "npm test", ["test/a.test.js"], known)
    assert found == {known[0]}


def test_mocha_keeps_a_file_whose_hook_acts_on_all(tmp_path):
    files = {"test/a.js": 'it("ok", () => ready)', "test/c.js": BROKEN}
    files["test/b.js"] = 'before(() => {global.ready = 1});\nit("ok", () => {})'
    known = [f"test/{name}.js::ok" for name in "abc"]
    assert passing(tmp_path, "mocha", files, "mocha", ["test/a.js"], known) == set(known[:2])


def test_cargo_builds_no_other_tests_and_passes_over_an_absent_file(tmp_path):
    files = {
        "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n',
        "src/lib.rs": "/// ```\n/// ```\npub fn f() {}\n#[test] fn inner() {}",
        "tests/x.rs": "#[test] fn ok() {}",
        "tests/y.rs": BROKEN,
    }
    known = [f"tests/{name}.rs::ok" for name in ("x", "y", "absent")]
    selected = ["tests/x.rs", "tests/absent.rs"]
    assert passing(tmp_path, "cargo", files, "cargo test", selected, known) == {known[0]}


@pytest.mark.parametrize(
    ("path", "test", "expected"),
    [
        ("app/tests/test_a.py", "tests/test_a.py::A::test_b[x::y] #2", True),
        ("tests/test_a.py", "../tests/test_a.py::A.test_b", True),
        ("src/a.test.tsx", "src/a.test.tsx::A > b", True),
        ("crates/a/tests/x.rs", "tests/x.rs::inner::ok", True),
        ("tests/my_test_a.py", "test_a.py::test_b", False),
        ("tests/helpers.py", "tests/helpers.py::tests.helpers.build", False),
        ("tests/conftest.py", "tests/conftest.py::test_b", False),
        ("test/helper.js", "test/helper.js::(file)", False),
        ("test/setup.js", "test/setup.js::(loading)", False),
        ("src/lib.rs", "src/lib.rs::a::tests::ok", False),
        ("a/a_test.go", "a::TestOk", False),
    ],
)
def test_which_files_hold_tests(path, test, expected):
    assert holds_tests(path, [test]) is expected


def test_files_that_import_a_selected_one_and_unknown_files_still_run(tmp_path):
    files = {"test_a.py": "", "test_b.py": "from test_a import A", "test_c.py": "import test_b"}
    files["test_d.py"] = "def test_a(): pass"
    write(tmp_path, {**files, "test_unknown.py": ""})
    only = Selection(["test_a.py"], [f"{name}::test_ok" for name in files])
    assert narrowing(tmp_path, only).left_out == ["test_d.py"]


def test_a_file_that_sets_the_search_path_runs_unless_the_selected_one_does_too(tmp_path):
    write(tmp_path, {"test_a.py": "", "test_b.py": "sys.path += []", "test_c.py": "sys.path += []"})
    known = [f"test_{name}.py::test_ok" for name in "abc"]
    assert not narrowing(tmp_path, Selection(["test_a.py"], known)).left_out
    assert len(narrowing(tmp_path, Selection(["test_b.py"], known)).left_out) == 2


@pytest.mark.parametrize("selected", [[], ["helper.py"], ["data/test_a.py"]])
def test_a_doubtful_selection_leaves_nothing_out(tmp_path, selected):
    write(tmp_path, dict.fromkeys(["test_a.py", "test_b.py", "data/test_a.py", "helper.py"], ""))
    only = Selection(selected, ["test_a.py::test_ok", "test_b.py::test_ok"])
    assert narrowing(tmp_path, only) == Narrowing()
