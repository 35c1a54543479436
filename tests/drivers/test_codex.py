import pytest

from capacity import Window
from orchestrator.model.attempts import Ending
from tests.drivers.talk import begin, capture, sent, tell


@pytest.fixture
def driver(new_driver):
    return begin(new_driver("codex"))


def event(method, thread="main", **params):
    return {"method": method, "params": {"threadId": thread, **params}}


def failed(info):
    error = {"message": "It failed.", "codexErrorInfo": info}
    return event("turn/completed", turn={"status": "failed", "error": error})


def usage(thread, spent, in_use):
    figures = {"total": {"inputTokens": spent}, "last": {"totalTokens": in_use}}
    return event(
        "thread/tokenUsage/updated", thread, tokenUsage=figures | {"modelContextWindow": 950}
    )


def limits(**fields):
    return {"method": "account/rateLimits/updated", "params": {"rateLimits": fields}}


def test_captured_usage_limit(new_driver):
    events = capture("codex-app-server-usage-limit")
    driver = begin(new_driver("codex"), thread=events[0]["params"]["threadId"])
    tell(driver, *events)
    assert driver.ending(0) is Ending.USAGE_LIMIT
    assert [(w.id, w.used_pct) for w in driver.signals.windows] == [("5h", 100), ("7d", 10)]
    assert driver.signals.resets_at == driver.signals.windows[0].resets_at
    assert driver.signals.tokens == 1050


@pytest.mark.parametrize(
    ("info", "ending"),
    [
        ("usageLimitExceeded", Ending.USAGE_LIMIT),
        ("projectSpendLimitExceeded", Ending.BILLING),
        ({"httpConnectionFailed": {"httpStatusCode": 402}}, Ending.BILLING),
        ({"responseTooManyFailedAttempts": {"httpStatusCode": 529}}, Ending.OVERLOAD),
        ({"httpConnectionFailed": {"httpStatusCode": 404}}, Ending.MODEL),
        ("somethingNew", Ending.CRASH),
    ],
)
def test_error_codes(driver, info, ending):
    tell(driver, failed(info))
    assert driver.ending(0) is ending


def test_spent_credit_is_billing_unless_a_reset_is_coming(new_driver):
    depleted = {"rateLimitReachedType": "workspace_owner_credits_depleted"}
    window = {"usedPercent": 100, "windowDurationMins": 300, "resetsAt": 99}
    for extra, ending in [({}, Ending.BILLING), ({"primary": window}, Ending.USAGE_LIMIT)]:
        driver = begin(new_driver("codex"))
        tell(driver, limits(**depleted, **extra), failed("usageLimitExceeded"))
        assert driver.ending(0) is ending


def test_windows_are_named_by_length_and_model(driver):
    week = {"usedPercent": 7, "windowDurationMins": 10080, "resetsAt": 99}
    tell(driver, limits(primary=week), limits(limitId="x", limitName="Spark", primary=week))
    tell(driver, limits(primary=None))
    assert driver.signals.windows == (
        Window("7d", 7, 99, 604800),
        Window("7d-spark", 7, 99, 604800),
    )


def test_a_subagent_adds_tokens_but_neither_context_nor_an_ending(driver):
    tell(driver, usage("main", 100, 90), usage("main", 300, 450), usage("helper", 1000, 800))
    tell(driver, event("turn/completed", "helper", turn={"status": "completed"}))
    assert (driver.signals.tokens, driver.signals.context_pct) == (1300, 50)
    assert not driver.signals.finished


def test_a_refused_start_is_a_crash_with_its_reason(new_driver):
    driver = new_driver("codex")
    driver.launch("")
    tell(driver, {"id": sent(driver)[0]["id"], "error": {"message": "Bad config."}})
    assert (driver.ending(0), driver.signals.detail) == (Ending.CRASH, "Bad config.")
    assert driver.close_stdin


def test_a_refused_notice_does_not_spoil_the_attempt(driver):
    driver.deliver("n1", "hello")
    tell(driver, {"id": sent(driver)[0]["id"], "error": {"message": "no active turn"}})
    tell(driver, event("turn/completed", turn={"status": "completed"}))
    assert (driver.ending(0), driver.signals.delivered) == (Ending.DONE, [])


def test_requests_are_never_granted(driver):
    methods = ["item/permissions/requestApproval", "account/chatgptAuthTokens/refresh"]
    tell(driver, *(event(method, reason="network") | {"id": method} for method in methods))
    permissions, refresh = sent(driver)
    assert permissions["result"]["permissions"] == {}
    assert "error" in refresh
    assert driver.signals.denied == ["permissions: network"]
