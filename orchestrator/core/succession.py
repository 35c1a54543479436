"""Decides when a lead leaves, when its place is vacant, and whose turn it is to take it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from capacity import Verdict
from orchestrator.core import branch, commands, facts, pool
from orchestrator.core.memory import Step

# A lead whose heartbeat is silent for this many seconds counts as frozen.
LEASE = 4.0
# Each place in the line waits this many seconds for the one before it.
TURN = 1.5
# A process whose own account is spent moves this many places back.
_SPENT_PLACES = 10


class Vacancy(NamedTuple):
    reason: str
    seconds: float


class Bid(NamedTuple):
    """How and why a process means to become the lead."""

    how: Literal["claim", "handover", "takeover"]
    reason: str | None
    packet: str | None = None
    asked: bool = False


def vacancy(
    lead: facts.Lead, handover: facts.Handover | None, *, alive: bool, unchanged: float
) -> Vacancy | None:
    """Return why nobody leads, if so. The lead has shown no change for `unchanged` seconds."""
    if handover:
        return Vacancy(f"{handover.to} did not accept the handover", unchanged)
    if not alive:
        return Vacancy(f"{lead.address} is gone", unchanged)
    if unchanged >= LEASE:
        return Vacancy(f"{lead.address} was silent for {LEASE:g} s", unchanged - LEASE)
    return None


def bid(
    address: str,
    line: Sequence[str],
    vacant: Vacancy,
    *,
    handover: facts.Handover | None = None,
    successor: str | None = None,
    is_spent: bool = False,
) -> Bid | None:
    """Return the bid of the process at `address` once its turn has come. The named one is first."""
    named = handover.to if handover else successor
    line = sorted(line, key=lambda each: each != named)
    place = line.index(address) if address in line else len(line)
    if vacant.seconds < (place + _SPENT_PLACES * is_spent) * TURN:
        return None
    if handover and named == address:
        return Bid("handover", handover.reason, handover.packet)
    return Bid("takeover", vacant.reason)


def departure(step: Step) -> commands.Departure | None:
    """Return how the lead should leave now, if it should."""
    state, request = step.state, step.memory.request
    if state.done and branch.is_known(step):
        return commands.Release("done")
    if state.done and branch.is_awaited(step):
        return None
    if state.done and step.memory.no_wait:
        return commands.Release("parked")
    if state.paused:
        why: facts.ReleaseReason = "halted" if state.paused.halted else "paused"
        return None if any(state.lanes()) else commands.Release(why)
    if request and request.kind == "release":
        return commands.Release("asked")

    own = pool.lead_account(state)
    verdict = pool.standing(state, own, step.now).verdict if own else None
    able = [
        candidate.address
        for candidate in step.memory.succession
        if not candidate.account
        or pool.standing(state, candidate.account, step.now).verdict is not Verdict.CRITICAL
    ]
    wanted = (request and request.to, state.successor, *able)
    successor = next((address for address in wanted if address in able), None)
    if successor is None:
        return None
    if request:
        return commands.HandOver(successor, "the developer asked for it")
    if verdict is Verdict.CRITICAL:
        return commands.HandOver(successor, f"{own} is critical")
    if verdict is Verdict.LOW and successor != state.successor:
        step.record(facts.Successor(address=successor))
    return None
