"""Keeps a restarted Herdr from resuming a lane's agent, which would be a second writer.

Herdr resumes the session that its own hook in the agent reported, and has no switch for one pane.
"""

import time

from orchestrator.agents.registry import built_in_kinds
from orchestrator.herdr.client import Herdr, HerdrError, Unreachable

_INSTEAD = ["echo", "This lane has ended. swarmlead goes on with its task in a new pane."]


def replace_command(herdr: Herdr, pane_id: str, kind: str) -> bool:
    """Report a harmless resume command, which wins over Herdr's own for that kind of agent.

    Return whether Herdr took it, which it does only once it has seen the agent in the pane.
    """
    report = {"pane_id": pane_id, "source": "swarmlead", "agent": kind, "seq": time.time_ns()}
    try:
        herdr.call("pane.report_agent_session", **report, resume_argv=_INSTEAD)
    except HerdrError:
        return False
    return True


def silence_hooks(herdr: Herdr, pane_id: str) -> None:
    """Use up the hooks' numbers, as Herdr ignores a report numbered below its source's last.

    It is only for a server without resume commands, since these sources belong to Herdr.
    """
    last = 2**64 - 1
    for kind in (each.name for each in built_in_kinds() if each.screen):
        report = {"pane_id": pane_id, "source": f"herdr:{kind}", "agent": "swarmlead"}
        try:
            herdr.call("pane.report_agent", **report, state="unknown", seq=last - 1)
            herdr.call("pane.release_agent", **report, seq=last)
        except HerdrError as error:
            # If a version refuses this, a resumed agent still starts outside the worktree.
            if isinstance(error, Unreachable) or error.code == "pane_not_found":
                raise
