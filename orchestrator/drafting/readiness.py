"""Whether lanes and checks can work on this machine, found out before any agent starts."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from capacity.ak import Ak
from ledger import load_config
from orchestrator.agents.readiness import why_no_sandbox
from orchestrator.drafting.trial import open_trial
from orchestrator.errors import BadInput
from orchestrator.herdr.client import Herdr, HerdrError
from orchestrator.model import wire
from orchestrator.plan.logins import Logins
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.model import Settings
from orchestrator.system.files import state_home
from orchestrator.system.git import Git
from orchestrator.workspace.access import WorkspaceAccess
from orchestrator.workspace.source import Source

# The first with `merge-tree --write-tree`.
OLDEST_GIT = (2, 38)
_LINES_SHOWN = 15


def try_setup(repo: Path, settings: Settings, base: str) -> None:
    """Raise if a workspace cannot be made and set up on `base`."""
    task = next((task.id for task in settings.tasks), "")
    with open_trial(repo, settings, base, task) as trial:
        try:
            if settings.setup and (result := trial.set_up(settings.setup)).state == "problem":
                output = "\n".join(result.output.strip().split("\n")[-_LINES_SHOWN:])
                raise BadInput(f"`setup` does not work on {base[:12]}: {result.meaning}\n{output}")
        finally:
            # As in a run, a failing `teardown` is ignored.
            if settings.teardown:
                trial.tear_down(settings.teardown)


def require_ready(repo: Path, settings: Settings, base: str) -> None:
    git, logins = Git(repo), Logins(settings, Ak())
    version = git("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        oldest = ".".join(map(str, OLDEST_GIT))
        raise BadInput(f"this is {version}, and swarmlead needs {oldest} or later; upgrade it")
    if settings.workdir != "." and not git.ask("ls-tree", "-d", base, f"{Path(settings.workdir)}"):
        problem = f"{settings.workdir!r} is no folder in {base[:12]}"
        raise BadInput(f"swarm.toml: workdir: {problem}; correct it")
    source = Source(git, state_home(), base)
    access = WorkspaceAccess(source, settings, logins.neutral_env(), (), state_home())
    for pointer in access.obstacles():
        problem = "gates would test your checkout, and not the agents' work"
        raise BadInput(f"{problem}, because of {pointer}")
    for problem in why_agents_cannot_confine(settings, logins):
        raise BadInput(problem)


def why_agents_cannot_confine(settings: Settings, logins: Logins) -> Iterator[str]:
    """Yield a reason for each kind of agent in the pool whose own sandbox cannot start."""
    for kind in dict.fromkeys(entry.agent for entry in settings.pool()):
        agent = settings.agent(kind)
        if settings.sandbox.enabled and agent.permissions != "bypass":
            yield from filter(None, [why_no_sandbox(kind, agent.command, logins.neutral_env())])


def herdr_problem(repo: Path, settings: Settings) -> str | None:
    """Return why Herdr's variables are invalid or the plan's panes cannot open, or None."""
    herdr = Herdr.from_env(os.environ)
    try:
        scope, may_ask = wire.scope_of(os.environ), wire.may_ask(os.environ)
        wire.max_bytes(os.environ), wire.fanout(os.environ)
    except wire.BadSetting as error:
        return str(error) if herdr else None
    if not settings.uses_panes():
        return None
    asks = f'{SETTINGS_NAME} has transport = "interactive"'
    if herdr is None:
        return f"{asks}, and this is no Herdr pane; run it in one, or remove that"
    if not may_ask:
        return f"{asks}, and HERDR_PEERS_DEPTH marks this pane as a delegate, which may not ask"
    if not wire.in_scope(wire.address_of(os.environ["HERDR_PANE_ID"]), scope):
        return f"{asks}, and HERDR_PEERS_SCOPE leaves out this workspace, where lanes would open"
    if load_config(repo).addons.get("herdr", {}).get("enabled") is False:
        return f"{asks}, and DWP's config disables the herdr addon; change one of them"
    try:
        herdr.call("ping")
    except HerdrError as error:
        return f"{asks}, and its server cannot be reached ({error}); start Herdr again"
    return None
