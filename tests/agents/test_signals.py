"""Quota, context, tokens and notices, as the real CLIs reveal them."""

from pathlib import Path
from threading import Event

import pytest

from capacity import Window
from orchestrator.model.attempts import Ending
from tests.agents.script import Quota, Say, Shell, Tool

pytestmark = [pytest.mark.agents, pytest.mark.full]

COMPACTS_AT = {"claude": 367_000, "codex": 244_800}
WAIT_FOR_GO = "touch waiting; until [ -e go ]; do sleep 0.1; done"


def never():
    return False


def test_quota_shows_in_mid_task(account, start):
    quota = Quota(92, weekly=30)
    account.script(Shell("true", quota=quota), Say(when=never))
    run = start(account)
    run.until(lambda: run.signals.windows)
    assert run.signals.windows == (
        Window("5h", 92, quota.resets_at, 5 * 3600),
        Window("7d", 30, quota.weekly_resets_at, 7 * 86400),
    )
    assert run.signals.limit_warning == (account.kind == "claude")
    assert (run.signals.finished, run.signals.resets_at) == (False, None)


def test_context_is_measured_against_the_compaction_point(account, start, model_server):
    account.script(Shell("true", input_tokens=COMPACTS_AT[account.kind] // 2), Say(when=never))
    run = start(account)
    run.until(lambda: run.signals.context_pct)
    assert run.signals.context_pct == 50
    assert not [request for request in model_server.requests if "count_tokens" in request.path]


@pytest.mark.parametrize(("share", "compacts"), [(0.99, False), (1.01, True)])
def test_the_cli_does_compact_at_that_point(account, start, share, compacts):
    tokens = int(COMPACTS_AT[account.kind] * share)
    account.script(Shell("true"), Shell("true", input_tokens=tokens), Say())
    run = start(account)
    assert run.finish() is Ending.DONE
    # The summary costs further requests.
    assert (len(account.requests) > 3) == compacts
    assert run.signals.context_pct < 1


def test_codex_context_follows_a_configured_limit(codex, start):
    config = Path(codex.env["CODEX_HOME"], "config.toml")
    config.write_text("model_auto_compact_token_limit = 100000\n" + config.read_text())
    codex.script(Say(input_tokens=60_000, output_tokens=0))
    run = start(codex)
    run.finish()
    assert run.signals.context_pct == 60


def test_tokens_are_counted_once(account, start):
    account.script(Shell("true", input_tokens=1000), Say(input_tokens=2000))
    run = start(account)
    run.finish()
    assert run.signals.tokens == 3100
    assert bool(run.signals.cost_usd) == (account.kind == "claude")


def test_claudes_cost_shows_in_mid_turn_and_asks_no_server(claude, start, model_server):
    claude.script(Shell("true", input_tokens=300_000), Say(when=never))
    run = start(claude)
    run.until(lambda: run.signals.cost_usd and len(claude.requests) == 2)
    so_far = run.signals.cost_usd
    assert run.driver.interrupt()
    run.finish()
    assert 0 <= run.signals.cost_usd - so_far <= 0.01
    assert model_server.requests == claude.requests


def test_an_interrupted_agent_reports_its_totals_and_exits(account, start):
    account.script(Shell("true"), Say(when=never))
    run = start(account)
    run.until(lambda: len(account.requests) == 2)
    # Known before any result, in case the agent has to be killed.
    run.until(lambda: run.signals.tokens)
    assert run.driver.interrupt()
    assert run.finish() is Ending.STOPPED
    assert run.signals.tokens == 1050
    assert bool(run.signals.cost_usd) == (account.kind == "claude")
    assert len(account.requests) == 2


def test_an_interrupt_ends_a_running_tool(account, start, worktree):
    account.script(Shell(WAIT_FOR_GO), Say())
    run = start(account)
    run.until((worktree / "waiting").exists)
    run.driver.deliver("n1", "This must not start another turn.")
    assert run.driver.interrupt()
    assert run.finish() is Ending.STOPPED
    assert len(account.requests) == 1


def test_notices_are_in_the_next_request(account, start, worktree):
    account.script(Shell(WAIT_FOR_GO), Say())
    run = start(account)
    run.until((worktree / "waiting").exists)
    run.driver.deliver("n1", '/clear "first" é')
    run.driver.deliver("n2", "second notice")
    # Claude Code acknowledges the brief in the same words.
    receipt, count = {"claude": (b'"queued"', 3), "codex": (b'"result":{"turnId"', 2)}[account.kind]
    run.until(lambda: sum(receipt in line for line in run.lines) == count)
    assert run.signals.delivered == []
    (worktree / "go").touch()
    assert run.finish() is Ending.DONE
    _, following = account.requests
    assert following.text.index('/clear "first" é') < following.text.index("second notice")
    assert run.signals.delivered == ["n1", "n2"]


def test_a_notice_before_the_first_request_arrives(account, start):
    account.script(Shell("true"), Say())
    run = start(account)
    run.driver.deliver("n1", "early notice")
    assert run.finish() is Ending.DONE
    assert "early notice" in account.requests[-1].text
    assert run.signals.delivered == ["n1"]


def test_a_notice_during_the_last_reply_does_not_hang(account, start):
    sent = Event()
    account.script(Say(when=sent.is_set), Say("Noted."))
    run = start(account)
    run.until(lambda: account.requests)
    run.driver.deliver("n1", "late notice")
    run.until(lambda: not run.driver.stdin)
    sent.set()
    assert run.finish() is Ending.DONE
    # It may lose the race with the end of the turn, but the report must be true.
    heard = "late notice" in account.requests[-1].text
    assert run.signals.delivered == (["n1"] if heard else [])


def test_a_notice_after_the_result_stays_undelivered(account, start):
    account.script(Say())
    run = start(account)
    run.until(lambda: run.signals.finished)
    run.driver.deliver("n1", "too late")
    assert run.finish() is Ending.DONE
    assert (run.signals.delivered, len(account.requests)) == ([], 1)


def test_claude_is_not_finished_while_a_subagent_works(claude, start):
    release = Event()

    def by_conversation(request):
        if "Start a helper." in request.text:
            return Say("Heard back." if release.is_set() else "Waiting.")
        return Say(input_tokens=300_000, when=release.is_set)

    helper = {"description": "Help", "prompt": "Look around.", "run_in_background": True}
    claude.script(Tool("Agent", helper), by_conversation)
    run = start(claude, "Start a helper.")
    run.until(lambda: any(b'"type":"result"' in line for line in run.lines))
    assert not run.signals.finished
    release.set()
    run.until(lambda: run.signals.tokens > 300_000)
    assert run.signals.context_pct < 1
    assert run.finish() is Ending.DONE
    assert run.signals.detail == "Heard back."
    assert run.signals.tokens == 3 * 1050 + 300_050
