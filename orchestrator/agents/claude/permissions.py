"""Translates an attempt's grants into Claude Code's command line, settings and variables."""

import json
import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from orchestrator.agents import file_access
from orchestrator.agents.claude import edit_hook, sandbox
from orchestrator.agents.claude.login import CREDENTIALS
from orchestrator.agents.driver import AgentCommand, AgentSetup
from orchestrator.agents.fields import Json

_TOOL_RULE = re.compile(r"(mcp__[\w*-]+|[A-Z][A-Za-z]*)(\(.*\))?", re.DOTALL)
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


def tool_rules(allow: Sequence[str]) -> list[str]:
    """Return the entries in Claude Code's rule syntax, such as `WebFetch(domain:example.org)`."""
    return list(filter(_TOOL_RULE.fullmatch, allow))


def rules(setup: AgentSetup) -> Json:
    allow = ["Bash", "Read", *([] if setup.read_only else tool_rules(setup.allow))]
    allow += _WEB_TOOLS if setup.has_network or setup.bypass else []
    named = {rule.partition("(")[0] for rule in allow}
    deny = [tool for tool in (*_UNSUPERVISED_TOOLS, *_WEB_TOOLS) if tool not in named]
    deny += _EDITING_TOOLS if setup.read_only else []
    if not setup.is_confined:
        return {"allow": [*allow, *_EDITING_TOOLS], "deny": deny}
    return {"allow": allow, "deny": deny + [f"Read(/{each})" for each in _unreadable(setup)]}


def edit_guard(setup: AgentSetup) -> Json:
    """Return settings for a hook that limits edits, since the user's own rules may allow more."""
    paths = file_access.paths(setup, CREDENTIALS.places(setup.env))
    _paths_file(setup).write_text(json.dumps(paths))
    program = [sys.executable, "-I", "-S", edit_hook.__file__, str(_paths_file(setup))]
    # Only this exit code keeps the tool from running.
    hook = {"type": "command", "command": f"{shlex.join(program)} || exit 2"}
    hooks = {"PreToolUse": [{"matcher": "|".join(_EDITING_TOOLS), "hooks": [hook]}]}
    return {"hooks": hooks, "disableAllHooks": False}


def is_granted(setup: AgentSetup, tool: str, arguments: Json) -> bool:
    """Decide a permission request. Claude Code sends some even though the rules allow them."""
    if tool in _EDITING_TOOLS and setup.is_confined:
        return edit_hook.may_edit(_paths_file(setup), arguments)
    # A command stays in the sandbox even if it asks to leave it.
    return tool == "Bash" or tool in _EDITING_TOOLS


def _paths_file(setup: AgentSetup) -> Path:
    return setup.scratch / "paths.json"


def _unreadable(setup: AgentSetup) -> list[str]:
    login = Path(os.path.realpath(sandbox.login_folder(setup)))
    # Long output is kept for the Read tool under `projects`, beside the transcripts.
    results = login / "projects"
    paths = sandbox.path_access(setup)
    shown = [results, *(Path(path) for path, access in paths.items() if access != "hide")]
    hidden = file_access.hidden_around(paths, shown)
    # A login may be renewed into a new file.
    hidden.append(login / ".credentials.json")
    patterns = [_pattern(path) + end for path in dict.fromkeys(hidden) for end in ("", "/**")]
    transcripts = [f"{_pattern(results)}/{end}" for end in ("**/*.jsonl", "*/memory/**")]
    return [*patterns, *transcripts, "/proc/**/environ"]


def _pattern(path: Path) -> str:
    """Escape a path twice: as a gitignore pattern, and for the syntax of a rule."""
    pattern = re.sub(r"[\\*?\[\]]", r"\\\g<0>", str(path))
    return re.sub(r"[\\()]", r"\\\g<0>", pattern)


def launch_command(setup: AgentSetup, mode: str, flags: Sequence[str] = ()) -> AgentCommand:
    setup.scratch.mkdir(parents=True, exist_ok=True)
    file = setup.scratch / "claude-settings.json"
    asking = f"--permission-mode={'bypassPermissions' if setup.bypass else mode}"
    argv = [*(setup.command or ("claude",)), *flags, asking, f"--settings={file}"]
    settings: Json = {"sandbox": {"enabled": False}, "env": {}}
    if setup.is_confined:
        file_access.make_folders(setup)
        settings = sandbox.prepare(setup) | edit_guard(setup)
    # The project's settings could change who pays, loosen the sandbox or run a hook outside it.
    argv.append("--setting-sources=user")
    if setup.read_only:
        # Nothing in the folder under review may configure its reviewer.
        argv += ["--strict-mcp-config", "--disable-slash-commands"]
        settings["env"]["CLAUDE_CODE_DISABLE_CLAUDE_MDS"] = "1"
    else:
        # Without those settings, CLAUDE.md is read only from an added folder.
        argv.append(f"--add-dir={setup.worktree}")
        settings["env"]["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
        # With none of the folder's settings in use, there is no need to ask for trust in it.
        settings["env"]["CLAUDE_CODE_SANDBOXED"] = "1"
    settings["permissions"] = rules(setup)
    # What one lane remembered would be read by later lanes and reviewers in its workspace.
    settings["autoMemoryEnabled"] = False
    file.write_text(json.dumps(settings))
    if setup.model:
        argv.append(f"--model={setup.model}")
    # The variables are in the settings too, where the user's own cannot replace them.
    return AgentCommand(argv, setup.env | settings["env"])
