"""A workspace's own `.git`. It is written as plain files, and read back only as data."""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from orchestrator.system import trees
from orchestrator.system.git import Git, GitBusy, GitError
from orchestrator.workspace.source import Source

_ALTERNATES = "objects/info/alternates"
_OBJECT_NAME = re.compile(r"[0-9a-f]{40}([0-9a-f]{24})?")
# This file has the refs as they were given, to tell them from those made in the workspace.
_GIVEN_REFS = "given-refs"
# These hold content, which stays whatever becomes of the refs.
_STORES = ("objects", "lfs", "modules")
# Git makes these for itself, or copies them from elsewhere.
_NOT_WORK = ("refs/remotes/", "refs/prefetch/", "refs/bisect/", "refs/original/", "refs/rewritten/")
_REF_KINDS = {"refs/heads/": "the branch", "refs/tags/": "the tag", "": "the ref"}

# It maps each entry's name to its mode, and to its content or its target.
GitState = dict[str, tuple[int, bytes]]


class PrivateGit:
    def __init__(self, source: Source, workspace: Path) -> None:
        self._source, self._workspace, self.folder = source, workspace, workspace / ".git"

    def create(self, commit: str, index: Path, packed_refs: str, branch: str | None) -> None:
        """Create the `.git`, replacing whatever is there. Without `branch`, HEAD is detached."""
        trees.remove(self.folder)
        for name in ("objects/info", "objects/pack", "refs/heads", "refs/tags", "info", "hooks"):
            (self.folder / name).mkdir(parents=True)
        own = f"refs/heads/{branch}"
        refs = [line for line in packed_refs.splitlines() if not line.endswith(f" {own}")]
        given = {commit, *(line.split()[0] for line in refs)}
        refs += [f"{commit} {own}"] if branch else []
        files = {
            "config": self._config(),
            _ALTERNATES: self._borrowed(),
            "packed-refs": "".join(f"{line}\n" for line in refs),
            _GIVEN_REFS: "\n".join(given),
            "HEAD": f"ref: {own}\n" if branch else f"{commit}\n",
        }
        for name in ("shallow", "info/exclude", "info/attributes"):
            if (theirs := self._source.common_dir / name).is_file():
                shutil.copyfile(theirs, self.folder / name)
        if (keys := self._source.git_dir / "git-crypt").exists():
            (self.folder / "git-crypt").symlink_to(keys)
        # Its time is copied too, because git uses that to find the entries it cannot trust.
        shutil.copy2(index, self.folder / "index")
        for name, text in files.items():
            (self.folder / name).write_bytes(os.fsencode(text))

    def forget_settings(self) -> None:
        """Remove the configuration and the hooks that a lane has set, as they can run programs."""
        for name in ("config", "config.worktree", "commondir", "hooks"):
            trees.remove(self.folder / name)
        (self.folder / "hooks").mkdir()
        (self.folder / "config").write_bytes(os.fsencode(self._config()))

    @property
    def is_ours(self) -> bool:
        """Return False if it was removed or replaced, or the developer's repository has moved."""
        borrows = self.read(_ALTERNATES) == os.fsencode(self._borrowed())
        return borrows and self.read("HEAD") is not None

    def read(self, name: str) -> bytes | None:
        return trees.read_file(self._workspace, f".git/{name}")

    def head(self) -> str | None:
        text = os.fsdecode(self.read("HEAD") or b"").strip()
        return text if _OBJECT_NAME.fullmatch(text) else self._refs().get(text[len("ref: ") :])

    def reader(self) -> Git:
        """Return the developer's git, set up to see the commits that were made here too."""
        objects = _quoted(str(self.folder / "objects"))
        return self._source.git.with_env(GIT_ALTERNATE_OBJECT_DIRECTORIES=objects)

    def side_work(self) -> list[str]:
        """Return the stash, and the refs that alone hold a commit that was made here."""
        refs = self._refs()
        known = {*os.fsdecode(self.read(_GIVEN_REFS) or b"").split(), self.head() or ""}
        known |= {commit for ref, commit in refs.items() if ref.startswith("refs/remotes/")}
        return [
            _described(ref)
            for ref, commit in sorted(refs.items())
            if not ref.startswith(_NOT_WORK) and commit not in known
            if self._has_more(commit, known)
        ]

    def state(self) -> GitState:
        """Return all but the objects: refs, stash, index, configuration, hooks and open merges."""
        return dict(self._entries(self.folder)) if trees.is_folder(self.folder) else {}

    def put_back(self, state: GitState) -> None:
        trees.make_writable(self.folder)
        now = self.state()
        for name in sorted(now, reverse=True):
            if now[name] != state.get(name):
                trees.remove(self.folder / name)
        for name, (mode, content) in sorted(state.items()):
            if os.path.lexists(path := self.folder / name):
                continue
            if stat.S_ISDIR(mode):
                path.mkdir()
            elif stat.S_ISLNK(mode):
                path.symlink_to(os.fsdecode(content))
            elif stat.S_ISREG(mode):
                trees.write_file(path, content)
                path.chmod(stat.S_IMODE(mode))

    def _entries(self, folder: Path) -> Iterator[tuple[str, tuple[int, bytes]]]:
        for path in folder.iterdir():
            if (name := str(path.relative_to(self.folder))) in _STORES:
                continue
            if trees.is_folder(path):
                yield name, (stat.S_IFDIR, b"")
                yield from self._entries(path)
            elif path.is_symlink():
                yield name, (stat.S_IFLNK, os.fsencode(os.readlink(path)))
            elif os.path.lexists(path):
                yield name, (path.lstat().st_mode, self.read(name) or b"")

    def _has_more(self, commit: str, known: set[str]) -> bool:
        others = "".join(f"^{each}\n" for each in known if _OBJECT_NAME.fullmatch(each))
        query = ("rev-list", "-n1", commit, "--ignore-missing", "--stdin")
        try:
            return bool(self.reader()(*query, stdin=others))
        except GitBusy:
            raise
        except GitError:
            return True

    def _refs(self) -> dict[str, str]:
        if not trees.is_folder(self.folder):
            return {}
        packed = os.fsdecode(self.read("packed-refs") or b"").splitlines()
        refs = {ref: commit for commit, _, ref in (line.partition(" ") for line in packed)}
        for folder, _, names in os.walk(self.folder / "refs"):
            for ref in (str(Path(folder, name).relative_to(self.folder)) for name in names):
                refs[ref] = os.fsdecode(self.read(ref) or b"").strip()
        return {ref: commit for ref, commit in refs.items() if _OBJECT_NAME.fullmatch(commit)}

    def _borrowed(self) -> str:
        return f"{self._source.common_dir / 'objects'}\n"

    def _config(self) -> str:
        is_sha1 = self._source.object_format == "sha1"
        config = {
            "core.repositoryformatversion": "0" if is_sha1 else "1",
            **({} if is_sha1 else {"extensions.objectformat": self._source.object_format}),
            "user.name": "swarmlead",
            "user.email": "swarmlead@localhost",
            **self._source.inherited_config,
            # The signing key is out of sight, and upkeep in the background would outlive a command.
            "commit.gpgsign": "false",
            "tag.gpgsign": "false",
            "core.fsmonitor": "false",
            "gc.auto": "0",
            "maintenance.auto": "false",
        }
        lines = []
        for key, value in config.items():
            section, _, rest = key.partition(".")
            subsection, _, name = rest.rpartition(".")
            heading = f"{section} {_quoted(subsection)}" if subsection else section
            lines.append(f"[{heading}]\n\t{name} = {_quoted(value)}\n")
        return "".join(lines)


def _described(ref: str) -> str:
    prefix = next(each for each in _REF_KINDS if ref.startswith(each))
    return "a stash" if ref == "refs/stash" else f"{_REF_KINDS[prefix]} {ref.removeprefix(prefix)}"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
