"""Asks for a draft, and sends it back until it has no problem or the rounds are used up."""

from collections.abc import Mapping

from capacity import Account
from orchestrator.drafting.planner import brief
from orchestrator.drafting.planner.accounts import PlannerAccounts
from orchestrator.drafting.planner.answer import Draft, Unreadable, read_draft
from orchestrator.drafting.planner.draft_check import DraftCheck
from orchestrator.drafting.planner.lane import PlannerLane
from orchestrator.drafting.planner.settings_file import tasks_text
from orchestrator.errors import CommandError
from orchestrator.model.attempts import ACCOUNT_PROBLEMS, AttemptResult, Ending
from orchestrator.settings.model import Settings
from orchestrator.system.files import write_file
from orchestrator.text import one_line, say

# These use up no round, but the account.
_NOT_THE_PLANNERS = (*ACCOUNT_PROBLEMS, Ending.USAGE_LIMIT, Ending.OVERLOAD)


class Rounds:
    def __init__(
        self, settings: Settings, lane: PlannerLane, accounts: PlannerAccounts, check: DraftCheck
    ) -> None:
        self._settings, self._lane, self._accounts, self._check = settings, lane, accounts, check
        self._results: list[AttemptResult] = []
        # These are the last answer, and what is wrong with it.
        self._answer: str | None = None
        self._problems: list[str] = []
        # Only the account that gave that answer can go on with its conversation.
        self._conversation: dict[Account, str | None] = {}

    def run(self, about: Mapping[str, str]) -> Draft:
        """Return a draft that has no problem, or that has only questions."""
        try:
            return self._rounds(about)
        finally:
            tokens, cost = self._totals()
            if tokens:
                say(f"Planning took {tokens:,} tokens" + (f", about ${cost:.2f}." if cost else "."))

    def _rounds(self, about: Mapping[str, str]) -> Draft:
        most, causes = self._settings.max_attempts, list[str]()
        for number in range(1, most + 1):
            account, result = self._ask(about, f"round {number} of {most}")
            if result.ending is not Ending.DONE or not result.answer:
                causes = [self._why_no_answer(account, result)]
                say(f"  problem: {causes[0]}")
                self._conversation = {}
                self._accounts.prefer_others(account)
                continue
            self._answer, self._conversation = result.answer, {account: result.conversation}
            if draft := self._sound_draft(result.answer):
                return draft
            causes = [problem.partition("\n")[0] for problem in self._problems]
        listing = "".join(f"\n  {cause}" for cause in causes)
        raise CommandError(f"no round gave a sound plan, and `max_attempts` is {most}:{listing}")

    def _ask(self, about: Mapping[str, str], which: str) -> tuple[Account, AttemptResult]:
        while True:
            self._require_budget()
            kind = self._settings.kind((account := self._accounts.current()).agent)
            doing = "is mending the draft" if self._problems else "is planning"
            say(f"{account} {doing} ({which})")
            whole = brief.compose(about, kind, self._answer, self._problems)
            follow_up = brief.follow_up(kind, self._problems)
            result = self._lane.ask(account, whole, follow_up, self._conversation.get(account))
            self._results.append(result)
            if result.ending not in _NOT_THE_PLANNERS:
                return account, result
            self._accounts.give_up(account, result)

    def _sound_draft(self, answer: str) -> Draft | None:
        try:
            draft = read_draft(answer, self._lane.secrets)
        except Unreadable as error:
            self._problems = str(error).split("\n")
            say("\n".join(f"  problem: {problem}" for problem in self._problems))
            return None
        if not draft.tasks and any(map(str.strip, draft.questions)):
            return draft
        if draft.tasks:
            write_file(self._lane.last_draft, tasks_text(draft))
        self._problems = self._check.problems(draft)
        return None if self._problems else draft

    def _why_no_answer(self, account: Account, result: AttemptResult) -> str:
        how = f"ended with {result.ending}"
        if result.ending is Ending.DONE:
            by_file = not self._settings.kind(account.agent).answers_in_json
            how = f"wrote no plan to ${brief.ANSWER_VARIABLE}" if by_file else "gave no plan"
        return f"{account} {how}: {one_line(result.detail[-600:], 600)}".removesuffix(": ")

    def _totals(self) -> tuple[int, float]:
        results = self._results
        return sum(each.tokens or 0 for each in results), sum(e.cost_usd or 0 for e in results)

    def _require_budget(self) -> None:
        limits, (tokens, cost) = self._settings.limits, self._totals()
        for name, used in (("tokens", tokens), ("spend_usd", cost)):
            if (limit := getattr(limits, name)) and used >= limit:
                raise CommandError(f"planning has used up `limits.{name}`; raise it to plan again")
