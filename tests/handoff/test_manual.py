import doctest
import shutil
from pathlib import Path

MANUAL = Path(__file__).resolve().parents[2] / "docs/packets.md"


def test_the_manuals_examples_run(desk, monkeypatch):
    shutil.rmtree(desk.checkout / ".dwp")
    monkeypatch.chdir(desk.checkout)
    result = doctest.testfile(str(MANUAL), module_relative=False)
    assert result.attempted and not result.failed
