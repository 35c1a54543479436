"""Builds the scratch repository of a rehearsal from the example project."""

import shutil
import tomllib
from pathlib import Path
from typing import Any

from tomlkit import dumps

from capacity.ak import Ak
from orchestrator.errors import BadInput
from orchestrator.plan.logins import Logins
from orchestrator.settings.model import Settings
from orchestrator.settings.validation import read_settings
from orchestrator.system.files import write_file
from orchestrator.system.git import Git

LEAD_PROFILE = "lead"
_LANES_AT_ONCE = 3
_HOLD = "python3 tools/hold.py"
_STAGED_STEPS = {
    "words": (
        f"If you were given no packet: write only normalise(), run `{_HOLD} handoff`, and then "
        "do as the lead's notice says. If you were given one, finish the module."
    ),
    "counts": (
        "First run `swarmlead inbox --wait 90` until an ask from T-table has come, unless it "
        f"reaches you by itself, and reply to it. Write the module, then run `{_HOLD} finish`."
    ),
    "table": (
        f"First run `{_HOLD} ask`, then ask the task `counts` what one row of its result looks "
        f"like, with `swarmlead ask`. Write the module, then run `{_HOLD} finish`."
    ),
}


def read_pool(path: Path) -> Settings:
    settings = read_settings(path)
    Logins(settings, Ak()).check()
    if len(settings.pool()) < 2:
        raise BadInput(f"{path} has one account for lanes, and a handoff needs two; add another")
    if any(entry.profile == LEAD_PROFILE for entry in settings.pool()):
        raise BadInput(f"the rehearsal caps @{LEAD_PROFILE} as its lead's; rename that account")
    return settings


def lay_out(repo: Path, pool: tuple[Path, Settings] | None, *, in_panes: bool) -> None:
    # The example is inside a wheel, and in `examples/` in a checkout.
    example = Path(__file__).parent / "wordstats"
    if not example.exists():
        example = Path(__file__).parents[2] / "examples/wordstats"
    shutil.copytree(example, repo, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
    git = Git(repo)
    git("init", "--quiet", "--initial-branch=main")
    document = tomllib.loads((repo / "swarm.toml").read_text(encoding="utf-8"))
    if pool:
        document = _on_pool(document, *pool)
    for account in document["accounts"]:
        account["transport"] = "interactive" if in_panes else "headless"
    if pool or in_panes:
        write_file(repo / "swarm.toml", dumps(document))
    if pool:
        # Uncommitted, because an account's variables may be secrets.
        with (repo / ".gitignore").open("a") as ignored:
            ignored.write("swarm.toml\n")
        shutil.rmtree(repo / "tools" / "solutions")
        (repo / "tools" / "agent.py").unlink()
    git("add", "--all")
    git.with_author()("commit", "--quiet", "--message", "Describe wordstats by its tests")


def _on_pool(document: dict[str, Any], path: Path, pool: Settings) -> dict[str, Any]:
    agents, folder = {}, path.absolute().parent
    for name in dict.fromkeys(entry.agent for entry in pool.pool()):
        agent = agents[name] = pool.agent(name).model_dump(exclude_defaults=True)
        if "command" in agent:
            agent["command"] = [_absolute(folder, word) for word in agent["command"]]
    accounts = [{**entry.model_dump(exclude_defaults=True), "lanes": 1} for entry in pool.pool()]
    for task in document["tasks"]:
        if steps := _STAGED_STEPS.get(task["id"]):
            task["brief"] += f"\n\nThis is a rehearsal, so keep to these steps. {steps}"
            # The successor of the capped lane needs an account that is free.
            if task["id"] != "words" and len(accounts) <= _LANES_AT_ONCE:
                task["needs"] = ["words"]
    limits = pool.limits.model_dump(exclude_none=True)
    # Reviews would double what the rehearsal spends.
    return {**document, "agents": agents, "accounts": accounts, "limits": limits, "review": False}


def _absolute(folder: Path, word: str) -> str:
    """Make a word of a command absolute if it names a file in the developer's repository."""
    return str(folder / word) if (folder / word).is_file() else word
