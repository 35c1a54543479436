"""`swarmlead run` in a pane, with the real CLIs as its interactive lanes."""

import re

import pytest

from handoff import all_packets, read_packet
from orchestrator.model import wire
from tests.agents.script import Fail, Say, Shell, UsageLimit, Write
from tests.agents.swarm import by_attempt, never, only
from tests.agents.test_interactive import use_before, wants_title
from tests.support.herdr import BACKENDS, HerdrServer
from tests.support.swarm import assert_valid_records, task

pytestmark = [pytest.mark.agents, pytest.mark.full]


def reply(request):
    return Shell(re.search(r'swarmlead reply \w{26} "done"', request.text)[0])


FINISH = (Write("a.txt", "a\n"), reply, Say())


def script(account, *attempts):
    step = by_attempt(*attempts)
    account.script(lambda request: Say("A title") if wants_title(request) else step(request))


@pytest.fixture
def codex(new_account):
    # With a ChatGPT login, this interface needs account routes that the model server lacks.
    return new_account("codex", pays="key")


@pytest.fixture(params=["claude", "codex"])
def account(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=BACKENDS)
def server(request, swarm):
    server = HerdrServer(request.param)
    try:
        yield server.start(swarm.env)
    finally:
        server.close()


@pytest.fixture
def run(swarm, server):
    """Runs task `a` on these accounts, and gives the reason for which the lead let go."""

    def run(*accounts, **settings):
        for each in accounts:
            use_before(each, swarm.repo)
        tasks = [task("a", touches=["a.txt", "half.txt"], transport="interactive")]
        swarm.plan(*accounts, tasks=tasks, max_attempts=1, **settings)
        server.run(server.pane, ["sh", "-c", 'cd "$0" && exec swarmlead run --no-wait', swarm.repo])
        return swarm.wait_for("released")["why"]

    return run


def test_at_a_usage_limit_screen_the_other_vendor_finishes(swarm, server, run, request):
    kinds = ("claude", "codex")
    first, second = map(request.getfixturevalue, kinds)
    panes_seen = []

    def note_panes(_):
        panes_seen.extend(wire.address_of(each["pane_id"]) for each in server.panes())
        return Shell("git status --short")

    script(first, [Write("half.txt", "half\n"), limit := UsageLimit()])
    script(second, [], [note_panes, *FINISH])

    assert run(first, second) == "done"

    assert swarm.accounts_used() == [f"{kind}@work" for kind in kinds]
    assert swarm.ends("next", "charged") == [("handoff", False), ("land", False)]
    assert swarm.facts("end")[0]["resets_at"] == pytest.approx(limit.quota.resets_at, abs=60)
    (packet,) = map(read_packet, all_packets(swarm.folder))
    assert (packet.reason, packet.dirty) == ("usage_limit", ["half.txt"])
    assert (swarm.landed("half.txt"), swarm.landed("a.txt")) == ("half\n", "a\n")

    panes = [opened["address"] for opened in swarm.facts("opened")]
    launches = [each for each in swarm.events("delegation") if each["state"] == "launched"]
    assert [(each["via"], each["target"]) for each in launches] == [("herdr", p) for p in panes]
    assert [pane in panes_seen for pane in panes] == [False, True]
    assert swarm.facts("message", reply_to=swarm.facts("opened")[1]["ask"], sender_task="T-a")
    assert swarm.facts("blocked") == []
    swarm.wait(lambda: len(server.panes()) == 1)
    assert_valid_records(swarm)


@pytest.mark.parametrize(
    ("account", "error", "ending", "then"),
    [
        ("claude", "overloaded", "overload", "retry"),
        ("codex", "too_long", "context_full", "handoff"),
    ],
    indirect=["account"],
)
@pytest.mark.soak
def test_a_vendors_error_is_no_failure_of_the_task(swarm, run, account, error, ending, then):
    script(account, [Write("half.txt", "half\n"), Fail(error)], FINISH)

    assert run(account) == "done"

    assert swarm.ends("ending", "next", "charged")[0] == (ending, then, False)
    assert swarm.landed("half.txt") == "half\n"


@only("claude")
@pytest.mark.soak
def test_a_hung_turn_stalls_although_its_timer_runs(swarm, run, account):
    script(account, [Say(when=never)])

    assert run(account, stall_timeout=10) == "parked"

    assert swarm.ends("ending", "charged") == [("stalled", True)]
    assert "esc to interrupt" in swarm.facts("end")[0]["detail"]
