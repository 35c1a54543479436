"""Lanes of the real CLIs that hand off in mid-task, through `swarmlead run`."""

import json
import re
from dataclasses import replace

import pytest

from tests.agents.script import Fail, Quota, Say, Shell, Write
from tests.agents.swarm import FINISH, by_attempt, never, only, works_until_told
from tests.agents.test_signals import COMPACTS_AT
from tests.support.swarm import task

pytestmark = pytest.mark.agents


def packet_of(swarm):
    (accepted,) = swarm.facts("accepted")
    return json.loads(swarm.cli("handoff", "show", "--task", "a", "--json").stdout), accepted


def test_at_92_percent_the_other_vendor_finishes_the_task(swarm, new_account):
    kinds = ("claude", "codex")
    first, second = map(new_account, kinds)
    first.script(Write("half.txt", "half\n", quota=Quota(92)), works_until_told())
    second.script(Shell("git status --short"), *FINISH)
    gates = ["grep -x half half.txt", "test -f a.txt"]
    swarm.plan(first, second, tasks=[task("a", gates=gates)])

    swarm.cli("run")

    assert swarm.accounts_used() == [f"{kind}@work" for kind in kinds]
    assert swarm.ends("next", "reason", "charged") == [
        ("handoff", "capacity_critical", False),
        ("land", None, False),
    ]
    assert swarm.facts("capacity", account=f"{first.kind}@work", headroom=8, source="agent")
    packet, accepted = packet_of(swarm)
    assert (packet["done"], packet["next"]) == (["the first half"], ["write a.txt"])
    assert packet["from"]["capacity"] == "critical 8% @work"
    assert accepted["by"] == swarm.facts("launch")[1]["address"]
    assert "the first half" in second.requests[0].text
    assert "?? half.txt" in second.requests[1].text
    assert (swarm.landed("half.txt"), swarm.landed("a.txt")) == ("half\n", "a\n")
    assert {run["exit_code"] for run in swarm.events("gate_run")} == {0}
    work = swarm.cli("logs", "a").stdout
    order = r"\n> (Write|Edit|Shell) .*half.txt.*hands off.*\n> \w+ git status --short\n.*\?\? half"
    assert re.search(order, work, re.S) and "\n{" not in work, work
    assert "\n{" in swarm.cli("logs", "a", "--raw").stdout


@only("claude")
@pytest.mark.soak
def test_after_the_grace_period_the_packet_is_written_without_notes(swarm, account, new_account):
    other = new_account("codex" if account.kind == "claude" else "claude")
    account.script(Write("half.txt", "half\n", quota=Quota(92)), Say(when=never))
    other.script(*FINISH)
    swarm.plan(account, other, handoff_grace="1s")

    swarm.cli("run")

    assert swarm.ends("ending", "next", "charged")[0] == ("stopped", "handoff", False)
    packet, _ = packet_of(swarm)
    assert not packet.get("done")
    assert "left no notes" in packet["not_verified"][0]
    assert swarm.landed("half.txt") == "half\n"


@only("claude")
@pytest.mark.soak
def test_a_task_that_finishes_on_its_last_percent_lands(swarm, account):
    if_told_to_stop = Shell("swarmlead notify lead done"), Say()
    account.script(Write("a.txt", "a\n"), Say(quota=Quota(92)), *if_told_to_stop)
    swarm.plan(account)

    swarm.cli("run", "--no-wait")

    assert swarm.ends("next") == [("land",)]


@only("codex")
def test_context_pressure_starts_a_fresh_conversation_on_the_same_account(
    swarm, account, new_account
):
    idle = new_account("codex" if account.kind == "claude" else "claude")
    tokens = int(COMPACTS_AT[account.kind] * 0.65)
    working = works_until_told()

    def with_a_large_context(request):
        return replace(working(request), input_tokens=tokens)

    first = [Write("half.txt", "said-only-once\n"), with_a_large_context]
    account.script(by_attempt(first, FINISH))
    swarm.plan(account, idle)

    swarm.cli("run")

    assert swarm.accounts_used() == [f"{account.kind}@work"] * 2
    assert swarm.ends("reason", "charged") == [("context_pressure", False), (None, False)]
    assert packet_of(swarm)[0]["done"] == ["the first half"]
    assert "said-only-once" not in account.requests[-1].text
    assert swarm.landed("half.txt") == "said-only-once\n"
    assert idle.requests == []


@only("claude")
@pytest.mark.soak
def test_a_full_context(swarm, account):
    def refuses_the_first_conversation(request):
        return next(finish) if "T-a, attempt 2" in request.text else Fail("too_long")

    finish = iter(FINISH)
    account.script(Write("half.txt", "said-only-once\n"), refuses_the_first_conversation)
    swarm.plan(account, max_attempts=1)

    swarm.cli("run")

    assert swarm.ends("ending", "reason", "charged") == [
        ("context_full", "context_pressure", False),
        ("done", None, False),
    ]
    assert packet_of(swarm)[0]["reason"] == "context_pressure"
    assert "said-only-once" not in account.requests[-1].text
    assert swarm.landed("half.txt") == "said-only-once\n"
