import pytest

from orchestrator.evidence.excerpts import failures_in

NOISE = "a line of coverage\n" * 500
REPORTS = {
    "pytest": "____ test_{0} ____\n\n>   assert x\nE   why {0}\n_ _ _ _\nframe\n",
    "unittest": "======\nFAIL: test_{0} (m.T.test_{0})\n------\nAssertionError: why {0}\n",
    "jest": "  ● group › test_{0}\n\n    why {0}\n",  # noqa: RUF001
    "node": "not ok 1 - test_{0}\n  error: why {0}\nok 2 - other\n",
    "cargo": "---- test_{0} stdout ----\nthread panicked: why {0}\n",
    "go": "=== RUN   test_{0}\n    x_test.go:9: why {0}\n--- FAIL: test_{0} (0.00s)\n",
}


@pytest.mark.parametrize("report", REPORTS.values(), ids=REPORTS)
def test_only_the_broken_tests_report_is_picked(report):
    log = f"{NOISE}{report.format('new')}{report.format('red')}=== summary\n{NOISE}the end"
    found = failures_in(log, ["file::test_new"])
    assert "why new" in found and "why red" not in found
    assert found.endswith("the end") and len(found) < 500
    assert "why red" in failures_in(log, [])


def test_a_compilers_error_is_picked_and_an_unknown_log_gives_its_end():
    assert "E0308" in failures_in(f"error[E0308]: mismatched types\n --> a.rs\n{NOISE}", [])
    assert failures_in(f"{NOISE}the end", []).endswith("coverage\nthe end")
