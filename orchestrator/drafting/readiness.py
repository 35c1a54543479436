"""Finds, before any agent starts, what would stop a run and what deserves a warning."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from capacity.ak import Ak
from handoff.secrets import find_secret
from ledger import Ledger, load_config
from orchestrator.agents.executable import find_program, why_not_executable
from orchestrator.agents.program import Program
from orchestrator.agents.readiness import why_no_sandbox
from orchestrator.agents.registry import BUILT_IN
from orchestrator.core.results import RunResult
from orchestrator.drafting.base_suite import BaseSuite
from orchestrator.drafting.trial import TrialResult, open_trial
from orchestrator.errors import BadInput, CommandError
from orchestrator.herdr.client import Herdr, HerdrError
from orchestrator.model import wire
from orchestrator.plan.logins import Logins, NoLogin
from orchestrator.plan.records import abilities
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.model import Settings
from orchestrator.settings.spending import uncounted_spending
from orchestrator.settings.validation import found_test
from orchestrator.system.files import state_home
from orchestrator.system.git import Git
from orchestrator.system.sandbox import kinds
from orchestrator.text import listed, one_line, warn
from orchestrator.workspace.access import WorkspaceAccess
from orchestrator.workspace.commit_rules import CommitRules
from orchestrator.workspace.source import Source

# The first with `merge-tree --write-tree`.
OLDEST_GIT = (2, 38)
_LINES_SHOWN = 15


def try_base(
    repo: Path, settings: Settings, base: str, home: Path | None = None
) -> RunResult | None:
    """Return how the tests do on `base`. Raise if it cannot be set up, or they cannot run."""
    task, command = next((task.id for task in settings.tasks), ""), settings.test

    def announce(step: str, line: str) -> None:
        warn(f"running {step} on {base[:12]}: {one_line(line)}")

    with open_trial(repo, settings, base, task, home) as trial:
        try:
            for step, line in trial.steps.items():
                announce(step, line)
                _require(trial.set_up(step, line), f"`{step}` does not work on {base[:12]}")
            if not command:
                return None
            announce("the tests", command)
            outcome = (suite := BaseSuite(trial, repo, settings, base)).run(command)
            _require(outcome, f"`{one_line(command)}` cannot run on {base[:12]}")
            warn(outcome.meaning)
            return suite.result
        finally:
            # As in a run, a failing `teardown` is ignored.
            if settings.teardown:
                with suppress(OSError):
                    announce("teardown", settings.teardown)
                trial.tear_down(settings.teardown)


def _require(result: TrialResult, otherwise: str) -> None:
    if result.state == "problem":
        output = "\n".join(result.output.strip().split("\n")[-_LINES_SHOWN:])
        raise BadInput(f"{otherwise}: {result.meaning}\n{output}")


def require_ready(repo: Path, settings: Settings, base: str) -> None:
    git, logins = Git(repo), Logins(settings, Ak())
    version = git("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        oldest = ".".join(map(str, OLDEST_GIT))
        raise BadInput(f"this is {version}, and swarmlead needs {oldest} or later; upgrade it")
    if settings.workdir != "." and not git.ask("ls-tree", "-d", base, f"{Path(settings.workdir)}"):
        problem = f"{settings.workdir!r} is no folder in {base[:12]}"
        raise BadInput(f"swarm.toml: workdir: {problem}; correct it")
    source = Source(git, state_home(), base)
    access = WorkspaceAccess(source, settings, logins.neutral_env(), (), state_home())
    for pointer in access.obstacles():
        problem = "gates would test your checkout, and not the agents' work"
        raise BadInput(f"{problem}, because of {pointer}")
    for agent in dict.fromkeys(entry.agent for entry in settings.pool()):
        if cause := why_agent_cannot_start(repo, settings, logins, agent):
            raise BadInput(f"the agent {agent} cannot start: {cause}")
    for problem in why_agents_cannot_confine(settings, logins):
        raise BadInput(problem)
    try:
        CommitRules(source, base).try_signing()
    except CommandError as error:
        raise BadInput(str(error)) from None


def require_counted_spending(ledger: Ledger, settings: Settings) -> None:
    """Refuse a pool of which only a part would count against the contract's spend limit."""
    for limit in ledger.limits(abilities(ledger, settings)):
        if limit.meter != "meter_spend" or not limit.enforced:
            continue
        for problem in uncounted_spending(settings):
            raise BadInput(f"the plan's limit {limit.id}: {problem}")


def why_agents_cannot_confine(settings: Settings, logins: Logins) -> Iterator[str]:
    """Yield a reason for each kind of agent in the pool whose own sandbox cannot start."""
    for name in dict.fromkeys(entry.agent for entry in settings.pool()):
        agent, kind = settings.agent(name), settings.kind(name)
        if not settings.sandbox.enabled or agent.permissions == "bypass":
            continue
        stays_offline = kind.needs_private_network and not agent.network
        if stays_offline and not kinds.choose(enabled=True).has_private_network:
            yield (
                f"this machine's sandbox cannot keep the commands of {name} offline; allow "
                f"unprivileged user namespaces, or set `network = true` under [agents.{name}]"
            )
        program = Program(kind.program(agent.argv), logins.neutral_env())
        yield from filter(None, [why_no_sandbox(kind, program)])


def why_agent_cannot_start(repo: Path, settings: Settings, logins: Logins, name: str) -> str | None:
    """Return why the program that `swarm.toml` gives this agent cannot be executed."""
    # A built-in agent that is missing only takes its own accounts out of the pool.
    if not (argv := settings.agent(name).argv) or (
        name in BUILT_IN and settings.kind(name).is_driven
    ):
        return None
    account = next(entry.account for entry in settings.pool() if entry.agent == name)
    try:
        search_path = logins.env(account).get("PATH")
    except NoLogin:
        search_path = os.environ.get("PATH")
    # `setup` may make a program that is not there yet.
    if settings.prepares and not find_program(argv[0], repo, search_path):
        return None
    return why_not_executable(argv[0], repo, search_path)


def herdr_problem(repo: Path, settings: Settings) -> str | None:
    """Return why Herdr's variables are invalid or the plan's panes cannot open, or None."""
    herdr = Herdr.from_env(os.environ)
    try:
        scope, may_ask = wire.scope_of(os.environ), wire.may_ask(os.environ)
        wire.max_bytes(os.environ), wire.fanout(os.environ)
    except wire.BadSetting as error:
        return str(error) if herdr else None
    if not settings.uses_panes():
        return None
    asks = f'{SETTINGS_NAME} has transport = "interactive"'
    if herdr is None:
        return f"{asks}, and this is no Herdr pane; run it in one, or remove that"
    if not may_ask:
        return f"{asks}, and HERDR_PEERS_DEPTH marks this pane as a delegate, which may not ask"
    if not wire.in_scope(wire.address_of(os.environ["HERDR_PANE_ID"]), scope):
        return f"{asks}, and HERDR_PEERS_SCOPE leaves out this workspace, where lanes would open"
    if load_config(repo).addons.get("herdr", {}).get("enabled") is False:
        return f"{asks}, and DWP's config disables the herdr addon; change one of them"
    try:
        herdr.call("ping")
    except HerdrError as error:
        return f"{asks}, and its server cannot be reached ({error}); start Herdr again"
    return None


def caveats(repo: Path, settings: Settings) -> Iterator[str]:
    yield from filter(None, [found_test(repo / SETTINGS_NAME, settings)])
    # `git diff` would rewrite the developer's index.
    if Git(repo)("status", "--porcelain", "--untracked-files=no", "--", ".", f":!{SETTINGS_NAME}"):
        start = settings.base or "the last commit"
        yield f"lanes start from {start}, and will not see your uncommitted changes"
    agents = {entry.agent for entry in settings.pool()}
    unmetered = sorted(name for name in agents if "meter_tokens" not in settings.kind(name).meters)
    if settings.limits.tokens and unmetered:
        yield f"limits.tokens leaves out {', '.join(unmetered)}: no such figure is reported"
    for agent in sorted(agents):
        yield from _missing_parts(repo, settings, agent)
    vendors = {entry.account.vendor for entry in settings.pool()}
    marked = [task.id for task in settings.tasks if task.protocol_change]
    if marked and len(vendors) < 2:
        yield f"{listed(marked)} cannot land until the pool has a second vendor to review it"
    review = settings.review
    has_lane = review.by_lane or (review.is_default and not agents.isdisjoint(settings.answering()))
    if settings.finish.tag and review.enabled and not (review.command or has_lane):
        yield "nothing is tagged without a review; name a reviewer, or set `review = false`"
    if settings.finish.pull_request and not shutil.which("gh"):
        yield "finish.pull_request needs `gh`, which is not on PATH"
    if (tag := settings.finish.tag) and Git(repo).commit_of(f"refs/tags/{tag}"):
        yield f"the tag {tag} exists already, and will not be moved; name another in [finish]"
    secrets = Logins(settings, Ak()).secrets()
    for task in settings.tasks:
        if kind := find_secret("\n".join([task.brief, *task.gates]), secrets):
            yield f"the text of {task.id} holds {kind}, which its brief will show as <redacted>"


def _missing_parts(repo: Path, settings: Settings, agent: str) -> Iterator[str]:
    command = settings.agent(agent).argv
    if command and not (shutil.which(command[0]) or (repo / command[0]).exists()):
        yield f"the program of the agent {agent}, {command[0]}, is not on PATH"
    for word in command:
        relative = not os.path.isabs(word) and os.path.isfile(repo / word)
        copied = any(Path(word).is_relative_to(copy) for copy in settings.copied)
        at_start = f"{settings.base or 'HEAD'}:./{word}"
        if relative and not copied and Git(repo).ask("cat-file", "-e", at_start) is None:
            yield f"{word}, which the agent {agent} runs, is not committed, so no lane will have it"
