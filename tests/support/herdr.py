"""A private Herdr server for a test: the real one on PATH, or the stand-in."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from orchestrator.herdr.client import Herdr, Unreachable
from orchestrator.system.processes import end_marked
from tests.support import preloaded
from tests.support.herdr_proxy import Proxy
from tests.support.herdr_terminal import KINDS

BACKENDS = ["standin", pytest.param("real", marks=pytest.mark.herdr)]
# This is for what swarmlead does in another way on a server before 0.9.2.
OLD_STANDIN = "standin-0.8.2"
PATIENCE = 60
SCHEMA_PROTOCOL = 20

_HERE = Path(__file__).resolve().parent
# Left at their defaults, the two checks call herdr.dev.
_CONFIG = """\
onboarding = false
[terminal]
default_shell = "/bin/sh"
shell_mode = "non_login"
[update]
version_check = false
manifest_check = false
[ui.sound]
enabled = false
"""


def until(condition, what="the condition"):
    """Wait for a true value, and give it."""
    deadline, pause = time.monotonic() + PATIENCE, 0.02
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(pause := min(pause * 1.3, 0.1))
    return value


class HerdrServer:
    """Panes are named by their ids. All traffic, a pane's own too, passes through one proxy."""

    def __init__(self, backend):
        self.real = backend == "real"
        self.version = backend.partition("-")[2] or "0.9.5"
        if self.real and not shutil.which("herdr"):
            pytest.skip("there is no `herdr` on PATH")
        # A socket's path must be short, and pytest's folders are not.
        self.root = Path(tempfile.mkdtemp(prefix="herdr-", dir="/tmp")).resolve()
        self.home, self.bin = self.root / "home", self.root / "bin"
        self.config = self.root / "config.toml"
        self.client = Herdr(str(self.root / "herdr.sock"), timeout=PATIENCE)
        self._marker = f"TEST_HERDR_{os.urandom(6).hex().upper()}"
        self._proxy = Proxy()
        self._process = None
        self._protocol = SCHEMA_PROTOCOL
        self.home.mkdir()
        self.bin.mkdir()
        self.config.write_text(_CONFIG)
        if self.real:
            (self.bin / "herdr").symlink_to(Path(shutil.which("herdr")).absolute())
        else:
            shim = shlex.join([sys.executable, "-I", str(_HERE / "herdr_cli.py")])
            (self.bin / "herdr").write_text(f'#!/bin/sh\nexec {shim} "$@"\n')
            (self.bin / "herdr").chmod(0o755)

    def start(self, env=None):
        """Start, or start afresh, with `env` for the server and its panes, and one shell open.

        `self.pane` is that shell's pane, and `self.env` what a process in it has.
        """
        self.stop()
        shutil.rmtree(self.root / "config", ignore_errors=True)
        self._given_env = env
        path = (env or {}).get("PATH", f"{Path(sys.executable).parent}:/usr/bin:/bin")
        self._env = {
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            **(env or {}),
            "PATH": f"{self.bin}:{path}",
            "XDG_CONFIG_HOME": str(self.root / "config"),
            "HERDR_CONFIG_PATH": str(self.config),
            "HERDR_SOCKET_PATH": self.client.socket_path,
            self._marker: "1",
        }
        self._launch()
        made = self.client.call("workspace.create", cwd=self._env["HOME"], focus=True)
        self.pane = made["root_pane"]["pane_id"]
        self.env = self.env_of(self.pane)
        return self

    def restart(self):
        """Stop if running, and come back with the saved session, as Herdr does."""
        self.stop()
        self._launch()

    def stop(self, crash=False):
        if self._process is None:
            return
        self._proxy.close()
        self._process.kill() if crash else self._process.terminate()
        try:
            self._process.wait(PATIENCE)
        finally:
            self._process.kill()
            self._process = None

    def close(self):
        """Clean up, and fail if any traffic broke the schema or the rules for reports."""
        self.stop()
        end_marked(self._marker, grace=0.2)
        log = self.root / "server.log"
        output = log.read_text() if log.exists() else ""
        shutil.rmtree(self.root, ignore_errors=True)
        assert "Traceback" not in output, output
        # The stand-in's traffic has nothing that the published schema does not know.
        if self._protocol == SCHEMA_PROTOCOL or not self.real:
            assert not (bad := self._proxy.violations()), bad
        assert not (borrowed := self._borrowed_names()), borrowed

    @property
    def is_old(self):
        return tuple(map(int, self.version.split(".")[:2])) < (0, 9)

    def _borrowed_names(self):
        """Herdr takes these reports, but its manual forbids them to others' integrations."""
        reports = self.calls("pane.report_agent", "pane.release_agent")
        as_built_in = [r for r in reports if r["source"] == "swarmlead" and r["agent"] in KINDS]
        as_herdr = [r for r in reports if r["source"].startswith("herdr:")]
        return as_built_in + ([] if self.is_old else as_herdr)

    def _launch(self):
        command, cwd, entry = [self.bin / "herdr", "server"], self.root, None
        if not self.real:
            module = "tests.support.herdr_standin"
            command = [sys.executable, "-E", "-m", module, self.version, command[0]]
            cwd, entry = _HERE.parents[1], f"{module}:main"
        log = self.root / "server.log"
        self._process = preloaded.start(command, cwd, self._env, log, entry=entry, session=True)
        self.pid = self._process.pid

        def answers():
            assert self._process.poll() is None, log.read_text()
            try:
                return self.client.call("workspace.list") and self.client.call("ping")
            except Unreachable:
                return None

        pong = until(answers, "the server")
        self.version, self._protocol = pong["version"], pong["protocol"]
        # Panes are told the path that the server bound, so the proxy takes that path over.
        public = Path(self.client.socket_path)
        self._proxy.listen(public, public.replace(self.root / "behind.sock"))

    def env_of(self, pane):
        info = self.info(pane)
        own = {f"HERDR_{key.upper()}": info[key] for key in ("pane_id", "tab_id", "workspace_id")}
        terminal = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "HERDR_ENV": "1"}
        if not self.is_old:
            terminal |= {"TERM_PROGRAM": "herdr", "TERM_PROGRAM_VERSION": self.version}
        return {**self._env, **terminal, **own, "HERDR_BIN_PATH": str(self.bin / "herdr")}

    def new_pane(self, cwd=None, env=None):
        """A shell in a background tab."""
        cwd = str(cwd or self._env["HOME"])
        made = self.client.call("tab.create", cwd=cwd, env=env or {}, focus=False)
        return made["root_pane"]["pane_id"]

    def run(self, pane, argv, env=None):
        """Type a command into the pane's shell. `env` is added for this command alone."""
        words = [*(f"{name}={value}" for name, value in (env or {}).items()), *map(str, argv)]
        # Through a file, so that the command's own text is not on the screen.
        script = self.root / f"{os.urandom(4).hex()}.sh"
        script.write_text(f"exec env {shlex.join(words)}\n")
        until(lambda: self.screen(pane).strip(), "the shell's prompt")
        self.client.call("pane.send_input", pane_id=pane, text=f"sh {script}", keys=["Enter"])

    def screen(self, pane, source="visible"):
        return self.client.call("pane.read", pane_id=pane, source=source)["read"]["text"]

    def wait_for(self, pane, text):
        until(lambda: text in self.screen(pane), lambda: f"{text!r} in:\n{self.screen(pane)}")

    def info(self, pane):
        return self.client.call("pane.get", pane_id=pane)["pane"]

    def panes(self):
        return self.client.call("pane.list")["panes"]

    def wait_agent(self, pane, kind):
        """Wait until Herdr has seen this kind of agent in the pane, or none for None."""
        until(lambda: self.info(pane).get("agent") == kind, lambda: f"{kind} in {self.info(pane)}")

    def move(self, pane):
        """Move the pane to a new workspace, and give its new id."""
        moved = self.client.call("pane.move", pane_id=pane, destination={"type": "new_workspace"})
        return moved["move_result"]["pane"]["pane_id"]

    def cli(self, *arguments):
        command = [self.bin / "herdr", *arguments]
        return subprocess.run(command, env=self._env, capture_output=True, text=True, check=False)

    def prompt(self, pane, text):
        done = self.cli("agent", "prompt", pane, text)
        assert done.returncode == 0, done.stderr

    def calls(self, *methods):
        """The parameters of each request so far to these methods, disturbed or not."""
        return [each["params"] for each in self._proxy.requests if each["method"] in methods]

    def notifications(self):
        """Those asked for. By default Herdr shows none."""
        return self.calls("notification.show")

    def show_notifications(self):
        """Start afresh with Herdr's own toasts on. The list that this gives fills with them."""
        self.config.write_text(f'{_CONFIG}[ui.toast]\ndelivery = "herdr"\n')
        self.start(self._given_env)
        return self._proxy.shown

    # Each of these lasts for a `with` block and gives the list of what it has hit so far.
    # Naming no method means all of them.

    def slow(self, *methods):
        """Calls hang until the block ends, and then take effect."""
        return self._proxy.fault("slow", methods)

    def failing(self, *methods, code=None):
        """Calls have no effect, and get this error code or else no answer."""
        return self._proxy.fault("fail", methods, code)

    def unanswered(self, *methods):
        """Calls take effect, but their answers are lost."""
        return self._proxy.fault("unanswered", methods)

    def dropping_events(self):
        return self._proxy.fault("drop", ())
