"""Joins a shared plan, visits it for one command, and leaves it."""

import atexit
import re
import time
from contextlib import suppress
from pathlib import Path

from orchestrator.cluster.remote import Remote
from orchestrator.cluster.replica import Replica
from orchestrator.cluster.store_sync import StoreSync
from orchestrator.errors import BadInput, CommandError
from orchestrator.keeper.folder import LaneFolder, StopRequest
from orchestrator.lead.fence import exclusive
from orchestrator.lead.log import EXPECTED_ERRORS
from orchestrator.mail.mailbox import Mailbox
from orchestrator.plan import opening
from orchestrator.plan.layout import Layout, creation_lock, started_plan
from orchestrator.plan.records import PlanRecords
from orchestrator.settings.model import Settings
from orchestrator.store.choice import database
from orchestrator.store.exchange import Exchange
from orchestrator.system.files import locked
from orchestrator.system.git import Git, GitError
from orchestrator.system.processes import this_host
from orchestrator.system.pushing import NotAtomic, NotSigned
from orchestrator.system.store_login import VARIABLE
from orchestrator.system.wakeup import wake
from orchestrator.text import one_line

_GRACE = 5


def why_not_shared(repo: Path, settings: Settings) -> str | None:
    """Return why a plan that has not started cannot be shared, if it cannot."""
    git, remote = Git(repo), settings.hosts.remote
    if git.ask("remote", "get-url", remote) is None:
        return f"git has no remote {remote!r}"
    if settings.children:
        return "its children are folders of this machine"
    if settings.plan:
        if git("--literal-pathspecs", "ls-files", "--", settings.plan):
            return "git tracks its folder"
        contract = opening.existing_plan(repo, settings.plan).contract
        if "network_access" not in contract["permissions"]["granted"]:
            return "its contract does not grant network_access"
    return None


def check_remote(repo: Path, settings: Settings) -> None:
    """Raise if the git remote cannot serve a shared plan of this name."""
    git, name = Git(repo), opening.plan_name(settings)
    this_host()
    remote = Remote(settings.hosts.remote, name)
    remote.fetch(git)
    if remote.stamp(git):
        raise BadInput(
            f"another clone has started {name} through {remote.name}; take part with "
            "`swarmlead join`, or change `name` in swarm.toml"
        )
    if remote.head(git):
        raise BadInput(f"{remote.name} already has swarm/{name}; change `name` in swarm.toml")
    try:
        remote.try_a_push(git.with_author())
    except NotAtomic:
        raise BadInput(
            f"{remote.name} has no atomic pushes, without which a deposed lead could still move "
            f"the plan's branch; name another remote in hosts.remote, or unset {VARIABLE}"
        ) from None
    except NotSigned as error:
        raise BadInput(
            f"`push.gpgSign` is set, and your key cannot sign unattended; unlock it in its agent "
            f"for the whole run, or use another ({one_line(str(error), 500)})"
        ) from None
    except GitError as error:
        raise BadInput(
            f"hosts share work through refs/swarmlead/ of {remote.name}, and {error}; allow those "
            f"refs, name another remote in hosts.remote, or unset {VARIABLE}"
        ) from None


def joined_plan(repo: Path, settings: Settings) -> Layout:
    layout = started_plan(repo, settings.name, settings.plan) or _enrol(repo, settings)
    if layout.host is None:
        raise BadInput(f"{layout.folder} was started for this machine alone, and cannot be joined")
    if not layout.journal.exists():
        with exclusive(layout, ()):
            Replica(layout, Exchange(database(), layout.token, layout.host)).pull(0, led_here=False)
    if not layout.journal.exists():
        raise CommandError(f"the store has no records of {layout.name} yet; try again")
    return layout


def _enrol(repo: Path, settings: Settings) -> Layout:
    git, name, wanted = Git(repo), opening.plan_name(settings), this_host()
    remote = Remote(settings.hosts.remote, name)
    if git.ask("remote", "get-url", remote.name) is None:
        raise BadInput(f"git has no remote {remote.name!r}; add it, or set hosts.remote")
    opening.check_branches_are_free(git, name)
    remote.fetch(git)
    if (stamp := remote.stamp(git)) is None:
        raise BadInput(
            f"{remote.name} has no shared plan called {name}; start it on one host with "
            "`swarmlead run`, or correct `name` in swarm.toml"
        )
    exchange = Exchange(database(), stamp.plan, "")
    about = exchange.about()
    if not about or not re.fullmatch(r"\w+/PLAN_[\w-]+", f"{stamp.plan}/{about['folder']}"):
        raise BadInput(f"{database().name} does not know {name}; use the store that its lead uses")
    folder = repo / ".dwp" / "plans" / about.pop("folder")
    if folder.exists():
        raise BadInput(f"{folder} is in the way of the shared plan's folder; move it")
    opening.make_plans_folder(repo)
    with locked(creation_lock(repo)):
        own = {"name": name, "token": stamp.plan, "remote": remote.name}
        return started_plan(repo, settings.name, settings.plan) or Layout.create(
            folder, {**about, **own, "host": exchange.free_name(wanted)}
        )


def stop_own_lanes(layout: Layout) -> bool:
    """Stop the agents, and return whether any ran. Their work stays in their worktrees."""
    keepers = []
    for lane in map(LaneFolder, layout.lanes.glob("d*/")):
        if (keeper := lane.keeper()) and keeper.alive():
            lane.request_stop(StopRequest(linger=0, grace=_GRACE))
            wake(Mailbox(layout.mail, f"T-{lane.path.name.partition('-')[2]}").wakeups)
            keepers.append(keeper)
    deadline = time.monotonic() + 3 * _GRACE
    while any(keeper.alive() for keeper in keepers) and time.monotonic() < deadline:
        time.sleep(0.1)
    return bool(keepers)


def keep_in_touch(records: PlanRecords) -> None:
    """Sync with the store until this process exits, and once more as it does."""
    link = StoreSync(records)
    link.round()
    link.start(offers=False)
    atexit.register(_last_round, link)


def _last_round(link: StoreSync) -> None:
    with suppress(*EXPECTED_ERRORS):
        link.round()
