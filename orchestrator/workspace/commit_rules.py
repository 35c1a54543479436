"""The developer's rules for a commit: hooks, signing, sign-off and the style of subjects."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from ledger.controls import programs
from orchestrator.errors import CommandError
from orchestrator.system import trees
from orchestrator.system.git import GitError
from orchestrator.text import one_line
from orchestrator.workspace.source import Source

_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg")
# What a hook runs is often declared in one of these.
_MANAGERS = re.compile(
    r"\.husky/.*|\.?lefthook.*|\.pre-commit-config\.ya?ml|\.overcommit\.yml|\.gitlint"
    r"|(commitlint|lint-staged)\.config\..*|\.(commitlint|lintstaged|husky)rc.*|\.gitleaks.*"
)
_SIGNING_SECONDS = 30
# Nobody is there to type a passphrase.
_NO_PROMPT = {"DISPLAY": "", "WAYLAND_DISPLAY": "", "GPG_TTY": "", "SSH_ASKPASS_REQUIRE": "never"}


class CommitRules:
    def __init__(self, source: Source, base: str) -> None:
        """Tracked hooks count as the commit `base` has them."""
        self._source, self._git, self._base = source, source.git, base

    @cached_property
    def _config(self) -> list[tuple[str, str]]:
        """Return the developer's settings, without those that swarmlead gives its own commands."""
        fields = self._git.names("config", "-z", "--show-scope", "--list")
        pairs = zip(fields[::2], fields[1::2], strict=True)
        entries = (entry.partition("\n") for scope, entry in pairs if scope != "command")
        return [(key, value if newline else "true") for key, newline, value in entries]

    def _is_on(self, key: str) -> bool:
        return dict(self._config).get(key, "").lower() in ("true", "yes", "on", "1")

    @cached_property
    def recent_subjects(self) -> list[str]:
        query = ("log", "-n50", "--no-merges", "--no-show-signature", "--format=%s", self._base)
        return self._git(*query, "--").splitlines()

    def sign_off(self) -> list[str]:
        if not self._is_on("format.signoff"):
            return []
        return [f"Signed-off-by: {self._git('var', 'GIT_COMMITTER_IDENT').rpartition('>')[0]}>"]

    def commit(self, tree: str, parent: str, message: str, merged: Iterable[str] = ()) -> str:
        parents = [word for each in (parent, *merged) for word in ("-p", each)]
        if not self._is_on("commit.gpgsign"):
            return self._git("commit-tree", *parents, tree, stdin=message)
        signing = replace(self._git.with_env(**_NO_PROMPT), timeout=_SIGNING_SECONDS)
        try:
            return signing("commit-tree", "-S", *parents, tree, stdin=message)
        except GitError as error:
            raise CommandError(
                "`commit.gpgsign` is set, and your key cannot sign unattended; unlock it in its "
                f"agent for the whole run, or use another ({one_line(str(error), 500)})"
            ) from None

    def try_signing(self) -> None:
        if self._is_on("commit.gpgsign"):
            self._git = self._git.with_author()
            self.commit(f"{self._base}^{{tree}}", self._base, "A trial of the signing key\n")

    @cached_property
    def _folder(self) -> Path:
        named = dict(self._config).get("core.hookspath")
        own = self._source.common_dir / "hooks"
        return Path(os.path.normpath(self._git.folder / os.path.expanduser(named or own)))

    @cached_property
    def _inside(self) -> str | None:
        """Return where a workspace has the hooks, unless they are outside the repository."""
        if self._folder == self._source.common_dir / "hooks":
            return ".git/hooks"
        is_inside = self._folder.is_relative_to(self._git.folder)
        return str(self._folder.relative_to(self._git.folder)) if is_inside else None

    @cached_property
    def _tracked(self) -> list[str]:
        """Return the files of the base that are hooks, or that say what hooks run."""
        names = self._git.names("ls-tree", "-r", "-z", "--name-only", self._base)
        return list(filter(self._is_in_place, names))

    def _is_in_place(self, path: str) -> bool:
        is_hook = self._inside not in (None, ".") and path.startswith(f"{self._inside}/")
        return is_hook or bool(_MANAGERS.fullmatch(path))

    def has_hooks(self) -> bool:
        events = (value for key, value in self._config if re.fullmatch(r"hook\..*\.event", key))
        if any(event in _HOOKS for event in events):
            return True
        if any(os.access(self._folder / name, os.X_OK) for name in _HOOKS):
            return True
        may_be_tracked = self._inside not in (None, ".git/hooks")
        return may_be_tracked and any(f"{self._inside}/{name}" in self._tracked for name in _HOOKS)

    def is_of_hooks(self, path: str) -> bool:
        """Return whether the file decides what a hook does, so that no task may change it there."""
        # The folder of a script may be a variable, as in "$(dirname "$0")/check".
        in_variable = (each.rpartition("/")[2] for each in self._scripts if "$" in each)
        is_started = any(f"/{each}".endswith(f"/{path}") for each in self._scripts)
        return self._is_in_place(path) or is_started or PurePosixPath(path).name in in_variable

    @cached_property
    def _scripts(self) -> set[str]:
        files = [self._folder / name for name in _HOOKS if (self._folder / name).is_file()]
        texts = [path.read_text(errors="replace") for path in files]
        texts += [value for key, value in self._config if key.startswith("hook.")]
        texts += [self._git("cat-file", "-p", f"{self._base}:{name}") for name in self._tracked]
        lines = (re.sub(r"^\W*(entry:|run:|exec )", "", n) for t in texts for n in t.splitlines())
        started = {name for line in lines for name in programs(line)}
        return started | {str(path.resolve()) for path in files if path.is_symlink()}

    def install(self, workspace: Path) -> None:
        """Copy the developer's hooks that git does not track into a workspace."""
        for path in self._folder.rglob("*") if self._inside not in (None, ".") else ():
            name = f"{self._inside}/{path.relative_to(self._folder)}"
            is_wanted = not (trees.is_folder(path) or name in self._tracked)
            if is_wanted and not trees.behind_link(workspace, name):
                (target := workspace / name).parent.mkdir(parents=True, exist_ok=True)
                trees.remove(target)
                shutil.copy(path, target, follow_symlinks=False)

    def command(self, hook: str, *arguments: str) -> str:
        """Return the shell command that runs a hook at the root of a workspace."""
        settings = [f"core.hooksPath={self._inside or self._folder}"]
        settings += [f"{key}={value}" for key, value in self._config if key.startswith("hook.")]
        options = [word for setting in settings for word in ("-c", setting)]
        running = ["hook", "run", "--ignore-missing", hook, "--", *arguments]
        return f"GIT_EDITOR=: {shlex.join(['git', *options, *running])}"
