"""Starts an agent in its own terminal interface, with the grants that it has when headless."""

import json

from orchestrator.agents import claude_permissions, codex_permissions
from orchestrator.agents.driver import AgentSetup, Launch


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


def _codex(setup: AgentSetup) -> Launch:
    thread = codex_permissions.thread_settings(setup)
    argv = [
        *(setup.command or ("codex",)),
        # In a shared server the turn would outlive the pane, and run with another environment.
        "--no-daemon",
        f"--sandbox={thread['sandbox']}",
        f"--ask-for-approval={thread['approvalPolicy']}",
    ]
    config = dict(thread["config"])
    if reviewer := thread.get("approvalsReviewer"):
        config["approvals_reviewer"] = reviewer
    for key, value in config.items():
        argv += ["-c", f"{key}={json.dumps(value, ensure_ascii=False)}"]
    if setup.model:
        argv.append(f"--model={setup.model}")
    return Launch(argv, setup.env)
