"""Whether lanes and checks can work on this machine, found out before any agent starts."""

import re
from collections.abc import Iterator
from pathlib import Path

from capacity.ak import Ak
from orchestrator.agents.readiness import why_no_sandbox
from orchestrator.drafting.trial import Trial, TrialResult
from orchestrator.errors import BadInput
from orchestrator.plan.logins import Logins
from orchestrator.settings.model import Settings
from orchestrator.system.files import state_home
from orchestrator.system.git import Git
from orchestrator.workspace.access import Access
from orchestrator.workspace.source import Source

# The first with `merge-tree --write-tree`.
OLDEST_GIT = (2, 38)
_LINES_SHOWN = 15


def require_ready(repo: Path, settings: Settings, base: str) -> None:
    for obstacle in _obstacles(repo, settings, base):
        raise BadInput(obstacle)


def try_setup(repo: Path, settings: Settings, base: str) -> None:
    """Raise if a workspace cannot be made and set up on `base`."""

    def report(result: TrialResult) -> None:
        if result.state == "problem":
            output = "\n".join(result.output.strip().split("\n")[-_LINES_SHOWN:])
            raise BadInput(f"`setup` does not work on {base[:12]}: {result.meaning}\n{output}")

    Trial(repo, settings, lambda *_: None, report).set_up_only(base)


def _obstacles(repo: Path, settings: Settings, base: str) -> Iterator[str]:
    git, logins = Git(repo), Logins(settings, Ak())
    version = git("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        oldest = ".".join(map(str, OLDEST_GIT))
        yield f"this is {version}, and swarmlead needs {oldest} or later; upgrade it"
    if settings.workdir != "." and not git.ask("ls-tree", "-d", base, f"{Path(settings.workdir)}"):
        yield f"swarm.toml: workdir: {settings.workdir!r} is no folder in {base[:12]}; correct it"
    access = Access(
        Source(git, state_home(), base), settings, logins.neutral_env(), (), state_home()
    )
    for pointer in access.obstacles():
        yield f"gates would test your checkout, and not the agents' work, because of {pointer}"
    yield from why_agents_cannot_confine(settings, logins)


def why_agents_cannot_confine(settings: Settings, logins: Logins) -> Iterator[str]:
    """For each kind of agent in the pool whose own sandbox cannot start."""
    for kind in dict.fromkeys(entry.agent for entry in settings.pool()):
        agent = settings.agent(kind)
        if settings.sandbox.enabled and agent.permissions != "bypass":
            yield from filter(None, [why_no_sandbox(kind, agent.command, logins.neutral_env())])
