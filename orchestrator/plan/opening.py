"""Makes a plan's folder and branch, or finds them again. Checks come before any write."""

import re
from pathlib import Path

from ledger import Ledger, LedgerError, allocate_plan, materialize
from orchestrator.errors import BadInput
from orchestrator.plan.checkpoint import records_ref
from orchestrator.plan.children import child_repository, child_settings
from orchestrator.plan.contract import draft_contract, plan_files
from orchestrator.plan.layout import Layout, creation_lock, started_plan
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.model import Settings
from orchestrator.system.files import locked, write_file
from orchestrator.system.git import Git
from orchestrator.system.processes import this_host

_OUR_FILES = "/.gitignore\n/.next-plan-id\n/.plan-id.lock\n/.swarmlead.lock\n"


def check_repository(repo: Path, settings: Settings) -> None:
    git = Git(repo)
    if git.commit_of("HEAD") is None:
        raise BadInput(f"{repo} has no commit yet; lanes start from one, so commit first")
    if (plans := repo / ".dwp" / "plans").resolve() != repo.resolve() / ".dwp" / "plans":
        raise BadInput(f"{plans} is behind a link, and a plan must lie in its repository; move it")
    check_copies(repo, settings)
    if settings.plan:
        known = [task["id"] for task in existing_plan(repo, settings.plan).contract["tasks"]]
        for child in (child for child in settings.children if child.task not in known):
            raise BadInput(f"swarm.toml: children: the plan has no task {child.task}; name one")
    _check_finish(git, settings)
    _check_children(repo, settings)
    if started_plan(repo, settings.name, settings.plan) is None:
        starting_point(git, settings)
        try:
            check_branches_are_free(git, plan_name(settings))
        except BadInput:
            # Another `run` may have made the plan, and then its branch, just now.
            if started_plan(repo, settings.name, settings.plan) is None:
                raise


def check_copies(repo: Path, settings: Settings) -> None:
    for path in settings.copied:
        if not (repo / path).exists():
            raise BadInput(f"swarm.toml: copy: {path!r} does not exist; create it, or remove it")
        if Git(repo)("--literal-pathspecs", "ls-files", "--", path):
            raise BadInput(f"swarm.toml: copy: git tracks {path!r}, so lanes have it; remove it")


def _check_finish(git: Git, settings: Settings) -> None:
    finish = settings.finish
    if finish.pushes and git.ask("remote", "get-url", finish.remote) is None:
        raise BadInput(f"swarm.toml: finish.remote: git has no remote {finish.remote!r}; add it")
    if finish.tag and git.ask("check-ref-format", f"refs/tags/{finish.tag}") is None:
        raise BadInput(f'swarm.toml: finish.tag: git takes no {finish.tag!r}; try "v1.2.0"')


def _check_children(repo: Path, settings: Settings) -> None:
    seen: dict[Path, str] = {}
    for child in settings.children:
        try:
            path = child_repository(repo, settings, child.task)
            if seen.setdefault(path, child.task) != child.task:
                raise BadInput(f"{path} is the child of {seen[path]} too; list it once")
            check_repository(path, child_settings(path))
        except BadInput as error:
            raise BadInput(f"swarm.toml: the child of {child.task}: {error}") from None


def starting_point(git: Git, settings: Settings) -> tuple[str, str | None]:
    """Return the commit that a plan starts from, and its branch if `base` names one."""
    base = settings.base or "HEAD"
    if (commit := git.commit_of(base)) is None:
        raise BadInput(f"swarm.toml: base: git knows no {base!r}; fetch it, or name another branch")
    ref = git.ask("rev-parse", "--symbolic-full-name", base) or ""
    branch = re.fullmatch(r"refs/(?:heads|remotes/[^/]+)/(.+)", ref)
    return commit, branch[1] if branch else None


def existing_plan(repo: Path, folder: str) -> Ledger:
    path = (repo / folder).resolve()
    if path.parent != (repo / ".dwp" / "plans").resolve() or not path.is_dir():
        raise BadInput(f"swarm.toml: plan: {folder!r} is no folder in {repo}/.dwp/plans; name one")
    try:
        return Ledger(path)
    except LedgerError as error:
        raise BadInput(f"swarm.toml: plan: {error}") from None


def plan_name(settings: Settings) -> str:
    return settings.name or re.sub(r"^PLAN_([0-9]{3,}_)?", "", Path(settings.plan or "").name)


def open_plan(
    repo: Path, snapshot: StoredSettings, *, shared: bool = False, token: str | None = None
) -> Layout:
    """Find the plan, or create it. `shared` and `token` apply only to a new plan."""
    settings, git = snapshot.settings, Git(repo)
    make_plans_folder(repo)
    with locked(creation_lock(repo)):
        layout = started_plan(repo, settings.name, settings.plan)
        if layout is None:
            _retire_refs(git, plan_name(settings))
            folder = repo / (settings.plan or _create_folder(repo, settings, shared))
            _keep_out_of_git(git, folder)
            base, base_name = starting_point(git, settings)
            about = {"name": plan_name(settings), "base": base, "base_name": base_name}
            about |= {"host": this_host(), "remote": settings.hosts.remote} if shared else {}
            about |= {"token": token} if token else {}
            # The marker comes last: a folder without one was never run, and is left alone.
            layout = Layout.create(folder, about)
        settle(layout)
        if not layout.settings_file.exists():
            snapshot.save(layout)
    return layout


def _retire_refs(git: Git, name: str) -> None:
    """Move aside the refs of an earlier plan with this name. Its work is kept."""
    ours, updates = f"refs/swarmlead/{name}", []
    kinds = ("work", "merged", "landed", "agreed")
    wanted = (records_ref(name), *(f"{ours}/{kind}" for kind in kinds))
    for line in git("for-each-ref", "--format=%(objectname) %(refname)", *wanted).splitlines():
        commit, ref = line.split()
        updates.append(f"delete {ref}")
        if (task := ref.removeprefix(f"{ours}/work/")) != ref:
            updates.append(f"update {ours}/kept/{task}-{commit} {commit}")
    if updates:
        git.move_refs(*updates)


def make_plans_folder(repo: Path) -> None:
    if not (ignored := repo / ".dwp" / "plans" / ".gitignore").exists():
        write_file(ignored, _OUR_FILES, replace=False, mode=0o644)


def settle(layout: Layout) -> None:
    """Bring the branch and the per-user folder in line with the plan's records."""
    git = Git(layout.repo)
    if layout.first_repo != layout.repo:
        layout.refuse_if_copy()
        git.ask("worktree", "repair", *map(str, layout.home.glob("worktrees/*/")))
        layout.note_move()
    layout.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if layout.epoch() == 0 and git.commit_of(f"refs/heads/{layout.branch}") is None:
        git("update-ref", f"refs/heads/{layout.branch}", layout.base, "")


def _keep_out_of_git(git: Git, folder: Path) -> None:
    """Make git ignore the plan's folder, or only our part if the developer tracks the plan."""
    tracked = git("--literal-pathspecs", "ls-files", "--", str(folder))
    ignored = folder / "swarm" if tracked else folder
    write_file(ignored / ".gitignore", "*\n", replace=False, mode=0o644)


def _create_folder(repo: Path, settings: Settings, shared: bool) -> Path:
    folder = allocate_plan(repo, plan_name(settings).lower().replace("-", "_"))
    for name, text in plan_files(settings).items():
        (folder / name).write_bytes(text.encode())
    contract = draft_contract(settings, folder.name, shared=shared)
    materialize(folder, contract, note="written from swarm.toml")
    return folder


def check_branches_are_free(git: Git, name: str) -> None:
    has_epoch = git.ask("cat-file", "-e", f"refs/swarmlead/{name}/epoch") is not None
    if has_epoch and git.commit_of(f"refs/heads/swarm/{name}"):
        raise BadInput(
            f"swarm/{name} belongs to a plan whose folder is not in this checkout. If another "
            "worktree has it, run there; see `git worktree list`. If it was deleted, its work is "
            f"still on swarm/{name} and under refs/swarmlead/{name}/; change `name` in "
            "swarm.toml to start anew"
        )
    found = git("for-each-ref", "--format=%(refname)", "refs/heads/swarm", "refs/heads/swarm-task")
    for branch in (ref.removeprefix("refs/heads/") for ref in found.split()):
        ours = (f"swarm/{name}/", f"swarm-task/{name}/")
        if f"{branch}/".startswith(ours) or branch in ("swarm", "swarm-task"):
            raise BadInput(
                f"the branch {branch} exists, and is in the way of this plan's branches; "
                "rename that branch, or change `name` in swarm.toml"
            )
