"""What a pane's keeper makes of its agent's screen. Time passes only when a test says so."""

import itertools

import pytest

from orchestrator.herdr import pane_watch, resuming
from orchestrator.keeper.folder import LaneFolder, Orders, StopRequest
from orchestrator.keeper.relay import Relay
from orchestrator.keeper.watch import SHORT_GRACE
from orchestrator.mail.spool import VARIABLE, Spool, outbox_name
from orchestrator.model import wire
from orchestrator.model.attempts import Ending
from orchestrator.model.mail import LEAD, Mail
from orchestrator.system.files import read_json
from orchestrator.system.processes import Process
from tests.herdr.fakes import Clock, FakePane

STALL, STEP = 60, 0.5
ASK, BRIEFER = wire.new_id(), "local:w1:p1"


class Keeper:
    def __init__(self, folder, monkeypatch, kind="local"):
        self.pane, self.clock, self.lane = FakePane(), Clock(), LaneFolder(folder)
        monkeypatch.setattr(pane_watch, "Herdr", lambda *_, **__: self.pane)
        monkeypatch.setattr(pane_watch, "AwakeClock", lambda _: self.clock)
        monkeypatch.setenv("HERDR_SOCKET_PATH", str(folder / "unused.sock"))
        monkeypatch.setenv(VARIABLE, outbox_name("T-a", 1))
        orders = Orders(**dict.fromkeys(Orders._fields))._replace(
            task="T-a", attempt=1, address="local:x:lane1", kind=kind, stall_seconds=STALL
        )
        orders = orders._replace(pane=(self.pane.id, self.pane.terminal), ask=ASK, briefer=BRIEFER)
        self.lane.claim(Process.current())
        self.post, self.spool = Relay(folder / "mail", orders), Spool(folder / "mail")
        self.watch = pane_watch.PaneWatch(self.lane, orders, self.post, None)

    def runs_for(self, seconds):
        """Give the attempt's result, if it ends in that time."""
        end = self.clock.time + seconds
        while self.clock.time < end:
            self.clock.time += STEP
            if result := self.watch._poll():
                return result
        return None

    def send(self, text, kind="notice"):
        self.post.mailbox.deliver(1, mail := Mail(wire.new_id(), kind, LEAD, text))
        return mail.id

    def dialogs(self):
        """Those that it has reported to the lead, with None for the end of one."""
        views = (read_json(path)["signal"]["pane"] for path in self.spool.waiting())
        return [dialog for dialog, _ in itertools.groupby(view["dialog"] for view in views)]


@pytest.fixture
def keeper(tmp_path, monkeypatch):
    return Keeper(tmp_path, monkeypatch)


@pytest.mark.parametrize("spins", [False, True])
def test_a_screen_without_news_is_a_stall(keeper, spins):
    def draw():
        glyph = "*+"[(ticks := int(keeper.clock.time)) % 2]
        keeper.pane.screen = f"{glyph} Thinking ({ticks}s, esc to interrupt)\n> " if spins else ""

    keeper.pane.before_reading = draw
    assert keeper.runs_for(STALL - 1) is None
    assert keeper.runs_for(2).ending is Ending.STALLED


def test_an_agent_that_never_takes_enter_is_a_stall(keeper):
    keeper.pane.takes_enter = False
    keeper.send("Hello.")
    result = keeper.runs_for(2 * STALL)
    assert result.ending is Ending.STALLED and "does not take Enter" in result.detail


def test_a_pane_that_cannot_be_read_is_no_stall(keeper):
    def hang():
        raise pane_watch.HerdrError("unreachable", "no answer")

    keeper.pane.before_reading = hang
    assert keeper.runs_for(2 * STALL) is None


def test_an_agent_that_never_replies_is_reminded_once_and_then_gated(keeper):
    assert keeper.runs_for(STALL).ending is Ending.DONE
    (reminder,) = keeper.pane.messages
    assert "without an answer" in reminder and f"swarmlead reply {ASK} " in reminder


def test_a_forgotten_draft_reaches_the_developer_and_gets_no_key(keeper):
    keeper.pane.draft = "x"
    assert keeper.runs_for(2 * STALL) is None and keeper.pane.sent == []
    keeper.pane.draft = ""
    assert keeper.runs_for(STALL).ending is Ending.DONE
    before, draft, after = keeper.dialogs()
    assert before is after is None and "send or clear the text" in draft


def test_a_long_brief_is_named_and_still_says_how_to_answer(keeper):
    keeper.lane.brief.write_text("Many words. " * 2000)
    message = keeper.watch._brief()
    assert message.startswith(f"Read {keeper.lane.brief} ")
    assert f"`swarmlead reply {ASK} " in message


def test_an_ask_is_not_taken_back_by_the_notice_that_carries_it(keeper):
    ask = keeper.send("Which colour?", "ask")
    keeper.runs_for(5)
    (message,) = keeper.pane.messages
    assert f"swarmlead reply {ask} " in message
    assert "only rules out an answer by way of herdr-peers" in message


def test_an_idle_agent_hears_of_a_stop_that_comes_while_its_screen_is_read(keeper):
    def stop():
        keeper.pane.before_reading = lambda: None
        keeper.lane.request_stop(StopRequest(30, 5, keeper.send("Reach a safe point.")))

    keeper.runs_for(2 * SHORT_GRACE)
    keeper.pane.before_reading = stop
    assert keeper.runs_for(30).ending is Ending.STOPPED
    assert "Reach a safe point" in keeper.pane.messages[-1]


@pytest.mark.parametrize(("kind", "tries"), [("claude", 3), ("local", 0)])
def test_the_resume_command_is_reported_until_herdr_takes_it(tmp_path, monkeypatch, kind, tries):
    answers, reports = iter([False, False, True]), []
    monkeypatch.setattr(
        resuming, "replace_command", lambda _, *about: reports.append(about) or next(answers)
    )
    Keeper(tmp_path, monkeypatch, kind).runs_for(5)
    assert reports == [(FakePane.id, kind)] * tries
