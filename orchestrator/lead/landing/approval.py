"""Gets a change that has passed its checks reviewed, and refuses it if that is not enough."""

from orchestrator.core import Task, changed_checks, facts
from orchestrator.core.evidence import ChangedCheck, Evidence
from orchestrator.lead.checks.check_slots import CheckSlot
from orchestrator.lead.checks.review import review_by_command
from orchestrator.lead.checks.task_commands import Rejection
from orchestrator.lead.landing.merging import Merge


class Approval:
    def __init__(self, slot: CheckSlot, task: Task, findings: list[facts.Fact]) -> None:
        """`task` is the landing's own copy, in which it notes the verdicts that it gets."""
        self._slot, self._plan, self._task, self._findings = slot, slot.pool.plan, task, findings

    @property
    def _is_waived(self) -> bool:
        return "review" in self._task.landing.waived

    @property
    def _wants_lane(self) -> bool:
        wanted = self._plan.has_review_lane() or self._task.rule.protocol_change
        return wanted and not self._is_waived

    def awaits_lane(self, merge: Merge) -> bool:
        is_cleared = self._task.review.cleared_by_lane == merge.work
        return bool(merge.change) and not is_cleared and self._wants_lane

    def seek(
        self, merge: Merge, intent: facts.Intent
    ) -> facts.Intent | facts.Proposed | facts.Reviewed:
        """Return the intent if nothing more is needed. A clean review holds on a later head too."""
        assert merge.work is not None and intent.evidence is not None
        task, review, evidence = self._task, self._task.review, intent.evidence
        merged = merge.incoming.commit if merge.incoming else None
        proposal = facts.Proposed(
            task=task.id, base=merge.base, work=merge.work, intent=intent, merged=merged
        )
        command = None if self._is_waived else self._plan.settings.review.by_command
        by_lane = self._wants_lane
        is_unseen = self._unapproved(merge, evidence) and not by_lane
        if command and (review.cleared_by_command != merge.work or is_unseen):
            verdict = review_by_command(self._slot, command, task, proposal)
            if verdict.state != "clean":
                return verdict
            review.cleared_by_command, review.approved = merge.work, verdict.approved
            self._findings.append(verdict)
        unapproved = self._unapproved(merge, evidence)
        if by_lane and (review.cleared_by_lane != merge.work or unapproved):
            return proposal
        if unapproved:
            what = "; ".join(changed_checks.describe(each, 10) for each in unapproved[:10])
            raise Rejection(
                f"it alters the checks. These are {what}. Restore them, and make the code pass "
                "them. If the task calls for this, it needs `touches` that name each such file, a "
                "reviewer's approval, or `swarmlead accept`",
                waivable="changed_checks",
            )
        if command or by_lane or self._is_waived:
            return intent
        if self._lacks_evidence(evidence):
            raise Rejection(
                "nothing shows that it is done, as it has no gate and no review, and no test fails "
                "without it. Add such a test. If none can, it needs a gate, a reviewer or "
                "`swarmlead accept`",
                waivable="no_proof",
            )
        if not (review.verdict and review.verdict.state == "missing"):
            review.verdict = facts.Reviewed(task=task.id, state="missing", work=merge.work)
            self._findings.append(review.verdict)
        return intent

    def _lacks_evidence(self, evidence: Evidence) -> bool:
        task = self._task
        has_no_gate = self._plan.contract.suite_criteria(task.id) and not task.rule.needs_no_proof
        # To accept a stray file is no judgement of the work.
        return bool(has_no_gate) and not (evidence.proof or task.landing.waived - {"strays"})

    def _unapproved(self, merge: Merge, evidence: Evidence) -> list[ChangedCheck]:
        review = self._task.review
        if "changed_checks" in self._task.landing.waived:
            return []
        is_reviewed = merge.work in (review.cleared_by_command, review.cleared_by_lane)
        return changed_checks.unapproved(evidence.changed_checks, review.approved * is_reviewed)
