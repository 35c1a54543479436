"""Gets a change that has passed its checks reviewed, and refuses it if that is not enough."""

from orchestrator.core import Task, changed_checks, closing, facts
from orchestrator.core.evidence import ChangedCheck, Evidence
from orchestrator.lead.checks.check_slots import CheckSlot
from orchestrator.lead.checks.review import review_by_command
from orchestrator.lead.checks.task_commands import Rejection
from orchestrator.lead.landing.merging import Merge
from orchestrator.plan import diff_reviewer


class Approval:
    def __init__(self, slot: CheckSlot, task: Task, findings: list[facts.Fact]) -> None:
        """`task` is the landing's own copy, in which it notes the verdicts that it gets."""
        self._slot, self._plan, self._task, self._findings = slot, slot.pool.plan, task, findings

    @property
    def _is_waived(self) -> bool:
        return "review" in self._task.landing.waived

    def _wants_lane(self, merge: Merge) -> bool:
        settings = self._plan.settings
        is_owed = diff_reviewer.guards_delivery(merge.whole, settings)
        wanted = self._plan.has_review_lane() or self._task.rule.protocol_change
        return bool(wanted or (is_owed and not settings.review.by_command)) and not self._is_waived

    def awaits_lane(self, merge: Merge) -> bool:
        is_due = merge.reviewed_as not in (None, self._task.review.cleared_by_lane)
        return is_due and self._wants_lane(merge)

    def seek(
        self, merge: Merge, intent: facts.Intent
    ) -> facts.Intent | facts.Proposed | facts.Reviewed:
        """Return the intent if nothing more is needed. A clean review holds on a later head too."""
        assert intent.evidence is not None
        task, review, evidence = self._task, self._task.review, intent.evidence
        if (work := merge.reviewed_as) is None:
            return self._with_closing(intent, by_lane=False, by_command=False)
        command = None if self._is_waived else self._plan.settings.review.by_command
        by_lane = self._wants_lane(merge)
        intent = self._with_closing(intent, by_lane=by_lane, by_command=bool(command))
        proposal = facts.Proposed(
            task=task.id,
            base=merge.whole.since if merge.whole and merge.whole.digest else merge.base,
            work=work,
            intent=intent,
            merged=merge.incoming.commit if merge.incoming else None,
        )
        is_unseen = self._unapproved(merge, evidence) and not by_lane
        if command and (review.cleared_by_command != work or is_unseen):
            verdict = review_by_command(self._slot, command, task, proposal)
            if verdict.state != "clean":
                return verdict
            review.cleared_by_command, review.approved = work, verdict.approved
            review.verdict = verdict
            self._findings.append(verdict)
        unapproved = self._unapproved(merge, evidence)
        if by_lane and (review.cleared_by_lane != work or unapproved):
            return proposal
        if unapproved:
            what = "; ".join(changed_checks.describe(each, 10) for each in unapproved[:10])
            raise Rejection(
                f"it alters the checks. These are {what}. Restore them, and make the code pass "
                "them. If the task calls for this, it needs `touches` that name each such file, a "
                "reviewer's approval, or `swarmlead accept`",
                waivable="changed_checks",
            )
        if command or by_lane or self._is_waived or not merge.change:
            return intent
        if self._lacks_evidence(evidence):
            raise Rejection(
                "nothing shows that it is done, as it has no gate and no review, and no test fails "
                "without it. Add such a test. If none can, it needs a gate, a reviewer or "
                "`swarmlead accept`",
                waivable="no_proof",
            )
        if not (review.verdict and review.verdict.state == "missing"):
            review.verdict = facts.Reviewed(task=task.id, state="missing", work=work)
            self._findings.append(review.verdict)
        return intent

    def _with_closing(
        self, intent: facts.Intent, *, by_lane: bool, by_command: bool
    ) -> facts.Intent:
        """Add what holds once those reviewers have cleared it. Until then it cannot land."""
        task, live = self._task, self._plan.contract.live
        declared = (each["id"] for each in live.contract["invariants"])
        held, verified = closing.invariants_held(task, declared, by_lane=by_lane), None
        if not live.tasks[task.id].get("gate_intent"):
            evidence = intent.evidence or Evidence()
            verified = closing.verification(task, evidence, is_reviewed=by_lane or by_command)
        return intent.model_copy(update={"invariants": held or None, "verified": verified})

    def _lacks_evidence(self, evidence: Evidence) -> bool:
        task = self._task
        has_no_gate = self._plan.contract.suite_criteria(task.id) and not task.rule.needs_no_proof
        # To accept a stray file is no judgement of the work.
        return bool(has_no_gate) and not (evidence.proof or task.landing.waived - {"strays"})

    def _unapproved(self, merge: Merge, evidence: Evidence) -> list[ChangedCheck]:
        review = self._task.review
        if "changed_checks" in self._task.landing.waived:
            return []
        is_reviewed = merge.reviewed_as in (review.cleared_by_command, review.cleared_by_lane)
        return changed_checks.unapproved(evidence.changed_checks, review.approved * is_reviewed)
