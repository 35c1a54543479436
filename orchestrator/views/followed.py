"""Keeps a plan's state up to date for a view that stays open, without replaying it each time."""

from collections.abc import Mapping

from orchestrator.core import facts
from orchestrator.lead.roster import is_led
from orchestrator.plan.live_plan import LiveContract
from orchestrator.plan.logins import secrets_of
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.plan.survey import with_branch_news
from orchestrator.system.git import Git


class FollowedPlan:
    def __init__(self, records: PlanRecords, secrets: Mapping[str, str] | None = None) -> None:
        self.records, self.contract, self._given = records, LiveContract(records.ledger), secrets
        self._read_afresh()

    def read_on(self) -> None:
        news = self.records.history(len(self.history))
        # Only these come with new rules.
        has_new_rules = any(isinstance(f, facts.Lead | facts.Amended | facts.Moved) for f in news)
        if has_new_rules or self._unled_head != self._head_if_unled():
            self._read_afresh()
            return
        self.history += news
        for fact in news:
            self.state.apply(fact)

    @property
    def led(self) -> bool:
        return self._unled_head is None

    def _read_afresh(self) -> None:
        layout, self._unled_head = self.records.layout, self._head_if_unled()
        stored = StoredSettings.load(layout)
        self.settings = stored.settings
        self.secrets = secrets_of(layout) if self._given is None else self._given
        self.state, length = self.records.state_and_length(stored)
        self.history = self.records.history()[:length]
        # A lead records a change of the branch by itself.
        if not self.led:
            with_branch_news(self.records, self.state)

    def _head_if_unled(self) -> str | None:
        if is_led(self.records):
            return None
        layout = self.records.layout
        return Git(layout.repo).commit_of(f"refs/heads/{layout.branch}") or ""
