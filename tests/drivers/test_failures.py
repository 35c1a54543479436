"""What providers' errors mean, and which programs can be executed."""

import pytest

from orchestrator.agents.executable import why_not_executable
from orchestrator.agents.failures import read_failure


@pytest.mark.parametrize(
    ("status", "message", "ending"),
    [
        (400, "You have reached your specified workspace API usage limits.", "capped"),
        (429, "Your project has exceeded its monthly spending cap.", "capped"),
        (400, "Budget has been exceeded! Current cost: 10.1", "capped"),
        (400, "Your credit balance is too low to access the API.", "billing"),
        (402, "Pay", "billing"),
        (400, "This organization has been disabled.", "login"),
        (400, "API key not valid. Please pass a valid API key.", "login"),
        (404, "model: gone", "model"),
        (400, "The 'x' model is not supported when using Codex with a ChatGPT account.", "model"),
        (400, "The provided model identifier is invalid.", "model"),
        (400, "This model's maximum context length is 8192 tokens.", "context_full"),
        (429, "Slow down", "overload"),
        (400, "tool_use ids must be unique; see the quota page", "crash"),
        (400, "Thinking is not supported for this model", "crash"),
        (None, 'Internal error {"errorKind": "rate_limit"}', "usage_limit"),
        (None, 'Internal error {"codexErrorInfo": "usageLimitExceeded"}', "usage_limit"),
        (None, "Cannot connect to API", "overload"),
        (None, "Something broke", "crash"),
    ],
)
def test_an_error_is_read_by_its_words_and_its_status(status, message, ending):
    outcome = read_failure(status, message)
    assert ("capped" if outcome.capped else outcome.ending) == ending


@pytest.mark.parametrize(
    ("content", "mode", "cause"),
    [
        (b"#!/bin/sh\n", 0o755, None),
        (b"#! /usr/bin/env sh\n", 0o755, None),
        (b"#!/usr/bin/env -S sh -e\n", 0o755, None),
        (b"\x7fELF\x02\x01\x01\0", 0o755, None),
        (b"echo hello\n", 0o755, "does not start with `#!`"),
        (b"", 0o755, "does not start with `#!`"),
        (b"\xef\xbb\xbf#!/bin/sh\n", 0o755, "does not start with `#!`"),
        (b"#!/bin/sh\r\n", 0o755, "carriage return"),
        (b"#!/no/such\n", 0o755, "'/no/such', which does not exist"),
        (b"#!/usr/bin/env no-such\n", 0o755, "'no-such', which is not on PATH"),
        (b"#!/bin/sh\n", 0o644, "chmod +x"),
    ],
)
@pytest.mark.parametrize("name", ["./agent", "agent"])
def test_why_a_program_cannot_be_executed(tmp_path, name, content, mode, cause):
    (tmp_path / "agent").write_bytes(content)
    (tmp_path / "agent").chmod(mode)
    problem = why_not_executable(name, tmp_path, f"{tmp_path}:/usr/bin:/bin")
    assert cause in problem if cause else problem is None
