import doctest
from pathlib import Path

MANUAL = Path(__file__).resolve().parents[2] / "docs/capacity-library.md"


def test_the_manuals_examples_run(standin, monkeypatch):
    standin.set_account("codex", "work1", 64)
    monkeypatch.setenv("PATH", standin.env()["PATH"])
    result = doctest.testfile(str(MANUAL), module_relative=False)
    assert result.attempted and not result.failed
