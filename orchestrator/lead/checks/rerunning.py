"""Runs a failed check again, alone, until the core can say whose fault the failure is."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from orchestrator.core import facts
from orchestrator.core.evidence import Names
from orchestrator.core.reruns import Finding, judge
from orchestrator.core.results import WHOLE, RunResult
from orchestrator.lead.checks.job import Job, Session

# Other tests may keep hiding whether the command itself passes.
_MOST_RUNS = 12


class Settled(NamedTuple):
    runs: list[RunResult]
    base_runs: list[RunResult]
    findings: dict[str, Finding]

    def having(self, *findings: Finding) -> list[str]:
        return [test for test, found in self.findings.items() if found in findings]

    def failure_of(self, test: str) -> RunResult:
        return next(run for run in reversed(self.runs) if run.passes(test) is False)

    def how_often(self, test: str) -> str:
        """Return a clause for a test that fails only now and then."""
        if self.findings[test] != "unsteady":
            return ""
        failures = sum(run.passes(test) is False for run in self.runs)
        never = f", and in none of {len(self.base_runs)} without it" if self.base_runs else ""
        return f" in {failures} of {len(self.runs)} runs with this change{never}"


class Reruns:
    def __init__(self, job: Job, base: str, commit: str, findings: list[facts.Fact]) -> None:
        """What turns out to be flaky is added to `findings`."""
        self.job, self.base, self.commit, self._findings = job, base, commit, findings

    def settle(
        self,
        first: RunResult,
        run: Callable[[Session], RunResult],
        *,
        suspects: Callable[[RunResult], Iterable[str]] = lambda _: [WHOLE],
        passed_before: Callable[[str], bool] = lambda _: True,
        on_base: Callable[[Session], RunResult] | None = None,
    ) -> Settled:
        """`run` repeats the check. One that must pass has `on_base`, to run it without the work."""
        settled, known = Settled([first], [], {}), self._known_flaky(first.command)
        while len(settled.runs) < _MOST_RUNS:
            for test in dict.fromkeys(test for each in settled.runs for test in suspects(each)):
                changed, base = _outcomes(settled.runs, test), _outcomes(settled.base_runs, test)
                # With no change to blame, one pass shows that it is flaky.
                is_known = test in known or (self.base == self.commit and any(changed))
                settled.findings[test] = judge(
                    changed,
                    # Only tests have failed there, and nothing beside them.
                    base or [True] * len(settled.base_runs),
                    passed_before=passed_before(test),
                    must_pass=on_base is not None,
                    known_flaky=is_known,
                )
            if settled.having("broken", "unsteady") or not settled.having("again", "on_base"):
                break
            if settled.having("again"):
                is_first = len(settled.runs) == 1
                session = self.job.again(self.commit) if is_first else self._alone(self.commit)
                settled.runs.append(run(session))
            else:
                settled.base_runs.append((on_base or run)(self._alone(self.base)))
        self.job.leave()
        self.note_flaky(first.command, settled.having("flaky"))
        return settled

    def _alone(self, commit: str) -> Session:
        return self.job.at(commit, alone=True)

    def note_flaky(self, command: str, tests: Iterable[str]) -> None:
        if tests := list(tests):
            names = Names.of([test for test in tests if test != WHOLE]).first
            fact = facts.Flaky(task=self.job.slot.task, command=command[:500], tests=names)
            self._findings.append(fact)

    def _known_flaky(self, command: str) -> set[str]:
        history = (*self.job.plan.records.history(), *self._findings)
        found = (f for f in history if isinstance(f, facts.Flaky) and f.command == command[:500])
        return {test for fact in found for test in fact.tests or [WHOLE]}

    def note_flaky_base(self, before: RunResult) -> None:
        if before.flaky:
            known = self._known_flaky(before.command)
            self.note_flaky(before.command, (test for test in before.flaky if test not in known))


def _outcomes(runs: list[RunResult], test: str) -> list[bool]:
    return [passed for run in runs if (passed := run.passes(test)) is not None]
