"""Decides what a lane's `setup`, its agent and that agent's commands may reach."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from orchestrator.agents.credentials import ak_env_file, make_login_folders, without_credentials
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
    if around.logins.through_ak(account) and sandbox.confines and not bypass:
        make_login_folders(own, env)
        agent = _ak_run_policy(around, launch, env, [*mail, scratch, *own], shown)
    else:
        agent = access.for_agent(workspace, [*mail, scratch, *own], shown, others)
    # A built-in agent's own sandbox cannot start inside every kind of ours.
    kind = around.settings.kind(account.agent)
    has_own = kind.has_own_sandbox and not bypass
    names = ("variables.json", "swarm.toml", "tickets", "web.json")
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


def _ak_run_policy(
    around: Surroundings, launch: Launch, env: Mapping[str, str], own: list[Path], shown: list[Path]
) -> Policy:
    """Give the whole agent the limits of a command, as it has no permission checks to rely on."""
    workspace = around.layout.worktree(launch.task, review=launch.review)
    declared = around.logins.declared(account_named(launch.account))
    policy = around.access.for_commands(workspace, env, passed=declared)
    unwritten = [workspace, *around.access.caches] if launch.review else []
    paths = dict(policy.paths)
    paths |= dict.fromkeys(map(os.path.realpath, own), "write")
    # `ak` runs its env file as shell code, also outside any sandbox.
    paths |= dict.fromkeys(map(os.path.realpath, [*unwritten, *shown, ak_env_file(env)]), "read")
    # `ak run` keeps records in this folder. The machine's holds the leases and the readings.
    state = {"AGENTKIT_STATE_DIR": str(around.layout.scratch(launch.number, launch.task) / "ak")}
    return policy._replace(paths=paths, network=True, variables={**policy.variables, **state})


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
    # An account may have moved HOME to its login, and `ak` the XDG folders, which hold caches.
    neutral = around.logins.neutral_env()
    xdg = (name for name in env if name.startswith("XDG_") and name not in declared)
    moved = [name for name in xdg if env[name] != neutral.get(name)]
    home = {name: neutral[name] for name in moved if name in neutral}
    home["HOME"] = neutral.get("HOME") or str(Path.home())
    withheld = {*policy.withheld, *logins, *moved} - {*around.settings.sandbox.env}
    return policy._replace(withheld=tuple(sorted(withheld)), variables={**policy.variables, **home})
