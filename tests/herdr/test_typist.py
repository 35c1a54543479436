"""The typist against a terminal program in a pane. Its clock moves only when a test says so."""

from dataclasses import replace

import pytest

from orchestrator.herdr.screens import look
from orchestrator.herdr.typist import Typist
from tests.support.herdr import until
from tests.support.terminal_agent import PASTE_END, PASTE_START, Controls

ENTER = b"\r"


def pasted(text):
    return f"{PASTE_START}{text}{PASTE_END}".encode()


class Desk:
    def __init__(self, server, folder):
        self.server = server
        self.agent = Controls(folder)
        self.pane = server.new_pane()
        self.typist = Typist(server.client, "other")
        self.now = 0

    def start(self, *options):
        self.server.run(self.pane, self.agent.command(*options))
        self.server.wait_for(self.pane, "Terminal agent")

    def queue(self, *texts):
        for text in texts:
            self.typist.queue(text, text)

    def advance(self, seconds):
        self.now += seconds
        return self.typist.advance(self.pane, self.now)

    def sees(self, **expected):
        def matches():
            sight = look(self.server.client, self.pane, "other")
            return all(getattr(sight, name) == value for name, value in expected.items())

        until(matches, lambda: f"{expected} in:\n{self.server.screen(self.pane)}")

    def type_once(self):
        before = len(self.sent)
        until(lambda: self.advance(1) and len(self.sent) > before, "the typist to type")

    def deliver(self):
        # In small steps, so that a slow machine does not look like a lost key.
        until(lambda: self.advance(0.05) and not self.typist.pending, lambda: self.typist.trouble)

    def types_nothing(self):
        before = self.sent
        for _ in range(4):
            self.advance(100)
        return self.sent == before

    def person_types(self, text):
        self.server.client.call("pane.send_text", pane_id=self.pane, text=text)

    @property
    def sent(self):
        # The first one started the program.
        return self.server.calls("pane.send_input", "agent.prompt")[1:]


@pytest.fixture
def desk(herdr_server, tmp_path):
    return Desk(herdr_server, tmp_path / "agent")


def test_messages_arrive_once_whole_and_in_order(desk):
    desk.start()
    texts = ["one", "two\nlines", "wider than the pane " * 15 + "é", "long\n" * 3000 + "end"]
    desk.queue(*texts, "one")
    desk.deliver()
    desk.queue("one")
    assert desk.types_nothing()
    assert desk.agent.messages == desk.typist.delivered == texts
    assert desk.agent.received == b"".join(pasted(text) + ENTER for text in texts)


def test_a_message_cannot_press_keys(desk):
    desk.start()
    desk.queue(f"a{PASTE_END}\r\x03b\ud800")
    desk.deliver()
    assert desk.agent.messages == ["a\ufffd[201~\n\ufffdb\ufffd"]


def test_typed_but_not_submitted(desk):
    desk.start("--swallow", "1")
    desk.queue("A", "B")
    desk.type_once()
    desk.sees(draft="A")
    desk.type_once()
    until(lambda: desk.agent.received == pasted("A") + ENTER)
    desk.advance(0.5)
    assert desk.typist.pending
    assert desk.typist.delivered == []
    desk.deliver()
    assert desk.agent.messages == desk.typist.delivered == ["A", "B"]
    assert desk.agent.received == pasted("A") + ENTER * 2 + pasted("B") + ENTER


def test_an_enter_that_is_never_taken_is_trouble(desk):
    desk.start("--swallow", "1000")
    desk.queue("A", "B")
    desk.type_once()
    desk.sees(draft="A")
    until(lambda: desk.advance(5) and desk.typist.trouble)
    assert "message A" in desk.typist.trouble
    assert "Enter" in desk.typist.trouble
    assert desk.typist.delivered == []
    assert [call["text"] for call in desk.sent if "text" in call] == ["A"]


def test_no_enter_once_a_person_has_added_to_our_text(desk):
    desk.start("--swallow", "1")
    desk.queue("A")
    desk.type_once()
    desk.sees(draft="A")
    desk.type_once()
    desk.person_types("x")
    desk.sees(draft="Ax")
    assert desk.types_nothing()
    assert "draft" in desk.typist.trouble
    assert desk.agent.messages == []


@pytest.mark.parametrize("draft", ["half a thought", "A"])
def test_a_persons_draft_holds_messages_back(desk, draft):
    desk.start()
    desk.person_types(draft)
    desk.sees(draft=draft)
    desk.queue("A")
    assert desk.types_nothing()
    desk.person_types("\r")
    desk.deliver()
    assert desk.agent.messages == [draft, "A"]
    assert desk.typist.trouble is None


def test_a_message_that_a_person_submits_is_not_sent_again(desk):
    desk.start()
    text = "a notice that someone else pressed Enter on"
    desk.queue(text)
    desk.type_once()
    desk.person_types("\r")
    desk.server.wait_for(desk.pane, f"  {text}")
    desk.sees(draft=None, has_input=True)
    assert desk.types_nothing()
    assert desk.agent.messages == desk.typist.delivered == [text]


@pytest.mark.parametrize("screen", ["permission", "login", "payment", "usage_limit", "starting"])
def test_a_nudge_approves_no_dialog(desk, screen):
    desk.agent.set("show", screen)
    desk.start()
    desk.sees(state={"usage_limit": "usage_limit", "starting": "unknown"}.get(screen, "dialog"))
    desk.queue("yes")
    assert desk.types_nothing()
    assert desk.agent.received == b""
    assert desk.typist.trouble
    desk.agent.clear("show")
    desk.deliver()
    assert (desk.agent.messages, desk.agent.answered) == (["yes"], [])


def test_a_dialog_that_follows_the_paste_gets_no_enter(desk):
    desk.start("--dialog-on-paste", "permission")
    desk.queue("A")
    desk.type_once()
    desk.sees(state="dialog")
    assert desk.types_nothing()
    assert "Do you want to proceed?" in desk.typist.trouble
    desk.agent.clear("show")
    desk.deliver()
    assert desk.agent.received == pasted("A") + ENTER
    assert (desk.agent.messages, desk.agent.answered) == (["A"], [])


def test_a_pane_reported_as_blocked_gets_no_key(desk):
    desk.start()
    report = {"pane_id": desk.pane, "source": "test", "agent": "other", "state": "blocked"}
    desk.server.client.call("pane.report_agent", **report)
    desk.sees(state="unknown", has_input=True)
    desk.queue("A")
    assert desk.types_nothing()
    assert "blocked" in desk.typist.trouble


def test_a_working_agent_gets_its_message(desk):
    desk.start("--run", 'until [ -e "$TERMINAL_AGENT/go" ]; do sleep 0.1; done; cat')
    desk.queue("brief")
    desk.deliver()
    desk.sees(state="working")
    desk.queue("notice")
    desk.deliver()
    assert desk.agent.messages == ["brief", "notice"]
    desk.agent.set("go")
    desk.sees(state="idle")


def test_a_paste_lost_to_a_starting_program_is_repeated(desk):
    desk.agent.set("deaf")
    desk.start()
    desk.queue("brief")
    desk.type_once()
    until(lambda: desk.agent.received == pasted("brief"))
    desk.agent.clear("deaf")
    desk.type_once()
    desk.deliver()
    assert desk.agent.messages == ["brief"]


def test_a_program_that_never_shows_a_paste_is_not_flooded(desk):
    desk.agent.set("deaf")
    desk.start()
    desk.queue("brief")
    for _ in range(20):
        desk.advance(100)
    assert [call.get("text") for call in desk.sent] == ["brief"] * 3
    assert "has not shown it" in desk.typist.trouble


@pytest.mark.parametrize("text", ["brief", "a long brief\n" * 100 + "end"], ids=len)
def test_a_paste_that_was_only_late_does_not_arrive_twice(desk, text):
    desk.agent.set("frozen")
    desk.start()
    desk.queue(text)
    desk.type_once()
    desk.type_once()
    desk.agent.clear("frozen")
    desk.deliver()
    assert desk.agent.messages == [text]


def test_acknowledged_messages_are_not_typed_and_merge_with_nothing(desk):
    desk.start()
    desk.queue("pasted", "waiting", "last")
    desk.type_once()
    desk.sees(draft="pasted")
    for name in ("waiting", "pasted", "pasted", "never queued"):
        desk.typist.acknowledge(name)
    desk.deliver()
    assert desk.agent.messages == ["last"]
    assert desk.typist.delivered == ["waiting", "pasted", "last"]


def test_the_next_message_waits_for_an_acknowledged_paste_that_is_on_its_way(desk):
    desk.agent.set("frozen")
    desk.start()
    desk.queue("late", "next")
    desk.type_once()
    desk.typist.acknowledge("late")
    for _ in range(3):
        desk.advance(1)
    desk.agent.clear("frozen")
    desk.deliver()
    assert desk.agent.messages == ["next"]


def test_a_slow_probe_reads_unknown_and_loses_nothing(desk):
    desk.start()
    desk.typist = Typist(replace(desk.server.client, timeout=0.5), "other")
    desk.queue("A")
    with desk.server.slow("pane.read"):
        assert [desk.advance(100).state for _ in range(2)] == ["unknown"] * 2
    assert desk.sent == []
    assert "cannot be read" in desk.typist.trouble
    desk.deliver()
    assert desk.agent.messages == ["A"]


def test_keys_whose_answers_are_lost_are_not_repeated(desk):
    desk.start()
    desk.queue("A", "B")
    with desk.server.unanswered("pane.send_input"):
        desk.deliver()
    assert desk.agent.received == pasted("A") + ENTER + pasted("B") + ENTER


def test_a_refused_paste_is_trouble_until_it_works(desk):
    desk.start()
    desk.queue("A")
    with desk.server.failing("pane.send_input", code="pane_send_failed"):
        until(lambda: desk.advance(20) and desk.typist.trouble)
    assert "Herdr" in desk.typist.trouble
    desk.deliver()
    assert desk.agent.messages == ["A"]


def test_a_moved_pane_is_followed_and_a_closed_one_is_trouble(desk):
    desk.start()
    desk.queue("A")
    desk.type_once()
    desk.pane = desk.server.move(desk.pane)
    desk.deliver()
    assert desk.agent.messages == ["A"]
    desk.queue("B")
    desk.server.client.call("pane.close", pane_id=desk.pane)
    assert desk.advance(1).state == "gone"
    assert desk.typist.pending
    assert "gone" in desk.typist.trouble
