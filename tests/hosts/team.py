"""Hosts that have in common only a database and a bare git remote, and the test's cues."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack, closing

from orchestrator.system.processes import end_marked
from tests.hosts.network import HUB, Network
from tests.support import preloaded
from tests.support.postgres import Server
from tests.support.swarm import BIN, Project, account

# Otherwise a short plan could be over before its last host has joined.
AFTER_JOINING = 'while [ -e "$S/joining" ]; do sleep 0.1; done'


class Host(Project):
    def __init__(self, team, name):
        super().__init__(team.root / name)
        self.name, self.shared = name, team.shared
        self.enter = team.network.enter(name)
        self.env |= {"SWARMLEAD_STORE": team.store, "SWARMLEAD_HOST": name, "WHERE": name}
        self.env[preloaded.NETWORK] = team.network.namespace(name)
        if team.hosts:
            self.git("fetch", "-q", team.remote, "main")
            self.git("reset", "-q", "--hard", "FETCH_HEAD")
        else:
            self.git("push", "-q", team.remote, "main")
        self.git("remote", "add", "origin", f"git://{HUB}/remote.git")

    def start(self, *arguments):
        command = [BIN / "swarmlead", *(arguments or ["run"])]
        output = self.shared / f"output-{self.name}"
        self._started.append(preloaded.start(command, self.repo, self.env, output))
        return self._started[-1]

    @property
    def output(self):
        """Of every host."""
        paths = sorted(self.shared.glob("output-*"))
        return "\n".join(f"--- {path.name}\n{path.read_text()}" for path in paths)

    def lose(self):
        """With its disk."""
        self.close()
        shutil.rmtree(self.root)

    def audit(self):
        report = json.loads(self.cli("audit", "--json", code=None).stdout)
        assert report["ok"], report


class Team(ExitStack):
    def __init__(self, root):
        super().__init__()
        self.root, self.hosts = root, {}
        self.shared, self.remote = root / "shared", root / "hub" / "remote.git"
        self.shared.mkdir()
        subprocess.run(["git", "init", "-q", "--bare", "-b", "main", self.remote], check=True)
        self.network = self.enter_context(closing(Network()))
        hub = self.network.enter("hub")
        serve = ["daemon", "--export-all", "--enable=receive-pack", f"--listen={HUB}"]
        marker = f"TEST_MARK_{os.urandom(6).hex().upper()}"
        self._env = {"PATH": os.environ["PATH"], "HOME": str(root), marker: "1"}
        serve.append(f"--base-path={self.remote.parent}")
        self.callback(subprocess.Popen([*hub, "git", *serve], env=self._env).wait)
        self.callback(end_marked, marker, grace=0)
        self.server = self.enter_context(closing(Server(HUB, hub)))
        self.store = self.server.new_database()

    def host(self, name):
        self.network.add(name)
        self.hosts[name] = self.enter_context(closing(Host(self, name)))
        return self.hosts[name]

    def plan(self, names, tasks, agent="finish", lanes=1, **settings):
        """The same `swarm.toml` on each host, with an account that only that host offers."""
        hosts = [self.host(name) for name in names]
        accounts = [account(f"of-{name}", host=name, lanes=lanes) for name in names]
        for host in hosts:
            host.write(
                tasks,
                f"{AFTER_JOINING}\n{agent}",
                **{"accounts": accounts, "max_lanes": 6, **settings},
            )
        return hosts

    def begin(self, first, *others):
        """Their processes, once the lead knows them all. They join in this order."""
        first.cue("joining")
        processes = [first.start()]
        first.wait_for("host", name=first.name)
        for host in others:
            processes.append(host.start("join"))
            first.wait_for("host", name=host.name)
        (first.shared / "joining").unlink()
        return processes

    def in_remote(self, *arguments):
        return subprocess.check_output(
            ["git", *arguments], cwd=self.remote, env=self._env, text=True
        )
