"""Makes one commit of a task's work, on top of the plan's branch."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from orchestrator.core import facts
from orchestrator.core.evidence import WholeChange
from orchestrator.core.rules import account_named
from orchestrator.core.tasks import Task
from orchestrator.evidence import strays
from orchestrator.evidence.check_files import CheckFiles
from orchestrator.lead.checks.change import Change
from orchestrator.lead.checks.check_slots import CheckSlots
from orchestrator.lead.checks.job import Job
from orchestrator.lead.checks.task_commands import Rejection
from orchestrator.lead.landing import message
from orchestrator.lead.landing.hooks import CommitHooks
from orchestrator.lead.landing.incoming import Incoming, merge_in
from orchestrator.lead.landing.lock_files import regenerate
from orchestrator.lead.landing.results import results_among
from orchestrator.model.surface import outside
from orchestrator.plan.survey import task_trailer
from orchestrator.system.git import GitBusy, GitError
from orchestrator.system.masking import known_secrets
from orchestrator.text import listed, one_line
from orchestrator.workspace import objects
from orchestrator.workspace.objects import TreeChange
from orchestrator.workspace.plan_copy import Entries
from orchestrator.workspace.workspaces import Checkpoint

IF_MEANT = (
    "if that is meant, the developer can list the path in `exempt`, or run `swarmlead accept`"
)


class Merge(NamedTuple):
    # The branch's head, the task's checkpoint if it has one, and the commit that would land.
    base: str
    work: str | None
    commit: str
    # This is the work of its lanes. What it merges in is no part of that.
    change: Change | None = None
    incoming: Incoming | None = None
    # Its lanes have written these files of the plan's folder, which are no part of the commit.
    results: Entries | None = None
    whole: WholeChange | None = None

    @property
    def reviewed_as(self) -> str | None:
        """Return the name of what a reviewer would judge, or None if there is nothing."""
        if self.whole and self.whole.digest:
            return self.whole.digest
        return self.work if self.change or self.results else None


class Merging:
    def __init__(self, slots: CheckSlots, task: Task) -> None:
        self._plan, self._environment, self._task = slots.plan, slots.environment, task
        self._workspaces, self._git = slots.workspaces, slots.workspaces.git
        self._rules = slots.commit_rules
        # Nothing of the lane's copy of the plan's folder lands.
        self._copy = [self._workspaces.plan_copy.folder] if self._plan.settings.plan else []
        # This is what the last call of `onto` has merged in.
        self.incoming: Incoming | None = None

    def collect(self) -> Checkpoint | None:
        """Return the task's work, or None if it has none to merge."""
        task = self._task
        if task.landing.only_gates:
            self._workspaces.move_landed_part(task.id, self._workspaces.head())
            return None
        if task.lacks_merge:
            return None
        if task.landing.intended and not task.landing.landed and self._has_landed_before():
            # Its work left the branch, perhaps by a revert, and the developer wants it back.
            self._workspaces.move_landed_part(task.id, None)
        try:
            return self._workspaces.work_to_land(task.id)
        except GitError as error:
            if isinstance(error, GitBusy) or error.verb != "update-index":
                raise
            reason = f"its worktree cannot be committed: {one_line(str(error), 1000)}"
            raise Rejection(reason) from None

    def refuse_outside(self, head: str, work: Checkpoint | None, made: Collection[str]) -> None:
        """Send back a change outside `touches`, before any check is run for it."""
        surface = self._plan.may_change(self._task.id)
        if work is None or "." in surface or self._task.rule.merges:
            return

        def strays(old: str, new: str) -> list[TreeChange]:
            changes = objects.changes(self._git, old, new)
            free = [*surface, *made, *self._copy]
            return [each for each in changes if outside([each.path], free)]

        # The branch may have the same change by now.
        if strays(work.start, work.tree):
            merged = self._workspaces.merge(self._task.id, work, head)
            if not merged.conflicts:
                self._check_places(merged.tree, strays(head, merged.tree))

    def onto(self, head: str, work: Checkpoint | None, job: Job) -> Merge:
        task = self._task
        brings_in = task.rule.merges and not task.landing.only_gates
        incoming = self.incoming = merge_in(job, task, head) if brings_in else None
        start = incoming.commit if incoming else head
        change, results = self._own_change(head, start, work, job) if work else (None, None)
        if incoming:
            self._require_resolved(head, incoming, change)
        elif change is None:
            return Merge(head, work and work.commit, head, results=results)
        text, *_ = messages = list(self._messages(change.paths if change else []))
        if change:
            self._check_shape(change)
        if change and self._rules.has_hooks():
            # They come first, so that what is checked is the very commit that lands.
            tree, text = CommitHooks(job, start).run(change.tree, messages)
            if tree != change.tree:
                self._check_shape(change := self._change(start, tree))
        tree = change.tree if change else self._workspaces.tree_of(start)
        others = task.rule.addition.parents if task.rule.addition else []
        commit = self._rules.commit(tree, head, text, others)
        if work:
            self._workspaces.note_merge(task.id, work.commit, commit)
        return Merge(head, work and work.commit, commit, change, incoming, results)

    def _own_change(
        self, head: str, start: str, work: Checkpoint, job: Job
    ) -> tuple[Change | None, Entries | None]:
        task, copy = self._task, self._workspaces.plan_copy
        merged = self._workspaces.merge(task.id, work, head)
        tree, conflicts = regenerate(job, work, head, merged) if merged.conflicts else merged
        if conflicts:
            raise Rejection(f"it conflicts with {self._plan.layout.branch} in {listed(conflicts)}")
        change = self._change(start, tree)
        # Drop what `setup` made, and what a server that it started has written there since.
        made = task.landing.baseline.made if task.landing.baseline else ()
        results = results_among(self._plan, copy, task, change) if self._copy else {}
        taken = [each for each in change.files if copy.name_in(each.path) in results]
        self._refuse_strays(change, taken)
        dropped = [each for each in change.files if not outside([each.path], [*made, *self._copy])]
        if dropped:
            change = self._change(start, self._workspaces.edited(tree, dropped))
        return change if change.files else None, results or None

    def _require_resolved(self, head: str, incoming: Incoming, change: Change | None) -> None:
        if self._task.lacks_merge and incoming.conflicts:
            raise Rejection(f"the merge has conflicts in {listed(incoming.conflicts)}")
        if incoming.conflicts:
            whole = self._change(head, change.tree if change else incoming.tree)
            files = (each for each in whole.files if each.path in incoming.conflicts)
            marked = [
                path
                for path, old, new in files
                if strays.has_new_markers(whole.text(old), whole.text(new))
            ]
            if marked:
                raise Rejection(f"conflict markers are left in {listed(marked)}")

    def is_exempt(self, path: str) -> bool:
        is_accepted = "strays" in self._task.landing.waived
        return is_accepted or not outside([path], self._plan.settings.exempt)

    def _change(self, head: str, tree: str) -> Change:
        settings = self._plan.settings
        gates = [command for _, command in self._plan.contract.gates(self._task.id)]
        files = CheckFiles([settings.test or "", *gates], settings.workdir)
        return Change(self._workspaces, head, tree, files)

    def _has_landed_before(self) -> bool:
        landings = (fact for fact in self._plan.records.history() if isinstance(fact, facts.Landed))
        return any(fact.task == self._task.id for fact in landings)

    def _check_places(self, tree: str, files: list[TreeChange]) -> None:
        if nested := self._workspaces.nested_repositories(tree, files):
            raise Rejection(
                f"{listed(each.path for each in nested)} is a git repository of its own, so its "
                "files would not land; remove the `.git` in it"
            )
        surface = self._plan.may_change(self._task.id)
        paths = [each.path for each in files]
        merged_in = set(self.incoming.paths if self.incoming else ())
        if others := [path for path in outside(paths, surface) if path not in merged_in]:
            raise Rejection(
                f"it changed {listed(others)}, outside its `touches`; undo that there, and change "
                f"only {listed(surface)}"
            )
        keep_out = [] if self._task.landing.by_hand else self._plan.settings.keep_out
        if closed := [path for path in paths if keep_out and not outside([path], keep_out)]:
            raise Rejection(f"it changed {listed(closed)}, which is in `keep_out`; undo that there")

    def _check_shape(self, change: Change) -> None:
        self._check_places(change.tree, change.files)
        self._refuse_strays(change, change.files)

    def _refuse_strays(self, change: Change, files: list[TreeChange]) -> None:
        if files and (found := list(self._strays(change, files))):
            reason = f"{one_line('; '.join(found), 2000)}; {IF_MEANT}"
            raise Rejection(reason, waivable="strays")

    def _strays(self, change: Change, files: list[TreeChange]) -> Iterator[str]:
        own = known_secrets(self._environment.secrets)
        for path, old, new in (each for each in files if not self.is_exempt(each.path)):
            text, size = change.text(new), change.sizes.get(new, 0)
            if size > strays.LARGEST_FILE >= change.sizes.get(old, 0) and not _is_moved(
                change, new
            ):
                yield f"{path} is a very large file, of {size / 2**20:.1f} MiB"
            elif new.mode == objects.LINK and strays.leaves_repository(path, text):
                yield f"{path} is a link that leaves the repository"
            elif strays.has_new_markers(change.text(old), text) and not _is_moved(change, new):
                yield f"conflict markers are left in {path}"
            before = (change.text(each.old) for each in change.files)
            if kind := strays.new_secret(path, text, before, own):
                yield f"{path} holds {kind}"

    def _messages(self, paths: list[str]) -> Iterator[str]:
        """Return the message in the developer's words, and then any that an agent has offered."""
        task, settings = self._task, self._plan.settings
        text = self._plan.contract.live.texts.get(task.id, "") if settings.plan else None
        brief = settings.task(task.id).brief if text is None else text
        agents = dict.fromkeys(account_named(account).agent for account in task.past.accounts)
        trailers = [task_trailer(task.id), *(f"Agent: {agent}" for agent in agents)]
        trailers += self._rules.sign_off()
        subject, body = message.words(task.id, self._plan.contract.title(task.id), brief)
        if task.rule.addition and task.rule.addition.is_from_lane:
            subject, body = message.inert(subject), f"Proposed during {task.rule.addition.of}."
        if task.landing.sent_back:
            subject, body = message.words(task.id, task.id[2:], task.landing.sent_back)
        # Tools know a merge and a revert by the words that git gives them.
        versions = [(subject, "")]
        if not task.rule.merges:
            versions = [(message.styled(subject, self._rules.recent_subjects, paths), body)]
        versions += [offer.partition("\n")[::2]] if (offer := task.past.commit_message) else []
        return (self._environment.redact(message.message(*each, trailers)) for each in versions)


def _is_moved(change: Change, entry: objects.TreeEntry) -> bool:
    return any(each.old.name == entry.name for each in change.files)
