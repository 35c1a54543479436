"""Control pairs: a check must fail on the starting revision and pass on the new tree."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from ledger import checkout, gates, process
from ledger.encoding import Json, pretty, read_object
from ledger.errors import LedgerError, Refused
from ledger.events import MAX_NOTE_CHARS, Fingerprint, NewLeg, OldLeg, verdict_of
from ledger.files import reporting, write_atomically
from ledger.git import git
from ledger.model import Closed, Position, Text
from ledger.records import Author, Records, present, transaction

# The shell could not start the check, or it never finished: that is no failure of the old code.
_NO_OUTCOME = (process.TIMED_OUT, 126, 127)
_TEST_PATH = re.compile(r"(^|[/_.-])(tests?|specs?|conftest|testdata)([/_.-]|$)", re.IGNORECASE)
_INTERPRETER = re.compile(r"(ba|da|z)?sh|python[0-9.]*|node|ruby|perl")
# The files that these read are the work itself, which the old tree must not get.
_INSPECTORS = {"test", "[", "grep", "rg"}


@dataclass(frozen=True)
class ControlRun:
    """Both legs of one control. `log` is the new leg's, relative to the plan folder."""

    task: str
    criterion: str
    verdict: str
    log: str

    @property
    def passed(self) -> bool:
        return self.verdict == "discriminating"


class ControlReceipt(Closed):
    version: Literal[1]
    task: Text
    criterion: Text
    command: Text
    window: Position
    check_artifacts: list[Text]
    starting_fingerprint: Fingerprint
    old_leg: OldLeg
    new_leg: NewLeg
    note: str | None = None

    @property
    def run(self) -> ControlRun:
        verdict = verdict_of(self.old_leg.outcome, self.new_leg.outcome)
        return ControlRun(self.task, self.criterion, verdict, self.new_leg.log)


def run_control(
    records: Records,
    task: str,
    criterion: str,
    artifacts: Sequence[str],
    how: gates.RunOptions,
    around: Callable[[Path], AbstractContextManager[object]] | None = None,
    old_tree: Callable[[str], AbstractContextManager[Path]] | None = None,
) -> ControlRun:
    cwd = how.cwd
    with records.reading():
        check = gates.permitted(records, task, criterion)
        if not records.contract.criteria[criterion].controlled:
            raise Refused(f"{criterion} declares no regression or discrimination control")
        start = records.history.starts[task].get("fingerprint", {"revision": "none", "dirty": ""})
        stem = gates.new_log(records, task, f"control-{criterion}").removesuffix(".log")
    files = _artifacts(cwd, artifacts or _own_files(cwd, start["revision"], check.command))

    def leg(tree: Path, log: str) -> int:
        with (around or nullcontext)(tree):
            return how.execute(check.command, records.folder / log, tree)

    old_leg: Json = {"available": False}
    note = _why_unavailable(cwd, start)
    if note is None:
        check_out = old_tree or partial(scratch_checkout, cwd)
        with reporting("prepare the old leg"), check_out(start["revision"]) as tree:
            for name in files:
                _copy_to_old_tree(cwd / name, tree, name)
            code = leg(tree, f"{stem}-old.log")
        if code in _NO_OUTCOME:
            note = f"the old leg did not run to its end (exit code {code}); see {stem}-old.log"
        else:
            old_leg = {"available": True, "outcome": _outcome(code), "log": f"{stem}-old.log"}
    log = f"{stem}-new.log"
    receipt = present(
        version=1,
        **vars(check),
        # DWP wants one at least, and the contract holds the check itself.
        check_artifacts=files or ["contract.json"],
        starting_fingerprint=start,
        old_leg=old_leg,
        new_leg={"outcome": _outcome(leg(cwd, log)), "log": log},
        note=note and note[:MAX_NOTE_CHARS],
    )
    write_atomically(gates.receipt_path(records, log), pretty(receipt))
    return ControlReceipt.checked(receipt, "the control").run


@transaction
def record_control(records: Records, run: ControlRun) -> Json:
    for pair in records.history.controls.get(run.criterion, []):
        if pair["trust"] == "observed" and pair["new_leg"]["log"] == run.log:
            return pair
    path = gates.receipt_path(records, run.log)
    receipt = ControlReceipt.checked(read_object(path), str(path))
    if receipt.run != run:
        raise Refused(f"the control does not match the receipt of {run.log}")
    check = gates.Check(run.task, run.criterion, receipt.command, receipt.window)
    gates.require_current(records, check)
    private = {"version", "task", "command", "window", "note"}
    payload = receipt.model_dump(exclude=private, exclude_none=True)
    payload |= {"verdict": run.verdict, "trust": "observed"}
    payload["evidence_path"] = receipt.old_leg.log or run.log
    return records.write("control_pair", payload, Author(note=receipt.note))


@contextmanager
def scratch_checkout(tree: Path, revision: str) -> Iterator[Path]:
    """`tree` as it is at `revision`, in a clone, so that even a crash leaves the original alone."""
    commit = checkout.commit(tree, revision)
    if commit is None:
        raise LedgerError(f"{revision!r} is not a commit of the repository at {tree}")
    top = checkout.top_level(tree)
    with tempfile.TemporaryDirectory(prefix="ledger-control-", ignore_cleanup_errors=True) as home:
        clone = Path(home).resolve() / top.name
        git(tree, "clone", "--quiet", "--shared", "--no-checkout", str(top), str(clone))
        git(clone, "-c", f"core.hooksPath={os.devnull}", "checkout", "--detach", commit)
        inside = clone / tree.resolve().relative_to(top)
        inside.mkdir(parents=True, exist_ok=True)
        yield inside


def _why_unavailable(cwd: Path, start: Json) -> str | None:
    if start["revision"] == "none":
        return "the task's start recorded no git revision"
    if start["dirty"]:
        return "the task started with uncommitted changes, so its old tree cannot be rebuilt"
    if checkout.commit(cwd, start["revision"]) is None:
        return f"the starting revision {start['revision']} is not in the repository"
    return None


def _own_files(cwd: Path, revision: str, command: str) -> list[str]:
    """The changed tests and new scripts; if no test changed, the files that the check names."""
    if only_inspects(command):
        return []
    changed: set[str] = set()
    if start := checkout.commit(cwd, revision):
        changed = checkout.committed_since(cwd, start) | checkout.uncommitted(cwd).keys()
    tests = [name for name in changed if _TEST_PATH.search(name) and (cwd / name).is_file()]
    if start and tests:
        # An old leg that fails for want of the check's own script shows nothing.
        scripts = changed.intersection(map(os.path.normpath, programs(command)))
        tests += [name for name in scripts if not checkout.existed(cwd, start, name)]
    names = sorted(tests) or re.findall(r"[\w./-]+", command)
    inside = (name for name in names if not name.startswith(("/", "../")))
    return [name for name in inside if os.path.isfile(cwd / name)]


def only_inspects(command: str) -> bool:
    """Whether the command just looks at files, which are then its subject and not its tests."""
    names = set(programs(command))
    return bool(names) and names <= _INSPECTORS and not re.search(r"`|\$\(", command)


def programs(command: str) -> Iterator[str]:
    """The first word of each simple command, and the script that an interpreter is given."""
    lexer = shlex.shlex(command.replace("\n", " ; "), posix=True, punctuation_chars="();&|")
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:
        return
    expected = True
    for word in words:
        if not word.strip("();&|"):
            expected = True
        elif expected and not word.startswith("-"):
            yield word
            expected = bool(_INTERPRETER.fullmatch(os.path.basename(word)))


def _artifacts(cwd: Path, names: Sequence[str]) -> list[str]:
    files = list(dict.fromkeys(os.path.normpath(name) for name in names))
    for name in files:
        if name.startswith(("/", "../")) or not (cwd / name).is_file():
            raise LedgerError(f"the check artifact {name!r} is not a file inside {cwd}")
    return files


def _copy_to_old_tree(source: Path, tree: Path, name: str) -> None:
    target = tree / name
    # The old revision may hold a link here, and a copy must not write through it.
    if not target.parent.resolve().is_relative_to(tree):
        raise LedgerError(f"the check artifact {name!r} lies behind a link out of the repository")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copy(source, target)


def _outcome(exit_code: int) -> str:
    return "FAIL" if exit_code else "PASS"
