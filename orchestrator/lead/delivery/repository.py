"""Names the repository of a git remote in the way that `gh --repo` needs it."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

from orchestrator.system.gh import Gh, GhError
from orchestrator.system.git import Git, finish, without_login_in
from orchestrator.system.processes import spawn
from orchestrator.system.store_login import without_login

_HOST = r"(?:(?P<user>[^/@]*)@)?(?P<host>\w[\w.-]*)"
_PATH = r"(?P<path>[^/]+/[^/]+?)(?:\.git)?/*"
_URL = re.compile(rf"(?P<scheme>[a-z+]+)://{_HOST}(?::\d*)?/+{_PATH}")
_SCP = re.compile(rf"{_HOST}:/?{_PATH}")
_SSH_SECONDS = 10


def repository_of(remote: str, git: Git, gh: Gh) -> str | None:
    """Return `HOST/OWNER/NAME`, or None to leave it to `gh`, which knows only this remote."""
    pushed_to = git("remote", "get-url", "--push", remote)
    own = list(_names(pushed_to, git))
    fetched_from = git("remote", "get-url", remote)
    for name in [*own, *(_names(fetched_from, git) if fetched_from != pushed_to else ())]:
        if _is_github(name.partition("/")[0], gh):
            return name
    # Of several remotes gh prefers `upstream`, which lacks the branch.
    if "\n" not in git("remote"):
        return None
    return own[-1] if own else without_login_in(pushed_to)


def _names(url: str, git: Git) -> Iterator[str]:
    """Yield the repository on the host as it is written, and on the one that ssh goes to."""
    if parts := _URL.fullmatch(url) or _SCP.fullmatch(url):
        hosts = [parts["host"]]
        if "ssh" in parts.groupdict().get("scheme", "ssh"):
            hosts.append(_ssh_host(parts["user"], parts["host"], git))
        for host in dict.fromkeys(map(str.lower, hosts)):
            # The first is GitHub's way in for ssh on port 443.
            is_dot_com = host in ("ssh.github.com", "www.github.com")
            yield f"{'github.com' if is_dot_com else host}/{parts['path']}"


def _ssh_host(user: str | None, alias: str, git: Git) -> str:
    """Ask the ssh that git runs what it makes of this name. It connects to nothing."""
    env = without_login(os.environ)
    command = env.get("GIT_SSH_COMMAND") or git.ask("config", "core.sshCommand")
    command = command or shlex.quote(env.get("GIT_SSH") or "ssh")
    query = shlex.join(["-G", *(["-l", user] if user else []), alias])
    ssh = spawn(["/bin/sh", "-c", f"{command} {query}"], git.folder, env)
    found = re.search(rb"^hostname (\S+)$", finish(ssh, _SSH_SECONDS)[0], re.M)
    return os.fsdecode(found[1]) if found else alias


def _is_github(host: str, gh: Gh) -> bool:
    if host in ("github.com", os.environ.get("GH_HOST", "").lower()) or host.endswith(".ghe.com"):
        return True
    with suppress(GhError):
        return bool(gh("config", "get", "user", f"--host={host}").strip())
    return False
