"""Reads a pull request on GitHub through `gh`: its state, its checks and its comments."""

import json
import re
from collections.abc import Collection, Iterator
from functools import cache
from operator import itemgetter
from urllib.parse import quote

from orchestrator.core import commands, events
from orchestrator.errors import CommandError
from orchestrator.evidence.excerpts import failures_in
from orchestrator.lead.lane_services import LaneServices
from orchestrator.lead.log import EXPECTED_ERRORS
from orchestrator.model import Json
from orchestrator.model.pull_request import (
    CheckState,
    Comment,
    ForgeCheck,
    PullRequest,
    PullRequestState,
)
from orchestrator.system.gh import Gh, GhError, GhLoggedOut
from orchestrator.text import one_line, printable

# `gh` takes no port with a host.
_ADDRESS = re.compile(r"https?://([^/:]+)(?::\d+)?/([^/]+/[^/]+)/pull/(\d+)")
_TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", re.M)
_LOG_READ, _LONGEST_DETAIL, _LONGEST_COMMENT, _LOGS_FETCHED = 3 * 2**20, 7000, 8000, 3
# Any other conclusion, such as `cancelled` or `action_required`, needs a person.
_STATES: dict[str | None, CheckState] = {
    **dict.fromkeys([None, "pending"], "pending"),
    **dict.fromkeys(["success", "neutral"], "passed"),
    "skipped": "skipped",
    **dict.fromkeys(["failure", "error", "timed_out", "startup_failure"], "failed"),
}


def gh_for(local: LaneServices) -> Gh:
    fence, plan = local.fence, local.plan
    return Gh(plan.layout.repo, plan.settings.gate_timeout, {fence.marker: "1"}, fence.held)


def look(local: LaneServices, asked: commands.LookAtPullRequest) -> events.PullRequestSeen:
    redact = local.environment.redact
    try:
        found = Forge(gh_for(local), asked.address).read(asked.commit, asked.answered)
    except EXPECTED_ERRORS as error:
        problem, needs_login = one_line(redact(str(error)), 500), isinstance(error, GhLoggedOut)
        return events.PullRequestSeen(asked.commit, problem=problem, needs_login=needs_login)
    except (KeyError, TypeError, AttributeError) as error:
        return events.PullRequestSeen(asked.commit, problem=f"its answer is unknown: {error!r}")

    def safe(text: str) -> str:
        return printable(redact(text.replace("\r\n", "\n")))

    checks = (ForgeCheck(safe(c.name), c.state, safe(c.detail)) for c in found.checks)
    comments = (Comment(*map(safe, each)) for each in found.comments)
    found = found._replace(checks=tuple(checks), comments=tuple(comments))
    return events.PullRequestSeen(asked.commit, found)


class Forge:
    def __init__(self, gh: Gh, address: str) -> None:
        if (parts := _ADDRESS.fullmatch(address)) is None:
            raise CommandError(f"{one_line(address)} is no address of a pull request")
        self._gh, self._host, self._repo, self._number = gh, parts[1], parts[2], parts[3]

    def body(self) -> str:
        return self._get(f"pulls/{self._number}")["body"] or ""

    def state(self) -> PullRequestState:
        return _state_of(self._get(f"pulls/{self._number}"))

    def set_body(self, text: str) -> None:
        request = self._api(f"pulls/{self._number}", "--method=PATCH", "--input=-")
        self._gh(*request, stdin=json.dumps({"body": text}))

    def read(self, commit: str, answered: Collection[str]) -> PullRequest:
        pull = self._get(f"pulls/{self._number}")
        if (state := _state_of(pull)) != "open":
            return PullRequest(state)
        head, comments = pull["head"]["sha"], tuple(self._comments(answered))
        has_conflicts = pull["mergeable"] is False
        is_judged = head == commit and not (comments or has_conflicts)
        checks = self._checks(commit, pull["base"]["ref"]) if is_judged else []
        return PullRequest("open", head, has_conflicts, tuple(checks), comments)

    def _checks(self, commit: str, target: str) -> list[ForgeCheck]:
        found = self._with_workflows(commit)
        states = {check.state for check, _ in found}
        if "pending" in states or "failed" not in states:
            return [check for check, _ in found]
        base = quote(f"heads/{target}")
        earlier = sorted(
            self._all(f"commits/{base}/check-runs", ".check_runs[]"), key=itemgetter("id")
        )
        on_target = {check.name: check.state for check, _ in self._listed(base, earlier)}
        red = {name for name, state in on_target.items() if state == "failed"}
        failed = [pair for pair in found if pair[0].state == "failed" and pair[0].name not in red]
        jobs = [job for _, job in failed if job]
        runs = dict.fromkeys(self._get(f"actions/jobs/{job}")["run_id"] for job in jobs)
        # Each run is started again, also once another has been.
        is_repeated = any([self._run_again(run, jobs) for run in runs])  # noqa: C419

        def judged(check: ForgeCheck, job: int | None) -> ForgeCheck:
            if check.state != "failed" or check.name in red:
                return check._replace(state="red" if check.state == "failed" else check.state)
            if is_repeated:
                return check._replace(state="pending")
            has_log = job and (check, job) in failed[:_LOGS_FETCHED]
            return check._replace(detail=self._log(job, check)) if has_log else check

        return [judged(*each) for each in found]

    def _with_workflows(self, commit: str) -> list[tuple[ForgeCheck, int | None]]:
        """Return the checks, and one for each workflow that has not come to make its own."""
        runs: list[Json] = []
        try:
            runs = self._all("actions/runs", ".workflow_runs[]", f"&head_sha={commit}")
        except GhError as error:
            # Actions may be turned off.
            if not error.has_status(403, 404):
                raise
        newest = {(r["workflow_id"], r["event"]): r for r in sorted(runs, key=itemgetter("id"))}
        checks = self._all(f"commits/{commit}/check-runs", ".check_runs[]")
        replaced = {run["check_suite_id"] for run in runs if run not in newest.values()}
        checks = [each for each in checks if each["check_suite"]["id"] not in replaced]
        found, suites = list(self._listed(commit, checks)), {c["check_suite"]["id"] for c in checks}
        for run in newest.values():
            name, conclusion = one_line(run["name"] or run["path"]), run["conclusion"]
            has_failed = _STATES.get(conclusion) not in ("passed", "skipped")
            if run["status"] != "completed":
                found.append((ForgeCheck(name, "pending"), None))
            elif has_failed and run["check_suite_id"] not in suites:
                found.append((ForgeCheck(name, "stuck", f"{conclusion}, with no job"), None))
        return found

    def _listed(self, revision: str, runs: list[Json]) -> Iterator[tuple[ForgeCheck, int | None]]:
        """Yield each check, with its job if GitHub Actions has run it."""
        for run in runs:
            state, output = _STATES.get(run["conclusion"], "stuck"), run.get("output") or {}
            words = [output.get(key) for key in ("title", "summary", "text")]
            detail = run["conclusion"] if state == "stuck" else "\n".join(filter(None, words))
            is_job = (run.get("app") or {}).get("slug") == "github-actions"
            check = ForgeCheck(one_line(run["name"]), state, detail[:_LONGEST_DETAIL])
            yield check, run["id"] if is_job else None
        for status in self._all(f"commits/{revision}/status", ".statuses[]"):
            detail = "\n".join(filter(None, [status["description"], status["target_url"]]))
            state = _STATES.get(status["state"], "stuck")
            yield ForgeCheck(one_line(status["context"]), state, detail[:_LONGEST_DETAIL]), None

    def _run_again(self, run: int, failed: Collection[int]) -> bool:
        """Repeat a run's failed jobs once, as no agent is started for a flaky one.

        Return whether its result is still to come.
        """
        found = self._get(f"actions/runs/{run}")
        if found["status"] != "completed":
            return True
        if found["run_attempt"] > 1:
            # The list of checks may still have those of the first attempt.
            jobs = self._all(f"actions/runs/{run}/jobs", ".jobs[]")
            return not any(job["id"] in failed for job in jobs)
        try:
            self._gh(*self._api(f"actions/runs/{run}/rerun-failed-jobs", "--method=POST"))
        except GhError as error:
            # The developer's token may lack the right.
            if not error.has_status(403, 404):
                raise
            return False
        return True

    def _log(self, job: int | None, check: ForgeCheck) -> str:
        request = self._api(f"actions/jobs/{job}/logs")
        try:
            try:
                log = self._gh(*request, "--allow-escape-sequences")
            except GhError as error:
                # An older `gh` has no such flag, and prints them anyway.
                if "unknown flag" not in str(error):
                    raise
                log = self._gh(*request)
        except GhError as error:
            return f"Its log cannot be read: {error}\n{check.detail}"
        # What follows the failure of a step is the runner's clean-up.
        before, mark, after = _TIMESTAMP.sub("", log).partition("##[error]Process completed")
        text = before[-_LOG_READ:] + mark + after.partition("\n")[0]
        return failures_in(text.replace("##[error]", ""), ())[:_LONGEST_DETAIL]

    def _comments(self, answered: Collection[str]) -> Iterator[Comment]:
        number, may_write = self._number, cache(self._may_write)
        reviews = self._all(f"pulls/{number}/reviews")
        withdrawn = {each["id"] for each in reviews if each["state"] in ("PENDING", "DISMISSED")}
        inline = self._all(f"pulls/{number}/comments")
        kinds = {
            "review": [e for e in reviews if e["state"] in ("CHANGES_REQUESTED", "COMMENTED")],
            "line": [each for each in inline if each["pull_request_review_id"] not in withdrawn],
            "comment": self._all(f"issues/{number}/comments"),
        }
        for kind, each in ((kind, each) for kind, found in kinds.items() for each in found):
            name, user, text = f"{kind}-{each['id']}", each["user"], (each["body"] or "").strip()
            is_new = text and user and user["type"] == "User" and name not in answered
            if is_new and may_write(user["login"]):
                line = each.get("line") or each.get("original_line")
                place = ":".join(map(str, filter(None, [each.get("path"), line])))
                hunk = "\n".join(each.get("diff_hunk", "").split("\n")[-12:])[-2000:]
                yield Comment(name, one_line(user["login"]), text[:_LONGEST_COMMENT], place, hunk)

    def _may_write(self, login: str) -> bool:
        try:
            found = self._get(f"collaborators/{quote(login, safe='')}/permission")
        except GhError as error:
            if not error.has_status(404):
                raise
            return False
        return found["permission"] in ("admin", "write")

    def _get(self, path: str) -> Json:
        found: list[Json] = self._gh.json_lines(*self._api(path, "--jq=."))
        return found[0] if found else {}

    def _all(self, path: str, items: str = ".[]", query: str = "") -> list[Json]:
        request = self._api(f"{path}?per_page=100{query}", "--paginate", f"--jq={items}")
        return self._gh.json_lines(*request)

    def _api(self, path: str, *options: str) -> tuple[str, ...]:
        return "api", f"repos/{self._repo}/{path}", f"--hostname={self._host}", *options


def _state_of(pull: Json) -> PullRequestState:
    return "open" if pull["state"] == "open" else "merged" if pull["merged"] else "closed"
