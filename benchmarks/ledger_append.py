"""How the cost of appending to a journal, and of opening it, grows with its length.

Usage: python benchmarks/ledger_append.py [--events N] [--appends N] [--dir DIR]

Exits 1 if an append to the long journal costs over 1.2 times one to the short journal, or if
opening costs over 1.2 times as much per event as it does at a tenth of the length.
"""

import argparse
import itertools
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ledger import Ledger, allocate_plan, materialize

SHORT = 100
MAX_RATIO = 1.2
OPENINGS = 5
# The short journal is replaced this often, so that the timed appends do not make it long.
APPENDS_PER_ROUND = 20


def contract(plan: str) -> dict[str, Any]:
    now = "2026-01-01T00:00:00Z"
    criterion = {"id": "AC-a", "statement": "It works.", "observable_check": "The check passes."}
    task = {"id": "T-a", "title": "Work", "prerequisites": [], "touched_surface": ["a.txt"]}
    return {
        "schema": "https://deepworkplan.com/schema/plan-contract/v7.json",
        "spec_version": "7.0.0",
        "plan": plan,
        "revision": 1,
        "created_at": now,
        "outcome": {"statement": "Measure.", "success_definition": "Measured.", "out_of_scope": []},
        "acceptance": {"criteria": [criterion | {"accepted_evidence": ["observed"]}]},
        "invariants": [],
        "scope": {
            "allowed_paths": ["."],
            "allowed_command_classes": ["false"],
            "forbidden_operations": ["publish"],
        },
        "authorization": {
            "mechanism": "plan_authorship",
            "authority": "developer",
            "timestamp": now,
            "boundaries": "A scratch folder.",
            "consent_checkpoints": [],
        },
        "permissions": {"granted": ["gate_command_exec"], "not_granted": []},
        "dependencies": [],
        "resource_envelope": {
            "limits": [{"id": "spend", "limit": 1, "unit": "USD", "enforcement": "advisory"}]
        },
        "tasks": [task | {"gate_intent": [{"criterion": "AC-a", "check": "false"}]}],
    }


def plan_with(root: Path, events: int) -> Path:
    """A plan whose journal repeats a real gate run, sample and observation up to `events`."""
    folder = allocate_plan(root, "append_benchmark")
    (folder / "README.md").write_text("# Benchmark\n")
    ledger = materialize(folder, contract(folder.name))
    started = ledger.start("T-a")["seq"]
    ledger.gate("T-a", "AC-a")
    ledger.sample("spend", 0.5, "USD", source="meter", evidence_path="README.md")
    last = ledger.observe("The lane is at work on its task.")["seq"]
    models = itertools.cycle(ledger.events(after=started))
    with (folder / "journal.ndjson").open("a") as journal:
        for seq in range(last + 1, events + 1):
            journal.write(json.dumps(next(models) | {"seq": seq}, separators=(",", ":")) + "\n")
    return folder


def seconds(work: Callable[..., object], argument: object) -> float:
    began = time.perf_counter()
    work(argument)
    return time.perf_counter() - began


def append_costs(root: Path, events: int, appends: int) -> tuple[float, float]:
    """Median costs on the short and the long journal, taken in turn so that both see one load."""
    long = Ledger(plan_with(root, events))
    on_short, on_long = [], []
    for number in range(appends):
        if number % APPENDS_PER_ROUND == 0:
            short = Ledger(plan_with(root, SHORT))
        on_short.append(seconds(short.observe, f"Timed append {number}."))
        on_long.append(seconds(long.observe, f"Timed append {number}."))
    return statistics.median(on_short), statistics.median(on_long)


def opening_costs(root: Path, sizes: list[int]) -> list[float]:
    folders = [plan_with(root, size) for size in sizes]
    rounds = [[seconds(Ledger, folder) for folder in folders] for _ in range(OPENINGS)]
    return [statistics.median(costs) for costs in zip(*rounds, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=100_000, help="length of the long journal")
    parser.add_argument("--appends", type=int, default=1000, help="timed appends on each journal")
    parser.add_argument("--dir", type=Path, help="a folder on the disk to measure")
    options = parser.parse_args()
    if options.events < 10 * SHORT or options.appends < 1:
        parser.error(f"--events must be at least {10 * SHORT}, and --appends at least 1")
    sizes = [options.events // 10, options.events]
    with tempfile.TemporaryDirectory(dir=options.dir) as scratch:
        short, long = append_costs(Path(scratch), options.events, options.appends)
        openings = opening_costs(Path(scratch), sizes)
    print(f"append at {SHORT:,} events: {short * 1e3:.3f} ms")
    print(f"append at {options.events:,} events: {long * 1e3:.3f} ms")
    for size, cost in zip(sizes, openings, strict=True):
        print(f"open at {size:,} events: {cost:.3f} s, {cost / size * 1e6:.1f} us per event")
    ratios = {
        "append": long / short,
        "open (per event)": (openings[1] / sizes[1]) / (openings[0] / sizes[0]),
    }
    for name, ratio in ratios.items():
        print(f"{name} ratio: {ratio:.2f} (at most {MAX_RATIO})")
    return int(max(ratios.values()) > MAX_RATIO)


if __name__ == "__main__":
    raise SystemExit(main())
