"""Runs a whole rehearsal: builds the project, directs the run, and checks its claims."""

import json
import os
import shutil
import signal
import tempfile
import time
from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.herdr.client import Herdr
from orchestrator.rehearsal import project
from orchestrator.rehearsal.claims import Claim, ClaimChecks
from orchestrator.rehearsal.director import Director, OffScript
from orchestrator.text import say

_SCRIPTED = (
    "The agents are scripted: no model, account or network is used. The processes, git, gates and "
    "ledger are real."
)
_OWN_POOL = "The agents are your own, and spend their accounts' quota on four small tasks."


def rehearse(folder: Path | None, pool: Path | None, *, in_panes: bool) -> bool:
    """Return whether every claim held."""
    own_pool = (pool, project.read_pool(pool)) if pool else None
    herdr = Herdr.from_env(os.environ) if in_panes else None
    if in_panes and herdr is None:
        raise BadInput("--herdr needs a Herdr pane; run it in one")
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is not an empty folder; name a new one")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    repo = (folder or Path(tempfile.mkdtemp(prefix="swarmlead-rehearsal-"))).resolve()
    say(f"Rehearsing in {repo}\n{_OWN_POOL if pool else _SCRIPTED}")
    began = time.monotonic()
    project.lay_out(repo, own_pool, in_panes=in_panes)
    with tempfile.TemporaryDirectory() as cues:
        director = Director(repo, Path(cues), say, patience=900 if pool else 60)
        try:
            witnessed = director.perform(herdr)
            assert director.records is not None
            claims = ClaimChecks(director.records, witnessed).claims(scripted=not pool)
        except OffScript as error:
            claims = [Claim("The run went as staged", False, str(error))]
    seconds, passed = time.monotonic() - began, all(claim.holds for claim in claims)
    say("\n== Check the claims against the records")
    for claim in claims:
        say(f"{'ok    ' if claim.holds else 'FAILED'} {claim.claim}: {claim.evidence}")
    say(f"\nThe rehearsal {'passed' if passed else 'failed'} in {seconds:.1f} s.")
    if director.records is None:
        return False
    layout = director.records.layout
    evidence = layout.folder / "analysis_results" / "rehearsal.json"
    report = {"format": 1, "passed": passed, "scripted": not pool, "seconds": round(seconds, 2)}
    evidence.parent.mkdir(exist_ok=True)
    evidence.write_text(json.dumps({**report, "claims": [c._asdict() for c in claims]}, indent=2))
    if folder or not passed:
        say(f"The project is in {repo}, and the evidence in {evidence.relative_to(repo)}.")
    else:
        shutil.rmtree(repo)
        shutil.rmtree(layout.home)
        say("The scratch project is removed; --dir keeps it, with the evidence.")
    return passed
