"""Interactive lanes that get stuck: each ends, or reaches the developer."""

import pytest

from tests.herdr.swarm import PANES
from tests.support.swarm import account, task

SPINS = r"""
stty -echo
while :; do
    for glyph in '*' '+'; do
        ticks=$((ticks + 1))
        printf '\033[H\033[J%s Thinking (%ss, esc to interrupt)\n> ' "$glyph" $ticks
        sleep 0.3
    done
done
"""

# Once the agent has been idle for long, its keeper's look at the screen lasts until a stop comes.
SLOW_LOOK = """\
import pathlib, sys, time
if "orchestrator.herdr.pane_keeper" in sys.orig_argv:
    from orchestrator.herdr.pane_watch import SHORT_GRACE, PaneWatch, ScreenState
    see = PaneWatch._see
    def slowly(self, sight, now):
        see(self, sight, now)
        if sight.state is ScreenState.IDLE and now - self._steady_since >= SHORT_GRACE:
            pathlib.Path({shared!r}, "looking").touch()
            while not self._lane.stop_request():
                time.sleep(0.02)
    PaneWatch._see = slowly
"""


@pytest.mark.parametrize("script", ["exec sleep 600", SPINS], ids=["blank", "spinner"])
def test_a_screen_without_news_is_a_stall(swarm, script):
    agents = {"local": {"command": ["sh", "-c", script]}}
    swarm.write([task("a")], agents=agents, accounts=PANES, stall_timeout=3, max_attempts=1)
    swarm.run_in_pane("run", "--no-wait")
    assert swarm.marked("exit") == "3"
    assert [end["ending"] for end in swarm.facts("end")] == ["stalled"]


def test_an_agent_that_never_takes_enter_is_a_stall(swarm):
    swarm.plan([task("a")], "finish", "--swallow", "99", stall_timeout=6, max_attempts=1)
    swarm.run_in_pane("run", "--no-wait")
    assert swarm.marked("exit") == "3"
    assert [end["ending"] for end in swarm.facts("end")] == ["stalled"]


def test_a_forgotten_draft_reaches_the_developer_and_gets_no_key(swarm):
    swarm.plan([task("a")], "cue go; finish", stall_timeout=12)
    swarm.run_in_pane()
    swarm.marked("started-a-1")
    pane, agent = swarm.pane_of("a"), swarm.agent("a")
    swarm.server.client.call("pane.send_text", pane_id=pane, text="x")
    swarm.cue("go")

    assert "send or clear the text" in swarm.wait_for("blocked", escalation="C2")["needs"]
    assert agent.received.endswith(b"x") and len(agent.messages) == 1
    swarm.server.client.call("pane.send_keys", pane_id=pane, keys=["Backspace"])
    swarm.finishes()
    assert len(swarm.facts("blocked")) == len(swarm.facts("launch")) == 1


def test_a_secret_in_a_dialog_stays_out_of_the_journal(swarm):
    secret = "dummy-secret-value"
    accounts = [account("w1", transport="interactive", env={"SHOP_TOKEN": secret})]
    swarm.plan([task("a")], "cue never", accounts=accounts)
    swarm.run_in_pane()
    swarm.marked("started-a-1")
    swarm.agent("a").set("show", f"Log in with {secret}? [y/N]")
    assert "Log in with <redacted>" in swarm.wait_for("blocked")["needs"]
    assert secret not in (swarm.folder / "journal.ndjson").read_text()


def test_a_long_brief_is_named_and_still_says_how_to_answer(swarm):
    swarm.plan([task("a", brief="Many words. " * 2000)])
    swarm.run_in_pane()
    swarm.finishes()
    (message,), (opened,) = swarm.agent("a").messages, swarm.facts("opened")
    (brief,) = swarm.folder.glob("analysis_results/**/brief.md")
    assert message.startswith(f"Read {brief} ")
    assert f"`swarmlead reply {opened['ask']} " in message
    assert brief.read_text().count("Many words.") >= 2000


def test_an_interactive_codex_account_may_not_pay_by_a_variable(swarm):
    key = {"CODEX_API_KEY": "dummy-key"}
    for on_task, on_account in (({"transport": "interactive"}, {}), ({}, PANES[0])):
        codex = on_account | account("w1", "codex", env=key)
        swarm.write([task("a", **on_task)], accounts=[codex])
        refusal = swarm.cli("run", code=2, env=swarm.server.env).stderr
        assert "in a pane Codex ignores CODEX_API_KEY" in refusal
    assert swarm.folder is None


def test_an_ask_is_not_taken_back_by_the_notice_that_carries_it(swarm):
    swarm.plan([task("a")], "cue never")
    swarm.run_in_pane()
    swarm.marked("started-a-1")
    ask = swarm.cli("ask", "a", "Which colour?").stdout.strip()
    (message,) = swarm.wait(lambda: swarm.agent("a").messages[1:])
    assert f"swarmlead reply {ask} " in message
    assert "only rules out an answer by way of herdr-peers" in message


def test_an_idle_agent_hears_of_a_stop_that_comes_while_its_screen_is_read(swarm):
    (swarm.shared / "sitecustomize.py").write_text(SLOW_LOOK.format(shared=str(swarm.shared)))
    swarm.plan([task("a")], "echo half > half.txt", accounts=PANES[:1])
    swarm.run_in_pane(env={"PYTHONPATH": str(swarm.shared)})
    swarm.marked("looking")
    swarm.cli("cap", "@w1=5")
    swarm.wait_for("packet")
    assert "Reach a safe point" in swarm.agent("a").messages[-1]
