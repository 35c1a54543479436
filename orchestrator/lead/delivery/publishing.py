"""Carries out `[finish]`: the push, the tag and the pull request.

Each step looks first whether it is done, because a lead may die between it and its record.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from ledger.text import command
from orchestrator.core import commands, facts
from orchestrator.errors import CommandError
from orchestrator.lead.delivery import description
from orchestrator.lead.delivery.forge import Forge, gh_for
from orchestrator.lead.delivery.repository import repository_of
from orchestrator.lead.lane_services import LaneServices
from orchestrator.lead.log import EXPECTED_ERRORS
from orchestrator.plan import diff_reviewer
from orchestrator.plan.records import PlanRecords
from orchestrator.system.files import write_file
from orchestrator.system.gh import GhLoggedOut, GhMissing
from orchestrator.system.git import without_login_in
from orchestrator.system.pushing import NotAtomic, PushRefused, push
from orchestrator.text import listed, one_line

# It writes the parts of a pull request's body as Markdown, without these secrets.
ReportWriter = Callable[[PlanRecords, Mapping[str, str]], dict[str, str]]


class _Refusal(Exception):
    """Publishing has failed in a way that another try would not change."""

    def __init__(self, escalation: str, reason: str) -> None:
        self.escalation, self.reason = escalation, reason


class Publishing:
    def __init__(self, local: LaneServices, report: ReportWriter, asked: commands.Publish) -> None:
        self._plan, self._fence, self._environment = local.plan, local.fence, local.environment
        self._layout, self._report, self._commit = local.plan.layout, report, asked.commit
        self._earlier, self._is_green = asked.pull_request, asked.is_green
        self._finish, self._timeout = local.plan.settings.finish, local.plan.settings.gate_timeout
        self._git = replace(local.fence.git.with_author(), timeout=self._timeout)
        self._branch = f"refs/heads/{self._layout.branch}"
        self._gh, self._follows = gh_for(local), self._finish.pull_request and not asked.is_green
        # A tag cannot move, so it waits until the pull request needs no further commit.
        self._tag = None if self._follows else self._finish.tag and f"refs/tags/{self._finish.tag}"

    def run(self) -> facts.Published | facts.Unpublished | facts.Followed:
        try:
            return self._ended_meanwhile() or self._publish()
        except GhMissing:
            reason = "a pull request needs `gh`; install it, or remove `pull_request`"
            return facts.Unpublished(reason=reason, escalation="C1")
        except GhLoggedOut as error:
            return facts.Unpublished(reason=str(error), escalation="C2")
        except _Refusal as refusal:
            reason = self._tidy(refusal.reason)
            return facts.Unpublished(reason=reason, escalation=refusal.escalation)
        except EXPECTED_ERRORS as error:
            return facts.Unpublished(reason=self._tidy(str(error)))

    def _ended_meanwhile(self) -> facts.Followed | None:
        """A round must not open a new pull request in place of one that people have ended."""
        if not (self._earlier and self._follows):
            return None
        if (state := Forge(self._gh, self._earlier).state()) == "open":
            return None
        self._plan.warn(
            f"the pull request was {state} during a round, so the last commits of "
            f"{self._layout.branch} are neither pushed nor tagged"
        )
        return facts.Followed(outcome=state)

    def _publish(self) -> facts.Published:
        self._check_authority()
        state = self._plan.state()
        tasks, self._is_proposed = state.tasks.values(), state.is_proposed
        self._unreviewed = [t.id for t in tasks if t.phase == "done" and t.landing.unreviewed]
        self._unproved = [task.id for task in tasks if task.is_unproved]
        if diff_reviewer.is_owed(self._layout.repo, state):
            raise _Refusal(
                "C1",
                "the repository uses the AI Diff Reviewer, and no Final Review of this plan has "
                "run it; review the branch with it, and deliver it yourself",
            )
        if self._finish.tag and self._unreviewed and self._plan.settings.review.enabled:
            raise _Refusal(
                "C1",
                f"{listed(self._unreviewed)} had no clean review, and such work is not tagged; "
                "read it, and then set `review = false` or remove the tag, and `swarmlead apply`",
            )
        tag_object, url, opened = self._local_tag(), None, None
        if self._finish.pushes:
            url = self._git("remote", "get-url", "--push", self._finish.remote)
            there = self._remote_refs(url)
            tag_object = self._push(url, there, tag_object)
        if self._tag and self._git.commit_of(self._tag) is None:
            # The tag is made only now, so that a rejected push leaves none in the way of the next.
            self._fence.move_refs(f"create {self._tag} {tag_object or self._make_tag()}")
        if url and self._finish.pull_request:
            opened = self._earlier if self._is_green else self._open_pull_request(there)
        return facts.Published(
            commit=self._commit,
            remote=url and self._address(url),
            tag=self._tag and self._finish.tag,
            pull_request=opened,
            is_followed=self._follows or None,
        )

    def _check_authority(self) -> None:
        contract = self._plan.ledger.contract
        for number, text in self._plan.ledger.open_checkpoints().items():
            words = ("consent", "--checkpoint", str(number), "--authority", "developer")
            passing = command(self._layout.folder, *words)
            raise _Refusal("C1", f"consent checkpoint {number} is open: {text}; run: {passing}")
        for hold in self._plan.holds():
            if hold.kind != "limit":
                raise _Refusal("C1", f"{hold.reason}; run: {hold.command}")
        for grant in ("git_operations", *["network_access"] * self._finish.pushes):
            if grant not in contract["permissions"]["granted"]:
                amend = f"swarmlead ledger amend --grant {grant} --authority developer"
                reason = f"the contract does not grant {grant}; run: {amend} --note finish"
                raise _Refusal("C1", reason)
        if self._plan.settings.plan and self._finish.pushes:
            for rule in contract["scope"]["forbidden_operations"]:
                if re.search(r"push|publish", rule, re.I) and "force" not in rule.lower():
                    raise _Refusal("C1", f"the contract forbids {rule!r}; amend it, or [finish]")

    def _local_tag(self) -> str | None:
        if not self._tag or (tagged := self._git.commit_of(self._tag)) is None:
            return None
        if tagged != self._commit:
            raise self._tag_is_taken("this repository", tagged)
        return self._git("rev-parse", self._tag)

    def _remote_refs(self, url: str) -> dict[str, str]:
        wanted = [self._branch, f"refs/heads/{self._layout.base_name}"]
        wanted += [self._tag, f"{self._tag}^{{}}"] if self._tag else []
        lines = self._git("ls-remote", "--", url, *wanted).splitlines()
        return {ref: name for name, ref in (line.split("\t") for line in lines)}

    def _push(self, url: str, there: dict[str, str], tag_object: str | None) -> str | None:
        """Give the tag's object as the remote has it."""
        remote, refspecs = self._finish.remote, []
        # The branch of a pull request that was merged may have been deleted.
        if not self._is_green and not self._has_the_work(url, there.get(self._branch)):
            refspecs.append(f"{self._commit}:{self._branch}")
        if self._tag and (tagged := there.get(f"{self._tag}^{{}}", there.get(self._tag))):
            if tagged != self._commit:
                raise self._tag_is_taken(remote, tagged)
            tag_object = there[self._tag]
            self._fetch(url, self._tag, tag_object)
        elif self._tag:
            tag_object = tag_object or self._make_tag()
            refspecs.append(f"{tag_object}:{self._tag}")
        try:
            self._send(refspecs)
        except PushRefused as error:
            raise _Refusal("C1", f"the push to {remote} was rejected: {error}") from None
        return tag_object

    def _send(self, refspecs: list[str]) -> None:
        if not refspecs:
            return
        try:
            # The developer's pre-push hook may guard secrets, or upload large files.
            push(replace(self._git, hooks=True), self._finish.remote, *refspecs)
        except NotAtomic:
            # The branch is first, so that no tag is there without it.
            for refspec in refspecs:
                self._send([refspec])

    def _has_the_work(self, url: str, theirs: str | None) -> bool:
        if theirs is None:
            return False
        self._fetch(url, self._branch, theirs)
        if self._git.contains(theirs, self._commit):
            return True
        if self._git.contains(self._commit, theirs):
            return False
        if self._is_proposed:
            raise CommandError(f"someone has pushed {theirs[:10]} to the pull request meanwhile")
        raise _Refusal(
            "C5",
            f"{self._layout.branch} on {self._finish.remote} has commits that this plan did not "
            f"make ({theirs[:10]}), and swarmlead never forces a push; move that branch away",
        )

    def _fetch(self, url: str, ref: str, name: str) -> None:
        """Fetch the objects of a ref without moving any of the developer's refs."""
        if self._git.ask("cat-file", "-e", name) is None:
            self._git("fetch", "--no-tags", "--no-write-fetch-head", "--", url, ref)

    def _make_tag(self) -> str:
        tagger = self._git("var", "GIT_COMMITTER_IDENT")
        header = f"object {self._commit}\ntype commit\ntag {self._finish.tag}\ntagger {tagger}"
        return self._git("mktag", stdin=f"{header}\n\n{self._title()}\n")

    def _tag_is_taken(self, where: str, commit: str) -> _Refusal:
        return _Refusal(
            "C5",
            f"{where} has the tag {self._finish.tag} at another commit ({commit[:10]}); name "
            "another in [finish], and `swarmlead apply`",
        )

    def _open_pull_request(self, there: dict[str, str]) -> str:
        layout, ours = self._layout, [f"--head={self._layout.branch}"]
        if repository := repository_of(self._finish.remote, self._git, self._gh):
            ours.append(f"--repo={repository}")
        fields = "--json=url,state,headRefOid,isCrossRepository"
        listing = self._gh("pr", "list", *ours, "--state=all", fields)
        try:
            # `--head` also finds a branch of that name in anybody's fork.
            own = (each for each in json.loads(listing) if not each["isCrossRepository"])
            known = [e for e in own if e["state"] == "OPEN" or e["headRefOid"] == self._commit]
            address = str(known[0]["url"]) if known else None
        except (ValueError, TypeError, KeyError):
            raise CommandError(f"`gh pr list` gave no list: {one_line(listing)}") from None
        lacks = {"No reviewer has approved": self._unreviewed, "No check proves": self._unproved}
        doubts = [f"{words} {listed(tasks)}." for words, tasks in lacks.items() if tasks]
        parts = self._report(self._plan.records, self._environment.logins.secrets())
        if doubts:
            lead_in = "Read this with care." if address else "This is a draft."
            parts["report"] = f"**{lead_in}** {' '.join(doubts)}\n\n{parts['report']}"
        if address:
            forge = Forge(self._gh, address)
            if (text := description.updated_body(old := forge.body(), parts)) != old:
                forge.set_body(text)
            return address
        text = description.first_body(description.template_in(self._git, self._commit), parts)
        body = layout.folder / "analysis_results" / "pull-request.md"
        self._fence.write(write_file, body, text)
        started_from = layout.base_name if f"refs/heads/{layout.base_name}" in there else None
        into = [f"--base={name}" for name in [self._finish.into or started_from] if name]
        into += ["--draft"] if doubts else []
        texts = (f"--title={self._title()}", f"--body-file={body}")
        said = self._gh("pr", "create", *ours, *into, *texts)
        return said.strip().rpartition("\n")[2]

    def _title(self) -> str:
        goal = self._plan.ledger.contract["outcome"]["statement"]
        return one_line(self._environment.redact(goal), 120)

    def _address(self, url: str) -> str:
        """Return the remote's address in a form that another repository could use."""
        is_path = (self._layout.repo / url).exists()
        return str((self._layout.repo / url).resolve()) if is_path else without_login_in(url)

    def _tidy(self, text: str) -> str:
        return one_line(self._environment.redact(without_login_in(text)), 2000)
