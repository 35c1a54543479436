"""Finds, in the output of a command that failed, the line where a sandbox stopped it."""

import re

from orchestrator.agents.driver import AgentSetup

_FILES = re.compile(r"Read-only file system|Operation not permitted|\bEROFS\b", re.IGNORECASE)
_NETWORK = re.compile(
    r"Network is unreachable|ENETUNREACH|failure in name resolution|Could not resolve host"
    r"|Network access to .{1,300} was blocked|deny network-outbound|tunnel (connection )?failed",
    re.IGNORECASE,
)
# A failure says why at its end, and a line may be of any length.
_TAIL_CHARS = 20_000


def refused_line(setup: AgentSetup, output: str) -> str | None:
    hidden = [str(path) for path in setup.hidden]
    for line in output[-_TAIL_CHARS:].splitlines():
        if (
            _FILES.search(line)
            or (not setup.has_network and _NETWORK.search(line))
            or ("Permission denied" in line and any(path in line for path in hidden))
        ):
            return line.strip()
    return None
