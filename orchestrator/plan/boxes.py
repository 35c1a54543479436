"""Ticks a finished task in the README of a plan that DWP wrote."""

import re

from ledger import Ledger
from orchestrator.system.files import write_file

_STATUS = re.compile(rb"(Plan Status[*:\s]+)[0-9]+(?=\s*/\s*[0-9])")


def tick(ledger: Ledger, task: str) -> None:
    """Every other byte of the file stays as it is. The caller holds the fence."""
    if not (readme := ledger.folder / "README.md").is_file():
        return
    names = [rf"{re.escape(task)}(?![\w-])"]
    if section := ledger.task_sections().get(task):
        names += [rf"Task[ \t]+{section.number}(?![0-9]|\.[0-9])"] if section.number else []
        names += [rf"[^\n]*\((?:\./)?{re.escape(section.file)}\)"] * (section.file != readme.name)
    box = re.compile(rf"^([ \t]*[-*+] \[) (?=\][ \t*_`\[]*(?:{'|'.join(names)}))".encode(), re.M)
    done = sum(ledger.status(each["id"]) == "completed" for each in ledger.contract["tasks"])
    text = _STATUS.sub(rb"\g<1>%d" % done, box.sub(rb"\1x", old := readme.read_bytes()))
    if text != old:
        write_file(readme.resolve(), text, mode=readme.stat().st_mode & 0o777)
