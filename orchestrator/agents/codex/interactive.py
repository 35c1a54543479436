"""Builds the command that starts Codex in a pane, with the grants that it has when headless."""

import json
import os
from contextlib import suppress
from pathlib import Path

from orchestrator.agents.codex import permissions
from orchestrator.agents.driver import AgentCommand, AgentSetup

MARKER = ".codex/.gitignore"


def interactive_command(setup: AgentSetup) -> AgentCommand:
    # In a shared server the turn would outlive the pane, and run with another environment.
    argv = [*(setup.command or ("codex",)), "--no-daemon"]
    # Each workspace is a new repository to Codex, which would ask whether to trust it.
    has_nothing_to_trust = setup.is_confined and _hold_configuration_empty(setup.worktree)
    # An offer of an update or a cheaper model would hold the lane up as a dialog.
    offers = {"check_for_update_on_startup": False, "notice.hide_rate_limit_model_nudge": True}
    config = permissions.configuration(setup) | offers
    if has_nothing_to_trust:
        config["projects"] = {os.path.realpath(setup.worktree): {"trust_level": "trusted"}}
    if setup.env.get("CODEX_API_KEY"):
        # This interface ignores the key, and must not charge the stored login instead.
        config["cli_auth_credentials_store"] = "ephemeral"
    for key, value in config.items():
        argv += ["-c", f"{key}={_toml(value)}"]
    if setup.model:
        argv.append(f"--model={setup.model}")
    env = {name: value for name, value in setup.env.items() if name != "CODEX_API_KEY"}
    return AgentCommand(argv, env)


def _hold_configuration_empty(worktree: Path) -> bool:
    """Make an empty `.codex`, which the sandbox then locks. Return whether it is empty."""
    marker = worktree / MARKER
    with suppress(OSError):
        marker.parent.mkdir()
        # Git must ignore the folder, or `git stash -u` would try to remove it.
        marker.write_text("*\n")
    return not marker.parent.is_symlink() and list(marker.parent.glob("*")) == [marker]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{','.join(f'{_toml(key)}={_toml(each)}' for key, each in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
