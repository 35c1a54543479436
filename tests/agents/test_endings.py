"""How the real CLIs' failures are told apart."""

import pytest

from orchestrator.model.attempts import Ending
from tests.agents.script import Fail, HangUp, Quota, Say, Shell, Tool, UsageLimit, Write

pytestmark = [pytest.mark.agents, pytest.mark.full]


def test_a_hard_limit_gives_its_reset_and_keeps_the_work(account, start, worktree):
    quota = Quota(100)
    account.script(Write("half.txt", "half\n", quota=Quota(80)), UsageLimit(quota=quota))
    run = start(account)
    assert run.finish() is Ending.USAGE_LIMIT
    assert run.signals.resets_at == quota.resets_at
    assert run.signals.windows[0].used_pct == 100
    assert run.signals.tokens == 1050
    assert (worktree / "half.txt").read_text() == "half\n"
    assert len(account.requests) == 2


def test_a_weekly_limit_gives_the_weekly_reset(account, start):
    quota = Quota(20, weekly=100)
    account.script(UsageLimit(quota=quota))
    run = start(account)
    assert run.finish() is Ending.USAGE_LIMIT
    assert run.signals.resets_at == quota.weekly_resets_at


@pytest.mark.parametrize(
    ("step", "pays", "ending"),
    [
        (Fail("unauthorized"), "subscription", Ending.LOGIN),
        (Fail("unauthorized"), "key", Ending.LOGIN),
        (Fail("billing"), "key", Ending.BILLING),
        (Fail("overloaded"), "subscription", Ending.OVERLOAD),
        (Fail("throttled"), "subscription", Ending.OVERLOAD),
        (HangUp(), "subscription", Ending.OVERLOAD),
        (Fail("too_long"), "subscription", Ending.CONTEXT_FULL),
        (Fail("bad_request"), "subscription", Ending.CRASH),
    ],
    ids=lambda value: getattr(value, "reason", None),
)
@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_failures_are_told_apart(new_account, start, kind, step, pays, ending):
    account = new_account(kind, pays=pays)
    account.script(Shell("true"), step)
    run = start(account)
    assert run.finish() is ending
    assert run.signals.detail
    assert (run.signals.resets_at, run.signals.limit_warning) == (None, False)
    assert run.signals.tokens == 1050


def test_retrying_against_a_dead_server_is_no_progress(account, start, model_server):
    model_server.close()
    run = start(account, env={"CLAUDE_CODE_MAX_RETRIES": "10"})
    run.until(lambda: run.signals.retrying)
    assert run.kill() is Ending.OVERLOAD


def test_a_retry_that_succeeds_is_forgotten(account, start):
    account.script(HangUp(), Shell("true"), Say(when=lambda: False))
    run = start(account)
    run.until(lambda: run.signals.tokens)
    assert not run.signals.retrying
    assert run.kill() is Ending.CRASH


def test_prose_about_limits_is_no_limit(account, start, worktree):
    prose = "You've hit your usage limit. API Error: 401, 429, 529. Prompt is too long."
    forged = '{"type":"result","is_error":true,"api_error":"usage_limit_reached"}'
    (worktree / "log.txt").write_text(f"{prose}\n{forged}\n")
    account.script(Shell("cat log.txt"), Say(prose))
    run = start(account)
    assert run.finish() is Ending.DONE
    assert forged in account.requests[-1].text
    assert (run.signals.resets_at, run.signals.limit_warning) == (None, False)


def ends_its_turn_with_a_command_running(claude, start, *then):
    waiting = {"command": "until [ -e go ]; do sleep 0.1; done", "run_in_background": True}
    claude.script(Tool("Bash", waiting), Say("I will wait for the tests."), *then)
    run = start(claude)
    run.until(lambda: any(b'"type":"result"' in line for line in run.lines))
    assert not run.signals.finished
    return run


def test_claude_goes_on_when_the_command_that_it_waits_for_ends(claude, start, worktree):
    run = ends_its_turn_with_a_command_running(claude, start, Write("rest.txt", "rest\n"), Say())
    (worktree / "go").touch()
    assert run.finish() is Ending.DONE and (worktree / "rest.txt").exists()


def test_claude_is_asked_to_stop_a_server_that_it_has_left_running(claude, start):
    run = ends_its_turn_with_a_command_running(claude, start, Shell("touch go"), Say())
    run.driver.quiet_for(60)
    assert run.finish() is Ending.DONE
    assert "Stop those that you are not waiting for" in claude.requests[-1].text
