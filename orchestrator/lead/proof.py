"""Whether one task's work may land: its gates and numbers, before the task and after it."""

from collections.abc import Iterator
from functools import partial

from ledger import GateRun, Refused
from orchestrator.core import facts
from orchestrator.core.tasks import Task
from orchestrator.lead.desk import Desk
from orchestrator.lead.measures import Figure, is_within, measure
from orchestrator.lead.merging import Merge, Merging
from orchestrator.lead.outline import Outline
from orchestrator.lead.review import review_by_command
from orchestrator.lead.vacuity import why_vacuous
from orchestrator.lead.workbench import Rejection, SetupFailed, Workbench, finish_teardown
from orchestrator.lead.worktrees import Worktrees
from orchestrator.plan.surface import is_records_only, outside
from orchestrator.system.git import Git
from orchestrator.text import listed


class Undecidable(Exception):
    """No agent could mend this, so the developer is asked at once."""


class Proof:
    def __init__(self, desk: Desk, worktrees: Worktrees, outline: Outline, task: Task) -> None:
        self._desk, self._worktrees, self._outline = desk, worktrees, outline
        self._task, self._id, self._settings = task, task.id, desk.settings.task(task.id)
        self._ledger, self._fence = desk.ledger, desk.fence
        self._bench = Workbench(desk, task.id)
        self._gates = outline.gates(task.id)
        self._comparisons = self._settings.compare if task.attempts else []
        # What it has established on its way, whatever the outcome.
        self.findings: list[facts.Fact] = []

    def run(self) -> facts.Intent | facts.Proposed | facts.Reviewed:
        contract, needs = self._ledger.contract_id, self._ledger.needs(self._id)
        controlled = [need.subject for need in needs if need.kind == "control"]
        finish_teardown(self._desk, self._fence)
        head = self._worktrees.head()
        figures = self._look_before(head, controlled)
        left_out = self._task.baseline.made if self._task.baseline else ()
        merging = Merging(self._desk.layout, self._worktrees, self._outline, self._id)
        merge = merging.onto(head, left_out)
        with self._bench.prepared(merge.tree.folder):
            passes = self._pass_gates(merge)
            if self._owes_change(merge):
                raise Rejection(f"it changed nothing, so its gates prove nothing{self._unseen()}")
            self._compare(merge, figures)
        controls = [self._control(criterion, merge.commit) for criterion in controlled]
        intent = facts.Intent(
            task=self._id,
            commit=merge.commit,
            contract=contract,
            gates=tuple(passes),
            controls=tuple(controls),
        )
        return self._review(merge, intent) if merge.changed else intent

    def _review(
        self, merge: Merge, intent: facts.Intent
    ) -> facts.Intent | facts.Proposed | facts.Reviewed:
        """A clean review holds for the same work on a later head."""
        assert merge.work is not None
        task, review = self._task, self._desk.settings.review
        if review.command and task.cleared_by_command != merge.work:
            self._worktrees.scratch(merge.commit)
            verdict = review_by_command(self._desk, task.id, review.command, merge)
            if verdict.state != "clean":
                return verdict
            task.cleared_by_command = merge.work
            self.findings.append(verdict)
        if review.by_lane or task.rule.protocol_change:
            if task.cleared_by_lane != merge.work:
                return facts.Proposed(task=task.id, base=merge.base, work=merge.work, intent=intent)
        elif not review.command and not (task.review and task.review.state == "missing"):
            task.review = facts.Reviewed(task=task.id, state="missing", work=merge.work)
            self.findings.append(task.review)
        return intent

    def _look_before(self, head: str, controlled: list[str]) -> list[Figure]:
        """Gates run on the tree before the task once. Numbers are measured for each landing."""
        task = self._task
        first = task.baseline is None and task.attempts > 0
        if not (first or self._comparisons):
            return []
        tree, made, passed = self._worktrees.scratch(head), list[str](), list[str]()
        try:
            with self._bench.prepared(tree.folder):
                made = self._made_by_setup(tree)
                if first and not task.rule.gates_first:
                    gates = [gate for gate in self._gates if gate[0] not in controlled]
                    runs = self._run_gates(tree, gates)
                    passed = [check for check, run in runs if self._counts(check, run)]
                figures = [measure(self._bench, each, tree.folder) for each in self._comparisons]
        except SetupFailed as failure:
            # The task may be the one that makes `setup` work.
            figures = [Figure(None, "setup failed", failure.log)] * len(self._comparisons)
        if first:
            task.baseline = facts.Baseline(
                task=self._id, commit=head, passed=tuple(passed), made=tuple(made)
            )
            self.findings.append(task.baseline)
        return figures

    def _made_by_setup(self, tree: Git) -> list[str]:
        if not self._desk.settings.setup:
            return []
        new = tree("ls-files", "-z", "--others", "--exclude-standard", "--directory").split("\0")
        surface = self._outline.surface(self._id)
        strays = outside(filter(None, new), surface)
        return [path for path in strays if len(outside(surface, [path])) == len(surface)][:100]

    def _run_gates(self, tree: Git, gates: list[tuple[str, str]]) -> Iterator[tuple[str, GateRun]]:
        if self._desk.settings.setup and len(gates) > 1:
            tree("add", "--update")
        for index, (criterion, check) in enumerate(gates):
            if index:
                # A gate that fixes files must not make the next one pass on what will not land.
                tree("checkout-index", "--all", "--force")
            self._fence.check()
            try:
                run = self._ledger.run_gate(
                    self._id,
                    criterion,
                    cwd=tree.folder,
                    env=self._bench.env,
                    timeout=self._bench.timeout,
                )
            except Refused:
                if not self._outline.accepts_signoff(criterion):
                    raise
            else:
                yield check, run

    def _pass_gates(self, merge: Merge) -> list[str]:
        passes = []
        for check, run in self._run_gates(merge.tree, self._gates):
            if not run.passed:
                self._fence.write(partial(self._ledger.record_gate, run))
                problem = f"{self._bench.outcome(run.exit_code)}{self._unseen()}"
            elif vacuous := self._why_vacuous(check, run):
                # Its run stays off the record, where a pass would complete the task.
                problem = f"passed without checking anything: {vacuous}"
            else:
                passes.append(run.log)
                continue
            idle = "it changed nothing, and " if self._owes_change(merge) else ""
            raise Rejection(f"{idle}the gate `{check}` {problem}", run.log)
        return passes

    def _counts(self, check: str, run: GateRun) -> bool:
        return run.passed and not self._why_vacuous(check, run)

    def _why_vacuous(self, check: str, run: GateRun) -> str | None:
        return why_vacuous(check, self._bench.output_of(run.log, check))

    def _unseen(self) -> str:
        unseen = self._worktrees.unseen_by_gates(self._id)
        return f"; gates do not see what git ignores: {listed(unseen)}" if unseen else ""

    def _owes_change(self, merge: Merge) -> bool:
        if merge.changed or self._task.rule.gates_first or self._settings.may_change_nothing:
            return False
        if not self._gates or is_records_only(self._outline.surface(self._id)):
            return False
        # Its change is on the branch already if only the record of its gates is owed.
        return not any(merge.tree.contains(merge.base, each) for each in self._task.intended)

    def _compare(self, merge: Merge, figures: list[Figure]) -> None:
        for comparison, before in zip(self._comparisons, figures, strict=True):
            name = comparison.label
            if before.value is None:
                raise Undecidable(
                    f"{name} cannot be measured before the task: {before.problem} ({before.log})"
                )
            after = measure(self._bench, comparison, merge.tree.folder)
            if after.value is None:
                raise Rejection(f"{name} cannot be measured: {after.problem}", after.log)
            self.findings.append(
                facts.Measured(task=self._id, name=name, before=before.value, after=after.value)
            )
            if not is_within(comparison, before.value, after.value):
                change = f"{name} went from {before.value:.10g} to {after.value:.10g}"
                raise Rejection(f"{change}, and {comparison.rule}", after.log)

    def _control(self, criterion: str, commit: str) -> tuple[str, str, str]:
        run = self._ledger.run_control(
            self._id,
            criterion,
            cwd=self._worktrees.scratch(commit).folder,
            env=self._bench.env,
            timeout=self._bench.timeout,
            around=self._bench.prepared,
        )
        if not run.passed:
            self._fence.write(lambda: self._ledger.record_control(run))
            check = dict(self._gates).get(criterion, criterion)
            reason = f"the gate `{check}` must fail before this task and pass after it"
            raise Rejection(f"{reason}, but its control was {run.verdict}", run.log)
        return criterion, run.verdict, run.log
