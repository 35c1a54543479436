"""Running git without the developer's hooks, locks or surroundings getting in the way."""

import functools
import os
import re
import signal
import subprocess
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ledger.git import without_git_location as without_git_location
from orchestrator.errors import CommandError, Unavailable
from orchestrator.system.processes import spawn, with_parent
from orchestrator.system.store_login import without_login

# The last is what git says of a worktree that another git is half way through adding.
_LOCK_BUSY = re.compile(
    r"\.lock'?: File exists|could not lock|Another git process|failed to read .*/commondir"
)
_SETTINGS = (
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "commit.gpgSign=false",
    "merge.verifySignatures=false",
    "rerere.enabled=false",
    "submodule.recurse=false",
    "core.safecrlf=false",
    "i18n.commitEncoding=UTF-8",
    "i18n.logOutputEncoding=UTF-8",
)
# An index of ours has the whole tree, in one file that depends on no other.
_PLAIN_INDEX = (
    "core.sparseCheckout=false",
    "index.sparse=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.checkStat=default",
    "core.trustctime=true",
)
_OWN_IDENTITY = {f"GIT_{who}_NAME": "swarmlead" for who in ("AUTHOR", "COMMITTER")}
_OWN_IDENTITY |= {f"GIT_{who}_EMAIL": "swarmlead@localhost" for who in ("AUTHOR", "COMMITTER")}
# Those of our commands that start hooks.
_FIRE_HOOKS = frozenset(
    ["add", "commit", "fetch", "push", "read-tree", "update-index", "update-ref", "write-tree"]
)
# Where git notes the branch that a rebase or a bisection will return to, and those that
# `rebase --update-refs` will move. HEAD is detached meanwhile.
_NOTES = (
    "rebase-merge/head-name",
    "rebase-apply/head-name",
    "rebase-merge/update-refs",
    "BISECT_START",
)


class GitError(CommandError):
    def __init__(
        self, arguments: tuple[str, ...], said: str, status: int = 0, output: str = ""
    ) -> None:
        super().__init__(f"git {arguments[0]} failed: {said.strip()}")
        # For commands whose exit status is part of their answer.
        self.verb, self.status, self.output = arguments[0], status, output


class GitBusy(GitError, Unavailable):
    """Another process holds one of git's locks. It is never ours to delete."""


def finish(
    child: "subprocess.Popen[bytes]", timeout: float | None, stdin: bytes | None = None
) -> tuple[bytes, bytes]:
    """Wait for a child's output and errors. After `timeout`, kill its process group."""
    try:
        return child.communicate(stdin, timeout)
    except subprocess.TimeoutExpired:
        os.killpg(child.pid, signal.SIGKILL)
        child.wait()
        return b"", f"no answer within {timeout:g} s".encode()


@dataclass(frozen=True)
class Git:
    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)
    # Held while each process starts; it raises once the caller may no longer act.
    guard: Callable[[], AbstractContextManager[object]] = nullcontext
    settings: tuple[str, ...] = ()
    hooks: bool = False
    timeout: float | None = None

    def with_env(self, **env: str) -> "Git":
        return replace(self, env={**self.env, **env})

    def with_index(self, index: Path) -> "Git":
        git = self.with_env(GIT_INDEX_FILE=str(index))
        return replace(git, settings=(*self.settings, *_PLAIN_INDEX))

    def with_author(self) -> "Git":
        """Commit as the developer, or as swarmlead where git knows no identity."""
        if self.ask("var", "GIT_COMMITTER_IDENT") and self.ask("var", "GIT_AUTHOR_IDENT"):
            return self
        return self.with_env(**_OWN_IDENTITY)

    def __call__(self, *arguments: str, stdin: str = "") -> str:
        """Run git, waiting a few seconds for a lock that someone else holds."""
        try:
            return self._once(arguments, stdin)
        except GitBusy:
            import tenacity

            retrying = tenacity.Retrying(
                retry=tenacity.retry_if_exception_type(GitBusy),
                wait=tenacity.wait_random_exponential(multiplier=0.05, max=1),
                stop=tenacity.stop_after_delay(3),
                reraise=True,
            )
            return retrying(self._once, arguments, stdin)

    def ask(self, *arguments: str) -> str | None:
        """Run a query whose failure means no."""
        try:
            return self._once(arguments, "")
        except GitError:
            return None

    def commit_of(self, revision: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")

    def contains(self, descendant: str, ancestor: str) -> bool:
        return self.ask("merge-base", "--is-ancestor", ancestor, descendant) is not None

    def move_refs(self, *updates: str) -> None:
        """Run these lines of `update-ref` as one transaction."""
        self("update-ref", "--stdin", stdin="".join(f"{line}\n" for line in updates))

    def check(self) -> None:
        """Raise if the caller may no longer act."""
        with self.guard():
            pass

    def names(self, *arguments: str, stdin: str = "") -> list[str]:
        """The fields of a command's `-z` output."""
        return list(filter(None, self(*arguments, stdin=stdin).split("\0")))

    def _no_hooks(self, verb: str) -> list[str]:
        if self.hooks:
            return []
        repository = self.env.get("GIT_DIR") or str(self.folder)
        named = _configured_hooks(repository) if verb in _FIRE_HOOKS else []
        return [f"core.hooksPath={os.devnull}", *(f"hook.{name}.enabled=false" for name in named)]

    def _once(self, arguments: tuple[str, ...], stdin: str) -> str:
        chosen = (*self._no_hooks(arguments[0]), *_SETTINGS, *self.settings)
        settings = [part for setting in chosen for part in ("-c", setting)]
        quiet = {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
        # A hook is the repository's code, and gets no login to the store.
        env = without_login(os.environ) if self.hooks else os.environ
        argv = ["git", "-C", str(self.folder), *settings, *arguments]
        env = {**without_git_location(env), **quiet, **self.env}
        with self.guard():
            git = spawn(with_parent(argv, self.env), None, env, stdin=subprocess.PIPE)
        output, errors = finish(git, self.timeout, os.fsencode(stdin))
        if git.returncode == 0:
            return os.fsdecode(output).removesuffix("\n")
        said = (output + errors).decode(errors="replace")
        # A git that was ended by a takeover has given no answer, not the answer no.
        with self.guard():
            kind = GitBusy if _LOCK_BUSY.search(said) else GitError
            raise kind(arguments, said, git.returncode, os.fsdecode(output))


@functools.cache
def _configured_hooks(repository: str) -> list[str]:
    """The names of those set by `hook.NAME.command`, which `core.hooksPath` does not turn off."""
    query = ("config", "-z", "--name-only", "--get-regexp", r"^hook\..*\.command$")
    keys = (Git(Path(repository)).ask(*query) or "").split("\0")
    return [key.removeprefix("hook.").removesuffix(".command") for key in keys if key]


def in_use_at(git: Git, branch: str) -> str | None:
    """The folder of a checkout that has `branch` checked out, or is rebasing or bisecting it."""
    ref = f"refs/heads/{branch}"
    if place := git("for-each-ref", "--format=%(worktreepath)", ref):
        return place
    common = common_folder(git)
    for own in (common, *sorted(common.glob("worktrees/*/"))):
        if any({ref, branch} & set(_lines(own / note)) for note in _NOTES):
            return _checkout_of(git, common, own)
    return None


def common_folder(git: Git) -> Path:
    """The git directory that all worktrees of the repository share."""
    return (git.folder / git("rev-parse", "--git-common-dir")).resolve()


def files_of(git: Git, branch: str) -> list[Path]:
    """Return the files of which one changes when the branch moves, for watching without git."""
    common = common_folder(git)
    return [common / "refs/heads" / branch, common / "packed-refs", common / "reftable/tables.list"]


def without_login_in(text: str) -> str:
    """Return the text without the names and passwords in its addresses."""
    return re.sub(r"(https?://)[^/@\s]*@", r"\1", text)


def quoted_path(path: str) -> str:
    """Quote a path so that git can read it from a line of its own."""
    return '"' + re.sub(r'[\\"\n\r]', lambda found: f"\\{ord(found[0]):03o}", path) + '"'


def _checkout_of(git: Git, common: Path, own: Path) -> str:
    if own == common:
        return git("worktree", "list", "--porcelain").partition("\n")[0].removeprefix("worktree ")
    return str((own / "\n".join(_lines(own / "gitdir"))).resolve().parent)


def _lines(path: Path) -> list[str]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.fsdecode(path.read_bytes()).splitlines()
    return []
