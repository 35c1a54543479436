"""Chooses the display that suits the output."""

import os
import sys

from orchestrator.plan.records import PlanRecords
from orchestrator.views.watch.display import Display, JsonLines


def display_for(records: PlanRecords, *, as_json: bool = False) -> Display:
    if as_json:
        return JsonLines()
    if not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        return Display()
    from orchestrator.views.watch.board import LiveBoard

    return LiveBoard(records)
