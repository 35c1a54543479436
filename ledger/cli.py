"""The ledger's command line, with the verbs, flags and exit codes of DWP's `ledger.py`."""

import argparse
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NoReturn

from ledger.errors import Collision, LedgerError, Refused
from ledger.gates import DEFAULT_TIMEOUT
from ledger.text import printable
from ledger.verbs import evidence, records, resources, self_test
from ledger.verbs.invocation import Invocation, UsageError

__all__ = ["main", "writes"]


@dataclass(frozen=True)
class _Verb:
    run: Callable[[Invocation], int | None]
    usage: str
    writes: bool = False
    refused: int = 1


_GATE = "--task T --criterion AC [--json COMMAND] [--selection S]"
_LIMIT = "--limit ID [--detail TEXT]"
_CAPS = "[--caps JSON] [--host-only]"
_ROOT = "[--repo DIR | --user]"
_VERBS = {
    "materialize": _Verb(
        records.materialize, "--contract FILE [--authority --mechanism --note]", True
    ),
    "append": _Verb(
        records.append,
        "--type TYPE --json OBJECT [--trust --evidence-path --note --idempotent --human-note]",
        True,
    ),
    "amend": _Verb(
        records.amend,
        "--contract FILE | --grant NAME | --limit ID=N, --authority WHO --note WHY [--human-note]",
        True,
    ),
    "start": _Verb(evidence.start, "--task T [--restart]", True, refused=3),
    "gate": _Verb(evidence.gate, f"{_GATE} [--timeout S] [--no-reuse]", True),
    "reuse": _Verb(evidence.reuse, _GATE),
    "control": _Verb(
        evidence.control,
        "--task T --criterion AC [--artifact FILE]... [--revision REV] [--timeout S]",
        True,
    ),
    "signoff": _Verb(
        evidence.signoff, "[--criterion AC] [--task T] --evidence-path F --authority WHO", True
    ),
    "consent": _Verb(
        evidence.consent, "--checkpoint N --authority WHO [--before T]... [--human-note]", True
    ),
    "complete": _Verb(evidence.complete, "--task T", True, refused=4),
    "block": _Verb(evidence.block, "--task T --json OBJECT [--note]", True, refused=5),
    "unblock": _Verb(evidence.unblock, "--task T [--note]", True, refused=5),
    "delegate launch": _Verb(evidence.launch, "--task T --json OBJECT", True, refused=5),
    "delegate observe": _Verb(evidence.observe, "[--task T]"),
    "delegate collect": _Verb(evidence.collect, "--task T --json OBJECT", True, refused=5),
    "delegate cancel": _Verb(evidence.cancel, "--task T --json OBJECT", True, refused=5),
    "inspect": _Verb(records.inspect, ""),
    "project": _Verb(records.project, "", True),
    "roll": _Verb(records.roll, "", True),
    "export": _Verb(records.export, "--dest DIR", True),
    "needs": _Verb(records.show_needs, "[--task T] [--revision REV]"),
    "context": _Verb(records.show_context, "--task T [--markdown]"),
    "freshness": _Verb(records.freshness, "--task T --summary FILE"),
    "report": _Verb(resources.report, f"{_CAPS} [--instructions FILE]..."),
    "routing": _Verb(resources.routing, _CAPS),
    "abilities": _Verb(resources.abilities, _CAPS),
    "capabilities": _Verb(resources.capabilities, "[--caps JSON]"),
    "hold": _Verb(resources.hold, _CAPS),
    "exhaust": _Verb(resources.exhaust, _LIMIT, True),
    "recover": _Verb(resources.recover, _LIMIT, True),
    "settle": _Verb(resources.settle, "--key K --disposition D [--detail TEXT]", True),
    "config show": _Verb(resources.show_config, "[--repo DIR]"),
    "config enable": _Verb(resources.enable, f"KEY [--version --note] {_ROOT}", True),
    "config disable": _Verb(resources.disable, f"KEY [--note] {_ROOT}", True),
    "config host": _Verb(resources.host, f"ABILITY=true|false {_ROOT}", True),
    "self-test": _Verb(self_test.run, ""),
}
_VALUES = """plan json type criterion selection trust evidence-path note human-note contract
authority mechanism dest caps limit detail key disposition grant revision command summary repo
version"""
_SWITCHES = "force idempotent no-reuse restart host-only markdown user"
_LISTS = "artifact instructions"
_LOCK_WAIT_SECONDS = 5


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def main(argv: list[str]) -> int:
    verb = None
    try:
        options = _parse(argv)
        if options.help:
            print(_help())
            return 0
        name, operands = _choose(options.words)
        verb = _VERBS[name]
        with _signals_as_exceptions():
            code = verb.run(Invocation(name, operands, options)) or 0
            sys.stdout.flush()
            return code
    except UsageError as error:
        return _fail(f"usage error: {error}\nSee `swarmlead ledger --help`.", 2)
    except Refused as error:
        return _fail(f"REFUSED: {error}", verb.refused if verb else 1)
    except Collision as error:
        return _fail(f"COLLISION: {error}", 2)
    except BrokenPipeError:
        # Otherwise Python reports the closed pipe again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (LedgerError, OSError) as error:
        return _fail(f"ERROR: {error}", 1)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)


def writes(argv: list[str]) -> bool:
    """Whether `main(argv)` may change the plan's records or the configuration."""
    try:
        options = _parse(argv)
        return not options.help and _VERBS[_choose(options.words)[0]].writes
    except UsageError:
        return False


def _parse(argv: list[str]) -> argparse.Namespace:
    # One flat parser, because DWP accepts any flag on either side of any verb.
    parser = _Parser(add_help=False)
    parser.add_argument("words", nargs="*")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("--actor-kind", default="agent")
    parser.add_argument("--actor-identity", default="caller")
    parser.add_argument("--timeout", type=float, default=DEFAULT_TIMEOUT)
    parser.add_argument("--wait", type=_seconds, default=_LOCK_WAIT_SECONDS)
    parser.add_argument("--checkpoint", type=int)
    parser.add_argument("--task", type=_task_id)
    parser.add_argument("--before", type=_task_id, action="append", default=[])
    for flag in _VALUES.split():
        parser.add_argument(f"--{flag}")
    for flag in _SWITCHES.split():
        parser.add_argument(f"--{flag}", action="store_true")
    for flag in _LISTS.split():
        parser.add_argument(f"--{flag}", action="append", default=[])
    return parser.parse_intermixed_args(argv)


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if (seconds := float(text)) >= 0:
            return seconds
    raise argparse.ArgumentTypeError(f"must be 0 s or more, not {text}")


def _task_id(name: str) -> str:
    return name and f"T-{name.removeprefix('T-')}"


def _choose(words: list[str]) -> tuple[str, list[str]]:
    for length in (2, 1):
        name, operands = " ".join(words[:length]), words[length:]
        if name in _VERBS:
            expected = 1 if name.startswith("config ") and _VERBS[name].writes else 0
            if len(operands) != expected:
                raise UsageError(f"the form is: {name} {_VERBS[name].usage}")
            return name, operands
    if not words:
        raise UsageError("give a verb")
    near = [name for name in _VERBS if name.startswith(f"{words[0]} ")]
    raise UsageError(f"give one of: {', '.join(near)}" if near else f"no verb {words[0]!r}")


def _help() -> str:
    lines = [f"  {name:17}{verb.usage}".rstrip() for name, verb in _VERBS.items()]
    return "\n".join(
        [
            "usage: swarmlead ledger --plan DIR VERB [flags]\n",
            *lines,
            "\nWriting verbs also take --wait SECONDS (for the lock) and --force (break the lock).",
            "--actor-kind and --actor-identity sign an append, a start, a blocker or a delegation.",
            "\nExit codes: 0 done; 1 error, busy lock, failed check or hold; 2 usage or collision;",
            "3 start refused; 4 completion refused; 5 delegation or blocker refused.",
        ]
    )


def _fail(message: str, code: int) -> int:
    print(printable(message), file=sys.stderr)
    return code


@contextmanager
def _signals_as_exceptions() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into exceptions, so that a running gate is ended too."""
    numbers = [signal.SIGTERM, signal.SIGHUP]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    caught = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)
