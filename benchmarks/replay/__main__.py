"""`python -m benchmarks.replay CLONE RANGE`. It exits 1 on a failed check, and 2 on bad input."""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.replay.history import read_history
from benchmarks.replay.replay import replay
from benchmarks.replay.result import Result
from benchmarks.replay.scripted import Agent, Scripted
from benchmarks.replay.spoiling import Table, replay_spoiled
from orchestrator.errors import BadInput, CommandError


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.replay")
    add = parser.add_argument
    add("clone", type=Path, help="a local clone, which is only read")
    add("range", help="BASE..LAST, followed along first parents")
    add("--agent", choices=["scripted", "claude", "codex"], default="scripted")
    add("--command", action="append", help="for a real CLI, in place of its test and formatter")
    add("--spoil", type=int, metavar="N", help="first hand in up to N spoiled kinds of each commit")
    add("--dir", type=Path, help="work in this new folder, and keep it")
    add("--json", action="store_true", help="print the result as JSON")
    options = parser.parse_args()
    if options.command and options.agent == "scripted":
        parser.error("--command is for --agent claude or codex")
    if options.spoil is not None and options.agent != "scripted":
        parser.error("--spoil is for the scripted agent")
    return options


def main(options: argparse.Namespace) -> int:
    history = read_history(options.clone, options.range)
    agent: Agent = Scripted()
    if options.agent != "scripted":
        # These need the packages for tests.
        from benchmarks.replay.isolation import enter_own_network
        from benchmarks.replay.real_cli import RealCli

        enter_own_network()
        agent = RealCli(options.agent, history, options.command)
    folder = new_folder(options.dir)
    print(f"replaying {len(history.commits)} commits in {folder}", file=sys.stderr)
    if options.spoil is None:
        result: Result | Table = replay(history, agent, folder)
    else:
        result = replay_spoiled(history, folder, options.spoil)
    print(json.dumps(result.as_json(), indent=2) if options.json else result)
    if result.ok and not options.dir:
        shutil.rmtree(folder)
    else:
        print(f"kept {folder}; the lead's output is in run.log", file=sys.stderr)
    return 0 if result.ok else 1


def new_folder(named: Path | None) -> Path:
    if named is None:
        return Path(tempfile.mkdtemp(prefix="replay-")).resolve()
    try:
        named.mkdir(parents=True)
    except OSError as error:
        raise BadInput(f"{named}: {error.strerror}; give --dir a new folder") from None
    return named.resolve()


if __name__ == "__main__":
    try:
        sys.exit(main(parse()))
    except CommandError as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, BadInput) else 1)
