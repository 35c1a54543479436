"""The developer's repository, or one of its submodules, as workspaces borrow from it."""

import hashlib
import os
import re
import shlex
import shutil
import threading
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from orchestrator.errors import CommandError
from orchestrator.system import trees
from orchestrator.system.git import Git, GitError, without_login_in

_FETCH_SECONDS = 600
# Git needs these settings to show a workspace's files as unchanged, and to commit there.
_INHERITED = re.compile(
    r"filter\..*|diff\..*\.textconv|user\.(name|email)|lfs\.(url|repositoryformatversion)"
    r"|core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode|(attributes|excludes)file)"
)
_FILTER = re.compile(r"filter\..*\.(clean|smudge|process)")
_TRUE = ("true", "yes", "on", "1")
_fetching = threading.Lock()


class MissingCommit(CommandError):
    """A submodule points at a commit that none of its repositories has."""


class Source:
    def __init__(self, git: Git, clones: Path, base: str) -> None:
        """Submodules that the developer has not initialised are cloned into `clones`.

        Their addresses come from the commit `base`, never from an agent's `.gitmodules`.
        """
        self.git, self.clones, self._base = git, clones, base
        self._submodules: dict[str, Source | None] = {}

    @cached_property
    def _about(self) -> list[str]:
        query = ("--absolute-git-dir", "--git-common-dir", "--show-object-format")
        return self.git("rev-parse", *query).split("\n")

    @property
    def git_dir(self) -> Path:
        return Path(self._about[0])

    @property
    def common_dir(self) -> Path:
        """Return the folder of the objects, refs and configuration that all worktrees share."""
        return (self.git.folder / self._about[1]).resolve()

    @property
    def object_format(self) -> str:
        return self._about[2]

    @cached_property
    def _config(self) -> dict[str, str]:
        entries = (entry.partition("\n") for entry in self.git.names("config", "-z", "--list"))
        return {key: value if newline else "true" for key, newline, value in entries}

    @property
    def inherited_config(self) -> dict[str, str]:
        config = {key: value for key, value in self._config.items() if _INHERITED.fullmatch(key)}
        # Tools read the project's address from `origin`, and a partial clone fetches the objects
        # that it lacks from its promisors. Nothing is pushed from a workspace.
        promisors = self._promisors
        for name in dict.fromkeys(["origin", *promisors]):
            if url := self._config.get(f"remote.{name}.url"):
                config[f"remote.{name}.url"] = without_login_in(url)
                config[f"remote.{name}.pushurl"] = os.devnull
                if name in promisors:
                    key = f"remote.{name}.partialclonefilter"
                    config[f"remote.{name}.promisor"] = "true"
                    config[key] = self._config.get(key, "blob:none")
        return config

    @property
    def _promisors(self) -> list[str]:
        keys = (key for key, value in self._config.items() if value.lower() in _TRUE)
        matches = (re.fullmatch(r"remote\.(.+)\.promisor", key) for key in keys)
        names = [found[1] for found in matches if found]
        return [*names, *filter(None, [self._config.get("extensions.partialclone")])]

    def own_filters(self) -> tuple[str, ...]:
        """Return settings that make a filter run the developer's script, and not a lane's."""
        enter = f"cd {shlex.quote(str(self.git.folder))} && "
        return tuple(
            f"{key}={enter if key.endswith('process') else enter.replace('%', '%%')}{command}"
            for key, command in self._config.items()
            # LFS looks at the files where it is started, and runs nothing from there.
            if _FILTER.fullmatch(key) and command and not re.search(r"git[- ]lfs", command)
        )

    def refs(self) -> str:
        """Return branches and tags as lines of `packed-refs`. Builds often read the tags."""
        wanted = ("refs/heads", "refs/remotes", "refs/tags")
        return self.git("for-each-ref", "--format=%(objectname) %(refname)", *wanted)

    def declared_submodules(self, tree: str) -> dict[str, dict[str, str]]:
        """Return each submodule's `name` and its keys in `.gitmodules`, by path."""
        listing = self.git.ask("config", "-z", "--blob", f"{tree}:.gitmodules", "--list") or ""
        sections: dict[str, dict[str, str]] = {}
        for key, _, value in (entry.partition("\n") for entry in listing.split("\0") if entry):
            name, _, field = key.removeprefix("submodule.").rpartition(".")
            sections.setdefault(name, {"name": name})[field] = value
        return {each["path"]: each for each in sections.values() if "path" in each}

    def submodule(self, path: str, commit: str) -> "Source | None":
        """Return the submodule's repository with `commit`, or None if the base has none there."""
        with _fetching:
            if path not in self._submodules:
                self._submodules[path] = self._find_submodule(path)
            source = self._submodules[path]
            if source is None or source.git.commit_of(commit):
                return source
            source = self._submodules[path] = self._clone(path, source._base, commit)
            return source

    def _find_submodule(self, path: str) -> "Source | None":
        declared = self.declared_submodules(self._base).get(path)
        commit = self.git.ask("rev-parse", f"{self._base}:{path}")
        if declared is None or commit is None:
            return None
        stored = self.git_dir / "modules" / declared["name"]
        if (self.git.folder / path / ".git").exists():
            return Source(self._git_at(self.git.folder / path), self.clones, commit)
        if ".." not in stored.parts and (stored / "HEAD").exists():
            return Source(self._git_in(stored), self.clones, commit)
        update = self._config.get(f"submodule.{declared['name']}.update", declared.get("update"))
        return None if update == "none" else self._clone(path, commit, commit)

    def _clone(self, path: str, base: str, commit: str) -> "Source":
        url = self._address(self.declared_submodules(self._base)[path])
        folder = self.clones / hashlib.sha256(os.fsencode(url)).hexdigest()[:16]
        git = replace(self._git_in(folder), timeout=_FETCH_SECONDS)
        try:
            if not (folder / "HEAD").exists():
                trees.remove(draft := folder.with_suffix(".draft"))
                cloning = replace(self.git, timeout=_FETCH_SECONDS)
                cloning("clone", "--quiet", "--bare", "--origin=origin", "--", url, str(draft))
                draft.rename(folder)
            if git.commit_of(commit) is None:
                git("fetch", "--quiet", "--tags", "origin", "+refs/heads/*:refs/heads/*")
        except GitError as error:
            raise CommandError(
                f"the submodule {path} cannot be fetched ({error}); initialise it with `git "
                "submodule update --init --recursive`, or set its `update` to `none`"
            ) from None
        if git.commit_of(commit) is None and git.ask("fetch", "origin", commit) is None:
            raise MissingCommit(f"the repository of the submodule {path} has no {commit[:10]}")
        return Source(self._git_in(folder), self.clones, base)

    def _address(self, declared: dict[str, str]) -> str:
        url = self._config.get(f"submodule.{declared['name']}.url") or declared.get("url", "")
        if not url.startswith(("./", "../")):
            return url
        address = (self._config.get("remote.origin.url") or str(self.git.folder)).rstrip("/")
        for part in url.split("/"):
            if part == "..":
                address = re.sub(r"/[^/:]*$|(?<=:)[^/:]*$", "", address)
            elif part not in (".", ""):
                address += part if address.endswith(":") else f"/{part}"
        return address

    def _git_at(self, folder: Path) -> Git:
        located = ("GIT_DIR", "GIT_WORK_TREE")
        env = {name: value for name, value in self.git.env.items() if name not in located}
        return replace(self.git, folder=folder, env=env)

    def _git_in(self, git_dir: Path) -> Git:
        # It gets a work tree, because the one that its configuration names may be gone.
        return self._git_at(git_dir).with_env(GIT_DIR=str(git_dir), GIT_WORK_TREE=str(git_dir))


def real_names(repository: Path, names: Iterable[str]) -> list[str]:
    """Return the paths with links in their folders resolved, unless those leave the repository."""
    root = repository.resolve()
    paths = ((root / name).parent.resolve() / Path(name).name for name in names)
    return [str(path.relative_to(root)) for path in paths if path.is_relative_to(root)]


def copy_into(repository: Path, names: Iterable[str], workspace: Path) -> None:
    for name in names:
        if trees.behind_link(workspace, name):
            continue
        source, target = repository / name, workspace / name
        target.parent.mkdir(parents=True, exist_ok=True)
        trees.remove(target)
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True)
        else:
            shutil.copy2(source, target)
