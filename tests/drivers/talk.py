"""Plays the CLI's side of the conversation with a driver."""

import json

from tests.support.schemas import shared


def capture(name):
    return [json.loads(line) for line in shared(f"samples/agent-cli/{name}.jsonl").open("rb")]


def tell(driver, *events):
    for event in events:
        driver.read_line(json.dumps(event).encode())


def sent(driver):
    messages = [json.loads(line) for line in driver.stdin.splitlines()]
    driver.stdin.clear()
    return messages


def begin(driver, thread="main"):
    """Launch the driver and, for Codex, answer its requests up to a running turn."""
    driver.launch("Do the task.")
    results = {"thread/start": {"thread": {"id": thread}}}
    while requests := [m for m in sent(driver) if "id" in m and "jsonrpc" not in m]:
        tell(driver, *({"id": r["id"], "result": results.get(r["method"], {})} for r in requests))
    tell(driver, {"method": "turn/started", "params": {"threadId": thread, "turn": {"id": "t"}}})
    return driver
