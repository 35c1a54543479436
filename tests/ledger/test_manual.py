import doctest
import re
import runpy
import subprocess
import sys
from pathlib import Path

from tests.ledger.plans import run_cli

ROOT = Path(__file__).resolve().parents[2]
MANUAL = ROOT / "docs/ledger.md"


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(ROOT / "examples/libraries/record_a_task.py"))
    names = {"CONTRACT": example["CONTRACT"]}
    result = doctest.testfile(str(MANUAL), module_relative=False, globs=names)
    assert result.attempted and not result.failed


def test_the_manual_names_every_verb():
    usage, manual = run_cli("--help").out, MANUAL.read_text()
    verbs = re.findall(r"^  ([a-z-]+(?: [a-z]+)?)", usage, re.MULTILINE)
    assert "delegate launch" in verbs
    assert [verb for verb in verbs if f"`{verb}`" not in manual] == []


def test_every_test_that_the_rules_name_exists():
    rules = Path(__file__).with_name("README.md").read_text()
    named = set(re.findall(r"\btest_\w+\b(?!\.py)", rules))
    sources = "\n".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert named
    assert named - set(re.findall(r"\bdef (test_\w+)\(", sources)) == set()


def test_the_benchmark_prints_both_ratios(tmp_path):
    command = [sys.executable, ROOT / "benchmarks/ledger_append.py", "--dir", tmp_path]
    command += ["--events", "1000", "--appends", "3"]
    # Its exit code depends on timing, so only its output is checked.
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stderr == ""
    assert len(re.findall(r"ratio: \d+\.\d\d", result.stdout)) == 2
