"""The lead reaches other hosts and Herdr only through its interfaces."""

import re
from pathlib import Path

import orchestrator.lead

BRANCH = re.compile(r"(?i)herdr|layout\.host|\.elsewhere|\b(if|and|or|not) \S*\.host\b")


def test_the_lead_has_no_branch_on_hosts_or_herdr():
    files = list(Path(orchestrator.lead.__file__).parent.rglob("*.py"))
    assert files and not [path for path in files if BRANCH.search(path.read_text())]
