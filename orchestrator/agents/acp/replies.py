"""Reads what ends an ACP agent's turn: an error, its last words or its answer."""

import json
import re

from acp import RequestError

from orchestrator.agents.failures import Outcome, read_failure
from orchestrator.model.attempts import Ending

_TYPED = {-32000: Ending.LOGIN, -32003: Ending.USAGE_LIMIT, -32004: Ending.OVERLOAD}
_ERROR_LINE = re.compile(r"\W*(\w+ )?error\b", re.IGNORECASE)
_DONE = re.compile(r"\bdone\W*$", re.IGNORECASE)
# These are too loose to tell an error from other words, but serve once it is known to be one.
_NO_CREDIT = re.compile(r"credits?\b|balance|upgrade|payment|subscri", re.IGNORECASE)
_LIMIT = re.compile(r"limit|exhausted|capacity|usage|\bresets?\b|try again", re.IGNORECASE)
_LONGEST_ERROR = 600


def provider_failure(status: float | None, message: str) -> Outcome:
    """Judge a failed request. Without quota figures, a 429 that outlasts retries is a limit."""
    outcome = read_failure(status, message)
    is_limit = status == 429 and outcome.ending is Ending.OVERLOAD
    return outcome._replace(ending=Ending.USAGE_LIMIT) if is_limit else outcome


def read_error(error: RequestError) -> Outcome:
    message = f"{error} {json.dumps(error.data)}" if error.data else str(error)
    # Some agents give the provider's HTTP status as the code.
    is_status = isinstance(error.code, int) and 400 <= error.code < 600
    outcome = provider_failure(error.code if is_status else None, message)
    typed = _TYPED.get(error.code) if isinstance(error.code, int) else None
    return Outcome(typed, message) if typed and outcome.ending is not Ending.BILLING else outcome


def may_be_error(last_words: str) -> bool:
    """Return whether these could be the program's report of an error, and not the model's words."""
    if _ERROR_LINE.match(last_words):
        return True
    is_short = len(last_words) <= _LONGEST_ERROR
    return is_short and read_failure(None, last_words).ending is not Ending.CRASH


def says_done(words: str) -> bool:
    return bool(_DONE.search(words[-_LONGEST_ERROR:])) and not may_be_error(words)


def account_problem(words: str) -> Outcome:
    """Judge what the program says in place of its model. The task is never to blame for that."""
    words = words.strip() or "it ends its turns in silence"
    outcome = provider_failure(None, words)
    if outcome.ending is not Ending.CRASH:
        return outcome
    if _LIMIT.search(words):
        return Outcome(Ending.USAGE_LIMIT, words)
    return Outcome(Ending.BILLING if _NO_CREDIT.search(words) else Ending.PROGRAM, words)
