"""Checks for `doctor` what is installed and configured, and says how to fix what is not."""

import os
import platform
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from capacity import Account, Verdict, assess, lowest_cap
from capacity.ak import Ak
from capacity.ak.kinds import cli_of, key_variable
from handoff.secrets import redact
from orchestrator.agents.executable import find_program, why_not_executable
from orchestrator.agents.program import Program
from orchestrator.agents.readiness import check_login, describe_login
from orchestrator.agents.registry import BUILT_IN
from orchestrator.drafting.readiness import OLDEST_GIT, herdr_problem, why_agents_cannot_confine
from orchestrator.errors import CommandError
from orchestrator.herdr.client import Herdr, HerdrError
from orchestrator.herdr.peers import program as peers
from orchestrator.model import wire
from orchestrator.plan.layout import NoRepository, repository_root
from orchestrator.plan.logins import ONE_KEY_ADVICE, Logins, NoLogin
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.model import AccountSettings, Settings
from orchestrator.settings.validation import read_settings
from orchestrator.store.choice import database, open_store
from orchestrator.store.sqlite import sqlite_path
from orchestrator.system.sandbox import kinds
from orchestrator.system.store_login import postgres_url
from orchestrator.text import utc

_OLDEST_HERDR, _NEWEST_HERDR = (0, 8, 2), (0, 9)


class Diagnosis(NamedTuple):
    """One finding. A problem keeps a run or one of its accounts from working; a note does not."""

    subject: str
    state: Literal["ok", "note", "problem"]
    detail: str
    fix: str | None = None


def diagnose() -> list[Diagnosis]:
    """Run every check, and return the findings with any secret removed from them."""
    warnings: list[str] = []
    python = Diagnosis("python", "ok", f"{platform.python_version()} at {sys.executable}")
    findings = [python, _git(), _database() if postgres_url() else _file_store()]
    repo, declared, project = _project()
    settings = declared or Settings(accounts=[AccountSettings(agent=kind) for kind in BUILT_IN])
    accounts = AccountChecks(repo, settings, Ak(warn=warnings.append))
    findings.append(_sandbox(declared or Settings(), accounts.logins))
    findings += [*accounts.of_ak(warnings), _herdr(), _herdr_peers(), project]
    if problem := herdr_problem(repo, settings):
        findings.append(Diagnosis("panes", "problem", problem))
    findings += accounts.of_pool() if declared else accounts.of_defaults()
    mask = partial(redact, env=accounts.logins.secrets())
    return [f._replace(detail=mask(f.detail), fix=f.fix and mask(f.fix)) for f in findings]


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


def _database() -> Diagnosis:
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
    except (NoRepository, OSError):
        finding = Diagnosis(SETTINGS_NAME, "note", f"no repository is here, {instead}")
        return Path.cwd(), None, finding
    except CommandError as error:
        return Path.cwd(), None, _refused_repository(str(error))
    path = repo / SETTINGS_NAME
    if not path.exists():
        return repo, None, Diagnosis(SETTINGS_NAME, "note", f"{repo} has none, {instead}")
    try:
        settings = read_settings(path, to_join=postgres_url() is not None)
        StoredSettings.take(settings)
    except (CommandError, OSError) as error:
        return repo, None, Diagnosis(SETTINGS_NAME, "problem", str(error))
    return repo, settings, Diagnosis(SETTINGS_NAME, "ok", str(path))


def _refused_repository(said: str) -> Diagnosis:
    command = re.search(r"git config .*safe\.directory.*", said)
    fix = f"if you trust its owner, run: {command[0]}" if command else None
    return Diagnosis("repository", "problem", said.partition("\n")[0], fix)


def _herdr() -> Diagnosis:
    herdr = Herdr.from_env(os.environ)
    if herdr is None:
        found = shutil.which("herdr")
        state = f"installed at {found}, but this is none of its panes" if found else "not installed"
        return Diagnosis("herdr", "note", f"{state}; headless lanes work without it")
    try:
        version = herdr.version()
    except HerdrError as error:
        detail = f"this pane's server cannot be reached ({error})"
        return Diagnosis("herdr", "note", detail, "start Herdr again")
    detail = (
        f"{_dotted(version) or 'an unknown version'}, in the pane {os.environ['HERDR_PANE_ID']}"
    )
    if version < _OLDEST_HERDR or version[:2] > _NEWEST_HERDR:
        known = f"{_dotted(_OLDEST_HERDR)} to {_dotted(_NEWEST_HERDR)}.x"
        return Diagnosis("herdr", "note", f"{detail}; swarmlead is written for {known}")
    return Diagnosis("herdr", "ok", detail)


def _herdr_peers() -> Diagnosis:
    program, note = peers.PeersProgram(os.environ), partial(Diagnosis, "herdr-peers", "note")
    if program.path is None:
        return note("not installed; swarmlead's own messages work without it")
    try:
        release, protocol = program.version()
    except peers.PeersError as error:
        return note(str(error), f"install it again, or take {program.path} off PATH")
    detail = f"{release} at {program.path}"
    if protocol not in wire.PROTOCOLS:
        unknown = f"{detail} speaks protocol {protocol}, which swarmlead does not"
        return note(unknown, "update swarmlead, or install herdr-peers 2")
    with suppress(HerdrError):
        if (herdr := Herdr.from_env(os.environ)) and herdr.version() < peers.OLDEST_HERDR:
            needs = f"{detail} needs Herdr {_dotted(peers.OLDEST_HERDR)} or later"
            return note(needs, "update Herdr, and restart its server")
    return Diagnosis("herdr-peers", "ok", detail)


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


class AccountChecks:
    """Checks that each account can start its agent and has capacity left."""

    def __init__(self, repo: Path, settings: Settings, ak: Ak) -> None:
        self._repo, self._settings, self._ak = repo, settings, ak
        self.logins = Logins(settings, ak)
        self._ak_report = ak.doctor() if ak.present else None

    def of_ak(self, warnings: list[str]) -> Iterator[Diagnosis]:
        if not self._ak.present:
            detail = "not installed; the built-in agents work without it"
            yield Diagnosis("ak", "note", detail)
        elif self._ak_report is None:
            fix = "update coding-agents-kit, or take this `ak` off PATH"
            yield Diagnosis("ak", "note", "; ".join(warnings), fix)
        else:
            yield Diagnosis("ak", "ok", self._ak_report.version)
            for problem in self._ak_report.problems:
                yield Diagnosis("ak", "note", problem, "see `ak doctor`")

    def of_defaults(self) -> Iterator[Diagnosis]:
        """Check the agents' default logins. No plan declares them, so a fault is only a note."""
        with ThreadPoolExecutor(4) as threads:
            logins = threads.map(lambda entry: list(self._login(entry)), self._settings.accounts)
            for finding in (finding for findings in logins for finding in findings):
                yield finding._replace(state="note") if finding.state == "problem" else finding

    def of_pool(self) -> Iterator[Diagnosis]:
        with ThreadPoolExecutor(4) as threads:
            for findings in threads.map(self._of_account, self._settings.pool()):
                yield from findings
        shared = list(self.logins.shared())
        for first, second in shared:
            detail = f"it would use the same login as {first}"
            yield Diagnosis(str(second), "problem", detail, self.logins.advice(second))
        for first, second in (pair for pair in self.logins.sharing_a_key() if pair not in shared):
            detail = f"it would pay with the same key as {first}"
            yield Diagnosis(str(second), "problem", detail, ONE_KEY_ADVICE)
        if lead := self._settings.lead_account():
            yield Diagnosis(str(lead), "ok", "kept for the lead; no lane uses it")

    def _of_account(self, entry: AccountSettings) -> list[Diagnosis]:
        findings = list(self._login(entry))
        if self._ak_report and self.logins.known_to_ak(entry.account):
            findings.append(self._capacity(entry.account))
        return findings

    def _login(self, entry: AccountSettings) -> Iterator[Diagnosis]:
        account = entry.account
        try:
            env = self.logins.env(account)
            self.logins.check_provider(account)
            self.logins.check_may_write(account)
        except NoLogin as error:
            yield Diagnosis(str(account), "problem", error.problem, error.fix)
            return
        if account.agent in BUILT_IN and self._settings.kind(account.agent).is_driven:
            yield from self._built_in(entry, env)
        elif self.logins.through_ak(account):
            yield self._through_ak(account)
        else:
            yield self._command(account, env)

    def _built_in(self, entry: AccountSettings, env: dict[str, str]) -> Iterator[Diagnosis]:
        name, kind = str(entry.account), self._settings.kind(entry.agent)
        agent = self._settings.agent(entry.agent)
        command = [self._from_repo(agent.argv[0]), *agent.argv[1:]] if agent.argv else []
        login = check_login(kind, Program(kind.program(command), env, model=agent.model))
        if login.problem:
            unsure = login.installed and login.logged_in is None
            yield Diagnosis(name, "note" if unsure else "problem", login.problem, login.fix)
        else:
            how = describe_login(login, kind.endpoint(env, agent.model))
            yield Diagnosis(name, "ok", f"{kind.name} {login.version}, {how}")
        if kind.tested_version and login.version not in (None, kind.tested_version):
            detail = f"swarmlead is tested with {kind.tested_version}, not {login.version}"
            yield Diagnosis(name, "note", detail)
        credentials = kind.credentials
        variables = (credentials.folder_variable, *credentials.keys, *credentials.selectors)
        # An account that declared an ignored key, or another account's, would be refused.
        ignored = kind.ignored_variables({**os.environ, **env})
        taken = {k for each in self._settings.pool() for k in self.logins.paying_keys(each.account)}
        for variable in variables if login.installed else ():
            value = os.environ.get(variable)
            if value and value not in taken and variable not in (*env, *entry.env, *ignored):
                detail = f"its lanes will not get the {variable} of this shell"
                fix = f'if they should, add {variable} = "${{{variable}}}" to its `env`'
                yield Diagnosis(name, "note", detail, fix)
        if agent.permissions == "bypass" and (problem := kind.bypass_problem(env)):
            fix = f"run as another user, or remove `permissions` from [agents.{kind.name}]"
            yield Diagnosis(name, "problem", problem, fix)

    def _through_ak(self, account: Account) -> Diagnosis:
        name, cli = str(account), cli_of(account)
        # A key that only this shell has does not reach a lane.
        if not (report := self._ak_report and self.logins.ak_report(account)):
            fix = f"install coding-agents-kit, or give [agents.{account.agent}] a command"
            return Diagnosis(name, "problem", "only a working `ak` can start it", fix)
        health = report.kinds.get(account.agent)
        if health is None or not health.installed:
            return Diagnosis(name, "problem", f"ak does not find {cli}", f"install {cli}")
        if (key := key_variable(account)) and key not in report.keys:
            fix = f"set {key} in ak's env file, or in the account's `env`"
            return Diagnosis(name, "problem", "its lanes would have no key", fix)
        profiles = ["default", *report.profiles.get(cli, ())]
        logged_out = account.profile == "default" and health.logged_in is False
        if logged_out or account.profile not in profiles:
            fix = f"log in with: ak {account.agent} @{account.profile}"
            return Diagnosis(name, "problem", "ak has no such login", fix)
        return Diagnosis(name, "ok", "starts through `ak run`")

    def _command(self, account: Account, env: dict[str, str]) -> Diagnosis:
        agent, search_path = self._settings.agent(account.agent), env.get("PATH")
        if problem := why_not_executable(agent.argv[0], self._repo, search_path):
            fix = f"it is named by `{agent.declared}` in [agents.{account.agent}]"
            return Diagnosis(str(account), "problem", problem, fix)
        found = find_program(agent.argv[0], self._repo, search_path)
        unknown = ", whose own settings choose its endpoint and credential" if agent.acp else ""
        return Diagnosis(str(account), "ok", f"runs {found}{unknown}")

    def _capacity(self, account: Account) -> Diagnosis:
        reading = self._ak.reading(account, model=self._settings.agent(account.agent).model)
        snapshot = StoredSettings.take(self._settings)
        cap = lowest_cap(account, snapshot.caps())
        standing = assess(reading, cap=cap, thresholds=snapshot.thresholds(), now=time.time())
        words = [f"capacity is {standing.verdict}"]
        words += [] if standing.headroom is None else [f"{int(standing.headroom)}% free"]
        words += ["capped by AGENTKIT_CAPACITY_CAP"] if standing.capped else []
        words += [f"resets at {utc(standing.resets_at)}"] if standing.resets_at else []
        words += [reading.reason] if reading.reason else []
        is_ok = standing.verdict is Verdict.OK
        return Diagnosis(str(account), "ok" if is_ok else "note", ", ".join(words))

    def _from_repo(self, program: str) -> str:
        """Resolve a relative path from the repository's root, as it would be in a lane."""
        return str(self._repo / program) if "/" in program else program
