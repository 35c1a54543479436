"""When the lead's place is vacant, and whose turn it is."""

import pytest

from orchestrator.core import facts
from orchestrator.core.succession import LEASE, TURN, Vacancy, bid, vacancy

LEAD = facts.Lead(how="claim", address="lead", pid=1, started="")
TO_B = facts.Handover(to="b", reason="it is spent", packet="packet")


@pytest.mark.parametrize(
    ("handover", "alive", "unchanged", "expected"),
    [
        (None, True, LEASE - 0.1, None),
        (None, True, LEASE + 1, ("lead was silent for 4 s", 1)),
        (None, False, 0, ("lead is gone", 0)),
        (TO_B, True, 2, ("b did not accept the handover", 2)),
    ],
)
def test_a_place_is_vacant_after_a_death_a_silence_or_a_handover(
    handover, alive, unchanged, expected
):
    assert vacancy(LEAD, handover, alive=alive, unchanged=unchanged) == expected


@pytest.mark.parametrize(
    ("address", "situation", "place", "how"),
    [
        ("a", {}, 0, "takeover"),
        ("b", {}, 1, "takeover"),
        ("unlisted", {}, 2, "takeover"),
        ("b", {"successor": "b"}, 0, "takeover"),
        ("b", {"handover": TO_B, "successor": "a"}, 0, "handover"),
        ("a", {"handover": TO_B}, 1, "takeover"),
        ("a", {"is_spent": True}, 10, "takeover"),
    ],
)
def test_each_bids_when_its_turn_has_come(address, situation, place, how):
    def after(seconds):
        return bid(address, ["a", "b"], Vacancy("gone", seconds), **situation)

    assert after(place * TURN - 0.01) is None
    assert after(place * TURN).how == how
