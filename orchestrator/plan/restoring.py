"""Brings a plan's folder back from its checkpoint, as after `git clean -x`."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.core import facts
from orchestrator.plan.checkpoint import JOURNAL, records_ref, settings_copy
from orchestrator.plan.layout import FORMAT, Layout, creation_lock, marker_file, marker_prefix
from orchestrator.plan.opening import make_plans_folder
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.survey import Surveyor
from orchestrator.settings.file import SETTINGS_NAME, read_toml
from orchestrator.system.files import locked, read_json, write_file, write_json
from orchestrator.system.git import Git
from orchestrator.system.processes import Process, end_marked, markers_in_use
from orchestrator.text import warn

_MARKER = "swarm/plan.json"
# A lead or a standby that finds its plan gone leaves within about a second.
_PATIENCE = 3
_BLOBS_AT_ONCE = 100


class _Saved(NamedTuple):
    folder: Path
    marker: dict[str, Any]

    @property
    def home(self) -> Path:
        return Path(self.marker["home"])


def restore(repo: Path, folder: Path | None = None) -> bool:
    """Restore `folder`, or else the plan of `swarm.toml`. Return whether one was restored."""
    if (saved := _wanted(repo, folder)) is None:
        return False
    marks = marker_prefix(saved.marker["token"], saved.marker.get("host"))
    # Restoring ends the plan's lanes and gates, so it is not for one of them to do.
    if any(name.startswith(marks) for name in os.environ):
        return False
    make_plans_folder(repo)
    with locked(creation_lock(repo)):
        if marker_file(saved.folder).exists():
            return True
        _end_processes(saved, marks)
        names = [str(saved.folder.relative_to(repo))]
        if not os.path.lexists(settings := repo / SETTINGS_NAME):
            with suppress(FileNotFoundError):
                write_file(settings, settings_copy(saved.home).read_text("utf-8"), replace=False)
                names.append(SETTINGS_NAME)
        _unpack(Git(repo), saved)
    warn(f"restored {' and '.join(names)} from the plan's last checkpoint")
    return True


def _wanted(repo: Path, folder: Path | None) -> _Saved | None:
    lost = list(_lost_plans(repo))
    if folder is None and lost and (repo / SETTINGS_NAME).exists():
        document = read_toml(repo / SETTINGS_NAME)[1]
        if not isinstance(existing := document.get("plan"), str):
            return next((s for s in lost if s.marker["name"] == document.get("name")), None)
        folder = repo / existing
    if folder:
        return next((each for each in lost if each.folder.resolve() == folder.resolve()), None)
    copied = [each for each in lost if settings_copy(each.home).exists()]
    return max(copied, key=lambda each: settings_copy(each.home).stat().st_mtime, default=None)


def _lost_plans(repo: Path) -> Iterator[_Saved]:
    git = Git(repo)
    for ref in (git.ask("for-each-ref", "--format=%(refname)", records_ref("*")) or "").split():
        top = git.ask("ls-tree", "-z", "--name-only", ref) or ""
        folder = repo / ".dwp" / "plans" / (top := top.partition("\0")[0])
        if not top.startswith("PLAN_") or marker_file(folder).exists():
            continue
        marker = json.loads(git.ask("cat-file", "blob", f"{ref}:{top}/{_MARKER}") or "{}")
        if marker.get("format") != FORMAT or ref != records_ref(marker["name"]):
            continue
        # With its branch gone too, it was deleted on purpose.
        has_branch = git.commit_of(f"refs/heads/swarm/{marker['name']}")
        if has_branch and not _lives_elsewhere(git, _Saved(folder, marker)):
            yield _Saved(folder, marker)


def _lives_elsewhere(git: Git, saved: _Saved) -> bool:
    """Return whether the plan is in another checkout, or in the original of this repository."""
    repo, first = git.folder.resolve(), Path(saved.marker["repo"])
    if first != repo and (first / ".git").exists():
        return True
    lines = git("worktree", "list", "--porcelain").split("\n")
    checkouts = (Path(line[9:]) for line in lines if line.startswith("worktree "))
    markers = (read_json(p) for each in checkouts for p in each.glob(f".dwp/plans/*/{_MARKER}"))
    return any(marker and marker.get("token") == saved.marker["token"] for marker in markers)


def _end_processes(saved: _Saved, marks: str) -> None:
    """End the plan's processes, which must not go on with records older than they are."""
    notes = [saved.home / "lead.json", *saved.home.glob("members/*.json")]
    members = [Process(*note["process"]) for note in map(read_json, notes) if note]
    deadline = time.monotonic() + _PATIENCE
    while any(each.alive() for each in members) and time.monotonic() < deadline:
        time.sleep(0.05)
    for member in members:
        member.kill()
    # A lane that was launched after the checkpoint is on no record, but carries its mark.
    for mark in markers_in_use(marks):
        end_marked(mark)


def _unpack(git: Git, saved: _Saved) -> None:
    """Write the saved files. The marker comes last, so an interrupted restore is repeated."""
    folder, name = saved.folder, saved.marker["name"]
    saved.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    aside = saved.home / "set-aside" / str(time.time_ns())
    entries = {}
    for line in git("ls-tree", "-r", "-z", f"{records_ref(name)}:{folder.name}").split("\0")[:-1]:
        about, _, path = line.partition("\t")
        entries[path] = about.split()
    # What a dying lane wrote must not pass for the result of the next one with its number.
    lanes = {path.split("/")[2] for path in entries if path.count("/") > 2}
    for stray in folder.glob("analysis_results/delegations/d*/"):
        if stray.name not in lanes:
            _move(stray, aside)
    journal = b""
    for path, content in zip(entries, _read(git, [e[2] for e in entries.values()]), strict=True):
        if path.startswith(f"{JOURNAL}/"):
            journal += content
        elif path != _MARKER and not os.path.lexists(folder / path):
            _create(folder, path, content, 0o700 if entries[path][0] == "100755" else 0o600)
    # Git may track the journal, which then is still there, and may be the newer one.
    if (folder / JOURNAL).exists() and not (folder / JOURNAL).read_bytes().startswith(journal):
        _move(folder / JOURNAL, aside)
    if not (folder / JOURNAL).exists():
        _create(folder, JOURNAL, journal, 0o600)
    epoch = int(git.ask("cat-file", "blob", f"refs/swarmlead/{name}/epoch") or 0)
    write_json(folder / "swarm" / "epoch", epoch)
    # No lead begins before the restoration is on record.
    with locked(folder / "swarm" / "fence.lock"):
        write_json(marker_file(folder), saved.marker)
        _record(git, PlanRecords(Layout(folder)))


def _record(git: Git, records: PlanRecords) -> None:
    # The store has the newer records of a shared plan, and they replace these.
    if records.layout.host is None:
        cut_short = records.lead_status().released is None
        landed = Surveyor(records, git).unrecorded_landings() if cut_short else {}
        records.record(facts.Restored(landed=landed), records.layout.epoch())


def _read(git: Git, blobs: list[str]) -> Iterator[bytes]:
    for start in range(0, len(blobs), _BLOBS_AT_ONCE):
        some = blobs[start : start + _BLOBS_AT_ONCE]
        output, at = os.fsencode(git("cat-file", "--batch", stdin="\n".join(some) + "\n")), 0
        for _ in some:
            begin = output.index(b"\n", at) + 1
            end = begin + int(output[at:begin].split()[2])
            yield output[begin:end]
            at = end + 1


def _create(folder: Path, path: str, content: bytes, mode: int) -> None:
    """Write a file whole or not at all, and never outside the folder."""
    target = folder / path
    if target.resolve().is_relative_to(folder.parent.resolve() / folder.name):
        write_file(target, content, mode=mode)


def _move(path: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.move(path, folder)
