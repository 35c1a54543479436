"""The stand-in prints what ak's published schemas describe."""

import json
import subprocess

import pytest

from tests.support.schemas import validate


def ask(standin, command, **variables):
    env = standin.env(**variables)
    result = subprocess.run(["ak", *command.split()], env=env, capture_output=True)
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    "account",
    [
        {"headroom": 64.5, "resets_at": 4_000_000_000},
        {"headroom": 0},
        {},
        {"status": "rate_limited"},
        {"status": "expired"},
    ],
)
def test_readings_conform(standin, account):
    standin.set_account("codex-glm", "w", **account)
    validate(ask(standin, "capacity codex-glm @w --json"), "ak/capacity-v1.json")
    validate(ask(standin, "pick codex-glm @w --json"), "ak/pick-v1.json")


def test_a_capped_reading_of_the_own_account_conforms(standin):
    variables = {"AGENTKIT_ACTIVE_ACCOUNT": "codex/@w1", "AGENTKIT_CAPACITY_CAP": "@w1=8"}
    answer = ask(standin, "capacity --self --json", **variables)
    validate(answer, "ak/capacity-v1.json")
    assert (answer["verdict"], answer["headroom_pct"], answer["capped"]) == ("critical", 8, True)


def test_a_pick_refused_over_a_lease_conforms(standin):
    ask(standin, "lease codex @w1 --owner a:1 --json")
    answer = ask(standin, "pick codex @w1 --owner a:2 --allow-unknown --json")
    validate(answer, "ak/pick-v1.json")
    assert answer["chosen"] == []


def test_leases_conform(standin):
    granted = ask(standin, "lease codex @w1 --owner local:a:1 --purpose demo --json")
    listing = ask(standin, "lease ls --json")
    validate(listing, "ak/leases-v1.json")
    assert granted == {**listing["leases"][0], "renewed": False}
