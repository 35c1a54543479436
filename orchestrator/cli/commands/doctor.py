"""`doctor`: what is installed, what each account can do, and how to mend the rest."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, NamedTuple

from capacity import Account, Verdict, assess, lowest_cap
from capacity.ak import Ak
from handoff.secrets import redact
from orchestrator.agents.kinds import BUILT_IN
from orchestrator.agents.login import TESTED_VERSIONS, check_login
from orchestrator.app.starting import herdr_problem
from orchestrator.cli.shared import JsonOption, say
from orchestrator.drafting.readiness import OLDEST_GIT, why_agents_cannot_confine
from orchestrator.errors import CommandError
from orchestrator.herdr.client import Herdr, HerdrError
from orchestrator.plan.locate import repository_root
from orchestrator.plan.logins import Logins, NoLogin
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.model import AccountSettings, Settings
from orchestrator.settings.validation import read_settings
from orchestrator.store.choice import database, open_store
from orchestrator.store.sqlite import sqlite_path
from orchestrator.system.sandbox import kinds
from orchestrator.system.store_login import postgres_url
from orchestrator.text import utc

_TESTED_HERDR = "0.8.2"
_SHELL_LOGINS = {
    "claude": ("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY"),
    "codex": ("CODEX_HOME", "CODEX_API_KEY"),
}
_PAYMENT = {
    "subscription": "logged in with a subscription; its lanes report their quota",
    "key": "pays by API key, which has no quota to read",
    None: "logged in",
}


class Diagnosis(NamedTuple):
    """A problem keeps a run, or one account of it, from working. A note does not."""

    subject: str
    state: Literal["ok", "note", "problem"]
    detail: str
    fix: str | None = None


def doctor(as_json: JsonOption = False) -> int:
    """Check the agents and accounts, and say how to fix them."""
    warnings: list[str] = []
    ak = Ak(warn=warnings.append)
    python = Diagnosis("python", "ok", f"{platform.python_version()} at {sys.executable}")
    findings = [python, _git(), _store()]
    repo, settings, finding = _project()
    declared = settings is not None
    defaults = Settings(accounts=[AccountSettings(agent=kind) for kind in BUILT_IN])
    accounts = _Accounts(repo, settings or defaults, ak)
    findings.append(_sandbox(settings or Settings(), accounts.logins))
    findings += [*_ak(ak, accounts, warnings), _herdr(), _herdr_peers(), finding]
    if problem := herdr_problem(repo, settings or defaults):
        findings.append(Diagnosis("panes", "problem", problem))
    findings += accounts.of_pool() if declared else accounts.of_defaults()

    secrets = accounts.logins.secrets()
    findings = [
        each._replace(
            detail=redact(each.detail, secrets), fix=each.fix and redact(each.fix, secrets)
        )
        for each in findings
    ]
    healthy = all(each.state != "problem" for each in findings)
    if as_json:
        checks = [each._asdict() for each in findings]
        print(json.dumps({"ok": healthy, "checks": checks}, indent=2))
    else:
        for each in findings:
            say(f"{each.state:<8}{each.subject}: {each.detail}".replace("\n", "\n" + " " * 8))
            if each.fix:
                say(f"{'':<8}fix: {each.fix}")
    return 0 if healthy else 1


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
        return (
            Path.cwd(),
            None,
            Diagnosis(SETTINGS_NAME, "note", f"no repository is here, {instead}"),
        )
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


def _ak(ak: Ak, accounts: "_Accounts", warnings: list[str]) -> Iterator[Diagnosis]:
    if not ak.present:
        yield Diagnosis("ak", "note", "not installed; claude and codex work without it")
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


class _Accounts:
    def __init__(self, repo: Path, settings: Settings, ak: Ak) -> None:
        self._repo, self._settings, self._ak = repo, settings, ak
        self.logins = Logins(settings, ak)
        self.ak_report = ak.doctor() if ak.present else None

    def of_defaults(self) -> Iterator[Diagnosis]:
        """Nobody declared these, so none is a problem and no vendor is asked about them."""
        for entry in self._settings.accounts:
            for finding in self._login(entry):
                yield finding._replace(state="note") if finding.state == "problem" else finding

    def of_pool(self) -> Iterator[Diagnosis]:
        with ThreadPoolExecutor(4) as threads:
            for findings in threads.map(self._of_account, self._settings.pool()):
                yield from findings
        for first, second in self.logins.shared():
            detail = f"it would use the same login as {first}"
            yield Diagnosis(str(second), "problem", detail, self.logins.advice(second))
        if lead := self._settings.lead_account():
            yield Diagnosis(str(lead), "ok", "kept for the lead; no lane uses it")

    def _of_account(self, entry: AccountSettings) -> list[Diagnosis]:
        findings = list(self._login(entry))
        if self.ak_report and self.logins.known_to_ak(entry.account):
            findings.append(self._capacity(entry.account))
        return findings

    def _login(self, entry: AccountSettings) -> Iterator[Diagnosis]:
        account = entry.account
        try:
            env = self.logins.env(account)
        except NoLogin as error:
            yield Diagnosis(str(account), "problem", error.problem, error.fix)
            return
        if account.agent in BUILT_IN:
            yield from self._built_in(entry, env)
        elif self.logins.through_ak(account):
            yield self._through_ak(account)
        else:
            yield self._command(account, env)

    def _built_in(self, entry: AccountSettings, env: dict[str, str]) -> Iterator[Diagnosis]:
        name, kind, agent = str(entry.account), entry.agent, self._settings.agent(entry.agent)
        command = [self._from_repo(agent.command[0]), *agent.command[1:]] if agent.command else []
        login = check_login(kind, command, env)
        if login.problem:
            state: Literal["note", "problem"]
            state = "note" if login.installed and login.logged_in is None else "problem"
            yield Diagnosis(name, state, login.problem, login.fix)
        else:
            yield Diagnosis(name, "ok", f"{kind} {login.version}, {_PAYMENT[login.pays]}")
        if login.version not in (None, TESTED_VERSIONS[kind]):
            detail = f"swarmlead is tested with {TESTED_VERSIONS[kind]}, not {login.version}"
            yield Diagnosis(name, "note", detail)
        for variable in _SHELL_LOGINS[kind] if login.installed else ():
            if os.environ.get(variable) and variable not in env:
                detail = f"its lanes will not get the {variable} of this shell"
                fix = f'if they should, add {variable} = "${{{variable}}}" to its `env`'
                yield Diagnosis(name, "note", detail, fix)
        as_root = os.geteuid() == 0 and not env.get("IS_SANDBOX")
        if kind == "claude" and agent.permissions == "bypass" and as_root:
            fix = "run as another user, or remove `permissions` from [agents.claude]"
            yield Diagnosis(name, "problem", "Claude Code refuses bypass as root", fix)

    def _through_ak(self, account: Account) -> Diagnosis:
        name, cli = str(account), account.agent.partition("-")[0]
        if self.ak_report is None:
            fix = f"install coding-agents-kit, or give [agents.{account.agent}] a command"
            return Diagnosis(name, "problem", "only a working `ak` can start it", fix)
        health = self.ak_report.kinds.get(account.agent) or self.ak_report.kinds.get(cli)
        if health is None or not health.installed:
            return Diagnosis(name, "problem", f"ak does not find {cli}", f"install {cli}")
        # A variant's account is a key, which `ak doctor` does not list among the profiles.
        profiles = ["default", *self.ak_report.profiles.get(cli, ())]
        logged_out = account.profile == "default" and health.logged_in is False
        if cli == account.agent and (logged_out or account.profile not in profiles):
            fix = f"log in with: ak {account.agent} @{account.profile}"
            return Diagnosis(name, "problem", "ak has no such login", fix)
        return Diagnosis(name, "ok", "starts through `ak run`")

    def _command(self, account: Account, env: dict[str, str]) -> Diagnosis:
        program = self._settings.agent(account.agent).command[0]
        if found := shutil.which(self._from_repo(program), path=env.get("PATH")):
            return Diagnosis(str(account), "ok", f"runs {found}")
        fix = f"install it, or correct `command` in [agents.{account.agent}]"
        return Diagnosis(str(account), "problem", f"there is no program {program!r} to run", fix)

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
        state: Literal["ok", "note"] = "ok" if standing.verdict is Verdict.OK else "note"
        return Diagnosis(str(account), state, ", ".join(words))

    def _from_repo(self, program: str) -> str:
        """A lane starts in a checkout, so a relative path is one of the repository's."""
        return str(self._repo / program) if "/" in program else program
