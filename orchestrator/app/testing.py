"""Compares the repository's tests on HEAD with those on the plan's base, as a landing would."""

from pathlib import Path

from orchestrator.app.caller import refuse_in_lane
from orchestrator.app.starting import checked_settings
from orchestrator.core.results import WHOLE, RunResult, new_failures, not_run
from orchestrator.drafting.readiness import try_base
from orchestrator.errors import BadInput
from orchestrator.plan.layout import started_plan
from orchestrator.plan.opening import starting_point
from orchestrator.system.git import Git
from orchestrator.text import say


def compare_tests(plan: Path | None, revision: str) -> bool:
    """Return whether nothing fails on `revision` that does not fail on the base."""
    refuse_in_lane("test")
    repo, snapshot = checked_settings(plan)
    settings, git = snapshot.settings, Git(repo)
    if not settings.test:
        raise BadInput('swarm.toml has no `test`; add one, such as test = "make test"')
    if revision.startswith("-") or (commit := git.commit_of(revision)) is None:
        raise BadInput(f"git knows no commit {revision!r}; name a branch or a commit")
    started = started_plan(repo, settings.name, settings.plan)
    base = started.base if started else starting_point(git, settings)[0]
    results = {each: try_base(repo, settings, each) for each in dict.fromkeys([base, commit])}
    before, after = results[base], results[commit]
    assert isinstance(before, RunResult) and isinstance(after, RunResult)
    changed = git.names("diff-tree", "-r", "-z", "--name-only", base, commit)
    worse = new_failures(before, after, changed)
    for test in worse:
        say(f"fails: {settings.test if test == WHOLE else test}")
    for test in not_run(before, after):
        say(f"no longer runs: {test}")
    say(f"{revision} is {'worse' if worse else 'no worse'} than {base[:12]}")
    return not worse
