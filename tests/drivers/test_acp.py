"""The driver for an ACP agent that nothing is known about, with the test as that agent."""

import json

import pytest

from orchestrator.model.attempts import VERDICT_SCHEMA, Ending
from orchestrator.model.usage import Price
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

    def finish(self, words="Done."):
        """End the turn, and answer the question that follows."""
        assert "reply with the word" in self.end_turn(words)
        assert self.end_turn("done") is None
        return self.driver.ending(None)

    def refuse(self, **error):
        tell(self.driver, {"id": self.asked[0]["id"], "error": {"message": "No", **error}})
        return self.driver.ending(None)


@pytest.fixture
def start(new_driver, tmp_path):
    (tmp_path / "worktree").mkdir()

    def start(options=(), **settings):
        driver = new_driver("other", {"PATH": "/usr/bin:/bin"}, **{"command": ("true",)} | settings)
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
        (at("read", ".."), {}, False),
        (at("search", "link"), {}, False),
        (at("search", "/"), {}, False),
        (at("search", "../missing"), {}, False),
        ({"kind": "search", "rawInput": {"paths": [".", ".."]}}, {}, False),
        (at("search", "."), {}, True),
        (at("search", "missing"), {}, True),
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


@pytest.mark.parametrize(
    ("program", "folder", "is_login"),
    [
        ("uv", ".cache/uv", False),
        ("bun", ".bun", False),
        ("docker", ".docker", False),
        ("gh", ".config/gh", False),
        ("agent", ".config/agent", True),
    ],
)
def test_a_launchers_folders_are_not_the_agents(start, tmp_path, program, folder, is_login):
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / program).symlink_to("/bin/true")
    agent = start(command=(str(tmp_path / program), "run", "x"))
    assert (agent.ask(**at("read", f"../{folder}/a")) == "reject_once") == is_login


def test_a_turn_that_a_denial_has_ended_is_not_done(start):
    agent = start()
    agent.ask(kind="fetch")
    assert "Not granted" in agent.end_turn("Cancelled.")
    assert agent.finish() is Ending.DONE


@pytest.mark.parametrize("has_worked", [False, True])
@pytest.mark.parametrize(
    ("words", "ending"),
    [
        ("You've hit your usage limit.", Ending.USAGE_LIMIT),
        ("Error: 401 Unauthorized", Ending.LOGIN),
        ("5-hour limit reached ∙ resets 3pm", Ending.USAGE_LIMIT),
        ("You have exhausted your capacity on this model.", Ending.USAGE_LIMIT),
        ("Monthly request limit exceeded.", Ending.USAGE_LIMIT),
        ("You have run out of credits.", Ending.BILLING),
        ("Upgrade your plan to continue", Ending.BILLING),
        ("Kontingent aufgebraucht", Ending.PROGRAM),
        ("Error: it broke", Ending.PROGRAM),
        ("", Ending.PROGRAM),
    ],
)
def test_an_error_in_plain_words_is_never_read_as_done(start, words, ending, has_worked):
    agent = start()
    if has_worked:
        agent.update("tool_call", toolCallId="c", title="ls", status="completed")
    assert "reply with the word" in agent.end_turn(words)
    assert agent.end_turn(words) is None and agent.driver.ending(None) is ending


def test_a_limit_whose_words_change_is_not_done_and_delivers_no_notice(start):
    agent = start()
    agent.driver.deliver("n", "News.")
    assert "News." in agent.end_turn()
    for seconds in (59, 58, 57, 56):
        agent.end_turn(f"Back in {seconds} s, when it resets")
    assert (agent.driver.ending(None), agent.signals.delivered) == (Ending.USAGE_LIMIT, [])


def test_the_question_costs_neither_the_last_words_nor_a_model_that_repeats_itself(start):
    agent = start()
    assert agent.finish("I wrote a.py.") is Ending.DONE and agent.signals.detail == "I wrote a.py."
    agent = start()
    agent.end_turn("Finished.", usage={"inputTokens": 5, "outputTokens": 1, "totalTokens": 6})
    agent.end_turn("Finished.", usage={"inputTokens": 9, "outputTokens": 2, "totalTokens": 11})
    assert agent.driver.ending(None) is Ending.DONE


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
        agent.asked = sent(agent.driver)
        agent.end_turn("done")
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
    assert agent.finish() is Ending.DONE


@pytest.mark.parametrize(("model", "is_open"), [("amazon-bedrock/a", True), ("openai/a", False)])
def test_opencode_gets_only_its_providers_cloud(new_driver, tmp_path, model, is_open):
    clouds = (tmp_path / ".aws", tmp_path / ".azure")
    for folder in (*clouds, tmp_path / "worktree"):
        folder.mkdir()
    driver = new_driver("opencode", command=("/bin/true",), model=model, hidden=clouds)
    driver.launch("Do the task.")
    assert [driver._sandbox._for_agent().access(each) != "hide" for each in clouds] == [
        is_open,
        False,
    ]


def test_geminis_tokens_have_the_highest_price_if_it_keeps_no_record(new_driver, tmp_path):
    (tmp_path / "worktree").mkdir()
    agent = Agent(new_driver("gemini", command=("/bin/true",), price=Price(1, 0.1, 10)), [])
    agent.update("usage_update", used=20_000, size=100_000)
    assert agent.refuse(code=429) is Ending.USAGE_LIMIT
    assert (agent.signals.tokens, agent.signals.cost_usd) == (20_000, 0.2)


class Resumed(Agent):
    """It has been asked to open the session `s` again, if it is able to."""

    def __init__(self, new_driver, able):
        self.driver = new_driver("other", command=("/bin/true",), sandbox=False, resume="s")
        self.signals = self.driver.signals
        self.driver.launch("Go on.")
        self.answer({"protocolVersion": 1, "agentCapabilities": able}, self.next("initialize"))
        self.asked = sent(self.driver)

    def has_used(self, tokens, dollars):
        totals = {"totalTokens": tokens, "inputTokens": tokens, "outputTokens": 0}
        cost = {"amount": dollars, "currency": "USD"}
        self.update("usage_update", used=1, size=10, cumulativeUsage=totals, cost=cost)


@pytest.mark.parametrize(
    ("able", "method"),
    [({"loadSession": True}, "load"), ({"sessionCapabilities": {"resume": {}}}, "resume")],
)
def test_a_replay_is_not_part_of_the_attempt(new_driver, able, method):
    agent = Resumed(new_driver, able)
    assert agent.asked[0]["method"] == f"session/{method}"
    refused = [{"type": "content", "content": {"type": "text", "text": "Read-only file system"}}]
    call = {"toolCallId": "c", "title": "touch", "status": "failed", "content": refused}
    agent.update("tool_call", **call)
    agent.update("agent_message_chunk", content={"type": "text", "text": "Error: 429"})
    agent.has_used(900, 2)
    agent.answer({}, agent.asked[0])
    agent.asked, signals = sent(agent.driver), agent.signals
    assert agent.asked[0]["params"]["prompt"][0]["text"] == "Go on."
    agent.has_used(1000, 2.5)
    assert agent.finish("Fixed.") is Ending.DONE
    assert (signals.tokens, signals.cost_usd, signals.detail) == (100, 0.5, "Fixed.")
    assert (signals.conversation, signals.cannot_resume, signals.denied) == ("s", False, [])


@pytest.mark.parametrize("how", ["unable", "refuses", "exits"])
def test_a_session_that_does_not_load_gets_no_message(new_driver, how):
    agent = Resumed(new_driver, {"loadSession": how != "unable"})
    if how == "refuses":
        agent.refuse(code=-32002)
    assert agent.signals.finished == (how != "exits")
    assert agent.driver.ending(1) is not Ending.DONE and sent(agent.driver) == []
    assert agent.signals.cannot_resume and agent.signals.conversation is None


def test_an_agent_that_cannot_load_sessions_names_no_conversation(start):
    assert start().signals.conversation is None
