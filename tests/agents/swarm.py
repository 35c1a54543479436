"""A scratch project whose lanes are the real CLIs."""

import re

import pytest

from orchestrator.system.processes import any_marked
from tests.agents.accounts import search_path
from tests.agents.script import Say, Shell, Write
from tests.support.swarm import BIN, Project, account, task

WAIT_FOR_GO = "sh wait.sh"
NOTES = 'swarmlead handoff write --done "the first half" --not-verified "all" --next "write a.txt"'
FINISH = (Write("a.txt", "a\n"), Say())


def only(kind):
    """For what the lead does alike with every CLI. The drivers' own tests run with each."""
    return pytest.mark.parametrize("account", [kind], indirect=True)


def never():
    return False


def works_until_told(then=None):
    """A step that works on in short tool calls. Told to stop, it leaves notes and ends its turn."""

    def step(request):
        if "Reach a safe point" not in request.text:
            # Gemini ends a turn in which one call is repeated.
            return Shell(f"sleep 0.1 # {len(request.text)}")
        return then or (Say("Handed off.") if "notes-" in request.text else Shell(NOTES))

    return step


def by_attempt(*scripts):
    """A step that plays one script for each attempt, as the brief in the request names it."""
    remaining = [list(script) for script in scripts]

    def step(request):
        steps = remaining[int(re.findall(r"# T-\S+, attempt (\d+)", request.text)[-1]) - 1]
        chosen = steps.pop(0) if len(steps) > 1 else steps[0]
        return chosen(request) if callable(chosen) else chosen

    return step


class Swarm(Project):
    def __init__(self, root):
        super().__init__(root)
        self.env["PATH"] = search_path(BIN)
        wait = "touch waiting; until [ -e go ]; do sleep 0.1; done; rm waiting go\n"
        self.commit({"wait.sh": wait})

    def plan(self, *accounts, tasks=None, **settings):
        """By default one task, `a`, which `FINISH` completes. Lanes get the accounts in order.

        Nobody reviews, unless `review` is given. None leaves it to the default.
        """
        agents = {each.kind: each.settings for each in accounts}
        pool = [account(each.profile, each.kind, env=each.env) for each in accounts]
        tasks = tasks or [task("a", touches=["a.txt", "half.txt", "waiting"])]
        self.write(tasks, **{"agents": agents, "accounts": pool, "review": False, **settings})

    def ends(self, *fields):
        return [tuple(end.get(name) for name in fields) for end in self.facts("end")]

    def accounts_used(self):
        return [launch["account"] for launch in self.facts("launch")]

    def nothing_runs(self):
        return not any_marked(self.marker)
