"""The calls to `ak`. Each names one account, so no undeclared account is ever contacted."""

import logging
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from capacity.accounts import Account
from capacity.ak import answers
from capacity.ak.answers import LeaseResult, LeaseState, held_by_another, lease_flags
from capacity.ak.kinds import asks_about_tools, cli_of, knows, outside_profile
from capacity.ak.process import AkFailure, AkTimeout, Output, run
from capacity.errors import CapacityError
from capacity.readings import CACHE_SECONDS, Reading
from capacity.thresholds import Thresholds

_log = logging.getLogger("capacity.ak")

_OLDEST_VERSION, _INTERFACE = (0, 6, 0), 1
_LONGEST_MAX_AGE = 86400
_EXIT_REFUSED, _EXIT_NO_ACCOUNT = 1, 3
# These only read local files, and ak waits 5 s at most for its lock.
_LOCAL_VERBS, _LOCAL_TIMEOUT = ("--version", "env", "lease", "profiles"), 10
# The caller applies these caps. Were ak to see them, a lifted one would live on in its readings.
_CAPS = "AGENTKIT_CAPACITY_CAP"


@dataclass(frozen=True, slots=True)
class _CachedReading:
    reading: Reading
    taken_at: float

    def is_fresh(self, now: float, max_age: float) -> bool:
        resets_at = self.reading.resets_at
        return 0 <= now - self.taken_at < max_age and (resets_at is None or now < resets_at)


class Ak:
    """Blocking and thread-safe. A question that `ak` cannot answer warns once and never raises."""

    def __init__(
        self,
        env: Mapping[str, str] | None = None,
        timeout: float = 30,
        warn: Callable[[str], object] = _log.warning,
        *,
        clock: Callable[[], float] = time.time,
    ) -> None:
        given = os.environ if env is None else env
        self._own_env = {name: value for name, value in given.items() if name != _CAPS}
        self._env = outside_profile(self._own_env)
        self._timeout = timeout
        self._warn = warn
        self._clock = clock
        found = shutil.which("ak", path=given.get("PATH", os.defpath))
        self._program = os.path.abspath(found) if found else None
        self._version_checked = False
        self._version_lock = threading.Lock()
        self._lock = threading.Lock()
        self._warned: set[str] = set()
        self._account_locks: dict[Account, threading.Lock] = {}
        self._readings: dict[tuple[Account, str | None, Thresholds | None], _CachedReading] = {}
        self._timeouts: dict[tuple[str, ...], tuple[float, str]] = {}

    @property
    def present(self) -> bool:
        """Whether a program named `ak` was on PATH when this client was made."""
        return self._program is not None

    def reading(
        self,
        account: Account,
        *,
        max_age: float = CACHE_SECONDS,
        model: str | None = None,
        thresholds: Thresholds | None = None,
    ) -> Reading:
        """The account's reading before our caps. `max_age=0` bypasses our cache and ak's.

        `thresholds` take the place of the environment's. Those of ak's env file still win.
        """
        if not knows(account.agent):
            return Reading(None, reason=_unknown_kind(account))
        with self._lock:
            account_lock = self._account_locks.setdefault(account, threading.Lock())
        # Threads that want the same account share one call; other accounts do not wait for it.
        with account_lock:
            known = self._readings.get(key := (account, model, thresholds))
            if known is None or not known.is_fresh(self._clock(), max_age):
                known = self._readings[key] = self._measure(account, max_age, model, thresholds)
            return known.reading

    def forget_readings(self) -> None:
        """Have the next readings come from `ak`, which still has its own cache."""
        self._readings.clear()

    def own_account(self) -> Account | None:
        """The account that `ak` launched this process on, if it did."""
        with self._warning_on_failure():
            arguments = ("capacity", "--self", "--json")
            output = self._call(*arguments, also=(_EXIT_NO_ACCOUNT,), env=self._own_env)
            if output.exit_code != _EXIT_NO_ACCOUNT:
                answer = answers.parse(answers.CapacityAnswer, output.stdout)
                return Account(answer.kind, answer.profile)
        return None

    def pick(
        self, account: Account, *, owner: str | None = None, model: str | None = None
    ) -> answers.Pick | None:
        """Whether `ak` would choose this account; with `owner`, an exclusive lease rules it out."""
        if not knows(account.agent):
            return None
        flags = ["--allow-unknown", "--json", *(["--owner", owner] if owner else [])]
        flags += ["--model", model] if model else []
        with self._warning_on_failure():
            output = self._call("pick", *_naming(account), *flags, also=(_EXIT_REFUSED,))
            pick = answers.parse(answers.Picks, output.stdout).candidates[0]
            pick.require_about(account)
            return pick
        return None

    def lease(
        self, account: Account, owner: str, *, ttl: float = 4 * 3600, purpose: str | None = None
    ) -> LeaseResult:
        """Take or renew `owner`'s lease for `ttl` seconds, kept within ak's minute to a day."""
        if not knows(account.agent):
            return LeaseResult(LeaseState.UNAVAILABLE, reason=_unknown_kind(account))
        flags = ["--owner", owner, *lease_flags(ttl, purpose), "--json"]
        try:
            output = self._call("lease", *_naming(account), *flags, also=(_EXIT_REFUSED,))
            if output.exit_code == _EXIT_REFUSED:
                return held_by_another(output.complaint)
            lease = answers.parse(answers.Lease, output.stdout)
            lease.require_about(account)
        except AkFailure as failure:
            self._report(failure)
            # While ak's store is locked no lease can be taken, but those in it can still be read.
            for leased, holder in self.leases() if account.exclusive else ():
                if leased == account and holder != owner:
                    return LeaseResult(LeaseState.HELD, holder, reason=str(failure))
            return LeaseResult(LeaseState.UNAVAILABLE, reason=str(failure))
        return LeaseResult(LeaseState.GRANTED, lease.owner, lease.expires_at.timestamp())

    def release(self, account: Account, owner: str) -> bool:
        """Give up `owner`'s lease. False if there was none, or `ak` could not be asked."""
        if not knows(account.agent):
            return False
        arguments = ["release", *_naming(account), "--owner", owner]
        with self._warning_on_failure():
            return self._call("lease", *arguments, also=(_EXIT_REFUSED,)).exit_code == 0
        return False

    def leases(self) -> list[tuple[Account, str]]:
        """Every lease on this machine, with its owner. This contacts no vendor."""
        with self._warning_on_failure():
            listed = answers.parse(answers.Leases, self._call("lease", "ls", "--json").stdout)
            return [(lease.account, lease.owner) for lease in listed.leases]
        return []

    def profile_env(self, account: Account) -> dict[str, str] | None:
        """The variables that point the account's CLI at its profile, for a direct launch.

        An empty value blanks another account's credential. None means `ak` could not say, as for
        a variant such as `codex-glm`, whose key it never prints.
        """
        if not knows(account.agent) or _is_variant(account):
            return None
        with self._warning_on_failure():
            variables = answers.parse_variables(self._call("env", *_naming(account)).stdout)
            if account.profile != "default" and not any(variables.values()):
                # It omits what its env file sets already, and the CLI would use its default login.
                raise AkFailure(f"ak env gives no variable for {account}", subject=str(account))
            return variables
        return None

    def profile_folder(self, account: Account, env: Mapping[str, str] | None = None) -> Path | None:
        """The folder of a named profile, which the CLI's variants share."""
        if not knows(account.agent) or account.profile == "default":
            return None
        with self._warning_on_failure():
            printed = self._call("profiles", "path", *_naming(account), env=env).stdout
            folder = Path(os.fsdecode(printed).removesuffix("\n"))
            if not (folder.is_absolute() and folder.name == account.profile):
                raise AkFailure(f"ak printed no folder for {account}")
            return folder
        return None

    def doctor(self, env: Mapping[str, str] | None = None) -> answers.Doctor | None:
        """With `env`, what `ak` finds in that environment, such as a lane's."""
        with self._warning_on_failure():
            return answers.parse(answers.Doctor, self._call("doctor", "--json", env=env).stdout)
        return None

    def profile_command(self, account: Account, argv: Sequence[str]) -> list[str]:
        """The command that runs `argv` in the account's profile, with no flag added."""
        if _is_variant(account):
            raise CapacityError(
                f"a command in the profile of {account} would lack the provider's key and spend "
                "another account's quota; launch it with `ak run`"
            )
        return [self._launcher(account), "profiles", "run", *_naming(account), "--", *argv]

    def run_command(
        self, account: Account, cwd: Path | str, *, bypass: bool, writes: bool = False
    ) -> list[str]:
        """The command for a headless run that reads its prompt from stdin and prints JSON.

        Nobody is there to approve a tool, so a run that `writes` has the CLI's permission checks
        off, and the caller must confine it. The user's AGENTKIT_PERMISSIONS=ask always wins.
        """
        permissions = "--auto" if bypass or (writes and asks_about_tools(account)) else "--ask"
        flags = ["--cwd", os.path.abspath(cwd), "--output-format", "json", permissions]
        return [self._launcher(account), "run", *_naming(account), *flags, "--", "-"]

    def _launcher(self, account: Account) -> str:
        if not knows(account.agent):
            raise CapacityError(_unknown_kind(account))
        if self._program is None:
            raise CapacityError(f"launching {account} needs ak, which is not on PATH")
        return self._program

    def _measure(
        self, account: Account, max_age: float, model: str | None, thresholds: Thresholds | None
    ) -> _CachedReading:
        # As flags, they would outrank ak's env file.
        env = self._env | (thresholds.to_env() if thresholds else {})
        flags = ["--json", *(["--model", model] if model else [])]
        if max_age != CACHE_SECONDS:
            flags += "--max-age", str(int(min(max(max_age, 0), _LONGEST_MAX_AGE)))
        try:
            output = self._call("capacity", *_naming(account), *flags, env=env)
            answer = answers.parse(answers.CapacityAnswer, output.stdout)
            answer.require_about(account)
        except AkFailure as failure:
            self._report(failure)
            return _CachedReading(Reading(None, reason=str(failure)), self._clock())
        if answer.capped:
            self._warn_once(
                f"capped {account}",
                f"ak's env file sets {_CAPS} for {account}; it can be lifted only there",
            )
        now = self._clock()
        # The time a figure spent in ak's cache counts, or the two caches would add up.
        return _CachedReading(answer.reading(now), now - answer.age_s)

    def _call(
        self, *arguments: str, also: Container[int] = (), env: Mapping[str, str] | None = None
    ) -> Output:
        """Run `ak`. Exit 0 is an answer, and so is a code in `also` that `ak` chose itself."""
        with self._version_lock:
            if not self._version_checked:
                _check_version(self._run(["--version"], self._env))
                self._version_checked = True
        output = self._run(arguments, env or self._env)
        # A crash exits with 1 too, but a refusal comes with JSON or in ak's own voice.
        deliberate = output.stdout.startswith(b"{") or output.complaint.startswith("ak:")
        if output.exit_code == 0 or (output.exit_code in also and deliberate):
            return output
        raise _failure(output, arguments)

    def _run(self, arguments: Sequence[str], env: Mapping[str, str]) -> Output:
        """A call that hung is not repeated for a while, or every task would wait for it anew."""
        if self._program is None:
            raise AkFailure("ak is not on PATH")
        local = arguments[0] in _LOCAL_VERBS
        # One account's vendor may be slow while the others answer.
        call = tuple(arguments[: 1 if local else 3])
        hung = self._timeouts.get(call)
        if hung and 0 <= self._clock() - hung[0] < CACHE_SECONDS:
            raise AkTimeout(hung[1])
        timeout = min(self._timeout, _LOCAL_TIMEOUT) if local else self._timeout
        try:
            return run([self._program, *arguments], env, timeout)
        except AkTimeout as failure:
            self._timeouts[call] = self._clock(), str(failure)
            raise

    @contextmanager
    def _warning_on_failure(self) -> Iterator[None]:
        """Turn an `AkFailure` into a warning, and go on after the block."""
        try:
            yield
        except AkFailure as failure:
            self._report(failure)

    def _report(self, failure: AkFailure) -> None:
        self._warn_once(failure.subject, f"{failure}; going on without its answer")

    def _warn_once(self, subject: str, message: str) -> None:
        with self._lock:
            first = subject not in self._warned
            self._warned.add(subject)
        if first:
            self._warn(message)


def _is_variant(account: Account) -> bool:
    return cli_of(account) != account.agent


def _naming(account: Account) -> tuple[str, str]:
    # Always with the profile: without one, ak falls back on defaults or asks every account.
    return account.agent, f"@{account.profile}"


def _unknown_kind(account: Account) -> str:
    return f"ak does not know the agent {account.agent!r}"


def _check_version(output: Output) -> None:
    found = re.search(rb"agentkit v?(\d{1,6})\.(\d{1,6})\.(\d{1,6})", output.stdout)
    if found is None:
        detail = f" ({output.complaint})" if output.complaint else ""
        raise AkFailure(f"the ak on PATH reports no coding-agents-kit version{detail}")
    version = tuple(map(int, found.groups()))
    if version < _OLDEST_VERSION:
        have, need = (".".join(map(str, each)) for each in (version, _OLDEST_VERSION))
        raise AkFailure(f"ak {have} is too old; update it to {need} or later")
    interface = re.search(rb"\(interface (\d{1,6})\)", output.stdout)
    if interface and int(interface[1]) != _INTERFACE:
        raise AkFailure(f"ak has interface {int(interface[1])}, and only {_INTERFACE} is known")


def _failure(output: Output, arguments: Sequence[str]) -> AkFailure:
    complaint = output.complaint or "no message"
    message = f"ak {arguments[0]} exited with {output.exit_code} ({complaint})"
    if output.exit_code != _EXIT_NO_ACCOUNT:
        return AkFailure(message)
    # Each missing account is its own mistake to mend.
    account = " ".join(word for word in arguments if knows(word) or word.startswith("@"))
    return AkFailure(message, subject=account)
