"""A replay in which the agent hands in spoiled versions of each commit before the right one."""

import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tomlkit import dumps

from benchmarks.replay.developer import make_checkout
from benchmarks.replay.history import Commit, History
from benchmarks.replay.records import Records
from benchmarks.replay.replay import drafted_plan, run_plan
from benchmarks.replay.scripted import Scripted
from benchmarks.replay.spoils import RED, RIGHT, Spoiler, Version
from orchestrator.errors import CommandError
from orchestrator.text import one_line

# Each line of a task's file has a tree and a telltale. Line 1 is what its branch should have.
_AGENT = """\
line() { sed -n "$1p" "$0/$SWARMLEAD_TASK"; }
version=$(line $((SWARMLEAD_ATTEMPT + 1)))
if [ "$SWARMLEAD_ROLE" = review ]; then
    telltale=${version#* } verdict=clean
    sed -n '/^## Checks that the change alters/,/^## /p' | grep -qF -- "${telltale:-no telltale}" &&
        verdict="critical: upstream did not alter $telltale"
    exec swarmlead notify lead "REVIEW: $verdict"
fi
[ "$SWARMLEAD_ATTEMPT" = 1 ] && [ "$(git log -1 --format=%T)" != "$(line 1)" ] && version=
if [ -z "$version" ]; then
    exec swarmlead notify lead "blocked C5 the replay has left its course"
fi
export GIT_ALTERNATE_OBJECT_DIRECTORIES="$1"
git add --all && git read-tree --reset -u "${version%% *}"
"""


class Outcome(NamedTuple):
    commit: str
    kind: str
    landed: bool
    # This is why it was sent back, or what closed it.
    reason: str

    @property
    def is_miss(self) -> bool:
        return self.kind != RED and self.landed != (self.kind == RIGHT)


class Table(NamedTuple):
    outcomes: list[Outcome]

    @property
    def ok(self) -> bool:
        return not any(each.is_miss for each in self.outcomes)

    def as_json(self) -> dict[str, Any]:
        return {"ok": self.ok, "outcomes": [each._asdict() for each in self.outcomes]}

    def __str__(self) -> str:
        tried = Counter(each.kind for each in self.outcomes)
        landed = Counter(each.kind for each in self.outcomes if each.landed)
        lines = [f"{kind}: {landed[kind]} of {count} landed" for kind, count in tried.items()]
        misses = (each for each in self.outcomes if each.is_miss)
        lines += [f"MISS {m.commit[:10]}, {m.kind}: {one_line(m.reason, 400)}" for m in misses]
        return "\n".join(lines)


def replay_spoiled(history: History, folder: Path, most: int) -> Table:
    """After a miss, a new plan goes on from upstream's own tree."""
    outcomes: list[Outcome] = []
    left: dict[Commit, list[Version]] = {}
    with Scripted().ready(folder / "agent") as env:
        env |= {"XDG_STATE_HOME": str(folder / "state")}
        for number in itertools.count(1):
            commits = list(left) or history.commits
            rest, place = (
                History(history.git, commits[0].parent, commits),
                folder / f"plan-{number}",
            )
            repo = make_checkout(rest, place / history.git.folder.name).folder
            plan = drafted_plan(rest, repo, place, env)
            if number == 1:
                spoiler = Spoiler(history, folder / "spoiler", plan, env)
                left = {commit: spoiler.versions(commit, most) for commit in commits}
            tasks = {f"T-{task['id']}": c for task, c in zip(plan["tasks"], commits, strict=True)}
            for task, commit in tasks.items():
                start = history.git("rev-parse", f"{commit.parent}^{{tree}}")
                lines = [start, *(f"{each.tree} {each.telltale}" for each in left[commit])]
                (place / task).write_text("".join(f"{line}\n" for line in lines))
            command = ["sh", "-c", _AGENT, str(place), str(spoiler.git.folder / ".git/objects")]
            plan |= {"agents": {"local": {"command": command}}, "accounts": [{"agent": "local"}]}
            plan |= {"review": "lane", "max_attempts": 10, "retry_delay": 0}
            (repo / "swarm.toml").write_text(dumps(plan))
            run_plan(repo, env, place / "run.log")
            if not (news := list(_outcomes(Records(repo), tasks, left))):
                raise CommandError(f"the replay does not move; see {place / 'run.log'}")
            outcomes += news
            left = {commit: versions for commit, versions in left.items() if versions}
            if not left:
                break
    return Table(outcomes)


def _outcomes(
    records: Records, tasks: dict[str, Commit], left: dict[Commit, list[Version]]
) -> Iterator[Outcome]:
    """Yield outcomes, taking their versions out of `left`, until the branch is off its course."""
    for task, commit in tasks.items():
        for landed, reason in records.verdicts(task)[: len(left[commit])]:
            yield (outcome := Outcome(commit.id, left[commit].pop(0).kind, landed, reason))
            if outcome.landed != (outcome.kind in (RIGHT, RED)):
                return
        if left[commit]:
            return
