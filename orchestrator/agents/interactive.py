"""Starts an agent in its own terminal interface, with the grants that it has when headless."""

import json
import re
from pathlib import Path

from orchestrator.agents import claude_permissions, codex_permissions
from orchestrator.agents.driver import AgentSetup, Launch

# In a pane a request is not declined, as it is when headless: it waits for a person.
_SANDBOX_NOTE = (
    "Stay in the sandbox: a request to leave it holds your work up until the developer comes. "
    "Git's own files are read-only, so leave your changes uncommitted."
)


def sandbox_note(kind: str, bypass: bool) -> str:
    """What a brief must add about the limits of this launch, if anything."""
    return _SANDBOX_NOTE if kind == "codex" and not bypass else ""


def interactive_launch(setup: AgentSetup) -> Launch:
    """No prompt is passed: it would run past the typist's guard, and show in `ps`."""
    if setup.kind == "claude":
        return _claude(setup)
    if setup.kind == "codex":
        return _codex(setup)
    return Launch(list(setup.command), setup.env)


def _claude(setup: AgentSetup) -> Launch:
    settings = setup.scratch / "claude-settings.json"
    permissions = claude_permissions.permission_settings(setup)
    # Headless, the driver grants these when asked. Here the question would be a dialog.
    readable = [f"Read(/{_pattern(path)}{end})" for path in setup.readable for end in ("", "/**")]
    permissions["allow"] = [*permissions["allow"], *readable]
    settings.parent.mkdir(parents=True, exist_ok=True)
    settings.write_text(json.dumps({"permissions": permissions}))
    argv = [
        *(setup.command or ("claude",)),
        f"--permission-mode={'bypassPermissions' if setup.bypass else 'acceptEdits'}",
        f"--settings={settings}",
    ]
    if setup.model:
        argv.append(f"--model={setup.model}")
    return Launch(argv, setup.env)


def _pattern(path: Path) -> str:
    """A path in a rule is a gitignore pattern, which the rule's own syntax escapes again."""
    pattern = re.sub(r"[\\*?\[\]]", r"\\\g<0>", str(path.resolve()))
    return re.sub(r"[\\()]", r"\\\g<0>", pattern)


def _codex(setup: AgentSetup) -> Launch:
    thread = codex_permissions.thread_settings(setup)
    argv = [
        *(setup.command or ("codex",)),
        # In a shared server the turn would outlive the pane, and run with another environment.
        "--no-daemon",
        f"--sandbox={thread['sandbox']}",
        f"--ask-for-approval={thread['approvalPolicy']}",
    ]
    # An offer of an update or a cheaper model would hold the lane up as a dialog.
    offers = {"check_for_update_on_startup": False, "notice.hide_rate_limit_model_nudge": True}
    config = thread["config"] | offers
    if setup.env.get("CODEX_API_KEY"):
        # This interface ignores the key, and must not charge the stored login instead.
        config["cli_auth_credentials_store"] = "ephemeral"
    if reviewer := thread.get("approvalsReviewer"):
        config["approvals_reviewer"] = reviewer
    for key, value in config.items():
        argv += ["-c", f"{key}={json.dumps(value, ensure_ascii=False)}"]
    if setup.model:
        argv.append(f"--model={setup.model}")
    env = {name: value for name, value in setup.env.items() if name != "CODEX_API_KEY"}
    return Launch(argv, env)
