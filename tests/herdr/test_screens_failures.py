"""Screens on which a turn has failed, or only seems to go on."""

# ruff: noqa: RUF001

import pytest

from tests.herdr.test_screens import CLAUDE_QUEUED, boxed, read


@pytest.mark.parametrize(
    ("kind", "error", "ending"),
    [
        ("claude", "∷ API Error: 529 Overloaded. This is a server-side issue", "overload"),
        ("claude", "∷ API Error: Connection dropped (ECONNRESET).", "overload"),
        ("claude", "❯ hi\n  ⎿  Context limit reached · /compact or /clear", "context_full"),
        ("claude", "∷ API Error: 400 The request is malformed", None),
        ("codex", "■ Selected model is at capacity. Please try a different model.", "overload"),
        ("codex", "■ exceeded retry limit, last status: 429 Too Many Requests", "overload"),
        ("codex", "■ Codex ran out of room in the model's context window.", "context_full"),
    ],
)
def test_a_vendors_failure_counts_only_while_it_ends_the_conversation(kind, error, ending):
    failure = read(boxed(kind, error), kind).failure
    assert (failure and failure.ending) == ending
    reply = "● Done." if kind == "claude" else "• Done."
    assert read(boxed(kind, f"{error}\n\n{reply}"), kind).failure is None


def test_timers_and_spinners_are_no_news_but_tokens_are():
    later = CLAUDE_QUEUED.replace("3s", "1m 12s").replace("✢", "·")
    assert read(later, "claude").gist == read(CLAUDE_QUEUED, "claude").gist
    assert read(later.replace("50 tok", "51 tok"), "claude").gist != read(later, "claude").gist


def test_a_turn_that_only_retries_is_an_outage():
    spinner = "✻ Connection refused (ECONNREFUSED) · retrying in 10s\n  · attempt 7/10"
    sight = read(boxed("claude", spinner), "claude")
    assert (sight.state, sight.failure.ending) == ("working", "overload")
    assert read(CLAUDE_QUEUED, "claude").failure is None
