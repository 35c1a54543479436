"""Translates an attempt's grants into Claude Code's permission settings."""

import os
from pathlib import Path

from orchestrator.agents import grants
from orchestrator.agents.driver import AgentSetup
from orchestrator.agents.fields import Json, text

_WEB_TOOLS = ["WebFetch", "WebSearch"]
_EDITING_TOOLS = ["Edit", "NotebookEdit", "Write"]
# These leave the worktree, outlive the attempt, reach other sessions or wait for a person.
_UNSUPERVISED_TOOLS = [
    "AskUserQuestion",
    "CronCreate",
    "EnterPlanMode",
    "EnterWorktree",
    "ListAgents",
    "RemoteTrigger",
    "ScheduleWakeup",
    "SendMessage",
]


def permission_settings(setup: AgentSetup) -> Json:
    # In a rule `*` is a wildcard, so such gates are left to `is_granted`.
    exact = [gate.strip() for gate in setup.gates if gate.strip() and "*" not in gate]
    prefixes = ["swarmlead", *grants.command_prefixes(setup)]
    allow = [
        *(f"Bash({_escape(gate)})" for gate in exact),
        *(f"Bash({_escape(prefix)}:*)" for prefix in prefixes),
        *grants.tool_rules(setup),
        *(_WEB_TOOLS if setup.network else []),
    ]
    return {
        "allow": allow,
        "deny": [tool for tool in _UNSUPERVISED_TOOLS if tool not in allow]
        + (_EDITING_TOOLS if setup.read_only else []),
        "additionalDirectories": grants.writable_folders(setup),
    }


def is_granted(setup: AgentSetup, tool: str, arguments: Json) -> bool:
    """The grants that rules cannot express: no rule matches a subshell or a loop."""
    if tool == "Bash" and not arguments.get("dangerouslyDisableSandbox"):
        return text(arguments.get("command")).strip() in {gate.strip() for gate in setup.gates}
    if tool == "Read":
        try:
            path = Path(os.path.realpath(text(arguments.get("file_path"))))
        except ValueError:
            return False
        return any(path.is_relative_to(root.resolve()) for root in setup.readable)
    return False


def refusal(setup: AgentSetup) -> str:
    """Tells the model what it can do instead, so that it does not keep asking."""
    prefixes = ", ".join(["swarmlead", *grants.command_prefixes(setup)])
    gates = "".join(f"\n{gate}" for gate in setup.gates)
    return (
        "Not granted, and nobody is here to approve it. You may edit your worktree, and run "
        f"commands that only read it or that start with: {prefixes}. "
        f"You may also run each gate exactly as written:{gates}"
    )


def _escape(command: str) -> str:
    return command.replace("\\", "\\\\").replace("(", "\\(").replace(")", "\\)")
