"""The conditions under which a test may start a real agent CLI."""

import socket

import pytest

from orchestrator.agents.registry import BUILT_IN
from tests.agents.accounts import CLI_FOLDER


def why_not():
    if others := [name for _, name in socket.if_nameindex() if name != "lo"]:
        return (
            f"real agent CLIs run only where loopback is the only interface, and this sees "
            f"{', '.join(others)}: use tests/agents/run.sh"
        )
    if not all((CLI_FOLDER / kind).exists() for kind in BUILT_IN):
        return "the agent CLIs are not installed: run tests/agents/install.sh"
    return None


def require_isolation(config):
    """Skip in a general run. Fail when these tests were asked for, so no skip reads as a pass."""
    if reason := why_not():
        if config.option.markexpr == "agents":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
