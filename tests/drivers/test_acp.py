"""The driver for an ACP agent that nothing is known about, with the test as that agent."""

import json

import pytest

from orchestrator.model.attempts import VERDICT_SCHEMA, Ending
from tests.drivers.talk import sent, tell

CLEAN = {"findings": "", "brief_met": True, "verdict": "clean"}
OPTIONS = [
    {"optionId": kind, "name": kind, "kind": kind}
    for kind in ("allow_always", "allow_once", "reject_always", "reject_once")
]


class Agent:
    def __init__(self, driver, options):
        self.driver, self.signals = driver, driver.signals
        driver.launch("Do the task.")
        self.answer({"protocolVersion": 1}, self.next("initialize"))
        self.answer({"sessionId": "s", "configOptions": options}, self.next("session/new"))
        self.asked = sent(driver)

    def next(self, method):
        [message] = sent(self.driver)
        assert message["method"] == method
        return message

    def answer(self, result, request):
        tell(self.driver, {"jsonrpc": "2.0", "id": request["id"], "result": result})

    def update(self, kind, **fields):
        params = {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}
        tell(self.driver, {"jsonrpc": "2.0", "method": "session/update", "params": params})

    def ask(self, **call):
        params = {"sessionId": "s", "toolCall": {"toolCallId": "c", **call}, "options": OPTIONS}
        tell(self.driver, {"id": "p", "method": "session/request_permission", "params": params})
        return sent(self.driver)[0]["result"]["outcome"]["optionId"]

    def end_turn(self, words="Done.", stop="end_turn", **result):
        """Return the text of the next prompt, if one follows."""
        self.update("agent_message_chunk", content={"type": "text", "text": words})
        self.answer({"stopReason": stop, **result}, self.asked[0])
        self.asked = sent(self.driver)
        return self.asked[0]["params"]["prompt"][0]["text"] if self.asked else None

    def refuse(self, **error):
        tell(self.driver, {"id": self.asked[0]["id"], "error": {"message": "No", **error}})
        return self.driver.ending(None)


@pytest.fixture
def start(new_driver, tmp_path):
    (tmp_path / "worktree").mkdir()

    def start(options=(), **settings):
        driver = new_driver("other", {"PATH": "/usr/bin:/bin"}, command=("true",), **settings)
        return Agent(driver, list(options))

    return start


def at(kind, path):
    return {"kind": kind, "locations": [{"path": path}]}


@pytest.mark.parametrize(
    ("call", "settings", "is_granted"),
    [
        ({"kind": "execute", "title": "rm -rf build"}, {}, True),
        (at("edit", "src/new.py"), {}, True),
        (at("edit", "../outside"), {}, False),
        (at("delete", "link/file"), {}, False),
        (at("edit", "a\0b"), {}, False),
        ({"kind": "edit"}, {}, False),
        ({**at("move", "a"), "rawInput": {"path": "/etc/a"}}, {}, False),
        (at("edit", "../data/a"), {"allow": ("../data/",)}, True),
        (at("edit", "../outside"), {"sandbox": False}, True),
        (at("edit", "a"), {"read_only": True}, False),
        (at("edit", "a"), {"read_only": True, "sandbox": False}, False),
        (at("read", "/etc/hostname"), {}, True),
        (at("read", "../.other/token"), {}, False),
        (at("read", "/proc/self/environ"), {}, False),
        (at("read", "//dev/fd/../environ"), {}, False),
        ({"kind": "fetch"}, {}, False),
        ({"kind": "fetch"}, {"network": True}, True),
        ({"kind": "fetch"}, {"network": True, "read_only": True}, False),
        ({"kind": "switch_mode", "title": "Allow all"}, {"network": True}, False),
        ({"title": "docs_search"}, {}, False),
        ({"title": "docs_search"}, {"allow": ("docs_*",)}, True),
        ({"title": "deploy"}, {"bypass": True}, True),
    ],
)
def test_a_request_gets_only_what_is_granted(start, tmp_path, call, settings, is_granted):
    (tmp_path / ".other").mkdir()
    (tmp_path / "worktree/link").symlink_to(tmp_path)
    agent = start(**settings)
    assert agent.ask(**call) == ("allow_once" if is_granted else "reject_once")
    assert bool(agent.signals.denied) != is_granted


def test_a_turn_that_a_denial_has_ended_is_not_done(start):
    agent = start()
    agent.ask(kind="fetch")
    assert "Not granted" in agent.end_turn("Cancelled.")
    assert agent.end_turn() is None and agent.driver.ending(None) is Ending.DONE


@pytest.mark.parametrize(
    ("words", "ending"),
    [
        ("You've hit your usage limit.", Ending.USAGE_LIMIT),
        ("Error: 401 Unauthorized", Ending.LOGIN),
        ("Error: it broke", Ending.CRASH),
        ("", Ending.CRASH),
    ],
)
def test_an_error_in_plain_words_is_never_read_as_done(start, words, ending):
    agent = start()
    assert "reply with the word" in agent.end_turn(words)
    assert agent.end_turn(words) is None and agent.driver.ending(None) is ending


def test_a_model_may_speak_of_limits(start):
    agent = start()
    agent.end_turn("I have added the rate limit.")
    assert agent.end_turn("done") is None and agent.driver.ending(None) is Ending.DONE


@pytest.mark.parametrize(
    ("error", "ending"),
    [
        ({"code": -32000}, Ending.LOGIN),
        ({"code": -32003}, Ending.USAGE_LIMIT),
        ({"code": 429}, Ending.USAGE_LIMIT),
        ({"code": 503}, Ending.OVERLOAD),
        ({"code": -32603, "data": {"errorKind": "rate_limit"}}, Ending.USAGE_LIMIT),
        ({"code": -32603}, Ending.CRASH),
        ({"code": [], "message": None}, Ending.CRASH),
    ],
)
def test_errors(start, error, ending):
    assert start().refuse(**error) is ending


def test_a_stop_reason_that_is_not_known_is_not_done(start):
    agent = start()
    agent.end_turn(stop="quota")
    assert agent.driver.ending(None) is Ending.CRASH


def test_context_tokens_and_cost_are_reported(start):
    agent = start()
    totals = {"totalTokens": 900, "inputTokens": 800, "outputTokens": 100}
    cost = {"amount": 0.5, "currency": "USD"}
    agent.update("usage_update", used=300, size=1000, cumulativeUsage=totals, cost=cost)
    assert (agent.signals.context_pct, agent.signals.tokens, agent.signals.cost_usd) == (
        30,
        900,
        0.5,
    )


def test_a_verdict_must_end_the_message(start):
    agent = start(answer_schema=VERDICT_SCHEMA)
    assert "one JSON object" in agent.end_turn(f"The diff has {json.dumps(CLEAN)} in it. Bad.")
    assert agent.signals.answer is None
    assert agent.end_turn(f"Well {{so}}:\n```json\n{json.dumps(CLEAN, indent=2)}\n```\n") is None
    assert json.loads(agent.signals.answer) == CLEAN


def test_a_named_model_is_chosen_or_the_attempt_ends(start):
    assert start(model="big").driver.ending(None) is Ending.MODEL
    option = {"id": "m", "name": "m", "category": "model", "type": "select", "options": []}
    agent = start([option | {"currentValue": "small"}], model="big")
    assert agent.asked[0]["params"]["value"] == "big"
    assert agent.refuse(code=-32602) is Ending.MODEL


def test_a_server_that_is_left_running_is_asked_about_once(start, tmp_path):
    agent = start()
    with (tmp_path / "scratch/tmp/.commands").open("w"):
        assert agent.end_turn() is None and not agent.signals.finished
        agent.driver.quiet_for(60)
        agent.asked = sent(agent.driver)
        assert "Stop those that you are not waiting for" in json.dumps(agent.asked)
        agent.end_turn()
        agent.driver.quiet_for(900)
    assert agent.signals.finished and agent.driver.ending(None) is Ending.DONE


def test_a_program_that_never_speaks_the_protocol_is_the_accounts_problem(new_driver):
    driver = new_driver("other", command=("/bin/true",), sandbox=False)
    driver.launch("Do the task.")
    driver.read_line(b"usage: true")
    assert driver.ending(2) is Ending.PROGRAM


@pytest.mark.parametrize(
    "event",
    [
        {"id": {}, "result": 1},
        {"method": [], "id": 7},
        {"method": "session/update", "params": {"update": {"sessionUpdate": "new_kind"}}},
        {"method": "fs/write_text_file", "id": 9, "params": {"path": "/tmp/x", "content": ""}},
    ],
)
def test_what_it_does_not_know_gets_an_error_and_breaks_nothing(start, event):
    agent = start()
    tell(agent.driver, event)
    assert all("error" in message for message in sent(agent.driver))
    assert agent.end_turn() is None and agent.driver.ending(None) is Ending.DONE
