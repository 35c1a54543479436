"""Whatever an agent prints, its driver neither raises nor invents a result."""

import json

import pytest

from orchestrator.agents.driver import AgentSignals
from orchestrator.agents.registry import BUILT_IN
from orchestrator.model.attempts import Ending
from tests.drivers.talk import begin, capture, sent, tell

LINES = [
    b"",
    b"You've hit your usage limit",
    b"\xff\xfe\x00\x1b[31m",
    b"null",
    b'[{"type": "result"}]',
    b'{"type": "result"}',
    b'{"type": "result", "is_error": false, "result": "cut sho',
    b'{"id": [], "method": {}}',
    b"[" * 200_000,
    b"9" * 200_000,
]
WRONG_VALUES = [None, True, "text", -1, 10**400, float("nan"), [], [[]], {}]


def damaged(value):
    """Every copy of `value` that has one part replaced by something wrong."""
    yield from WRONG_VALUES
    if isinstance(value, dict):
        for key, part in value.items():
            yield from (value | {key: wrong} for wrong in damaged(part))
    elif isinstance(value, list) and value:
        yield from ([wrong] for wrong in damaged(value[0]))


@pytest.mark.parametrize("kind", BUILT_IN)
def test_garbage_says_nothing(new_driver, kind):
    driver = begin(new_driver(kind, command=("/bin/true",), model="a/b"))
    driver.signals.conversation = None
    for line in LINES:
        driver.read_line(line)
    assert all(
        value == getattr(AgentSignals(), name) for name, value in vars(driver.signals).items()
    )
    assert driver.ending(0) in (Ending.CRASH, Ending.PROGRAM)


@pytest.mark.parametrize(
    "name",
    [
        "claude-usage-limit",
        "claude-permission-denied",
        "claude-compaction",
        "claude-auth-401",
        "codex-app-server-usage-limit",
    ],
)
def test_fields_of_the_wrong_type_leave_reportable_signals(new_driver, name):
    events = capture(name)
    thread = events[0].get("params", {}).get("threadId")
    driver = begin(new_driver(name.split("-")[0]), thread=thread)
    for event in events:
        for wrong in damaged(event):
            tell(driver, wrong)
            assert json.dumps(vars(driver.signals), default=repr, allow_nan=False)
    assert driver.signals.finished


def test_a_result_is_read_despite_bad_bytes_and_is_kept_short(new_driver):
    driver = begin(new_driver("claude"))
    driver.read_line(b'{"type": "result", "is_error": false, "result": "\xff%s"}' % (b"x" * 10**6))
    assert driver.ending(0) is Ending.DONE
    assert len(driver.signals.detail) == 4000


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_notice_is_one_valid_line(new_driver, kind):
    driver = begin(new_driver(kind))
    driver.deliver("n1", 'two\nlines "quoted" \udcff')
    [message] = sent(driver)
    assert json.dumps('two\nlines "quoted" ?') in json.dumps(message)
