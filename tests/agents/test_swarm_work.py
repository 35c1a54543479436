"""A lane with no grants does a task as a developer would."""

import pytest

from tests.agents.script import Say, Shell, Write
from tests.agents.swarm import only
from tests.support.swarm import task

pytestmark = pytest.mark.agents


@only("claude")
def test_a_lane_runs_one_test_of_the_gates_suite(swarm, account):
    tests = "def test_a():\n    assert open('a.txt').read()\n\ndef test_other():\n    pass\n"
    swarm.commit({"test_it.py": tests, ".gitignore": "__pycache__\n"})
    account.script(
        Write("a.txt", "a\n"),
        Shell("pytest -q test_it.py::test_a"),
        Shell("swarmlead notify lead 'The test `test_a` passes'"),
        Say(),
    )
    swarm.plan(account, tasks=[task("a", gates=["pytest -q"])])
    swarm.cli("run", "--no-wait")
    assert "1 passed" in account.requests[-1].text
    assert any("`test_a`" in str(message) for message in swarm.facts("message"))
    [end] = swarm.facts("end")
    assert not end.get("denied")
    assert swarm.landed("a.txt") == "a\n"
