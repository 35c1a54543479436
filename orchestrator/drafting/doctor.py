"""Checks for `doctor` what is installed and configured, and says how to fix what is not."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from capacity.ak import Ak
from handoff.secrets import redact
from orchestrator.agents.registry import BUILT_IN
from orchestrator.drafting.doctor_accounts import AccountChecks, Diagnosis
from orchestrator.drafting.readiness import OLDEST_GIT, herdr_problem, why_agents_cannot_confine
from orchestrator.errors import CommandError
from orchestrator.herdr.client import Herdr, HerdrError
from orchestrator.plan.locate import repository_root
from orchestrator.plan.logins import Logins
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.model import AccountSettings, Settings
from orchestrator.settings.validation import read_settings
from orchestrator.store.choice import database, open_store
from orchestrator.store.sqlite import sqlite_path
from orchestrator.system.sandbox import kinds
from orchestrator.system.store_login import postgres_url

_TESTED_HERDR = "0.8.2"


def diagnose() -> list[Diagnosis]:
    """Run every check, and return the findings with any secret removed from them."""
    warnings: list[str] = []
    ak = Ak(warn=warnings.append)
    python = Diagnosis("python", "ok", f"{platform.python_version()} at {sys.executable}")
    findings = [python, _git(), _store()]
    repo, settings, finding = _project()
    declared = settings is not None
    defaults = Settings(accounts=[AccountSettings(agent=kind) for kind in BUILT_IN])
    accounts = AccountChecks(repo, settings or defaults, ak)
    findings.append(_sandbox(settings or Settings(), accounts.logins))
    findings += [*_ak(ak, accounts, warnings), _herdr(), _herdr_peers(), finding]
    if problem := herdr_problem(repo, settings or defaults):
        findings.append(Diagnosis("panes", "problem", problem))
    findings += accounts.of_pool() if declared else accounts.of_defaults()

    secrets = accounts.logins.secrets()
    return [
        each._replace(
            detail=redact(each.detail, secrets), fix=each.fix and redact(each.fix, secrets)
        )
        for each in findings
    ]


def _git() -> Diagnosis:
    fix = f"install git {'.'.join(map(str, OLDEST_GIT))} or later"
    try:
        said = subprocess.run(["git", "--version"], capture_output=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        return Diagnosis("git", "problem", f"cannot run it: {error}", fix)
    found = re.search(r"(\d+)\.(\d+)[\d.]*", said.decode(errors="replace"))
    if found is None:
        return Diagnosis("git", "problem", "it reports no version", fix)
    if (int(found[1]), int(found[2])) < OLDEST_GIT:
        return Diagnosis("git", "problem", f"{found[0]} is too old", fix)
    return Diagnosis("git", "ok", found[0])


def _sandbox(settings: Settings, logins: Logins) -> Diagnosis:
    try:
        sandbox = kinds.choose(enabled=settings.sandbox.enabled, network=settings.sandbox.network)
    except CommandError as error:
        return Diagnosis("sandbox", "problem", str(error))
    if problems := list(why_agents_cannot_confine(settings, logins)):
        return Diagnosis("sandbox", "problem", "\n".join(problems))
    if not sandbox.confines:
        return Diagnosis("sandbox", "note", "it is off, so agents and gates have all your rights")
    return Diagnosis("sandbox", "ok", sandbox.name)


def _store() -> Diagnosis:
    if postgres_url() is None:
        return _file_store()
    try:
        open_store("").epoch()
    except CommandError as error:
        return Diagnosis("store", "problem", str(error), "correct SWARMLEAD_STORE, or unset it")
    return Diagnosis("store", "ok", database().name)


def _file_store() -> Diagnosis:
    fix = "set XDG_STATE_HOME to a folder that you can write, or SWARMLEAD_STORE to another file"
    try:
        path = sqlite_path()
        if os.path.exists(path):
            open_store("").epoch()
            return Diagnosis("store", "ok", str(path))
    except CommandError as error:
        return Diagnosis("store", "problem", str(error), fix)
    above = next(folder for folder in path.parents if os.path.exists(folder))
    if above.is_dir() and os.access(above, os.W_OK | os.X_OK):
        return Diagnosis("store", "ok", f"{path}, which the first run makes")
    return Diagnosis("store", "problem", f"{path} cannot be made in {above}", fix)


def _project() -> tuple[Path, Settings | None, Diagnosis]:
    instead = "so the CLIs' own logins are checked"
    try:
        repo = repository_root()
    except (CommandError, OSError):
        finding = Diagnosis(SETTINGS_NAME, "note", f"no repository is here, {instead}")
        return Path.cwd(), None, finding
    path = repo / SETTINGS_NAME
    if not path.exists():
        return repo, None, Diagnosis(SETTINGS_NAME, "note", f"{repo} has none, {instead}")
    try:
        settings = StoredSettings.take(
            read_settings(path, to_join=postgres_url() is not None)
        ).settings
    except (CommandError, OSError) as error:
        return repo, None, Diagnosis(SETTINGS_NAME, "problem", str(error))
    return repo, settings, Diagnosis(SETTINGS_NAME, "ok", str(path))


def _ak(ak: Ak, accounts: AccountChecks, warnings: list[str]) -> Iterator[Diagnosis]:
    if not ak.present:
        yield Diagnosis("ak", "note", f"not installed; {' and '.join(BUILT_IN)} work without it")
    elif accounts.ak_report is None:
        fix = "update coding-agents-kit, or take this `ak` off PATH"
        yield Diagnosis("ak", "note", "; ".join(warnings), fix)
    else:
        yield Diagnosis("ak", "ok", accounts.ak_report.version)
        for problem in accounts.ak_report.problems:
            yield Diagnosis("ak", "note", problem, "see `ak doctor`")


def _herdr() -> Diagnosis:
    herdr = Herdr.from_env(os.environ)
    if herdr is None:
        found = shutil.which("herdr")
        state = f"installed at {found}, but this is none of its panes" if found else "not installed"
        return Diagnosis("herdr", "note", f"{state}; headless lanes work without it")
    try:
        version = herdr.call("ping").get("version")
    except HerdrError as error:
        detail = f"this pane's server cannot be reached ({error})"
        return Diagnosis("herdr", "note", detail, "start Herdr again")
    detail = f"{version}, in the pane {os.environ['HERDR_PANE_ID']}"
    if version != _TESTED_HERDR:
        return Diagnosis("herdr", "note", f"{detail}; swarmlead is tested with {_TESTED_HERDR}")
    return Diagnosis("herdr", "ok", detail)


def _herdr_peers() -> Diagnosis:
    if found := shutil.which("herdr-peers"):
        return Diagnosis("herdr-peers", "ok", found)
    return Diagnosis(
        "herdr-peers", "note", "not installed; swarmlead's own messages work without it"
    )
