"""A scratch project whose lead runs in a pane."""

import json
import shlex
import sys

from orchestrator.model import wire
from tests.support import terminal_agent
from tests.support.peers_standin import PeersStandIn
from tests.support.swarm import PRELUDE, Project, account
from tests.support.terminal_agent import Controls

PLAN = "PLAN_001_demo"
PANES = [account(profile, transport="interactive") for profile in ("w1", "w2")]
# Runs for each message. Only the brief is work; `answer` replies to it.
TURN = """\
message=$(cat)
case $message in *reply=yes*) ;; *) exit ;; esac
ASK=$(echo "$message" | sed -n 's/.*reply=yes depth=0 id=//p')
answer() {{ swarmlead reply $ASK "${{1:-done}}"; }}
{{
{prelude}
}} <<END
$message
END
{body}
"""


class InHerdr(Project):
    def __init__(self, root, server, peers=False):
        super().__init__(root)
        self.server, self.peers = server, PeersStandIn(root / "peers")
        self.env = self.peers.env(self.env) if peers else self.env
        server.start(self.env)
        self.lead_pane = server.pane

    def plan(self, tasks, body="finish; answer", *options, accounts=PANES, **settings):
        turn = self.shared / "turn.sh"
        prelude = PRELUDE.format(shared=shlex.quote(str(self.shared)))
        turn.write_text(TURN.format(prelude=prelude, body=body))
        folder = f"{self.shared}/agent-$SWARMLEAD_TASK-$SWARMLEAD_ATTEMPT"
        command = [sys.executable, terminal_agent.__file__, folder, "--run", f". {turn}", *options]
        self.write(tasks, agents={"local": {"command": command}}, accounts=accounts, **settings)

    def run_in_pane(self, *words, pane=None, env=None):
        """Its exit code becomes the mark `exit`."""
        script = (
            f'cd "$0" && "$@"; echo $? > {self.shared}/e; mv {self.shared}/e {self.shared}/exit'
        )
        command = ["sh", "-c", script, self.repo, "swarmlead", *(words or ["run"])]
        self.server.run(pane or self.lead_pane, command, env)

    @property
    def output(self):
        return "\n".join(self.server.screen(each["pane_id"]) for each in self.server.panes())

    def agent(self, name, attempt=1):
        return Controls(self.shared / f"agent-T-{name}-{attempt}")

    def pane_of(self, name):
        return wire.pane_of(self.wait_for("opened", task=f"T-{name}")["address"])

    def pane_ids(self):
        return {each["pane_id"] for each in self.server.panes()}

    def deputy(self):
        def in_a_pane():
            shown = json.loads(self.cli("lead", "show", "--json").stdout)["successors"]
            return next((each for each in shown if "lead" not in each["address"]), None)

        return self.wait(in_a_pane)

    def paste(self, text, pane=None):
        self.server.wait_agent(pane or self.lead_pane, "omp")
        self.server.prompt(pane or self.lead_pane, text)

    def other_agent(self, name):
        """An agent in a pane that swarmlead did not open."""
        controls, pane = Controls(self.shared / name), self.server.new_pane()
        self.server.run(pane, controls.command(), {"HERDR_AGENT": "omp"})
        self.server.wait_agent(pane, "omp")
        return controls, wire.address_of(pane)

    def finishes(self):
        self.cue("go")
        self.wait_for("released", why="done")
