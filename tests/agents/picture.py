"""Takes docs/web.png from a run of the real Claude Code and Codex, with a scripted model."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.agents.script import Quota, Say, Shell, Write
from tests.agents.swarm import never
from tests.browser.conftest import FLAGS
from tests.support.swarm import account, task
from tests.support.web import Web

pytestmark = pytest.mark.agents

PICTURE = Path(__file__).parents[2] / "docs/web.png"
QUESTION = "Should a todo without a time be due at the start of its day, or at the end?"
MODEL = "from datetime import date\n\n\nclass Todo:\n    due: date | None = None\n"
TEST = """import unittest

from model import Todo


class Overdue(unittest.TestCase):
    def test_no_date(self):
        self.assertIsNone(Todo().due)
"""
SCRIPTS = {
    "due-dates": [Write("model.py", MODEL), Shell("sleep 3; touch due-dates.txt"), Say()],
    "reminders": [Shell(f'swarmlead notify lead "blocked C3 {QUESTION}"'), Say()],
    "overdue": [
        Write("test_overdue.py", TEST),
        Shell("python3 -m unittest test_overdue"),
        Say(when=never),
    ],
    "sorting": [Shell("git log --format=%s -2"), Shell("grep -n due model.py"), Say(when=never)],
}


def playing(scripts, used):
    def step(request):
        steps = next(steps for name, steps in scripts.items() if f"# T-{name}," in request.text)
        chosen = steps.pop(0) if len(steps) > 1 else steps[0]
        return replace(chosen, quota=Quota(next(used)))

    return step


def test_take_the_picture(swarm, claude, codex):
    claude.script(playing(SCRIPTS, iter(range(8, 100, 3))))
    codex.script(playing(SCRIPTS, iter(range(30, 100, 4))))
    tasks = [
        task("due-dates", title="Add due dates", touches=["model.py", "due-dates.txt"]),
        task("overdue", ["due-dates"], touches=["test_overdue.py"], agent="claude"),
        task("sorting", ["due-dates"], agent="codex"),
        task("reminders", ["due-dates"], agent="claude"),
        task("api", ["overdue", "sorting"]),
        task("manual", ["api", "reminders"]),
    ]
    pool = [
        account("work", "claude", env=claude.env, lanes=2),
        account("work", "codex", env=codex.env),
    ]
    agents = {each.kind: each.settings for each in (claude, codex)}
    about = {"name": "todo_api", "goal": "Add due dates to the todo API", "review": False}
    swarm.write(tasks, agents=agents, accounts=pool, **about)
    run = swarm.start()
    swarm.wait_for("blocked")
    with Web(swarm) as web, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        tab = browser.new_page(viewport={"width": 1200, "height": 800})
        tab.goto(web.address)
        for output in ("Ran 1 test", "due: date"):
            tab.locator(".output", has_text=output).wait_for()
        end = tab.locator("#news").bounding_box()["y"]
        tab.screenshot(
            path=PICTURE, full_page=True, clip={"x": 0, "y": 0, "width": 1200, "height": end}
        )
    swarm.kill_everything()
    assert swarm.exit_code(run) and PICTURE.stat().st_size
