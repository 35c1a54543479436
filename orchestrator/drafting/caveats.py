"""Finds the warnings that the developer should see before a run starts."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from capacity.ak import Ak
from handoff.secrets import find_secret
from orchestrator.agents.registry import kind_named
from orchestrator.plan.logins import Logins
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.model import Settings
from orchestrator.system.git import Git
from orchestrator.text import listed


def caveats(repo: Path, settings: Settings) -> Iterator[str]:
    # `git diff` would rewrite the developer's index.
    if Git(repo)("status", "--porcelain", "--untracked-files=no", "--", ".", f":!{SETTINGS_NAME}"):
        start = settings.base or "the last commit"
        yield f"lanes start from {start}, and will not see your uncommitted changes"
    agents = {entry.agent for entry in settings.pool()}
    for limit, meter in (("spend_usd", "meter_spend"), ("tokens", "meter_tokens")):
        unmetered = sorted(agent for agent in agents if meter not in kind_named(agent).meters)
        if getattr(settings.limits, limit) and unmetered:
            yield f"limits.{limit} leaves out {', '.join(unmetered)}: no such figure is reported"
    for agent in sorted(agents):
        yield from _missing_parts(repo, settings, agent)
    vendors = {entry.account.vendor for entry in settings.pool()}
    marked = [task.id for task in settings.tasks if task.protocol_change]
    if marked and len(vendors) < 2:
        yield f"{listed(marked)} cannot land until the pool has a second vendor to review it"
    if settings.finish.pull_request and not shutil.which("gh"):
        yield "finish.pull_request needs `gh`, which is not on PATH"
    if (tag := settings.finish.tag) and Git(repo).commit_of(f"refs/tags/{tag}"):
        yield f"the tag {tag} exists already, and will not be moved; name another in [finish]"
    secrets = Logins(settings, Ak()).secrets()
    for task in settings.tasks:
        if kind := find_secret("\n".join([task.brief, *task.gates]), secrets):
            yield f"the text of {task.id} holds {kind}, which its brief will show as <redacted>"


def _missing_parts(repo: Path, settings: Settings, agent: str) -> Iterator[str]:
    command = settings.agent(agent).command
    if command and not (shutil.which(command[0]) or (repo / command[0]).exists()):
        yield f"the program of the agent {agent}, {command[0]}, is not on PATH"
    for word in command:
        relative = not os.path.isabs(word) and os.path.isfile(repo / word)
        copied = any(Path(word).is_relative_to(copy) for copy in settings.copied)
        at_start = f"{settings.base or 'HEAD'}:./{word}"
        if relative and not copied and Git(repo).ask("cat-file", "-e", at_start) is None:
            yield f"{word}, which the agent {agent} runs, is not committed, so no lane will have it"
