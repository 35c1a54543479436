"""The real runners, each on a test that passes, one that fails and one that is skipped."""

import json
import os
import shutil
from pathlib import Path

import pytest

from ledger.gates import plain_shell
from orchestrator.evidence import formats
from orchestrator.evidence.recording import Recording
from tests.support.swarm import BIN

RUNNERS = Path(__file__).parents[2] / ".runners/node_modules"
ENV = {**os.environ, "PATH": f"{BIN}:{RUNNERS}/.bin:{os.environ['PATH']}"}
ENV |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
PYTHON = """\
import subprocess, sys, unittest
class A(unittest.TestCase):
    def test_bad(self): assert 0
    def test_ok(self): subprocess.run([*sys.orig_argv[:3], "inner.py"], capture_output=True)
    @unittest.skip("")
    def test_skip(self): pass
"""
INNER = "import unittest\nclass B(unittest.TestCase):\n    def test_inner(self): assert 0\n"
PYTHON_FILES = {"test_a.py": PYTHON, "test_b.py": "import nowhere", "inner.py": INNER}
JS = 'describe("A", () => {it("bad", () => {throw Error()}); it("ok", () => {}); it.skip("skip")})'
RUST = "#[test] fn bad() { panic!() }\n#[test] fn ok() {}\n#[test] #[ignore] fn skip() {}\n"
GO = """\
package a
import "testing"
func TestBad(t *testing.T) { t.Fail() }
func TestOk(t *testing.T) {}
func TestSkip(t *testing.T) { t.Skip() }
"""
JUNIT = """\
<testsuites><testsuite name="s"><testcase classname="a.A" name="bad"><error/></testcase>
<testcase classname="a.A" name="ok"/><testcase classname="a.A" name="skip"><skipped/></testcase>
</testsuite></testsuites>"""


def three(prefix, names=("bad", "ok", "skip")):
    return dict(zip((prefix + n for n in names), ("failed", "passed", "skipped"), strict=True))


def results(tmp_path, program, files, command):
    if not shutil.which(program, path=ENV["PATH"]):
        pytest.skip(f"{program} is not installed")
    root = tmp_path / "it's a repo"
    for name, text in {".git/HEAD": "", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    recording, output = Recording(plain_shell, root), bytearray()
    code = recording(command, cwd=root, env=ENV, timeout=150, output=output.extend)
    assert code and os.listdir(root / ".git") == ["HEAD"], output.decode()
    return recording.tests


def by_npm(tmp_path, script, files):
    files = {**files, "package.json": json.dumps({"scripts": {"test": script}})}
    return results(tmp_path, script.split()[0], files, "npm test")


def test_pytest_behind_make_twice_and_told_to_stop_at_once(tmp_path):
    recipe = "test:\n\t-python -m pytest test_a.py\n\tPYTHONPATH=. pytest test_b.py\n"
    files = {**PYTHON_FILES, "Makefile": recipe, "pytest.ini": "[pytest]\naddopts = -x\n"}
    found = results(tmp_path, "make", files, "make test")
    assert found == three("test_a.py::A::test_") | {"test_b.py::(loading)": "failed"}


@pytest.mark.parametrize("variables", ["", "PYTHONPATH=. "])
def test_unittest_behind_make(tmp_path, variables):
    files = {**PYTHON_FILES, "Makefile": f"test:\n\t{variables}python -m unittest\n"}
    found = results(tmp_path, "make", files, "make test")
    assert found == three("test_a.py::A.test_") | {"test_b.py::(loading)": "failed"}


@pytest.mark.parametrize("script", ["jest", "vitest run --globals", "node --test"])
def test_javascript_behind_npm(tmp_path, script):
    imports = 'const {describe, it} = require("node:test");' * script.startswith("node")
    text = imports + JS.replace('"skip"', '"skip", () => {}')
    found = by_npm(tmp_path, script, {"a.test.js": text, "b.test.js": 'require("./nowhere")'})
    assert found == three("a.test.js::A > ") | {"b.test.js::(loading)": "failed"}


def test_mocha_with_a_reporter_of_its_own(tmp_path):
    assert by_npm(tmp_path, "mocha -R dot", {"test/a.js": JS}) == three("test/a.js::A ")


def test_cargo_goes_on_after_a_failure(tmp_path):
    files = {
        "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n',
        "src/lib.rs": f"/// ```\n/// ```\npub fn f() {{}}\n{RUST}",
        "tests/far.rs": "#[test] fn ok() {}",
    }
    later = dict.fromkeys(["tests/far.rs::ok", "src/lib.rs::f (example)"], "passed")
    assert results(tmp_path, "cargo", files, "cargo test") == three("src/lib.rs::a::") | later


@pytest.mark.parametrize("flag", ["", "-json"])
def test_go(tmp_path, flag):
    found = results(
        tmp_path, "go", {"go.mod": "module a", "a_test.go": GO}, f"go test {flag} ./..."
    )
    assert found == three("a::Test", ["Bad", "Ok", "Skip"])


def test_gos_text_names_each_package_after_its_tests():
    output = (
        "--- PASS: TestA (0s)\n    --- SKIP: TestA/b (0s)\nok  \tx\t0.1s\nFAIL\ty [build failed]"
    )
    expected = {"x::TestA": "passed", "x::TestA/b": "skipped", "y::(loading)": "failed"}
    assert formats.by_id(formats.go(output)) == expected


def test_any_junit_xml_that_the_command_has_written(tmp_path):
    files = {"new.txt": JUNIT, "pom.xml": "<project/>"}
    command = "mkdir out; cp new.txt out/r.xml; cp pom.xml out; echo '<' > out/bad.xml; false"
    assert results(tmp_path, "sh", files, command) == three("a.A::")


def test_an_unknown_runner_gives_no_tests(tmp_path):
    assert results(tmp_path, "sh", {}, "echo 3 passed; false") == {}
