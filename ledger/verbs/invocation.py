"""One parsed command line, and what its verbs have in common."""

import argparse
import os
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ledger.authority import CONFIRMED_AT_TERMINAL, note_marker
from ledger.encoding import Json, parse_object, pretty
from ledger.errors import Refused
from ledger.events import Actor
from ledger.lock import PlanLock
from ledger.records import DEFAULT_IDENTITY, Records, actor
from ledger.text import one_line, printable


class UsageError(Exception):
    pass


@dataclass
class Invocation:
    verb: str
    operands: list[str]
    options: argparse.Namespace

    def required(self, flag: str) -> str:
        value = getattr(self.options, flag.replace("-", "_"))
        if value in (None, ""):
            raise UsageError(f"{self.verb} needs --{flag}")
        return str(value)

    def json_object(self) -> Json:
        return parse_object(self.required("json"), "--json")

    @property
    def folder(self) -> Path:
        path = Path(os.path.abspath(self.required("plan")))
        return path.parent if path.is_file() else path

    @cached_property
    def records(self) -> Records:
        return Records(self.folder, DEFAULT_IDENTITY, self.options.wait)

    @property
    def writable(self) -> Records:
        """The records, for a verb that will take the lock."""
        records = self.records
        self.break_lock_if_forced()
        return records

    @property
    def actor(self) -> Actor:
        return actor(self.options.actor_kind, self.options.actor_identity)

    def break_lock_if_forced(self) -> None:
        if self.options.force:
            PlanLock(self.folder, DEFAULT_IDENTITY).remove()

    def human_marker(self, act: str) -> str:
        if self.options.human_note:
            return note_marker(Path(self.options.human_note))
        if not sys.stdin.isatty():
            raise Refused(
                "this needs a person: run it at a terminal, "
                "or add --human-note FILE with the decision in their words"
            )
        print(f"{one_line(act)}. Type yes to confirm: ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() != "yes":
            raise Refused("it was not confirmed")
        return CONFIRMED_AT_TERMINAL


def say(text: str) -> None:
    print(printable(text))


def say_recorded(event: Json) -> None:
    say(f"OK: {event['statement']} (seq {event['seq']})")


def show(value: object) -> None:
    sys.stdout.write(pretty(value).decode())


def warn(warnings: list[str]) -> None:
    for warning in warnings:
        print(f"warning: {one_line(warning)}", file=sys.stderr)
