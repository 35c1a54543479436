"""Decides what a lane's `setup`, its agent and that agent's commands may reach."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from orchestrator.agents.credentials import without_credentials
from orchestrator.core.facts import Launch
from orchestrator.core.rules import account_named
from orchestrator.keeper.folder import Confinement
from orchestrator.lead.environment import Environment
from orchestrator.mail.mailbox import Mailbox
from orchestrator.mail.spool import Outbox, outbox_name
from orchestrator.plan.layout import Layout
from orchestrator.plan.logins import Logins
from orchestrator.settings.model import Settings
from orchestrator.system.files import state_home
from orchestrator.system.sandbox.kinds import Policy
from orchestrator.system.wakeup import journal_wakeups
from orchestrator.workspace.access import WorkspaceAccess


class Surroundings(NamedTuple):
    """All that the rules depend on. A planner has these too, although it has no plan or lead."""

    layout: Layout
    settings: Settings
    logins: Logins
    access: WorkspaceAccess

    @classmethod
    def of(cls, environment: Environment) -> "Surroundings":
        plan = environment.plan
        return cls(plan.layout, plan.settings, environment.logins, environment.access)


def confinement(environment: Environment, launch: Launch, env: Mapping[str, str]) -> Confinement:
    """Return the sandbox rules for a lane whose whole environment is `env`."""
    return confine(Surroundings.of(environment), launch, env, bypass=environment.bypasses(launch))


def confine(
    around: Surroundings, launch: Launch, env: Mapping[str, str], *, bypass: bool
) -> Confinement:
    layout, access = around.layout, around.access
    account = account_named(launch.account)
    workspace, sandbox = layout.worktree(launch.task, review=launch.review), access.sandbox
    outbox = Outbox(layout.mail, outbox_name(launch.task, launch.number))
    mail = [outbox.folder, Mailbox(layout.mail, launch.task).folder, journal_wakeups(layout.mail)]
    scratch = layout.scratch(launch.number, launch.task)
    for folder in (*mail, scratch):
        folder.mkdir(parents=True, exist_ok=True)
    own, others = around.logins.places_apart(account)
    shown = [layout.mail, layout.members, layout.own_settings_file]
    agent = access.for_agent(workspace, [*mail, scratch, *own], shown, others)
    # A built-in agent's own sandbox cannot start inside every kind of ours.
    kind = around.settings.kind(account.agent)
    has_own = kind.has_own_sandbox and not bypass
    names = ("variables.json", "swarm.toml", "tickets")
    private = [path for name in names for path in state_home().glob(f"plans/*/{name}")]
    hidden = [*access.credentials(), *private] if sandbox.confines else []
    for_setup = _setup_policy(around, launch, env)
    return Confinement(
        sandbox=sandbox.name,
        setup=for_setup._asdict(),
        agent=agent._asdict(),
        agent_inside=sandbox.nests or not has_own,
        writable=list(map(str, [*mail, *([] if launch.review else access.writable())])),
        # What our sandbox hides from the agent itself is not there for its own to hide.
        hidden=[str(p) for p in hidden if not (sandbox.nests and agent.access(p) == "hide")],
        withheld=list(for_setup.withheld),
    )


def setup_policy(environment: Environment, launch: Launch, env: Mapping[str, str]) -> Policy:
    """Return the policy for `setup` and `teardown`, which get none of the agent's credentials."""
    return _setup_policy(Surroundings.of(environment), launch, env)


def _setup_policy(around: Surroundings, launch: Launch, env: Mapping[str, str]) -> Policy:
    logins = env.keys() - without_credentials(env, ()).keys()
    declared = around.logins.declared(account_named(launch.account))
    workspace = around.layout.worktree(launch.task, review=launch.review)
    policy = around.access.for_commands(workspace, env, passed=declared)
    if not around.access.sandbox.confines:
        return policy
    # An account may have moved HOME to its login.
    home = {"HOME": around.logins.neutral_env().get("HOME") or str(Path.home())}
    withheld = {*policy.withheld, *logins} - {*around.settings.sandbox.env}
    return policy._replace(withheld=tuple(sorted(withheld)), variables={**policy.variables, **home})
