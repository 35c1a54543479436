import json

import pytest

from orchestrator.agents.ak_driver import AkDriver
from orchestrator.agents.driver import AgentSetup
from orchestrator.model.attempts import VERDICT_SCHEMA

VERDICT = json.dumps({"verdict": "clean", "brief_met": True, "findings": ""})


def new_driver(folder, **settings):
    return AkDriver(AgentSetup("grok", folder, folder, {}, ("ak", "run"), **settings))


@pytest.mark.parametrize(
    ("envelope", "ending", "detail"),
    [
        ({"exit": 0, "result_text": "Done."}, "done", "Done."),
        ({"exit": 1, "result_text": "It failed."}, "crash", "It failed."),
        ({"exit": 2, "error": "a bad setting"}, "program", "a bad setting"),
        ({"exit": 3, "error": "no login"}, "login", "no login"),
        ({"exit": 70, "error": "internal error"}, "program", "internal error"),
    ],
)
def test_only_a_failure_of_the_agent_is_a_crash(tmp_path, envelope, ending, detail):
    driver = new_driver(tmp_path)
    driver.read_line(json.dumps(envelope).encode())
    assert (driver.ending(envelope["exit"]), driver.signals.detail) == (ending, detail)


@pytest.mark.parametrize(
    ("code", "result", "answer"),
    [
        (0, f"I have read it.\n{VERDICT}", VERDICT),
        (0, f"It quotes {VERDICT}, oddly.", None),
        (1, VERDICT, None),
        (0, VERDICT.rjust(65536), None),
    ],
    ids=["at the end", "quoted", "failed", "cut"],
)
def test_an_answer_is_what_ends_the_last_message(tmp_path, code, result, answer):
    driver = new_driver(tmp_path, answer_schema=VERDICT_SCHEMA)
    driver.launch("# Review")
    driver.read_line(json.dumps({"exit": code, "result_text": result}).encode())
    assert b"brief_met" in driver.stdin and driver.signals.answer == answer


def test_a_brief_always_fits_into_one_argument(tmp_path):
    driver, brief = new_driver(tmp_path), f"# Start\n{'é' * 100_000}\nThe end"
    driver.launch(f"{brief}\0")
    prompt = driver.stdin.decode()
    assert len(driver.stdin) < 128 * 1024 and "# Start" in prompt and prompt.endswith("The end")
    assert str(tmp_path / "brief.md") in prompt and (tmp_path / "brief.md").read_text() == brief
