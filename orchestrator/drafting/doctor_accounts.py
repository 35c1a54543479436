"""Checks for `doctor` that each account can start its agent and has capacity left."""

import os
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, NamedTuple

from capacity import Account, Verdict, assess, lowest_cap
from capacity.ak import Ak
from orchestrator.agents.readiness import check_login
from orchestrator.agents.registry import BUILT_IN, kind_named
from orchestrator.plan.logins import Logins, NoLogin
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.model import AccountSettings, Settings
from orchestrator.text import utc

_PAYMENT = {
    "subscription": "logged in with a subscription; its lanes report their quota",
    "key": "pays by API key, which has no quota to read",
    None: "logged in",
}


class Diagnosis(NamedTuple):
    """One finding. A problem keeps a run or one of its accounts from working; a note does not."""

    subject: str
    state: Literal["ok", "note", "problem"]
    detail: str
    fix: str | None = None


class AccountChecks:
    def __init__(self, repo: Path, settings: Settings, ak: Ak) -> None:
        self._repo, self._settings, self._ak = repo, settings, ak
        self.logins = Logins(settings, ak)
        self.ak_report = ak.doctor() if ak.present else None

    def of_defaults(self) -> Iterator[Diagnosis]:
        """Check the agents' default logins. No plan declares them, so a fault is only a note."""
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
        name, kind = str(entry.account), kind_named(entry.agent)
        agent = self._settings.agent(entry.agent)
        command = [self._from_repo(agent.command[0]), *agent.command[1:]] if agent.command else []
        login = check_login(kind.name, command, env)
        if login.problem:
            state: Literal["note", "problem"]
            state = "note" if login.installed and login.logged_in is None else "problem"
            yield Diagnosis(name, state, login.problem, login.fix)
        else:
            yield Diagnosis(name, "ok", f"{kind.name} {login.version}, {_PAYMENT[login.pays]}")
        if kind.tested_version and login.version not in (None, kind.tested_version):
            detail = f"swarmlead is tested with {kind.tested_version}, not {login.version}"
            yield Diagnosis(name, "note", detail)
        variables = (kind.credentials.folder_variable, *kind.credentials.keys)
        for variable in variables if login.installed else ():
            if os.environ.get(variable) and variable not in env:
                detail = f"its lanes will not get the {variable} of this shell"
                fix = f'if they should, add {variable} = "${{{variable}}}" to its `env`'
                yield Diagnosis(name, "note", detail, fix)
        if agent.permissions == "bypass" and (problem := kind.bypass_problem(env)):
            fix = f"run as another user, or remove `permissions` from [agents.{kind.name}]"
            yield Diagnosis(name, "problem", problem, fix)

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
        """Resolve a relative path from the repository's root, as it would be in a lane."""
        return str(self._repo / program) if "/" in program else program
