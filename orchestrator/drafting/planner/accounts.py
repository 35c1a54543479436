"""Chooses the account that plans, and the next one when that has a problem."""

import time
from contextlib import ExitStack

import capacity
from capacity import Account, Assessment, Verdict
from capacity.ak import Ak
from orchestrator.core import pool
from orchestrator.core.state import State
from orchestrator.drafting.planner.seat import Seats
from orchestrator.errors import CommandError, WrongState
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.plan.logins import Logins, NoLogin
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.model import Settings
from orchestrator.text import one_line, say, utc


class PlannerAccounts:
    """Holds the seat of one account at a time, until `close`."""

    def __init__(
        self, settings: Settings, logins: Logins, ak: Ak, seats: Seats, state: State | None
    ) -> None:
        """`state` is that of the plan, if it has started."""
        self._settings, self._logins, self._ak, self._seats = settings, logins, ak, seats
        self._state, self._stored = state, StoredSettings.take(settings)
        self._entries = {entry.account: entry for entry in settings.pool()}
        self._unusable: dict[Account, str] = {}
        self._seat, self._seated = ExitStack(), list[Account]()
        self._queue = self._ranked()

    def current(self) -> Account:
        """Return the account to plan with. Raise, with each one's cause, if none is left."""
        while self._queue and self._seated != self._queue[:1]:
            self.close()
            account = self._queue[0]
            try:
                self._logins.env(account)
                self._seat.enter_context(self._seats.held(self._entries[account]))
                self._seated = [account]
            except (NoLogin, WrongState) as error:
                self._drop(account, str(error))
        if not self._queue:
            causes = "".join(f"\n  {account}: {why}" for account, why in self._unusable.items())
            raise CommandError(f"no account can plan now; see `swarmlead doctor`{causes}")
        return self._queue[0]

    def give_up(self, account: Account, result: AttemptResult) -> None:
        """Do without an account whose attempt has ended on a problem of its own."""
        until = f" until {utc(result.resets_at)}" if result.resets_at else ""
        self._drop(account, f"{result.ending}{until}: {one_line(result.detail, 400)}")
        if result.ending is Ending.USAGE_LIMIT or result.capped:
            for other in [each for each in self._queue if each.vendor == account.vendor]:
                self._drop(other, f"it would only get around the limit of {account}")

    def prefer_others(self, account: Account) -> None:
        """Let another vendor go next, if there is one, as this one may be unable to plan at all."""
        self._queue.sort(key=lambda each: each.vendor == account.vendor)

    def close(self) -> None:
        self._seated = []
        self._seat.close()

    def _drop(self, account: Account, why: str) -> None:
        say(f"{account} cannot plan: {why}")
        self._queue.remove(account)
        self._unusable[account] = why

    def _ranked(self) -> list[Account]:
        reserved, candidates = self._reserved(), []
        for account in self._entries:
            if account in reserved:
                self._unusable[account] = "it is reserved for the lead"
            elif (assessment := self._assess(account)).verdict is Verdict.CRITICAL:
                until = f" until {utc(assessment.resets_at)}" if assessment.resets_at else ""
                self._unusable[account] = f"it has no capacity{until}"
            else:
                pick = self._seats.pick(account, self._settings.agent(account.agent).model)
                candidate = capacity.Candidate(account, assessment, pick.leases, pick.eligible)
                candidates.append(candidate)
        best = [each.account for each in capacity.rank(candidates)]
        # A command may be a script that can only do tasks.
        return sorted(best, key=lambda each: not self._settings.kind(each.agent).answers_in_json)

    def _reserved(self) -> list[Account | None]:
        """Return the lead's accounts, other than one that `[lead]` names, which is in no pool."""
        own = self._ak.own_account() if self._settings.lead.account == "self" else None
        return [own, pool.lead_account(self._state) if self._state else None]

    def _assess(self, account: Account) -> Assessment:
        now, state, reading = time.time(), self._state, None
        if state and (known := pool.standing(state, account, now)).verdict is Verdict.CRITICAL:
            return known
        if self._logins.known_to_ak(account):
            reading = self._ak.reading(account, model=self._settings.agent(account.agent).model)
        caps = [*self._stored.caps(), *(state.caps.values() if state else ())]
        cap = capacity.lowest_cap(account, caps)
        return capacity.assess(reading, cap=cap, thresholds=self._stored.thresholds(), now=now)
