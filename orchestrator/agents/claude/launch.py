"""Builds the command line, settings and variables with which Claude Code starts."""

import json
from collections.abc import Sequence

from orchestrator.agents import file_access
from orchestrator.agents.claude import permissions, sandbox
from orchestrator.agents.driver import AgentCommand, AgentSetup
from orchestrator.agents.fields import Json


def launch_command(setup: AgentSetup, mode: str, flags: Sequence[str] = ()) -> AgentCommand:
    setup.scratch.mkdir(parents=True, exist_ok=True)
    file = setup.scratch / "claude-settings.json"
    argv = [
        *(setup.command or ("claude",)),
        *flags,
        f"--permission-mode={'bypassPermissions' if setup.bypass else mode}",
        f"--settings={file}",
    ]
    settings: Json = {"sandbox": {"enabled": False}, "env": {}}
    if setup.is_confined:
        file_access.make_folders(setup)
        settings = sandbox.prepare(setup) | permissions.edit_guard(setup)
        # A lane can write the project's settings, and with them loosen the sandbox or run a hook
        # outside it. Without them CLAUDE.md is read only from an added folder.
        argv += ["--setting-sources=user", f"--add-dir={setup.worktree}"]
        settings["env"]["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
        # With none of the folder's settings in use, there is no need to ask for trust in it.
        settings["env"]["CLAUDE_CODE_SANDBOXED"] = "1"
    settings["permissions"] = permissions.rules(setup)
    # What one lane remembered would be read by later lanes and reviewers in its workspace.
    settings["autoMemoryEnabled"] = False
    file.write_text(json.dumps(settings))
    if setup.model:
        argv.append(f"--model={setup.model}")
    # The variables are in the settings too, where the user's own cannot replace them.
    return AgentCommand(argv, setup.env | settings["env"])
