"""The base branch, which moves, and the git through which the real code looks at it."""

from dataclasses import dataclass
from types import SimpleNamespace

from orchestrator.core import syncing
from orchestrator.system.git import GitError
from orchestrator.workspace.base_branch import BaseBranch

SETTINGS = {"base": None, "finish": SimpleNamespace(pushes=True, remote="origin")}


def move(world, kind):
    """A commit is `clean`, `conflicting`, `failing` with the plan's work, or `red` by itself."""
    tip = f"base{len(world.base)}"
    world.commits[tip] = world.commits[world.base[-1]] | {("base", kind, len(world.base))}
    world.base.append(tip)


def troubles(world, tip, head):
    """Return the kinds of commit for which a merge of `tip` into `head` does not pass as it is."""
    kinds = [kind for _, kind, _ in world.commits[tip] - world.commits[head]]
    is_mended = kinds.count("red") <= kinds.count("mending")
    return {*kinds} - {"clean", "mending", *["red"] * is_mended}


def ask_for_sync(world, state):
    """Do as `swarmlead sync` does. Return whether it has asked for a task."""
    base = BaseBranch(world.hosts[0].layout, Git(world), SimpleNamespace(**SETTINGS))
    sync = base.sync_for(world.head, syncing.look_for(state))
    if is_new := sync and not (syncing.sync_at_work(state) or syncing.task_for(state, sync)):
        world.post("add", task="", addition=sync.model_dump())
    return is_new


@dataclass
class Git:
    world: object
    # The lead's git has this to spend time, and to die in.
    take: object = None
    timeout: float | None = None

    def __call__(self, verb, *arguments):
        if verb != "ls-remote":
            return ""
        if self.take:
            try:
                self.take(self.world.random.uniform(1, 30))
                if self.world.is_out("fetch", "fetch failed"):
                    raise GitError((verb,), "the remote is out of reach")
            except GitError:
                self.world.base_is_unknown = True
                raise
        return f"{self.world.base[-1]}\t{arguments[-1]}"

    def commit_of(self, commit):
        return commit

    def contains(self, descendant, ancestor):
        return self.world.commits[ancestor] <= self.world.commits[descendant]

    def ask(self, verb, commit, tip):
        assert verb == "merge-base"
        return [each for each in self.world.base if self.contains(commit, each)][-1]
