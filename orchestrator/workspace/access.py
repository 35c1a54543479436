"""Decides what each kind of process may reach from a workspace."""

import os
import re
import time
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path

from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.model import Settings
from orchestrator.system.files import state_home, write_file
from orchestrator.system.masking import is_secret_name
from orchestrator.system.runner import Runner
from orchestrator.system.sandbox import kinds, places
from orchestrator.system.sandbox.kinds import Access as Mode
from orchestrator.system.sandbox.kinds import Policy
from orchestrator.workspace import stand_in
from orchestrator.workspace.checks import beside
from orchestrator.workspace.imports import SEARCH_PATHS, Imports
from orchestrator.workspace.source import Source

_NPM_CREDENTIAL = re.compile(r"^[^#;=\n]*(_auth|_password)[^=\n]*=(?!\s*\"?\$\{).*\n?", re.M)
# Listing what is installed in the developer's checkout means reading all its folders.
_OWN_PATHS_SECONDS = 30


class WorkspaceAccess:
    def __init__(
        self,
        source: Source,
        settings: Settings,
        env: Mapping[str, str],
        logins: Collection[Path],
        home: Path,
    ) -> None:
        """`env` has no account's credentials, and `logins` is where those are kept.

        `home` is the folder that holds the workspaces.
        """
        self._source, self._repo, self._settings = source, source.git.folder.resolve(), settings
        self._env, self._logins, self._home = env, logins, home
        self._imports = Imports(source.git, env)
        self._own: tuple[float, stand_in.OwnPaths] | None = None

    @cached_property
    def sandbox(self) -> kinds.Sandbox:
        chosen = self._settings.sandbox
        return kinds.choose(enabled=chosen.enabled, network=chosen.network)

    def obstacles(self) -> list[str]:
        """Return what would make checks load the developer's code, and not the code under test."""
        return [] if self.sandbox.has_mounts else list(self._imports.needing_mounts())

    def runner(
        self, workspace: Path, secrets: Mapping[str, str], policy: Policy | None = None
    ) -> Runner:
        """Return the runner for the checks in this workspace."""
        policy = policy or self.for_commands(workspace, self._env)

        def policy_for(command: str) -> Policy:
            # A repository that holds the workspace, such as a home folder, cannot be covered.
            if not self.sandbox.has_mounts or workspace.is_relative_to(self._repo):
                return policy
            own = self._own_paths()
            # A search path is for code, which must be the workspace's even before it is built.
            values = [value for name, value in self._env.items() if name not in SEARCH_PATHS]
            values += [self._settings.install or "", self._settings.setup or ""]
            return stand_in.standing_in(policy, self._repo, own, workspace, command, values)

        return Runner(self.sandbox, policy_for, secrets, self._repo)

    def _own_paths(self) -> stand_in.OwnPaths:
        if self._own is None or time.monotonic() > self._own[0] + _OWN_PATHS_SECONDS:
            self._own = time.monotonic(), stand_in.own_paths(self._source.git)
        return self._own[1]

    def for_commands(
        self, workspace: Path, env: Iterable[str], passed: Collection[str] = ()
    ) -> Policy:
        """Return the policy for `setup`, gates and the like, whose variables are named in `env`."""
        variables = self._imports.variables(workspace)
        if not self.sandbox.confines:
            return Policy({}, variables=variables)
        tmp = beside(workspace, "tmp")
        paths = _as("read", [Path.home(), *self._developers]) | _as("hide", self.credentials())
        paths |= _as("hide", self._state) | _as("read", self._shown)
        paths |= _as("write", [workspace, *self.writable()])
        # Across mounts uv cannot link its cache's files, and would warn each time.
        variables |= {"UV_LINK_MODE": self._env.get("UV_LINK_MODE", "copy"), **self._npm()}
        network = self._settings.sandbox.network
        return Policy(paths, str(tmp), network, variables, self.withheld(env, passed))

    def for_agent(
        self, workspace: Path, own: Iterable[Path], shown: Iterable[Path], hidden: Iterable[Path]
    ) -> Policy:
        """Return the policy for an agent's process, which may write `own` and read `shown`."""
        variables = self._imports.variables(workspace)
        if not self.sandbox.confines:
            return Policy({}, variables=variables)
        paths = _as("write", [Path("/")]) | _as("read", self._developers)
        paths |= _as("hide", [*hidden, *self._state, *self._settings_with_secrets])
        paths |= _as("read", [*self._shown, *shown])
        # Only where it is needed, as a file that is mounted cannot be replaced by renaming.
        wanted = map(Path.resolve, [workspace, *own, *self._allowed])
        paths |= _as("write", [path for path in wanted if Policy(paths).access(path) != "write"])
        return Policy(paths, variables=variables)

    def writable(self) -> list[Path]:
        return [*self.caches, *self._allowed]

    def credentials(self) -> list[Path]:
        """Return the credential files that exist, and that `sandbox.allow` does not name."""
        known = [*places.credentials(self._env), *self._logins, *self._settings_with_secrets]
        known += [self._npmrc] if _NPM_CREDENTIAL.search(self._npm_settings) else []
        found = (path.resolve() for path in known if os.path.exists(path))
        # A variable such as KUBECONFIG may be set to /dev/null, and an account's home to ours.
        spared = {*self._allowed, Path.home().resolve(), Path(os.devnull)}
        return [path for path in dict.fromkeys(found) if path not in spared]

    def withheld(self, names: Iterable[str], passed: Collection[str] = ()) -> tuple[str, ...]:
        kept = {*self._settings.sandbox.env, *passed}
        ours = ("SWARMLEAD_", "GIT_CONFIG_KEY_")
        secret = filter(is_secret_name, names)
        return tuple(name for name in secret if name not in kept and not name.startswith(ours))

    @cached_property
    def caches(self) -> list[Path]:
        return [path.resolve() for path in places.caches(self._env, self._repo)]

    @cached_property
    def _allowed(self) -> list[Path]:
        """Return the paths of `sandbox.allow`. Relative ones start at the developer's checkout."""
        entries = (os.path.expanduser(entry) for entry in self._settings.sandbox.allow)
        paths = (os.path.join(self._repo, entry) for entry in entries)
        return [Path(path).resolve() for path in paths if places.make_allowed(path)]

    @cached_property
    def _developers(self) -> list[Path]:
        """Return the repository with all its checkouts, and git's settings for this user."""
        listing = self._source.git.names("worktree", "list", "--porcelain", "-z")
        prefix = "worktree "
        checkouts = [Path(line.removeprefix(prefix)) for line in listing if line.startswith(prefix)]
        settings = Path(self._env.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
        own = [Path.home() / ".gitconfig", settings, self._repo, self._source.common_dir]
        return [*own, *(path for path in checkouts if not path.is_relative_to(self._home))]

    @property
    def _shown(self) -> list[Path]:
        """Return what commands may read of our state: `swarmlead`, and submodules' objects."""
        return [self._home / "bin", self._source.clones]

    @property
    def _state(self) -> list[Path]:
        return [state_home(), self._home]

    @property
    def _settings_with_secrets(self) -> list[Path]:
        variables = (item for entry in self._settings.accounts for item in entry.env.items())
        has_any = any(is_secret_name(name) and "${" not in value for name, value in variables)
        return [self._repo / SETTINGS_NAME] if has_any else []

    @property
    def _npmrc(self) -> Path:
        named = self._env.get("npm_config_userconfig") or self._env.get("NPM_CONFIG_USERCONFIG")
        return Path(named or Path.home() / ".npmrc")

    @property
    def _npm_settings(self) -> str:
        return self._npmrc.read_text(errors="replace") if self._npmrc.is_file() else ""

    def _npm(self) -> dict[str, str]:
        """Give npm its settings without the tokens, so that it still uses the same registry."""
        if self._npmrc.resolve() not in self.credentials():
            return {}
        copy = self._home / "bin" / "npmrc"
        write_file(copy, _NPM_CREDENTIAL.sub("", self._npm_settings))
        return dict.fromkeys(("npm_config_userconfig", "NPM_CONFIG_USERCONFIG"), str(copy))


def _as(mode: Mode, paths: Iterable[Path]) -> dict[str, Mode]:
    return {os.path.realpath(path): mode for path in paths}
