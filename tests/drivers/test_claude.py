import json

import pytest

from capacity import Window
from orchestrator.model.attempts import Ending
from tests.drivers.talk import begin, capture, sent, tell

DONE = {"type": "result", "is_error": False, "result": "Done."}


@pytest.fixture
def driver(new_driver):
    return begin(new_driver("claude"))


def reply(message_id, tokens, **fields):
    message = {"id": message_id, "model": "some-model", "usage": {"input_tokens": tokens}}
    return {"type": "assistant", "message": message, **fields}


def threshold(**usage):
    return {"type": "control_response", "response": {"response": usage}}


@pytest.mark.parametrize(
    ("name", "exit_code", "ending"),
    [
        ("success", 0, Ending.DONE),
        ("compaction", 0, Ending.DONE),
        ("permission-denied", 0, Ending.DONE),
        ("control-interrupt", 0, Ending.DONE),
        ("usage-limit", 1, Ending.USAGE_LIMIT),
        ("usage-limit-weekly", 1, Ending.USAGE_LIMIT),
        ("transient-429", 1, Ending.OVERLOAD),
        ("overloaded-529", 1, Ending.OVERLOAD),
        ("auth-401", 1, Ending.LOGIN),
        ("context-overflow", 1, Ending.CONTEXT_FULL),
        ("sigint", 0, Ending.STOPPED),
        ("sigterm", 143, Ending.CRASH),
    ],
)
def test_captured_endings(driver, name, exit_code, ending):
    tell(driver, *capture(f"claude-{name}"))
    assert driver.ending(exit_code) is ending
    assert (driver.signals.resets_at is not None) == (ending is Ending.USAGE_LIMIT)
    assert driver.signals.finished == (name != "sigterm")


def test_captured_success_gives_quota_and_totals(driver):
    tell(driver, *capture("claude-success"))
    assert [(w.id, w.used_pct) for w in driver.signals.windows] == [("5h", 43), ("7d", 10)]
    assert (driver.signals.tokens, driver.signals.cost_usd) == (3600, 0.00706)


def test_captured_denial_is_listed_once(driver):
    tell(driver, *capture("claude-permission-denied"))
    assert driver.signals.denied == ["Bash: git commit --allow-empty -m x"]


def test_totals_are_not_counted_twice(driver):
    tell(driver, reply("a", 100), reply("a", 100))
    assert driver.signals.tokens == 100
    for tokens, cost in [(110, 1.0), (250, 2.5)]:
        tell(driver, DONE | {"modelUsage": {"m": {"inputTokens": tokens}}, "total_cost_usd": cost})
    tell(driver, reply("c", 50))
    assert (driver.signals.tokens, driver.signals.cost_usd) == (300, 2.5)


def test_context_is_unknown_until_the_cli_names_its_limit(driver):
    tell(driver, reply("a", 500), reply("b", 900, parent_tool_use_id="call"))
    assert driver.signals.context_pct is None
    tell(driver, threshold(autoCompactThreshold=1000, maxTokens=2000))
    assert driver.signals.context_pct == 50
    tell(driver, threshold(maxTokens=2000))
    assert driver.signals.context_pct == 25


def test_a_models_own_window_joins_the_others(driver):
    general = {"status": "allowed", "unifiedWindows": {"five_hour": {"utilization": 0.29}}}
    opus = {"status": "rejected", "rateLimitType": "seven_day_opus", "resetsAt": 99}
    tell(driver, *({"type": "rate_limit_event", "rate_limit_info": i} for i in (general, opus)))
    assert driver.signals.windows == (
        Window("5h", 29, None, 18000),
        Window("7d-opus", 100, 99, 604800),
    )


def test_a_late_notice_gets_one_more_turn_and_no_more(driver):
    driver.deliver("n1", "hello")
    tell(driver, DONE)
    assert not driver.signals.finished
    tell(driver, DONE)
    assert (driver.signals.finished, driver.close_stdin) == (True, True)
    assert driver.signals.delivered == []


def test_a_failure_does_not_wait_for_a_notice(driver):
    driver.deliver("n1", "hello")
    tell(driver, {"type": "result", "is_error": True, "api_error": "usage_limit_reached"})
    assert (driver.signals.finished, driver.close_stdin) == (True, True)


def test_an_unknown_question_gets_an_error(driver):
    tell(driver, {"type": "control_request", "request_id": "q", "request": {"subtype": "consent"}})
    [answer] = sent(driver)
    assert (answer["response"]["request_id"], answer["response"]["subtype"]) == ("q", "error")


@pytest.mark.parametrize(("bypass", "mode"), [(False, "acceptEdits"), (True, "bypassPermissions")])
def test_bypass_only_when_asked(new_driver, bypass, mode):
    argv = new_driver("claude", bypass=bypass, model="--odd").launch("--brief").argv
    assert [word for word in argv if "permission-mode" in word] == [f"--permission-mode={mode}"]
    assert "--model=--odd" in argv
    assert "--brief" not in argv


def test_grants_become_rules(new_driver):
    allow = ("npm test", "WebFetch(domain:example.org)", "mcp__docs__search", "CronCreate", " ")
    driver = new_driver("claude", allow=allow)
    driver.launch("")
    settings = json.loads((driver.setup.scratch / "claude-settings.json").read_text())
    assert settings["permissions"]["allow"] == ["Bash", "Read", *allow[1:4]]
    assert {"WebSearch", "WebFetch", "CronCreate"} & {*settings["permissions"]["deny"]} == {
        "WebSearch"
    }
