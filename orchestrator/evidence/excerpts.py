"""Picks from a long log the parts that say why tests or a build have failed."""

import re
from collections.abc import Collection

from orchestrator.core.results import LOADING, place_of
from orchestrator.evidence.vacuity import without_colours

# The first line of a failure's report: pytest, unittest, Jest, Vitest, Mocha, Node, Cargo, Go, and
# compilers.
_START = re.compile(
    r"_+ .+ _+$|(FAIL|ERROR): |\s+● |\s*FAIL\s.* > |\s+\d+\) |\s*(not ok|✖) |---- .+ ----$"
    r"|\s*--- FAIL: |=== RUN |error(\[\w+\])?: |\S+[:(]\d+.{0,8}: (fatal )?error\b"
)
_END = re.compile(r"={3,}( |$)|failures:$|Test Suites:|Ran \d+ test|\s*(ok \d|✔|--- PASS|PASS )")
_MOST_CHARS, _MOST_REPORTS, _LONGEST_LINE = 6000, 6, 300
# A report names its test at its start, and often has the error at its end.
_FIRST_LINES, _LAST_LINES, _SUMMARY_LINES = 20, 25, 6


def failures_in(log: str, tests: Collection[str]) -> str:
    """Return the reports on these tests, or on any failure, and the end of the log."""
    lines = [line[:_LONGEST_LINE] for line in without_colours(log).splitlines()]
    reports = _reports(lines)
    names = {_name(test) for test in tests} or set(re.findall(r"--- FAIL: (\S+)", log))
    own = [each for each in reports if any(_is_about(each, name) for name in names)]
    chosen = own or [each for each in reports if not each[0].startswith("=== RUN")]
    # Some runners also list each failure in one line.
    chosen = [each for each in chosen if len(each) > 1] or chosen
    if not chosen:
        return "\n".join(lines)[-_MOST_CHARS * 2 // 3 :]
    texts = list(dict.fromkeys(map(_shortened, chosen)))[:_MOST_REPORTS]
    return "\n".join(["\n".join(texts)[:_MOST_CHARS], "[…]", *lines[-_SUMMARY_LINES:]])


def _reports(lines: list[str]) -> list[list[str]]:
    reports: list[list[str]] = []
    is_open = False
    for line in lines:
        # pytest parts the frames of one report by such a line.
        if _START.match(line) and line.strip("_ "):
            reports.append([line])
            is_open = True
        elif is_open := is_open and not _END.match(line):
            reports[-1].append(line)
    return reports


def _name(test: str) -> str:
    return place_of(test) if test.endswith(LOADING) else re.split(r"::| > ", test)[-1]


def _is_about(report: list[str], name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", "\n".join(report[:3])))


def _shortened(report: list[str]) -> str:
    if len(report) > _FIRST_LINES + _LAST_LINES:
        report = [*report[:_FIRST_LINES], "[…]", *report[-_LAST_LINES:]]
    return "\n".join(report).rstrip()
