"""Finds a plan, and says where it keeps its files and what its refs and processes are called."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.errors import BadInput
from orchestrator.system.files import read_json, state_home, write_json

FORMAT = 1


def marker_file(folder: Path) -> Path:
    return folder / "swarm" / "plan.json"


def creation_lock(repo: Path) -> Path:
    return repo / ".dwp" / "plans" / ".swarmlead.lock"


def remote_branch_ref(name: str) -> str:
    return f"refs/swarmlead/{name}/remote/head"


def marker_prefix(token: str, host: str | None) -> str:
    # Two hosts may be two clones on one machine.
    return f"SWARMLEAD_MARK_{token}{(host or '').encode().hex()}_".upper()


def new_token() -> str:
    return os.urandom(5).hex()


def make_home(name: str, token: str, host: str | None) -> Path:
    home = state_home().absolute() / "plans" / "-".join(filter(None, (name, token, host)))
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return home.resolve()


def check_tree(home: Path, epoch: int, number: int) -> Path:
    """Return the path of a workspace for checks. A deposed lead must not reach its successor's."""
    return home / "landing" / f"epoch{epoch}-{number}"


def task_id(spelling: str) -> str:
    return spelling if spelling.startswith("T-") else f"T-{spelling}"


class Layout:
    """The paths of a plan. Records are in its folder; checkouts and mail are under `home`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        if self.folder.is_file():
            raise BadInput(f"{folder} is a file; name the plan's folder in .dwp/plans")
        marker = read_json(marker_file(self.folder))
        if marker is None:
            raise BadInput(f"{folder} is no plan that swarmlead has run; start it with `run`")
        if marker["format"] != FORMAT:
            raise BadInput(
                f"{folder} has swarm format {marker['format']} and this swarmlead reads "
                f"format {FORMAT}; upgrade swarmlead"
            )
        self.name: str = marker["name"]
        # It is random, so that plans with the same id in two repositories share nothing.
        self.token: str = marker["token"]
        self.base: str = marker["base"]
        # `base` was the head of this branch, if of any.
        self.base_name: str | None = marker["base_name"]
        # A shared plan has a name for this host, and a git remote.
        self.host: str | None = marker.get("host")
        self.remote: str | None = marker.get("remote")
        self.home = Path(marker["home"])
        self.repo = self.folder.parents[2]
        self.first_repo = Path(marker["repo"])
        self.branch = f"swarm/{self.name}"
        self.epoch_ref = f"refs/swarmlead/{self.name}/epoch"
        # In a shared plan, this is the remote's branch as it was last fetched.
        self.remote_branch = remote_branch_ref(self.name)
        self.journal = self.folder / "journal.ndjson"
        self.epoch_file = self.folder / "swarm" / "epoch"
        self.fence_file = self.folder / "swarm" / "fence.lock"
        self.beat_file = self.folder / "swarm" / "beat"
        self.settings_file = self.folder / "swarm" / "settings.json"
        # They are kept apart from the records, because an account's variables may be secrets.
        self.variables_file = self.home / "variables.json"
        # These hold the settings that differ from host to host, and what this one offers.
        self.own_settings_file = self.home / "own-settings.json"
        self.offer_file = self.home / "offer.json"
        self.web_file = self.home / "web.json"
        self.members = self.home / "members"
        self.log_file = self.home / "lead.log"
        self.mail = self.home / "mail"
        self.tickets = self.home / "tickets"
        self.landing_trees = self.home / "landing"
        # Each task that has a folder of the pool has a link to it among the worktrees.
        self.pool, self.worktrees = self.home / "pool", self.home / "worktrees"
        self.submodules = self.home / "submodules"
        self.owed_teardowns = self.home / "owed-teardowns"
        # In a shared plan, this holds the work that travels between hosts.
        self.bundles = self.folder / "swarm" / "bundles"
        self.lanes = self.folder / "analysis_results" / "delegations"

    @classmethod
    def create(cls, folder: Path, about: Mapping[str, Any]) -> "Layout":
        """Create a plan's marker. `about` has its name, its base and perhaps its token."""
        marker = {"format": FORMAT, "token": new_token(), **about}
        home = make_home(marker["name"], marker["token"], marker.get("host"))
        marker |= {"home": str(home), "repo": str(folder.resolve().parents[2])}
        write_json(marker_file(folder), marker)
        return cls(folder)

    def on_host(self, folder: str, home: str) -> "Layout":
        """Return a layout that serves only to name another host's plan folder and worktrees."""
        there = object.__new__(Layout)
        vars(there).update(vars(self), folder=Path(folder), home=Path(home))
        return there

    def refuse_if_copy(self) -> None:
        original = self.first_repo / self.folder.relative_to(self.repo)
        marker = read_json(marker_file(original)) if original.resolve() != self.folder else None
        if marker and marker.get("token") == self.token:
            raise BadInput(
                f"{self.folder} is a copy of {original}, and the two would share worktrees; "
                "use the original, or give this plan another `name`"
            )

    def note_move(self) -> None:
        marker = read_json(marker_file(self.folder))
        write_json(marker_file(self.folder), marker | {"repo": str(self.repo)})

    def epoch(self) -> int:
        return int(read_json(self.epoch_file) or 0)

    def work_ref(self, task: str) -> str:
        """Return the ref of the task's last checkpoint."""
        return f"refs/swarmlead/{self.name}/work/{task}"

    def task_branch(self, task: str) -> str:
        """Return the name of the branch in the task's own repository."""
        return f"swarm-task/{self.name}/{task.removeprefix('T-')}"

    def worktree(self, task: str, *, review: bool = False) -> Path:
        link = self.home / ("reviews" if review else "worktrees") / task
        with suppress(OSError):
            if (folder := link.readlink()).parent == self.pool:
                return folder
        return link

    def scratch(self, number: int, task: str) -> Path:
        """Return the folder for the files of one attempt's driver."""
        return self.home / "scratch" / self.lane_folder(number, task).name

    def task_lock(self, task: str) -> Path:
        return self.folder / "swarm" / f"{task}.lock"

    def lane_folder(self, number: int, task: str) -> Path:
        """Return a lane's folder, whose name is also the id of its delegation."""
        return self.lanes / f"d{number}-{task.removeprefix('T-')}"

    def lead_address(self, pid: int) -> str:
        return f"{self.host or 'local'}:{self.token}:lead{pid}"

    def task_at(self, address: str) -> str | None:
        """Return the task of the lane that has, or had, this address."""
        number = address.removeprefix(f"local:{self.token}:lane")
        folder = next(self.lanes.glob(f"d{number}-*"), None) if number.isdecimal() else None
        return f"T-{folder.name.partition('-')[2]}" if folder else None

    def mark(self, owner: str) -> str:
        """Return the name of the variable that the processes of a lane or a term carry."""
        return marker_prefix(self.token, self.host) + owner.upper()


def started_plan(repo: Path, name: object, existing: object) -> Layout | None:
    """Return the plan that `swarm.toml` means by its `name`, or by its `plan` if it has one."""
    if isinstance(existing, str):
        return Layout(repo / existing) if marker_file(repo / existing).exists() else None
    for folder in sorted((repo / ".dwp" / "plans").glob("PLAN_*/"), reverse=True):
        marker = read_json(marker_file(folder))
        if marker and marker.get("name") == name:
            return Layout(folder)
    return None


class NoRepository(BadInput):
    pass


def repository_root() -> Path:
    from orchestrator.system.git import Git, GitError

    try:
        return Path(Git(Path.cwd())("rev-parse", "--show-toplevel"))
    except GitError as error:
        if "not a git repository" not in str(error):
            raise BadInput(f"{Path.cwd()}: {error}") from None
        raise NoRepository(
            f"{Path.cwd()} is not a git repository; go to your project, or run `git init` here "
            "and commit"
        ) from None
