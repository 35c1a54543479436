"""A small Python project with a real suite, and the edits that agents make to it."""

import pytest

from orchestrator.lead.checks.task_commands import Rejection

HEAD = "import os, unittest, calc\nclass T(unittest.TestCase):\n"


def test_file(name, body):
    return f"{HEAD}    def test_{name}(self):\n        {body}\n"


test_file.__test__ = False
FILES = {
    ".gitignore": "__pycache__\n",
    "Makefile": "test:\n\tpython -m unittest\n",
    "calc.py": "one = 1\n",
    "test_one.py": test_file("one", "assert calc.one == 1"),
}
RED = {"test_red.py": test_file("red", "assert calc.red")}
NOTE = "echo '# A note.' >> calc.py"


def adds(name):
    """The script of a right change, with a test that proves it."""
    text = test_file(name, f"assert calc.{name}")
    return f"echo '{name} = 1' >> calc.py; printf '{text}' > test_{name}.py"


def counting(project, fails):
    """Python that fails in the runs whose number `n`, from 1, meets the condition."""
    count = f"f = open('{project.shared}/runs', 'a'); f.write('.'); n = f.tell(); f.close()"
    return f"{count}; assert not ({fails})"


def begin(project, files=(), task=(), **settings):
    """Make the plan of one task without gates, whose `test` is the one that is found."""
    project.commit({**FILES, **dict(files)})
    project.write([{"id": "a", **dict(task)}], **settings)
    return project.parts()


def refusal(project, parts, script, name="a"):
    with pytest.raises(Rejection) as caught:
        project.check(parts, name, script)
    return caught.value
